"""Calibrating from the phases of several programs. All timings here are synthetic."""

from collections import Counter

import pytest

import pimfast
from pimfast import InputError
from pimfast._model.made_calls import tally, unroll
from tests.calibrate.synthetic import DPU_COUNTS, PUSH, READ, platform_of, write_csv
from tests.models import MACHINE, app_of, call, loop, push, when

APPS = {
    "once": app_of(push(1, "8 * n"), push(2, 8, "from")),
    "often": app_of(loop("i", "n", loop("j", 1000, push(1, 64))), push(2, "8 * n", "from")),
    "growing": app_of(loop("i", 9, push(1, "8 * n * (i + 1)")), push(2, "16 * n", "from")),
}
BASE = platform_of(
    "base", **dict.fromkeys((PUSH, READ), "50 + 20 * n_ranks + 1e-4 * total_payload_B")
)
REAL = platform_of(
    "real",
    dpu_push_to_dpu="150 + 60 * n_ranks + 2e-4 * total_payload_B",
    dpu_push_from_dpu="150 + 60 * n_ranks + 5e-4 * total_payload_B",
)


def phase_rows():
    return [
        {"app": name, "sites": site, **workload, "latency_ms": phase.predict_one(workload) / 1000}
        for name, app in APPS.items()
        for site in ("app.c:1", "app.c:2")
        for phase in [pimfast.Predictor(app, REAL, sites=[site])]
        for workload in ({"n_dpus": d, "n": n} for d in DPU_COUNTS for n in (10, 200_000))
    ]


def test_phases_of_billions_of_calls_predict_another_program(tmp_path):
    platform = pimfast.calibrate(write_csv(tmp_path / "p.csv", phase_rows()), app=APPS, base=BASE)
    other = app_of(loop("i", 40, push(1, "n")), push(2, "4 * n", "from"))
    workloads = {"n_dpus": 256, "n": [8, 2**20]}
    found, real = (pimfast.Predictor(other, p).predict(workloads) for p in (platform, REAL))
    assert found == pytest.approx(real, rel=0.05)


@pytest.mark.slow
def test_the_command_names_each_model_by_its_file(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, app in APPS.items():
        app.save(f"{name}.json")
    write_csv(tmp_path / "p.csv", phase_rows())
    words = ["--app", "once.json", "--app", "often=often.json", "--app", "growing.json"]
    assert cli("calibrate", "p.csv", *words, "--base", "default", "-o", "out.json").status == 0
    assert pimfast.load("out.json").costs["latency_us"][PUSH].source.startswith("totals")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"app": "onc"}, "p.csv:2: app is 'onc'.*did you mean 'once'"),
        ({"sites": "app.c:7"}, "p.csv:2: .*no call or site 'app.c:7'"),
        ({"sites": ""}, "p.csv:2: sites is empty"),
        ({"n": ""}, "p.csv:2: n is empty"),
    ],
)
def test_a_bad_row_is_named(tmp_path, change, message):
    first, *others = phase_rows()
    with pytest.raises(InputError, match=message):
        pimfast.calibrate(write_csv(tmp_path / "p.csv", [first | change, *others]), app=APPS)


def test_tallied_calls_are_those_that_are_unrolled():
    inner = loop("j", "i % 3", when("j < n - i", push(1, "8 * (i + j)")), push(2, "8 * j"))
    (region,) = app_of(loop("i", "n", inner), push(3, "n")).regions.values()
    workload, counted = {"n_dpus": 70, "n": 11}, Counter()
    for made in tally(region, region.body, workload, MACHINE):
        for size_B, count in zip(made.arguments["dpu_payload_B"], made.counts, strict=True):
            counted[made.call.site, size_B] += count
    listed = unroll(region, workload, MACHINE)
    assert counted == Counter((m.call.site, m.arguments["dpu_payload_B"]) for m in listed)


def test_sites_select_the_calls_at_or_from_a_line():
    helper = call(PUSH, "9<app.c:4", n_dpus="n_dpus", dpu_payload_B=8)
    app, workload = app_of(push(1, "n"), helper), {"n_dpus": 64, "n": 10**6}
    chosen = pimfast.Predictor(app, sites=["app.c:4"])
    alone = pimfast.Predictor(app_of(helper))
    assert chosen.predict(workload) == alone.predict(workload)
    assert chosen.interval(workload) == alone.interval(workload)
    with pytest.raises(InputError, match=r"no call or site 'app\.c:5'"):
        pimfast.Predictor(app, sites=["app.c:5"])
