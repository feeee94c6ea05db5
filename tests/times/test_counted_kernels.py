"""Kernel time from the counts in a log. All counts are synthetic."""

import math

import numpy as np
import pytest

import pimfast
from pimfast._parse.logs import as_traces
from pimfast._public.analysis import dpu_target
from pimfast._times.upmem.kernels import with_counted_kernels
from tests.models import MACHINE
from tests.times.programs import kernel_us

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::pimfast.PimfastWarning")]

RUNS = [
    {"n_dpus": n_dpus, "n": n, "n_tasklets": n_tasklets, "n_steps": n_steps}
    for n_dpus, n, n_tasklets, n_steps in (
        *((1, 9000, 1, 1), (1, 64_000, 16, 2), (2, 31_000, 4, 5), (3, 200_000, 9, 3)),
        *((1, 150_000, 2, 4), (7, 90_000, 20, 1), (2, 400_000, 13, 2), (1, 23_000, 6, 6)),
        *((67, 800_000, 3, 2), (1, 300_000, 24, 3), (2, 77_000, 11, 4), (3, 51_000, 7, 1)),
        *((1, 111_000, 8, 5), (2, 260_000, 1, 2), (7, 700_000, 5, 3), (1, 40_000, 18, 4)),
    )
]
WORK = {
    "linear": lambda share, step: 40 * share,
    "pairs": lambda share, step: share * share / 50,
    "sort": lambda share, step: 9 * share * math.log2(share),
    "halving": lambda share, step: 400 * share / 2**step,
}


def launches(work, n_dpus, n, n_tasklets, n_steps):
    """Return each launch's instructions, the cycles of one tasklet, and its time."""
    counts = (work(math.ceil(n / n_dpus), step) for step in range(n_steps))
    return [(c, 11 * c / n_tasklets, max(c, 11 * c / n_tasklets) / 350) for c in counts]


def modelled(work, folder, factor=lambda run: 1):
    lines = []
    for run in RUNS:
        workload = " ".join(f"{key}={value}" for key, value in run.items())
        n_dpus, share_B = run["n_dpus"], 4 * math.ceil(run["n"] / run["n_dpus"])
        where = f"n_dpus={n_dpus} n_ranks={math.ceil(n_dpus / 64)}"
        sizes = f"dpu_payload_B={share_B} total_payload_B={share_B * n_dpus}"
        lines += [f"[>>] app | {workload}", f"[::] dpu_push_to_dpu @ a.c:1 | {where} {sizes} |"]
        lines += [
            f"[::] dpu_launch @ a.c:2 | {where} | kernel_us={time_us} counted_instructions={count} "
            f"counted_tasklet_cycles={cycles} counted_dma_cycles=0 counted_mutex_cycles=0 "
            f"counted_tasklets={run['n_tasklets']} counted_block_B=0"
            for count, cycles, time_us in factor(run) * np.array(launches(work, **run))
        ]
        lines.append(f"[<<] app | {workload}")
    (log := folder / "runs.log").write_text("\n".join(lines) + "\n")
    app = with_counted_kernels(pimfast.learn(log), as_traces(log), dpu_target(None), MACHINE)
    app.save(folder / "app.json")
    return pimfast.Predictor(folder / "app.json")


@pytest.fixture(scope="module")
def linear(tmp_path_factory):
    return modelled(WORK["linear"], tmp_path_factory.mktemp("linear"))


def workload(n_dpus, share, n_tasklets=16, n_steps=3):
    return {"n_dpus": n_dpus, "n": n_dpus * share, "n_tasklets": n_tasklets, "n_steps": n_steps}


@pytest.mark.parametrize("shape", WORK)
def test_a_shape_holds_at_ten_times_the_share(shape, tmp_path):
    far = workload(2203, 3_000_000, 12, 9)
    expected = sum(time_us for *_, time_us in launches(WORK[shape], **far))
    assert kernel_us(modelled(WORK[shape], tmp_path), far) == pytest.approx(expected, rel=0.03)


def test_equal_shares_cost_the_same_on_any_number_of_dpus(linear):
    few, many = (workload(n_dpus, 20_000) for n_dpus in (2, 2203))
    assert kernel_us(linear, few) == pytest.approx(kernel_us(linear, many))
    assert not [note for note in linear.breakdown(many).notes if "kernel time was" in note]


def test_a_larger_share_is_extrapolated(linear):
    notes = linear.extrapolations(workload(2, 3_000_000))
    assert any("kernel" in note for note in notes)


def test_the_pipeline_is_full_from_eleven_tasklets_on(linear):
    times = [kernel_us(linear, workload(1, 100_000, n)) for n in (1, 10, 11, 24)]
    assert times == pytest.approx([11 * times[3], 1.1 * times[3], times[3], times[3]], rel=0.01)


def test_a_slight_misfit_does_not_make_a_kernel_grow_with_the_whole_set(tmp_path):
    predictor = modelled(WORK["linear"], tmp_path, lambda run: 1 + run["n_dpus"] / 150)
    few, many = (kernel_us(predictor, workload(n_dpus, 20_000)) for n_dpus in (67, 2203))
    assert many < 1.5 * few
