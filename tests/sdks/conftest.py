import ctypes.util
import shutil
from importlib import metadata
from pathlib import Path

import pytest

import pimfast

HERE = Path(__file__).parent


def built(tmp_path_factory, api, source, *command):
    folder = tmp_path_factory.mktemp(api)
    shutil.copy(HERE / source, folder)
    pimfast.execute([*command, source, "-o", "app"], api=api, folder=folder)
    return folder


@pytest.fixture(scope="session")
def cuda_folder(tmp_path_factory):
    if not shutil.which("nvcc") and not list(metadata.distributions(name="nvidia-cuda-nvcc")):
        pytest.skip("nvcc is not installed")
    return built(tmp_path_factory, "cuda", "pipeline.cu", "nvcc", "-O2")


@pytest.fixture(scope="session")
def opencl_folder(tmp_path_factory):
    has_device = any(Path("/etc/OpenCL/vendors").glob("*.icd"))
    if not (has_device and ctypes.util.find_library("OpenCL") and Path("/usr/include/CL").exists()):
        pytest.skip("no OpenCL runtime with headers is installed")
    flags = ["-O2", "-Wl,--no-as-needed", "-lOpenCL"]
    return built(tmp_path_factory, "opencl", "smooth.c", "cc", *flags)


def calls_in_log(log):
    """Return each call's name, site and arguments."""
    calls = []
    for line in Path(log).read_text().splitlines():
        if line.startswith("[::]"):
            head, arguments, _ = line.removeprefix("[::]").split("|")
            name, site = head.strip().split(" @ ")
            calls.append((name, site, dict(pair.split("=") for pair in arguments.split())))
    return calls


def line_of(source, text):
    lines = (HERE / source).read_text().splitlines()
    return f"{source}:{next(n for n, line in enumerate(lines, start=1) if text in line)}"
