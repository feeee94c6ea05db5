"""Fits to CPU timings from a busy machine. All times are synthetic."""

import numpy as np
import pytest

from pimfast._api.hardware import default_hardware
from pimfast._api.upmem.machine import UPMEM
from pimfast._formula.numeric import evaluate
from tests.models import app_of

(REGION,) = app_of(parameters=("n", "q")).regions.values()
FAR = {"n": 5e8, "q": 200}


def fitted(time_us, noise, seed):
    random = np.random.default_rng(seed)
    sizes, counts = random.uniform(22e6, 65e6, 10).round(), [1, 4, *random.integers(1, 5, 8)]
    samples = [
        ({"n": n, "q": float(q)}, time_us(n, q) * random.lognormal(0, noise))
        for n, q in zip(sizes, counts, strict=True)
    ]
    return fit_over_workloads(default_hardware(UPMEM), REGION, "CPU", samples, (), is_cpu=True)


@pytest.mark.parametrize("seed", range(8))
def test_noise_does_not_bend_the_trend(seed):
    formula = fitted(lambda n, q: 4e-4 * n * q, 0.15, seed)
    assert evaluate(formula.expression, FAR) == pytest.approx(4e7, rel=0.25)


@pytest.mark.parametrize("time_us", [lambda n, q: 4e-4 * n, lambda n, q: 1e-11 * n * n * q])
def test_other_laws_are_found_and_keep_every_range(time_us):
    formula = fitted(time_us, 0.02, seed=0)
    assert evaluate(formula.expression, FAR) == pytest.approx(time_us(**FAR), rel=0.05)
    assert formula.ranges.keys() == {"n", "q"}
