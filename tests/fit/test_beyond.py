"""What a fit says beyond its data, through each door. All times are synthetic."""

import numpy as np
import pandas as pd
import pytest

import pimfast
from pimfast._public.analysis import load_target
from pimfast._times.modelled import with_modelled_cpu_time
from tests.models import MACHINE, app_of, call

pytestmark = pytest.mark.filterwarnings("ignore::pimfast.PimfastWarning")

SIZES = 2.0 ** np.arange(5, 26)


def noisy(times, noise, seed=0):
    return times * np.random.default_rng(seed).lognormal(0, noise, len(times))


def beyond(sizes, times, multiple):
    tree = pimfast.RegressionModelTree().fit(sizes[:, None], times)
    return tree.predict([[multiple * sizes.max()]])[0]


def calibrated(tmp_path, **columns):
    pd.DataFrame({"call": "work", **columns}).to_csv(tmp_path / "calls.csv", index=False)
    return pimfast.calibrate(tmp_path / "calls.csv", api="generic")


def on_the_cpu(size, **columns):
    app = app_of(call("dpu_launch", 1, n_dpus="64"), parameters=("n",))
    return pimfast.place(app, {"n": size}, cpu=pd.DataFrame(columns), kernel=1)


def test_no_cube_rests_on_the_last_two_sizes():
    times = noisy((15 + SIZES / 5000) * np.r_[np.ones(19), 1.05, 1.25], 0.005)
    assert beyond(SIZES, times, 128) == pytest.approx(128 * times[-1], rel=0.5)


@pytest.mark.parametrize("power", [2, 3])
def test_a_power_that_holds_over_a_wide_range_goes_on(power):
    sizes = 2.0 ** np.arange(4, 14)
    times = 3 + (sizes / 20) ** power
    assert beyond(sizes, noisy(times, 0.02), 100) == pytest.approx(100**power * times[-1], rel=0.1)


def test_a_tail_follows_the_last_slope_and_not_the_average():
    times = 10 + np.minimum(SIZES, 2**18) / 50 + np.maximum(SIZES - 2**18, 0) / 1000
    slope = beyond(SIZES, noisy(times, 0.03), 100) / (100 * SIZES[-1])
    assert slope == pytest.approx(1 / 1000, rel=0.2)


def test_steep_growth_does_not_collapse_beyond_the_last_size():
    sizes = np.linspace(8.5, 33.5, 26)
    times = 8 + 2**sizes / 8000
    assert beyond(sizes, times, 1.01) > times[-1] / 2


@pytest.mark.parametrize("seed", range(5))
def test_shared_work_goes_on_falling(seed):
    workers = 2.0 ** np.arange(7)
    assert 3 < beyond(workers, noisy(9000 / workers, 0.03, seed), 40) < 9000 / 64 / 10


def test_max_depth_also_limits_tails():
    times = noisy((15 + SIZES / 5000) * np.r_[np.ones(19), 1.3, 1.9], 0.005)
    tree = pimfast.RegressionModelTree(max_depth=0).fit(SIZES[:, None], times)
    assert {row["piece"] for row in tree.pieces()} == {next(iter(tree.pieces()))["piece"]}
    assert tree.predict([[2.0**32]])[0] < 5 * 128 * times[-1]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_the_same_samples_give_one_answer_through_every_door(seed, tmp_path):
    n = np.geomspace(1e5, 4e6, 12).round()
    times_us = noisy(30 + 2e-4 * n, 0.08, seed)
    app, target = app_of(parameters=("n",)), load_target("zen4")
    runs = [({"n": size}, time_us) for size, time_us in zip(n, times_us, strict=True)]
    app = with_modelled_cpu_time(app, app.regions["APP"], target, runs)
    modelled = app.regions["APP"].cpu_times["zen4"]
    answers = [
        beyond(n, times_us, 100),
        calibrated(tmp_path, n=n, latency_us=times_us).latency_us("work", {"n": 4e8})[0],
        on_the_cpu(4e8, n=n, cpu_us=times_us).cpu[0].time_us,
        MACHINE.value_of(modelled.expression, {"n": 4e8}),
    ]
    assert answers == pytest.approx([answers[0]] * 4)
    assert answers[0] == pytest.approx(80030, rel=0.25)


def test_a_slope_that_was_never_measured_is_said_and_widens_the_interval_upwards():
    sizes = 2.0 ** np.arange(10)
    placement = on_the_cpu(100 * sizes[-1], n=sizes, cpu_us=np.full(10, 40.0))
    (cpu,) = placement.cpu
    assert cpu.time_us == pytest.approx(40)
    assert cpu.interval[0] > 40 / 3
    assert cpu.interval[1] > 40 * 50
    assert "its slope was never measured" in str(placement)


def test_a_measured_slope_has_no_such_note():
    placement = on_the_cpu(100 * SIZES[-1], n=SIZES, cpu_us=5 + SIZES / 100)
    (cpu,) = placement.cpu
    assert 1 < cpu.time_us / cpu.interval[0] < cpu.interval[1] / cpu.time_us < 4
    assert "never measured" not in " ".join(placement.notes)


def test_a_column_that_the_formula_lacks_keeps_its_range(tmp_path):
    n, width = (axis.ravel() for axis in np.meshgrid(SIZES, [1, 2, 4]))
    platform = calibrated(tmp_path, n=n, width=width, depth=7, latency_us=noisy(5 + n / 100, 0.02))
    platform.save(tmp_path / "platform.json")
    saved = pimfast.load(tmp_path / "platform.json")
    asked = {"n": 4096, "width": [2, 400, 2], "depth": [7, 7, 70]}
    assert saved.extrapolates("work", asked).tolist() == [False, True, True]
    assert saved.costs == platform.costs


def test_a_size_that_matters_only_in_one_corner_is_kept(tmp_path):
    rows, width = (axis.ravel() for axis in np.meshgrid(2 ** np.arange(10), [2, 8, 32, 128]))
    times_us = noisy(4 + rows * width / 1500, 0.02)
    platform = calibrated(tmp_path, rows=rows, width=width, latency_us=times_us)
    assert platform.latency_us("work", {"rows": 512, "width": 128}) == pytest.approx(47.7, rel=0.1)


def test_a_column_that_follows_a_size_does_not_hide_its_power():
    """The times are synthetic."""
    n = np.geomspace(10, 2000, 24).round()
    times = 1e-3 * n**3 * np.exp(0.1 * np.sin(np.arange(24) * 2.5) + 0.2 * (n > 700))
    fit = pimfast.RegressionModelTree().fit(np.c_[n, np.ceil(n / 8) ** 2], times)
    assert fit.predict([[6000, 750**2]])[0] > 0.4 * 1e-3 * 6000**3
