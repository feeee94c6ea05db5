import ast
import subprocess
import sys

import pytest

from tests.conftest import ROOT
from tests.models import database

STAGES = ["_model", "_parse", "_trace", "_learn", "_lower", "_evaluate", "_calibrate", "_predict"]
STAGES += ["_sweep", "_place", "_report", "_roofline", "_platforms", "_cli"]
HEAVY = {"sklearn", "scipy", "matplotlib", "pandas", "pyarrow", "dask", "pimfast._roofline"}
WORKLOAD = {"n_ranks": 2, "n_elements": 9999, "e_op": "count", "b_data_on_dpus": 0}


@pytest.mark.parametrize("stage", STAGES)
def test_a_stage_imports_only_earlier_ones(stage):
    """Methods that lead on to a later stage, such as `Predictor.sweep`, import it when called."""
    imported = {
        node.module.split(".")[1]
        for file in (ROOT / "pimfast" / stage).rglob("*.py")
        for node in ast.parse(file.read_text()).body
        if isinstance(node, ast.ImportFrom) and node.module.startswith("pimfast.")
    }
    assert imported
    assert not imported & set(STAGES[STAGES.index(stage) + 1 :])


def test_predicting_from_a_saved_model_loads_no_heavy_library(tmp_path):
    database().save(tmp_path / "app.json")
    words = [f"{name}={value}" for name, value in WORKLOAD.items()]
    script = (
        "import sys, pimfast, pimfast._cli.main as cli\n"
        f"pimfast.Predictor('app.json').predict({WORKLOAD})\n"
        f"assert cli.main(['predict', 'app.json', *{words}]) == 0\n"
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert "numpy" in loaded.split()
    assert not HEAVY.intersection(loaded.split())
