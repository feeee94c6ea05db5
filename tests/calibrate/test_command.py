import json

import pytest

import pimfast
from tests.calibrate.synthetic import PUSH, push_rows, small_app, write_csv, write_log


def test_it_prints_the_formula_with_its_error_and_writes_the_platform(cli, tmp_path):
    calls = write_csv(tmp_path / "calls.csv", push_rows() * 2)
    finished = cli("calibrate", calls, "-o", tmp_path / "mine.json")
    assert finished.status == 0
    assert "50 + 20 * n_ranks + 0.0001 * total_payload_B" in finished.out
    assert "0.0% on held-out configurations; noise between repeats 0.0%" in finished.out
    assert pimfast.load(tmp_path / "mine.json").name == "mine"


def test_totals(cli, tmp_path):
    small_app().save(tmp_path / "app.json")
    totals = write_csv(tmp_path / "apps.csv", [{"n_dpus": 64, "m": 1, "in_ms": 0.3}])
    flags = ["--app", tmp_path / "app.json", "--total", f"in_ms={PUSH}", "--rename", "m=n_rows"]
    assert cli("calibrate", totals, *flags, "-o", tmp_path / "p.json").status == 0
    assert pimfast.load(tmp_path / "p.json").latency_us(PUSH, {"n_dpus": 64}) == pytest.approx(
        [100]
    )


def test_kernel_times_are_written_to_the_application(cli, tmp_path):
    small_app().save(tmp_path / "app.json")
    lines = [
        "[::] dpu_launch.empty | n_dpus=64 | latency_us=50",
        "[>>] app | n_dpus=64 n_rows=8",
        "[::] dpu_launch.sum @ a.c:2 | n_dpus=64 | latency_us=750",
        "[<<] app | n_dpus=64 n_rows=8",
    ]
    flags = ["--app", tmp_path / "app.json", "--timed-app", tmp_path / "timed.json"]
    cli("calibrate", write_log(tmp_path / "run.log", lines), *flags, "-o", tmp_path / "p.json")
    launch = json.loads((tmp_path / "timed.json").read_text())["regions"]["app"]["repeated"][1]
    assert launch["kernel_time"]["tree"] == "700"


@pytest.mark.slow
def test_measuring_the_simulator_gives_a_whole_platform(cli, tmp_path):
    (tmp_path / "machine.json").write_text('{"dpus_per_rank": [4]}')
    flags = ["--machine", tmp_path / "machine.json", "--sizes", "8,4Ki", "--force"]
    finished = cli("calibrate", "--measure", *flags, "-o", tmp_path / "sim.json")
    assert finished.status == 0, finished.err
    platform = pimfast.load(tmp_path / "sim.json")
    lacking = pimfast.load("default").costs["latency_us"].keys() - set(platform.costs["latency_us"])
    assert lacking == {"dpu_callback", "dpu_push_sg_from_dpu", "dpu_push_sg_to_dpu"}
    assert "simulator" in platform.description
    assert "dpu_launch.empty" in (tmp_path / "sim.log").read_text()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "give either logs or CSV files, or --measure"),
        (["--measure"], "name the UPMEM SDK with --sdk FOLDER"),
        (["--measure", "--force", "--sizes", "0"], "give whole numbers above 0"),
        (["a.csv", "--sizes", "8"], "add --measure"),
        (["a.csv", "--total", "a_ms=dpu_load"], "add --app"),
        (["p.json"], "p.json: no such file"),
    ],
)
def test_bad_usage(cli, tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    finished = cli("calibrate", *words, "-o", "p.json")
    assert (finished.status, message in finished.err) == (2, True)
    assert not list(tmp_path.iterdir())
