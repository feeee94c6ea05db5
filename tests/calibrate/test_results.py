"""Columns of results never become arguments, whatever they are called. Times are synthetic."""

import numpy as np
import pytest

from pimfast._calibrate.results import result_columns

RANDOM = np.random.default_rng(0)
SIZES = {
    "powers of two": 2.0 ** np.arange(4, 28),
    "repeated": np.repeat(4.0 ** np.arange(4, 12), 3),
    "random": RANDOM.integers(100, 10**7, 24).astype(float),
}
WOBBLE = RANDOM.uniform(0, 1, (2, 24))
RESULTS = {
    "greatest, in ms": lambda size, time: time * (1 + WOBBLE[0] / 3) / 1000,
    "least, in whole ns": lambda size, time: (time * (1000 - 90 * WOBBLE[0])).round(),
    "rounded median": lambda size, time: (time / 1000).round(2),
    "deviation": lambda size, time: time * (0.01 + WOBBLE[0] / 20),
    "bandwidth": lambda size, time: size / time / 1000,
    "start time": lambda size, time: 1.7e9 + np.cumsum(time) / 1e6,
    "elapsed time": lambda size, time: np.cumsum(0.3 + WOBBLE[0]),
    "id": lambda size, time: np.arange(24.0) + 100,
    "random id": lambda size, time: (WOBBLE[0] * 1e8).round(),
}


@pytest.mark.parametrize("size", SIZES.values(), ids=SIZES)
@pytest.mark.parametrize("result", RESULTS.values(), ids=RESULTS)
def test_a_result_is_recognised(size, result):
    times = (20 + size / 1000) * (0.8 + 0.4 * WOBBLE[1])
    assert result_columns({"a": result(size, times), "b": size}, times, ()) == ["a"]


@pytest.mark.parametrize(
    "other",
    [
        np.tile([1.0, 2, 4], 8),
        np.tile([0.1, 0.35, 0.9], 8),
        WOBBLE[0] + 0.05,
        (WOBBLE[0] * 999).round() + 9,
    ],
    ids=["threads", "selectivity", "random density", "random width"],
)
@pytest.mark.parametrize("size", SIZES.values(), ids=SIZES)
def test_an_argument_is_kept(size, other):
    times = (20 + size * other / 7000) * (0.95 + 0.1 * WOBBLE[1])
    assert result_columns({"a": other, "b": size}, times, ()) == []


def test_a_size_that_counts_up_is_no_id():
    size, threads = np.arange(1.0, 25), np.tile([1.0, 2], 12)
    assert result_columns({"size": size, "threads": threads}, 70 * size / threads, ()) == []
