"""The tutorial runs, in the shell and in Python, and gives the results that it states."""

import json
import math
import re
from pathlib import Path

import pytest

import pimfast
from pimfast._model.regions import calls_in
from tests.conftest import needs_program
from tests.manual.pages import MANUAL, blocks_of, example_folder, run_blocks

pytestmark = [pytest.mark.slow, needs_program("clang"), needs_program("make")]

BLOCKS = blocks_of(MANUAL / "tutorial.md")
EXCERPTS = [line for b in BLOCKS if b.language == "text" for line in b.text.splitlines() if line]
# These lines hold this machine's clock, which other work can disturb enough to change their words.
CLOCKED = ("PIM on", "Break-even", "90% interval")
NUMBER = r"\d[\d.,]*(?: (?:µs|ms|s)\b)?"


@pytest.fixture
def analyse(cli):
    def run(command, *words):
        done = cli(command, "--format", "json", *words)
        assert done.status == 0, done.err
        return json.loads(done.out)

    return run


@pytest.mark.filterwarnings("ignore::pimfast.PimfastWarning")
@pytest.mark.parametrize("language", ["sh", "python"])
def test_the_tutorial(language, tmp_path, analyse, cli, monkeypatch):
    monkeypatch.chdir(folder := example_folder(tmp_path / "copy"))
    printed = "".join(run_blocks([b for b in BLOCKS if b.language == language], folder))
    check_excerpts(printed, has_summary=language == "sh")
    check_stated_times(printed)
    check_decisions(printed)
    assert Path("system.png").read_bytes().startswith(b"\x89PNG")
    check_fit_on_a_larger_run(analyse)
    check_system_view(analyse, cli)


def shape_of(text):
    return " ".join(re.sub(NUMBER, "N", text).split())


def check_excerpts(printed, has_summary):
    """Each line that the page shows was printed, whatever its numbers and its spacing."""
    skipped = CLOCKED if has_summary else (*CLOCKED, "Confirmed for")
    shown = [line.removesuffix("...") for line in EXCERPTS if not line.startswith(skipped)]
    assert [line for line in shown if shape_of(line) not in shape_of(printed)] == []
    assert "dpu_payload_B = 4 * align_up(share, 256)" in printed


def check_stated_times(printed):
    """The SDK's time is computed, and the kernel's varies only with clang's version."""
    page = "\n".join(EXCERPTS)
    for part, tolerance in {"SDK": 0.02, "kernel": 0.2}.items():
        stated, found = (re.search(rf"^{part} +([\d.]+) ms", t, re.M)[1] for t in (page, printed))
        assert float(found) == pytest.approx(float(stated), rel=tolerance)
    # The best number of ranks for each size lies in a flat valley, and so moves with those times.
    stated, found = (re.findall(r"^ *(\d+) +(1[0,]{8,}) +200 ", t, re.M) for t in (page, printed))
    assert [size for _, size in found] == [size for _, size in stated] != []
    assert [int(n) for n, _ in found] == pytest.approx([int(n) for n, _ in stated], rel=0.3, abs=1)


def check_decisions(printed):
    """Other work on this machine can put a measured time in doubt, but never the better side."""
    options = re.findall(r"^option .*\n(\w+) .*\n(\w+) ", printed, re.M)
    assert options == [("PIM", "CPU")]
    doubts = [note for note in pimfast.load("count.json").notes if note.size == math.inf]
    assert {doubt.place for doubt in doubts} <= {"CPU cpu", "the host time"}
    assert doubts or re.search(r"^PIM on .* wins by", printed, re.M)
    assert "This answer was checked" in printed
    assert "Not confirmed" not in printed
    assert "Kernel time is included (modelled)" in printed
    assert "Bound by allocation" in printed


def check_fit_on_a_larger_run(analyse):
    app = pimfast.load("count.json")
    assert app.confirmed
    (launch,) = (call for call in calls_in(app.regions["host"].body) if call.kernel_time)
    assert launch.kernel_time.origin == "modelled"
    assert app.regions["host"].cpu_times["cpu"].names == {"n_values", "n_queries"}
    direct = analyse("kernel", "--", "./host", 3, 10_000_001, 2)
    fitted = analyse("roofline", "count.json", "n_dpus=3", "n_values=10000001", "n_queries=2")
    assert direct["launches"][0]["site"] == launch.site
    assert fitted["parts_us"]["kernel"] == pytest.approx(direct["time_us"], rel=0.01)


@pytest.mark.filterwarnings("ignore::pimfast.PimfastWarning")
def test_modelled_times_attach_to_a_learnt_model(tmp_path, analyse, cli, monkeypatch):
    monkeypatch.chdir(example_folder(tmp_path / "copy"))
    host = "./host {n_dpus} {n_values} {n_queries}"
    grid = {"n_dpus": [1, 3, 70], "n_values": [30_000, 76_801, 250_000], "n_queries": [1, 2, 5]}
    log = pimfast.trace(host, "count.log", build="make", name="count", parameters=grid)
    pimfast.learn(log).save("count.json")
    sizes = "-p n_values=128Ki,256Ki,1Mi"
    for words in (
        f"--target upmem-dpu -p n_dpus=1,2,4 {sizes} -p n_queries=1 -- {host}",
        f"cpu.c --function count_below --target zen4 --cache cold {sizes} -p n_queries=1,2,3 "
        "-- {n_values} {n_queries}",
    ):
        assert cli("kernel", "--attach", "count.json", *words.split()).status == 0
    cpu_time = pimfast.load("count.json").regions["count"].cpu_times["zen4"]
    assert cpu_time.origin == "modelled"
    assert cpu_time.residual_factor(1) == pytest.approx(16, rel=0.05)
    sides = [pimfast.place("count.json", {"n_values": 5e8, "n_queries": n}).side for n in (1, 200)]
    assert sides == ["cpu", "pim"]
    # Only here: the constant of a measured time is noise, and may exceed a launch.
    assert "The offload never pays" in check_system_view(analyse, cli)


def check_system_view(analyse, cli):
    workload = {"n_dpus": 2048, "n_values": 500_000_000, "n_queries": 1}
    view = analyse("roofline", "count.json", *(f"{key}={value}" for key, value in workload.items()))
    parts, runs = view["parts_us"], view["break_even_runs"]
    assert view["total_us"] == pytest.approx(pimfast.Predictor("count.json").predict(workload)[0])

    def side(n):
        return pimfast.place("count.json", workload, operations=n).side

    assert parts["allocation"] == max(parts.values())
    if runs is None:
        assert side(10**6) == "cpu"
    else:
        assert side(runs) == "pim"
        assert runs == 1 or side(runs - 1) == "cpu"
    small = cli("roofline", "count.json", "n_dpus=2048", "n_values=1000", "n_queries=1")
    assert "Bound by allocation" in small.out
    notes = analyse("roofline", "count.json", "n_dpus=2048", "n_values=1G", "n_queries=1")["notes"]
    assert "Extrapolated: the CPU time was fitted on n_values" in " ".join(notes)
    return small.out
