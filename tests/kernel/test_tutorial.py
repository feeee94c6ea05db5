import json
import math
import os
import pickle
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import pimfast
from pimfast._model.regions import calls_in
from tests.conftest import ROOT, needs_program

pytestmark = [needs_program("clang"), needs_program("make")]

PAGE = (ROOT / "docs/tutorial.md").read_text()


def copy_of_the_application(destination):
    return shutil.copytree(ROOT / "docs/tutorial", destination, ignore=lambda *_: ["system.png"])


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """The tutorial's folder and everything that its commands printed."""
    folder = copy_of_the_application(tmp_path_factory.mktemp("tutorial") / "copy")
    script = "\n".join(re.findall(r"```sh\n(.*?)```", PAGE, re.S))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["sh", "-ec", script],
        cwd=folder,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return folder, done.stdout


def test_the_tutorial(finished, analyse, cli, monkeypatch):
    """One test, so that parallel workers do not each run the whole tutorial."""
    folder, printed = finished
    monkeypatch.chdir(folder)
    check_decisions(printed)
    assert (folder / "system.png").read_bytes().startswith(b"\x89PNG")
    check_fit_on_a_larger_run(analyse)
    check_system_view(analyse, cli)


@pytest.mark.filterwarnings("ignore::pimfast.PimfastWarning")
def test_the_tutorial_in_python(tmp_path, analyse, cli, monkeypatch, capfd):
    monkeypatch.chdir(copy_of_the_application(tmp_path / "copy"))
    page, names = (ROOT / "docs/tutorial-python.md").read_text(), {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.S)), names)
    check_decisions(capfd.readouterr().out)
    assert Path("system.png").read_bytes().startswith(b"\x89PNG")
    check_fit_on_a_larger_run(analyse)
    check_system_view(analyse, cli)

    assert names["predictor"].predict(names["often"]) == pytest.approx(names["often"].pim.time_us)
    for result in (names["kernels"], names["kernels"].runs[0]):
        assert pickle.loads(pickle.dumps(result)).to_dict() == json.loads(
            json.dumps(result.to_dict())
        )
        assert len(result.to_pandas())
        assert "<table" in result._repr_html_()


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
    direct = analyse("--target", "upmem-dpu", "--", "./host", 3, 10_000_001, 2)
    fitted = analyse("count.json", "n_dpus=3", "n_values=10000001", "n_queries=2")
    assert direct["launches"][0]["site"] == launch.site
    assert fitted["parts_us"]["kernel"] == pytest.approx(direct["time_us"], rel=0.01)


@pytest.mark.filterwarnings("ignore::pimfast.PimfastWarning")
def test_modelled_times_attach_to_a_learnt_model(tmp_path, analyse, cli, monkeypatch):
    monkeypatch.chdir(copy_of_the_application(tmp_path / "copy"))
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
        assert cli("roofline", "--attach", "count.json", *words.split()).status == 0
    cpu_time = pimfast.load("count.json").regions["count"].cpu_times["zen4"]
    assert cpu_time.origin == "modelled"
    assert cpu_time.residual_factor(1) == pytest.approx(16, rel=0.05)
    sides = [pimfast.place("count.json", {"n_values": 5e8, "n_queries": n}).side for n in (1, 200)]
    assert sides == ["cpu", "pim"]
    # Only here: the constant of a measured time is noise, and may exceed a launch.
    assert "The offload never pays" in check_system_view(analyse, cli)


def check_system_view(analyse, cli):
    workload = {"n_dpus": 2048, "n_values": 500_000_000, "n_queries": 1}
    view = analyse("count.json", *(f"{key}={value}" for key, value in workload.items()))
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
    notes = analyse("count.json", "n_dpus=2048", "n_values=1G", "n_queries=1")["notes"]
    assert "Extrapolated: the CPU time was fitted on n_values" in " ".join(notes)
    return small.out
