"""What is installed, and how to get the rest."""

import importlib.util
import os
import shutil
import sys
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

from pimfast._errors import InputError
from pimfast._io.programs import COMPILERS
from pimfast._io.results import Table, table_of
from pimfast._trace.nvml import gpu_count
from pimfast._trace.sensors import HWMON, POWERCAP, energy_zones, thermometers
from pimfast._trace.upmem.toolchain import find_sdk

# The names that a program may have, what it is for, and its Debian package.
_PROGRAMS = (
    (("cc", "gcc", "clang"), "building applications and kernels", "gcc"),
    (COMPILERS["CXX"], "tracing", "g++"),
    (("make",), "building applications", "make"),
    (("ag++",), "weaving; LD_PRELOAD serves without it", "aspectc++"),
    (("addr2line",), "call sites in prebuilt programs", "binutils"),
    (("cmake",), "applications built with CMake", "cmake"),
    (("clang",), "deriving calls, and kernel times", "clang"),
    (("dot",), "drawing automata as SVG", "graphviz"),
)
_OPENCL_DRIVERS = Path("/etc/OpenCL/vendors")
_EXTRAS = {
    "plot": (("matplotlib",), "pictures"),
    "tables": (("pandas", "pyarrow", "xarray"), "data frames and Parquet"),
    "dask": (("dask", "distributed"), "sweeps on a cluster"),
}


@dataclass(frozen=True)
class Diagnosis:
    name: str
    purpose: str
    found: str | None
    remedy: str


def doctor() -> Table:
    """Look for the programs, libraries and devices that some of pimfast's functions need.

    Returns:
        A table with each part's `name`, its `purpose`, where it was `found` or None, and the
        `remedy` if it is missing.
    """
    return table_of(map(asdict, _findings()))


def _findings() -> Iterator[Diagnosis]:
    on_linux = "bundled" if sys.platform == "linux" else None
    yield Diagnosis("simulator", "tracing without an SDK", on_linux, "use Linux")
    for names, purpose, package in _PROGRAMS:
        found = next(filter(None, map(shutil.which, names)), None)
        yield Diagnosis(names[0], purpose, found, f"apt install {package}")
    for extra, (modules, purpose) in _EXTRAS.items():
        found = ", ".join(modules) if all(map(importlib.util.find_spec, modules)) else None
        yield Diagnosis(f"pimfast[{extra}]", purpose, found, f"pip install {' '.join(modules)}")
    yield Diagnosis("UPMEM SDK", "timing hardware, with --sdk", _installed_sdk(), "set UPMEM_HOME")
    n_ranks = len(list(Path("/dev").glob("dpu_rank*")))
    ranks = f"{n_ranks} ranks" if n_ranks else None
    yield Diagnosis("UPMEM modules", "timing hardware", ranks, "use the bundled platforms")
    yield Diagnosis("nvcc", "building with --api cuda", _nvcc(), "pip install nvidia-cuda-nvcc")
    drivers = ", ".join(sorted(file.stem for file in _OPENCL_DRIVERS.glob("*.icd")))
    yield Diagnosis("OpenCL", "--api opencl", drivers or None, "apt install pocl-opencl-icd")
    yield from _sensors()


def _nvcc() -> str | None:
    packaged = (path for folder in sys.path for path in Path(folder).glob("nvidia/cu*/bin/nvcc"))
    return shutil.which("nvcc") or next(map(str, packaged), None)


def _installed_sdk() -> str | None:
    roots = filter(None, (os.environ.get("UPMEM_HOME"), "/usr", "/usr/local"))
    return next((str(sdk.root) for sdk in map(find_sdk, roots) if sdk), None)


def _sensors() -> Iterator[Diagnosis]:
    for flag, folder, find in (
        ("energy", POWERCAP, energy_zones),
        ("temperature", HWMON, thermometers),
    ):
        try:
            found = f"{len(find(Path(folder)))} in {folder}"
        except InputError:
            found = None
        yield Diagnosis(
            f"{flag} sensors", f"trace --{flag}", found, f"need readable ones in {folder}"
        )
    try:
        found = f"{n_gpus} through NVML" if (n_gpus := gpu_count()) else None
    except InputError:
        found = None
    yield Diagnosis("GPU sensors", "trace --energy nvml", found, "need NVIDIA's driver and a GPU")
