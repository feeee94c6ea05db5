"""Building the Cython client, for the tests and the benchmarks."""

import importlib.util
import subprocess
import sys
import sysconfig
from pathlib import Path

import pimfast


def build_cython_client(folder):
    source = Path(__file__).with_name("cython_client.pyx")
    c_file, library = folder / "cython_client.c", folder / "cython_client.so"
    cython = [sys.executable, "-m", "cython", "-I", pimfast.get_include()]
    subprocess.run([*cython, source, "-o", c_file], check=True)
    headers = sysconfig.get_path("include")
    subprocess.run(
        ["cc", "-O1", "-shared", "-fPIC", "-I", headers, c_file, "-o", library], check=True
    )
    spec = importlib.util.spec_from_file_location("cython_client", library)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
