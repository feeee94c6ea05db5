"""What users get from a timeline: its events, the critical path, sweeps and placements."""

import json

import pytest

import pimfast
from tests.models import app_of, formula, loop
from tests.timeline.events import GIVEN, READ, WRITE, job, simulate


def staggered(kernel_us="1e5 / n_ranks"):
    """Each rank gets its data, and starts while the next gets its own."""
    launch = job("dpu_launch", 11, "i", queued=1, kernel_us=kernel_us, line=2)
    each = loop("i", "n_ranks", job(WRITE, 1000, "i"), launch)
    return app_of(each, job(READ, 300, 0, "n_ranks", line=3), parameters=("n_ranks",))


PREDICTOR = pimfast.Predictor(staggered(), GIVEN)
ON_FOUR = {"n_ranks": 4}
TOTAL_US = 4 * 1011 + 25_000 + 300 - 20


def test_the_critical_path_leaves_out_what_runs_beside_it():
    breakdown = PREDICTOR.breakdown(ON_FOUR)
    _, launch, _ = breakdown.calls
    assert (launch.kernel_cost, launch.critical_kernel_cost) == pytest.approx((100_000, 25_000))
    critical = [call.critical_cost + call.critical_kernel_cost for call in breakdown.calls]
    assert sum(critical) == pytest.approx(TOTAL_US) == PREDICTOR.predict_one(ON_FOUR)


def test_events_are_drawn_and_exported(tmp_path):
    timeline = PREDICTOR.timeline(ON_FOUR)
    kernels = [event for event in timeline.events if event["kind"] == "kernel"]
    assert [(e["track"], e["start_us"]) for e in kernels] == [
        (f"rank {i}", 1011 * (i + 1)) for i in range(4)
    ]
    timeline.export(tmp_path / "run.json")
    exported = json.loads((tmp_path / "run.json").read_text())["traceEvents"]
    assert max(e["ts"] + e["dur"] for e in exported if e["ph"] == "X") == pytest.approx(TOTAL_US)
    tracks = [event["args"]["name"] for event in exported if event["name"] == "thread_name"]
    assert tracks == ["host", "rank 0", "rank 1", "rank 2", "rank 3"]
    timeline.plot(tmp_path / "run.svg")
    assert "kernel of dpu_launch" in (tmp_path / "run.svg").read_text()


def test_the_command_shows_work_beside_the_critical_path(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    staggered().save("app.json")
    GIVEN.save("given.json")
    done = cli(
        "predict", "app.json", "n_ranks=4", "--platform", "given.json", "--timeline", "t.json"
    )
    assert "work  critical path" in done.out
    assert "traceEvents" in (tmp_path / "t.json").read_text()


def test_a_sweep_and_a_placement_credit_the_same_overlap():
    expected_us, n_ranks = min((simulate(staggered(), {"n_ranks": n}), n) for n in range(1, 41))
    best = PREDICTOR.sweep({"n_ranks": range(1, 41)}).best().to_dict()
    assert (best["n_ranks"], best["latency_us"]) == (n_ranks, pytest.approx(expected_us))
    assert pimfast.place(PREDICTOR, {}, cpu=10**6).pim.time_us == pytest.approx(expected_us)


def test_a_given_kernel_time_is_not_divided_among_ranks_that_run_side_by_side():
    each = loop("i", 4, job("dpu_launch", 0, "i", queued=1))
    predictor = pimfast.Predictor(app_of(each, job("dpu_sync", 0, 0, 4), parameters=()), GIVEN)
    assert pimfast.place(predictor, {}, cpu=10**6, kernel=5000).pim.time_us == pytest.approx(5000)


def test_a_model_without_queues_keeps_its_sum_and_says_so():
    launch = job("dpu_launch", 11, order="", queued=1, kernel_us=1000)
    predictor = pimfast.Predictor(app_of(loop("i", 4, launch), parameters=()), GIVEN)
    assert predictor.predict_one({}) == 4 * 1011
    assert "Overlap is not credited for dpu_launch @ app.c:1" in str(predictor.breakdown({}).notes)


def test_energy_does_not_overlap():
    costs = {"energy_uJ": dict.fromkeys((WRITE, READ, "dpu_launch"), formula(2))}
    predictor = pimfast.Predictor(staggered(), pimfast.Platform("e", costs), metric="energy_uJ")
    assert predictor.predict_one(ON_FOUR) == 2 * 9


HOST = """
#include <dpu.h>
#include <stdlib.h>
int main(int argc, char** argv) {
  struct dpu_set_t set, rank;
  dpu_alloc_ranks(atoi(argv[1]), NULL, &set);
  dpu_load(set, "kernel", NULL);
  DPU_RANK_FOREACH(set, rank) {
    dpu_launch(rank, DPU_ASYNCHRONOUS);
    if (argc > 2) dpu_sync(rank);
  }
  dpu_sync(set);
  return dpu_free(set);
}
"""


@pytest.mark.slow
@pytest.mark.parametrize(("words", "n_in_turn"), [([], 1), (["wait"], 30)])
def test_traced_ranks_overlap_only_where_the_program_lets_them(
    tmp_path, monkeypatch, words, n_in_turn
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "host.c").write_text(HOST)
    (tmp_path / "kernel.c").write_text("int main(void) { return 0; }")
    builds = ["cc host.c -ldpu", "dpu-upmem-dpurte-clang -o kernel kernel.c"]
    command = ["./a.out", "{n_ranks}", *words]
    pimfast.trace(command, "run.log", parameters={"n_ranks": [1, 2, 3, 5]}, build=builds)
    costs = dict.fromkeys(("dpu_alloc_ranks", "dpu_load", "dpu_sync", "dpu_free"), formula(0))
    platform = pimfast.Platform("p", {"latency_us": costs | {"dpu_launch": formula(10**6)}})
    predictor = pimfast.Predictor(pimfast.learn("run.log"), platform)
    assert predictor.predict_one({"n_ranks": 30}) == pytest.approx(n_in_turn * 10**6, rel=1e-3)
