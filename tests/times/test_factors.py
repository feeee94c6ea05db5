"""The shapes that a CPU program's time may have. All times are synthetic."""

import numpy as np
import pytest

from pimfast._times.cpu import fit_cpu_time, with_known_times
from tests.models import MACHINE

FAR = {"n": 4e8, "q": 90.0}
LAWS = {
    "one size": lambda n, q: 4e-4 * n,
    "a product": lambda n, q: 4e-4 * n * q,
    "a product and a start": lambda n, q: 300 + 2e-3 * n + 1e-4 * n * q,
    "a sort": lambda n, q: 1e-3 * n * np.log2(n),
    "all pairs": lambda n, q: 1e-9 * n * n * q,
    "a square of a setting": lambda n, q: 1e-5 * n * q * q,
    "a setting that divides": lambda n, q: 1e-2 * n / q,
    "a step at the cache": lambda n, q: 1e-4 * n * q * np.interp(n, (1e6, 3e6), (1, 3)),
}


def fitted(time_us, noise, seed=0):
    random = np.random.default_rng(seed)
    n, q = np.geomspace(1e3, 4e7, 30).round(), random.integers(1, 101, 30).astype(float)
    return fit_cpu_time({"n": n, "q": q}, time_us(n, q) * random.lognormal(0, noise, 30), MACHINE)


@pytest.mark.slow
@pytest.mark.parametrize("law", LAWS)
def test_a_law_holds_at_ten_times_the_size(law):
    formula = fitted(LAWS[law], 0.02)
    assert MACHINE.value_of(formula.expression, FAR) == pytest.approx(LAWS[law](**FAR), rel=0.1)
    assert formula.ranges.keys() == {"n", "q"}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_noise_does_not_bend_the_trend(seed):
    formula = fitted(LAWS["a product"], 0.15, seed)
    expected = LAWS["a product"](**FAR)
    assert MACHINE.value_of(formula.expression, FAR) == pytest.approx(expected, rel=0.25)


def test_slowed_runs_do_not_pass_for_a_power_of_the_size():
    random = np.random.default_rng(3)
    n, q = np.geomspace(1e3, 2e7, 26).round(), np.exp(random.uniform(0, np.log(1000), 26)).round()
    times_us = (300 + 5e-5 * n * q) * random.lognormal(0, 0.05, 26)
    is_slowed = (times_us > np.sort(times_us)[-8]) & (random.random(26) < 0.4)
    times_us *= np.where(is_slowed, random.uniform(1.5, 2.5, 26), 1)
    formula = fit_cpu_time({"n": n, "q": q}, times_us, MACHINE)
    assert 2e7 < MACHINE.value_of(formula.expression, {"n": 5e8, "q": 1000}) < 6e7


def test_a_power_of_the_size_shows_at_every_setting():
    """A check of a large run, which has a small setting to be affordable, then finds it out."""
    formula = fitted(lambda n, q: 1e-4 * n * q + 1e-10 * n * n * np.maximum(q - 50, 0), 0.02)
    at_low, at_high = (
        MACHINE.value_of(formula.expression, FAR | {"q": q}) / (4e4 * q) for q in (10, 90)
    )
    assert at_high < 1.5 or at_low > 1.1


def test_runs_of_a_few_microseconds_do_not_widen_the_interval():
    formula = fitted(lambda n, q: 1e-4 * n * q + 30 * (n < 2000), 0.02)
    assert formula.residual_factor(0.95) < 1.5


def test_a_workload_that_was_run_gets_its_own_time():
    formula = with_known_times(fitted(LAWS["one size"], 0.02), [(FAR, 123.0)])
    assert MACHINE.value_of(formula.expression, FAR) == 123
    assert MACHINE.value_of(formula.expression, FAR | {"q": 89}) == pytest.approx(1.6e5, rel=0.05)
