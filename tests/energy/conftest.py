import subprocess
from pathlib import Path

import pytest

NVML = "libnvidia-ml.so.1"


@pytest.fixture(scope="session")
def mock_nvml(tmp_path_factory):
    library = tmp_path_factory.mktemp("nvml") / NVML
    source = Path(__file__).with_name("mock_nvml.c")
    flags = ["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror"]
    subprocess.run(["cc", *flags, source, "-o", library], check=True)
    return library


@pytest.fixture
def gpu(mock_nvml, monkeypatch, tmp_path):
    """Put the mock in NVML's place. Return the file whose making sets the GPU to work."""
    monkeypatch.setattr("pimfast._trace.nvml._LIBRARY", str(mock_nvml))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(mock_nvml.parent))
    monkeypatch.setenv("MOCK_NVML_BUSY", str(tmp_path / "busy"))
    return tmp_path / "busy"
