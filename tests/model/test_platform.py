import numpy as np
import pytest

from pimfast import InputError
from tests.models import synthetic_platform

PLATFORM = synthetic_platform()
SMALL = {"n_dpus": 128, "dpu_payload_B": 8}


def test_arguments_broadcast_and_imply_the_other_sizes():
    arguments = {"n_dpus": [64, 65], "dpu_payload_B": 8000, "memory": "MRAM"}
    assert PLATFORM.latency_us("push_to_dpu", arguments).tolist() == [105 + 64, 110 + 65]
    assert PLATFORM.latency_us("dpu_launch.count", {"n_dpus": 128, "n_ranks": 0}) == 54
    assert PLATFORM.cost("dpu_free", {"n_ranks": 2}, metric="energy_uJ") == 3 * 128


def test_a_split_on_a_missing_argument_is_averaged_by_sample_count():
    in_mram, in_wram = PLATFORM.latency_us("dpu_push_to_dpu", SMALL | {"memory": [0, 1]})
    assert (in_mram, in_wram) == (48, 28)
    assert PLATFORM.latency_us("dpu_push_to_dpu", SMALL) == (6 * 48 + 2 * 28) / 8


def test_extrapolation_is_told_by_row():
    outside = PLATFORM.extrapolates("dpu_push_to_dpu", SMALL | {"n_dpus": [2048, 2049]})
    np.testing.assert_array_equal(outside, [False, True])


@pytest.mark.parametrize(
    ("call", "arguments", "message"),
    [
        ("dpu_sync", SMALL, "has no latency_us for dpu_sync"),
        ("dpu_push_to_dpu", SMALL | {"memory": "IRAM"}, "never saw memory='IRAM'; did you mean"),
        ("dpu_push_from_dpu", {"n_dpus": 1}, "needs total_payload_B"),
        ("dpu_push_to_dpu", {"n_dpus": 1, "dpu_payload": 8}, "did you mean 'dpu_payload_B'"),
        ("dpu_free", {"n_dpus": "many"}, "n_dpus is 'many'; give a number"),
        ("dpu_free", {"n_dpus": -1}, "n_dpus is -1"),
        ("dpu_free", {"n_dpus": [1, 2], "n_ranks": [1, 1, 1]}, "do not broadcast"),
    ],
)
def test_bad_arguments_are_named(call, arguments, message):
    with pytest.raises(InputError, match=message):
        PLATFORM.latency_us(call, arguments)
