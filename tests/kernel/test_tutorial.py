import json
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
    assert names["log"].n_traced == 27
    assert names["predictor"].predict(names["often"]) == pytest.approx(names["often"].pim.time_us)
    for result in (names["log"], names["kernels"], names["kernels"].runs[0], names["cpu"]):
        assert pickle.loads(pickle.dumps(result)).to_dict() == json.loads(
            json.dumps(result.to_dict())
        )
        assert len(result.to_pandas())
        assert "<table" in result._repr_html_()


def check_decisions(printed):
    winners = re.findall(r"^(CPU|PIM) .* wins by", printed, re.M)
    assert winners == re.findall(r"^(CPU|PIM) .* wins by", PAGE, re.M) == ["CPU", "PIM"]
    assert "Kernel time is not included" in printed
    assert "Kernel time is included (modelled)" in printed
    assert "CPU time is modelled" in printed
    assert "Bound by transfers" in printed


def check_fit_on_a_larger_run(analyse):
    region = pimfast.load("count.json").regions["count"]
    (launch,) = (call for call in calls_in(region.body) if call.kernel_time)
    assert launch.kernel_time.origin == region.cpu_times["zen4"].origin == "modelled"
    assert region.cpu_times["zen4"].residual_factor(1) == pytest.approx(4, rel=0.05)
    direct = analyse("--target", "upmem-dpu", "--", "./host", 3, 10_000_001, 2)
    fitted = analyse("count.json", "n_dpus=3", "n_values=10000001", "n_queries=2")
    assert direct["launches"][0]["site"] == launch.site
    assert fitted["parts_us"]["kernel"] == pytest.approx(direct["time_us"], rel=0.01)


def check_system_view(analyse, cli):
    workload = {"n_dpus": 2048, "n_values": 500_000_000, "n_queries": 1}
    view = analyse("count.json", *(f"{key}={value}" for key, value in workload.items()))
    parts, runs = view["parts_us"], view["break_even_runs"]
    assert view["total_us"] == pytest.approx(pimfast.Predictor("count.json").predict(workload)[0])

    def saving(n):
        pim_us = parts["allocation"] + parts["transfers"] + n * (parts["launch"] + parts["kernel"])
        return n * view["cpu_us"]["zen4"] - pim_us

    assert saving(runs - 1) < 0 < saving(runs)
    small = cli("roofline", "count.json", "n_dpus=2048", "n_values=1000", "n_queries=1")
    assert "Bound by allocation" in small.out
    assert "The offload never pays" in small.out
