"""What an answer does not know widens its interval, so it gives no clear winner that may be wrong.

All times are synthetic.
"""

import math
from dataclasses import replace

import pytest

import pimfast
from pimfast._api.loading import bundled_api
from pimfast._io.notes import note
from pimfast._model.platform import Platform
from pimfast._model.regions import Call
from tests.models import app_of, call, formula, loop

pytestmark = pytest.mark.filterwarnings("ignore::pimfast.PimfastWarning")

WORKLOAD = {"n_dpus": 64, "n": 100}
COSTS = {"dpu_launch": formula(50), "dpu_copy_to": formula("payload_B")}
PLATFORM = Platform("synthetic", {"latency_us": COSTS})
LAUNCH = call("dpu_launch", 1, n_dpus="n_dpus")


def interval(app, platform=PLATFORM):
    return tuple(end.item() for end in pimfast.Predictor(app, platform).interval(WORKLOAD))


def test_the_device_cannot_win_clearly_without_a_kernel_time():
    predictor = pimfast.Predictor(app_of(LAUNCH), PLATFORM)
    ahead, behind = (pimfast.place(predictor, WORKLOAD, cpu=cpu_us) for cpu_us in (5000, 5))
    assert (ahead.side, ahead.too_close_to_call) == ("pim", True)
    assert ahead.pim.interval == (50, math.inf)
    assert "PIM wins only if that is under 4.95 ms" in ahead.verdict
    assert (behind.side, behind.too_close_to_call) == ("cpu", False)
    assert pimfast.Placer(predictor, cpu=5000).decide_one(WORKLOAD).too_close_to_call
    assert pimfast.place_sequence(predictor, [{"n": 1}], WORKLOAD, cpu=5000).too_close_to_call
    assert not pimfast.place(predictor, WORKLOAD, cpu=5000, kernel=10).too_close_to_call


def test_a_placement_says_that_it_lacks_host_time():
    found = pimfast.place(pimfast.Predictor(app_of(LAUNCH), PLATFORM), WORKLOAD, cpu=5, kernel=1)
    assert "Host time is not included." in str(found)


def test_the_error_of_an_estimated_size_or_count_is_in_the_interval():
    guess = formula("n", "fitted", error=0.3)
    # Half of all errors lie within 0.6745 standard deviations, and nine tenths within 1.645.
    factor = 1.3 ** (1.645 / 0.6745)
    expected = pytest.approx((100 / factor, 100 * factor), rel=1e-3)
    assert interval(app_of(call("dpu_copy_to", 1, payload_B=guess))) == expected
    assert interval(app_of(loop("i", guess, call("dpu_copy_to", 1, payload_B=1)))) == expected
    assert interval(app_of(call("dpu_copy_to", 1, payload_B="n"))) == (100, 100)


@pytest.mark.parametrize(
    ("doubt", "expected"),
    [
        (note("refuted", "n=5"), (0, math.inf)),
        (note("stray calls", "run.log:3", count=2), (50, math.inf)),
        (note("few values", "n", values="1 and 2"), (50, 50)),
    ],
    ids=["refuted", "stray calls", "few values"],
)
def test_a_model_that_is_known_to_be_wrong_has_no_bound(doubt, expected):
    assert interval(replace(app_of(LAUNCH), notes=(doubt,))) == expected


def test_a_call_whose_overlap_is_unknown_may_cost_nothing():
    queued = call("dpu_launch", 2, "", formula(1000), n_dpus="n_dpus", b_async=1)
    assert interval(app_of(LAUNCH, queued)) == (50, 1100)


def test_a_cost_that_was_never_held_against_other_data_has_no_bounds():
    unchecked = Platform("imported", {"latency_us": {"dpu_launch": formula(50, "fitted")}})
    assert interval(app_of(LAUNCH), unchecked) == (0, math.inf)


@pytest.mark.parametrize(("n_blocks", "least_us"), [(4, 1000), (100_000, 4000)])
def test_small_kernels_on_several_streams_may_run_side_by_side(n_blocks, least_us):
    cuda, grid = bundled_api("cuda"), {"n_blocks": formula(n_blocks), "n_threads": formula(256)}
    launches = (
        Call("cudaLaunchKernel", "app.cu:1", "k", grid | {"queue": formula(n)}, formula(1000))
        for n in range(1, 5)
    )
    app = replace(app_of(*launches, parameters=("n",)), api=cuda)
    platform = Platform("synthetic", {"latency_us": {"cudaLaunchKernel": formula(0)}}, api=cuda)
    low, high = pimfast.Predictor(app, platform).interval({"n": 1})
    assert (low.item(), high.item()) == pytest.approx((least_us, 4000))
