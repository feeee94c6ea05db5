import subprocess
import sys

import pytest

import pimfast
from pimfast import InputError, PimfastWarning
from pimfast._public.calibration import calibrate_kernels
from tests.calibrate.synthetic import (
    DPU_COUNTS,
    PUSH,
    platform_of,
    push_rows,
    push_us,
    small_app,
    write_csv,
    write_log,
)

LARGE = {"n_dpus": 2048, "dpu_payload_B": 2**22}


@pytest.fixture
def fit(tmp_path):
    return lambda rows, **options: pimfast.calibrate(write_csv(tmp_path / "c.csv", rows), **options)


@pytest.fixture
def fit_log(tmp_path):
    return lambda lines, **options: pimfast.calibrate(
        write_log(tmp_path / "c.log", lines), **options
    )


def test_a_formula_comes_back_and_survives_saving(fit, tmp_path):
    fit(push_rows()).save(tmp_path / "p.json")
    platform = pimfast.load(tmp_path / "p.json")
    assert platform.latency_us(PUSH, LARGE) == pytest.approx([push_us(**LARGE)])
    assert platform.extrapolates(PUSH, {"n_dpus": [128, 2048], "dpu_payload_B": 8}).tolist() == [
        False,
        True,
    ]


def test_an_unstated_memory_is_mram(fit):
    platform = fit(push_rows(memory="MRAM") + push_rows(100, memory="WRAM"))
    assert platform.latency_us(PUSH, LARGE) == pytest.approx([push_us(**LARGE)])
    assert platform.latency_us(PUSH, LARGE | {"memory": "WRAM"}) == pytest.approx(
        [100 * push_us(**LARGE)]
    )


def test_a_memory_that_was_not_measured_is_an_error(fit):
    with pytest.raises(InputError, match="never saw memory='WRAM'"):
        fit(push_rows(memory="MRAM")).latency_us(PUSH, LARGE | {"memory": "WRAM"})


def test_a_setting_is_split_on_and_averaged_where_absent(fit):
    platform = fit(push_rows(threads=1) + push_rows(3, threads=4))
    assert platform.latency_us(PUSH, LARGE | {"threads": 4}) == pytest.approx(
        [3 * push_us(**LARGE)]
    )
    assert platform.latency_us(PUSH, LARGE) == pytest.approx([2 * push_us(**LARGE)])


def test_bookkeeping_is_no_argument(fit):
    rows = push_rows(0.98, iteration=0) + push_rows(1.02, iteration=1)
    for number, row in enumerate(rows):
        row |= {"host": number // 3 % 2, "reported_latency_us": row["latency_us"]}
    platform = fit(rows)
    assert list(platform.costs) == ["latency_us"]
    assert platform.costs["latency_us"][PUSH].names == {"n_ranks", "total_payload_B"}
    assert platform.costs["latency_us"][PUSH].noise == pytest.approx(0.04, abs=0.002)


def test_energy_is_fitted_like_latency_and_rates_are_not(fit):
    rows = [row | {"energy_uJ": 5 * row["n_dpus"], "power_W": 3} for row in push_rows()]
    platform = fit(rows)
    assert set(platform.costs) == {"latency_us", "energy_uJ"}
    assert platform.cost(PUSH, LARGE, metric="energy_uJ") == pytest.approx([10240])


def test_any_column_can_be_the_metric(fit):
    rows = [{"call": "dpu_load", "n_dpus": n, "cycles": 9 * n} for n in DPU_COUNTS]
    cost = fit(rows, metrics=["cycles"]).cost("dpu_load", {"n_dpus": 256}, metric="cycles")
    assert cost == pytest.approx([2304])


def test_one_allocation_serves_for_the_other(fit):
    platform = fit([{"call": "dpu_alloc", "n_dpus": n, "latency_us": 10 * n} for n in DPU_COUNTS])
    assert platform.latency_us("dpu_alloc_ranks", {"n_ranks": 4}) == pytest.approx([2560])
    assert "borrowed from dpu_alloc" in platform.costs["latency_us"]["dpu_alloc_ranks"].source


def test_impossible_times_are_left_out_with_a_warning(fit):
    rows = [{"call": "dpu_load", "n_dpus": 64, "latency_us": time} for time in (5, 5, -1, "inf")]
    with pytest.warns(PimfastWarning, match="dpu_load: left out 2 of 4 for impossible latency_us"):
        assert fit(rows).latency_us("dpu_load", {"n_dpus": 64}) == pytest.approx([5])


def test_one_measurement_scales_a_base_and_other_calls_are_kept(fit):
    base = platform_of(
        "old", dpu_push_to_dpu="50 + 20 * n_ranks + 1e-4 * total_payload_B", dpu_load="7"
    )
    platform = fit(push_rows(2)[-1:], base=base)
    assert platform.latency_us(PUSH, LARGE) == pytest.approx([2 * push_us(**LARGE)], rel=0.05)
    assert platform.latency_us("dpu_load", {"n_dpus": 1}) == [7]
    assert "borrowed from the platform old" in platform.costs["latency_us"]["dpu_load"].source


def test_small_transfers_do_not_rescale_large_ones(fit):
    base = platform_of("old", dpu_push_to_dpu="50 + 20 * n_ranks + 1e-4 * total_payload_B")
    platform = fit([row for row in push_rows(3) if row["dpu_payload_B"] == 8], base=base)
    small = {"n_dpus": 256, "dpu_payload_B": 8}
    assert platform.latency_us(PUSH, small) == pytest.approx([3 * push_us(**small)], rel=0.05)
    assert platform.latency_us(PUSH, LARGE) == pytest.approx([push_us(**LARGE)], rel=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("column", ["min_us", "std_us", "max_ms", "throughput_GBps"])
def test_a_column_of_results_is_no_argument(fit, column):
    noisy = [
        row | {"latency_us": row["latency_us"] * (1 + n % 3)} for n, row in enumerate(push_rows())
    ]
    platform = fit([row | {column: row["latency_us"] / 2} for row in noisy])
    assert column not in platform.costs["latency_us"][PUSH].names


def test_a_few_measurements_move_overhead_and_bandwidth_apart(fit):
    base = platform_of("old", dpu_push_to_dpu="150 + 60 * n_ranks + 5e-5 * total_payload_B")
    platform = fit([push_rows()[index] for index in (0, 3, 12, 15)], base=base)
    for sizes in ({"n_dpus": 256, "dpu_payload_B": 8}, LARGE):
        assert platform.latency_us(PUSH, sizes) == pytest.approx([push_us(**sizes)], rel=0.05)


def test_enough_measurements_replace_a_base_of_the_wrong_shape(fit):
    platform = fit(push_rows(), base=platform_of("old", dpu_push_to_dpu="5 * dpu_payload_B"))
    assert platform.latency_us(PUSH, LARGE) == pytest.approx([push_us(**LARGE)])


def test_simulator_timings_need_force(fit_log):
    lines = ["[##] pimfast | backend=simulator", "[::] dpu_load | n_dpus=1 | latency_us=9"]
    with pytest.raises(InputError, match="come from a simulator"):
        fit_log(lines)
    assert "simulator" in fit_log(lines, force=True).description


@pytest.mark.parametrize(
    ("line", "options", "message"),
    [
        ("[::] dpu_load | n_dpus=1 | latency_us=0", {}, "most calls took no time"),
        (
            "[::] dpu_load | n_dpus=1 | power_W=3",
            {},
            r"c.log: no call has latency_us, but some have power_W",
        ),
        ("[::] dpu_load | n_dpus=1 | latency_us=3", {"ignore": "n_dpu"}, "did you mean 'n_dpus'"),
        ("[::] dpu_load | n_dpus=1 | latency_us=3", {"metrics": ["heat"]}, "measurement 'heat'"),
        ("[::] dpu_load | n_dpus=all | latency_us=3", {}, "n_dpus"),
    ],
)
def test_bad_input_is_refused(fit_log, line, options, message):
    with pytest.raises(InputError, match=message):
        fit_log([line], **options)


def queued(call, more=""):
    return f"[::] {call} @ a.c:1 | n_dpus=64 b_async=1 {more} | latency_us=2"


def test_asynchronous_calls_share_the_wait_and_no_time_counts_twice(fit_log):
    push = queued(PUSH, "dpu_payload_B=8 total_payload_B=512")
    platform = fit_log([push] * 4 + ["[::] dpu_sync @ a.c:2 | n_dpus=256 | latency_us=392"])
    assert platform.latency_us(PUSH, {"n_dpus": 64, "dpu_payload_B": 8}) == pytest.approx([100])
    assert platform.latency_us("dpu_sync", {"n_dpus": 256}) == [0]


def test_a_call_that_waited_for_others_is_left_out(fit_log):
    load = "[::] dpu_load @ a.c:2 | n_dpus=64 | latency_us={}"
    with pytest.warns(PimfastWarning, match="of 2 calls that were asynchronous or waited"):
        platform = fit_log([queued("dpu_launch"), load.format(9000), load.format(300)])
    assert platform.latency_us("dpu_load", {"n_dpus": 64}) == pytest.approx([300])


def runs(kernel_us):
    for n_dpus in (64, 256, 1024):
        for n_rows in (1, 10**4, 10**5, 10**6):
            workload, time_us = f"n_dpus={n_dpus} n_rows={n_rows}", 100 + kernel_us(n_dpus, n_rows)
            yield f"[>>] app | {workload}"
            yield f"[::] dpu_launch.sum @ a.c:2 | {workload} | latency_us={time_us}"
            yield f"[<<] app | {workload}"


def test_an_empty_kernel_gives_the_overhead(fit_log):
    platform = fit_log(
        [*runs(lambda n, rows: 50), "[::] dpu_launch.empty | n_dpus=64 | latency_us=80"]
    )
    assert platform.latency_us("dpu_launch", {"n_dpus": 64}) == pytest.approx([80])


def test_the_fastest_launches_stand_for_the_overhead(fit_log):
    with pytest.warns(PimfastWarning, match="the fastest ones stand for the overhead"):
        platform = fit_log(runs(lambda n, rows: 10 * rows / n))
    assert platform.latency_us("dpu_launch", {"n_dpus": 256}) == pytest.approx([100], rel=0.01)


def test_long_kernels_never_pass_for_overhead(fit_log):
    with pytest.warns(PimfastWarning, match="overhead is that of the platform default"):
        platform = fit_log(runs(lambda n, rows: 10**6))
    assert platform.latency_us("dpu_launch", {"n_dpus": 64}) < 100


def test_kernel_time_goes_to_the_application(tmp_path):
    log = write_log(tmp_path / "run.log", runs(lambda n, rows: 10 * rows / n))
    platform = platform_of("p", dpu_launch="100", dpu_push_to_dpu="0", dpu_push_from_dpu="0")
    predictor = pimfast.Predictor(calibrate_kernels(small_app(), log, platform=platform), platform)
    assert predictor.includes_kernel_time
    assert predictor.predict({"n_dpus": 500, "n_rows": 50000}) == pytest.approx([1100])


def test_logs_of_another_application_time_no_kernel(tmp_path):
    log = write_log(tmp_path / "run.log", ["[::] dpu_load | n_dpus=1 | latency_us=9"])
    with pytest.raises(InputError, match="the logs time no launch of app"):
        calibrate_kernels(small_app(), log)


def test_calibrating_imports_no_scikit_learn():
    code = (
        "import sys, pimfast; pimfast.calibrate; print({'sklearn', 'scipy'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).endswith("set()\n")
