"""What may know of what. `make lint` holds the order of imports, with import-linter."""

import re
import subprocess
import sys

import pytest

from tests.conftest import ROOT
from tests.models import database

HEAVY = {"sklearn", "scipy", "matplotlib", "pandas", "pyarrow", "narwhals", "chardet", "dask"}
HEAVY |= {"polars", "llvmlite"}
HEAVY |= {"pimfast._kernel", "pimfast._learn", "pimfast._place"}
WORKLOAD = {"n_ranks": 2, "n_elements": 9999, "e_op": "count", "b_data_on_dpus": 0}

UPMEM_WORDS = re.compile(
    r"upmem|dpu|(?<![a-z])rank(?!sep)|(?<![a-z])[mwi]ram(?![a-z])|tasklet", re.I
)
# Beside each `upmem` folder: what users read and type, the bundled data, and the default's choice.
MAY_NAME_UPMEM = ["_cli", "_public", "_demo", "_platforms", "_api/default.py"]
MAY_NAME_UPMEM += ["__init__.py", "__init__.pyi"]
# One native module holds both schedulers, with their probes and targets.
MAY_NAME_UPMEM += ["_kernel/_native.pyi", "_kernel/probes", "_kernel/targets"]
GENERIC_CORE = ["evaluate", "learn", "columns", "parse", "sweep"]


def generic_files():
    package = ROOT / "pimfast"
    excepted = [package / name for name in MAY_NAME_UPMEM]
    for file in package.rglob("*"):
        is_excepted = any(file.is_relative_to(place) for place in excepted)
        folders = set(file.relative_to(package).parts)
        if file.is_file() and not is_excepted and not folders & {"upmem", "__pycache__"}:
            yield file
    for stage in GENERIC_CORE:
        yield from (ROOT / "csrc" / stage).iterdir()


def test_upmems_words_stay_in_upmems_folders():
    files = list(generic_files())
    found = [
        f"{file.relative_to(ROOT)}:{number}: {line.strip()}"
        for file in files
        for number, line in enumerate(file.read_text().splitlines(), start=1)
        if UPMEM_WORDS.search(line)
    ]
    assert len(files) > 200
    assert not found, "\n".join(found)


def test_no_stage_names_another_sdk():
    own = [ROOT / "pimfast/_api" / name for name in ("cuda", "opencl", "kokkos")]
    # These read what NVIDIA's tools give, and so have to spell its names.
    own += [ROOT / "pimfast/_parse/profiles", ROOT / "pimfast/_trace/nvml.py"]
    files = [file for file in generic_files() if not any(map(file.is_relative_to, own))]
    files += [*(ROOT / "aspects/described").iterdir(), *(ROOT / "aspects/recorder").iterdir()]
    assert not [file for file in files if re.search("(?i)cuda|opencl|nvcc", file.read_text())]


def test_the_pattern_knows_upmems_words():
    for text in ("n_dpus", "a DPU", "per_rank", "MRAM_B", "in WRAM", "n_tasklets", "UPMEM_HOME"):
        assert UPMEM_WORDS.search(text), text
    assert not UPMEM_WORDS.search("a program's frame has parameters")


@pytest.mark.slow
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
