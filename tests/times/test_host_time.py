"""The time of the host's own code: in logs, and in every answer. Given times are synthetic."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

import pimfast
from pimfast._parse.gaps import host_times
from pimfast._parse.logs import as_traces
from pimfast._times.host import with_host_times
from tests.conftest import needs_program
from tests.modelling.hosts import build
from tests.models import MACHINE, app_of, call, formula, loop, push, synthetic_platform

pytestmark = pytest.mark.filterwarnings("ignore::pimfast.PimfastWarning")

WORKLOAD = {"n_dpus": 128, "n": 10}
LOG = """\
[>>] app | n=1
[::] dpu_alloc @ a.c:1 | n_dpus=1 | host_us=1
[::] dpu_copy_to @ a.c:2 | n_dpus=1 payload_B=8 | host_us=20
[::] dpu_load @ a.c:3 | n_dpus=1 | host_us=300
[::] dpu_launch @ a.c:4 | n_dpus=1 | host_us=4000
[::] dpu_free @ a.c:5 | n_dpus=1 | host_us=50000
[##] pimfast | host_after_us=600000
[<<] app | n=1
"""


def merging(**host_us):
    """Return a model that reads each DPU's result `n` times, with host code around that."""
    times = {where: formula(time, "measured") for where, time in host_us.items()}
    launch = call("dpu_launch", 1, "k", formula("1e6 / n_dpus", "given"), n_dpus="n_dpus")
    return app_of(loop("i", "n", launch, replace(push(2, 8, "from"), host_times=times)))


def predictor_of(app, **options):
    return pimfast.Predictor(app, synthetic_platform(), **options)


def test_host_time_is_part_of_the_total():
    bare = predictor_of(merging()).breakdown(WORKLOAD)
    predictor = predictor_of(merging(before="7", after="3 * n_dpus"))
    found = predictor.breakdown(WORKLOAD)
    assert (bare.host, found.host) == (0, 10 * (7 + 3 * 128))
    assert found.total == pytest.approx(bare.total + found.host)
    assert predictor.predict_one(WORKLOAD) == pytest.approx(found.total)
    events = [e for e in predictor.timeline(WORKLOAD).events if e["kind"] == "host code"]
    assert sum(e["end_us"] - e["start_us"] for e in events) == pytest.approx(found.host)


def test_host_time_changes_the_best_configuration():
    space = WORKLOAD | {"n_dpus": range(1, 2561)}
    best = predictor_of(merging(after="100 * n_dpus")).sweep(space).best()
    assert best["n_dpus"] == 100
    assert predictor_of(merging()).sweep(space).best()["n_dpus"] > 2000


def test_an_answer_says_when_host_time_decides_it_and_a_gap_can_be_left_out():
    app = merging(after="1e5")
    placement = pimfast.place(predictor_of(app), {"n": 10}, cpu="5e5")
    assert placement.side == "cpu"
    assert re.search(r"Host time decides this.*app\.c:2", str(placement))
    without = predictor_of(app, without_host=["app.c:2"])
    assert pimfast.place(without, {"n": 10}, cpu="5e5").side == "pim"
    with pytest.raises(pimfast.InputError, match=r"app\.c:7"):
        predictor_of(app, without_host=["app.c:7"])


@pytest.mark.parametrize(
    ("span", "before", "after"),
    [("transfers", [0, 0, 0, 4300, 0], 0), ("process", [0, 21, 0, 4300, 0], 650_000)],
)
def test_a_span_decides_which_gaps_count(span, before, after, tmp_path):
    (tmp_path / "run.log").write_text(LOG)
    times = host_times(as_traces(tmp_path / "run.log"), span)
    assert times["before"].tolist() == before
    assert times["after"].tolist() == [0, 0, 0, after, 0]


@pytest.mark.slow
@needs_program("cc")
def test_a_trace_has_the_hosts_time_and_not_the_simulators(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    build("send(64 << 20);\nsend(8);\nusleep(200000);\nsend(8);")
    text = Path(pimfast.trace("./host 1 1", "run.log").path).read_text()
    transfers = re.findall(r"dpu_broadcast_to.*latency_us=(\S+) host_us=(\S+)", text)
    (large_us, _), (_, after_large_us), (_, slept_us) = ((*map(float, t),) for t in transfers)
    assert slept_us >= 200_000
    # dfatool does not see a closing marker that has more than its workload.
    assert re.search(r"^\[<<\] host \| *$", text, re.M)
    assert after_large_us < large_us


def test_a_slight_misfit_does_not_make_a_gap_grow_faster_than_its_data(tmp_path):
    lines = []
    for n_dpus, n in zip([1, 2, 5, 9, 20, 60] * 3, range(10**5, 19 * 10**5, 10**5), strict=True):
        share_B, gap_us = 8 * -(-n // n_dpus), 0.01 * n * (1 + n_dpus / 200)
        sizes = f"n_dpus={n_dpus} dpu_payload_B={share_B} total_payload_B={n_dpus * share_B}"
        lines += [f"[>>] app | n_dpus={n_dpus} n={n}"]
        lines += [f"[::] dpu_push_to_dpu @ a.c:{k} | {sizes} | host_us={gap_us}" for k in (1, 2)]
        lines += [f"[<<] app | n_dpus={n_dpus} n={n}"]
    (log := tmp_path / "runs.log").write_text("\n".join(lines) + "\n")
    app = with_host_times(pimfast.learn(log), as_traces(log), "transfers", MACHINE)
    assert 1e7 < predictor_of(app).breakdown({"n_dpus": 2560, "n": 10**9}).host < 1.5e7
