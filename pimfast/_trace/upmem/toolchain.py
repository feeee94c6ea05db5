"""The folder of headers, libraries and programs that builds and runs a traced application."""

import os
import shlex
import shutil
import sys
import sysconfig
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pimfast._api.upmem.machine import MachineSource, as_hardware
from pimfast._errors import InputError, PimfastError, option
from pimfast._io.checks import checked_path
from pimfast._io.programs import run_tool
from pimfast._io.shipped import shipped_files
from pimfast._io.types import StrPath
from pimfast._io.units import parse_value
from pimfast._trace.builds import RECORD_BUILD, STAND_IN_OPTIONS, site_options
from pimfast._trace.commands import put_first
from pimfast._trace.toolchains import (
    prepared_prefix,
    require_linux,
    required_compiler,
    suits_makefiles,
)

KERNEL_COMPILER = "dpu-upmem-dpurte-clang"

# It takes its own folder off the path, since the next program of its name may be a cache that
# looks for the compiler in turn.
_HOST_COMPILER = f"""#!/bin/sh
{RECORD_BUILD}
set -f && IFS=: && others=
for folder in $PATH; do [ "$folder" -ef "${{0%/*}}" ] || others=$others:$folder; done
unset IFS && PATH=${{others#:}}
exec "${{0##*/}}" "$@" ${{marks:+$marks OPTIONS}}
"""


@dataclass(frozen=True)
class Sdk:
    """Where an SDK keeps its parts."""

    root: Path
    library: Path

    @property
    def headers(self) -> Path:
        return self.root / "include/dpu"


def find_sdk(root: StrPath) -> Sdk | None:
    root = Path(root).resolve()
    folders = ("lib", "lib64", f"lib/{sysconfig.get_config_var('MULTIARCH')}")
    libraries = [root / folder / "libdpu.so" for folder in folders]
    found = [Sdk(root, library) for library in libraries if library.is_file()]
    is_overlay = (root / "include/dpu/pimfast_bridge.h").exists()
    return found[0] if found and (root / "include/dpu/dpu.h").is_file() and not is_overlay else None


def toolchain_environment(
    *, sdk: StrPath | None = None, machine: MachineSource = None, weave: bool = True
) -> dict[str, str]:
    """Return this process's environment, with the tracing toolchain first on every search path.

    `sdk` is the folder of a real SDK, to be used instead of the simulator. Unless `weave` is set
    and AspectC++ is installed, only the preloaded library records calls.
    """
    require_linux()
    real_sdk = None if sdk is None else find_sdk(checked_path("sdk", sdk))
    if sdk is not None and real_sdk is None:
        raise InputError(f"{sdk}: no SDK there; name the folder that holds include/dpu and lib")
    if real_sdk and not suits_makefiles(real_sdk.root):
        raise InputError(f"{sdk}: Makefiles cannot handle spaces or punctuation; move the SDK")
    if real_sdk and machine is not None:
        raise InputError("a machine description is for the simulator; leave it out with a real SDK")
    dpus_per_rank = as_hardware(machine).group_sizes

    prefix = _prepared_prefix(real_sdk, weave and shutil.which("ag++") is not None)
    used = real_sdk or _simulator_in(prefix)
    # CMake 4 refuses the projects of the SDK's time unless it has this variable.
    environment = {"CMAKE_POLICY_VERSION_MINIMUM": "3.5", **os.environ}
    for variable, folders in {
        "PATH": [prefix / "bin", used.root / "bin"],
        "CPATH": [prefix / "include/dpu", prefix / "include"],
        "LIBRARY_PATH": [prefix / "lib"],
        "LD_LIBRARY_PATH": [prefix / "libexec", used.library.parent],
        "PKG_CONFIG_PATH": [prefix / "lib/pkgconfig"],
        "PYTHONPATH": [prefix / "python-host"],
    }.items():
        environment[variable] = put_first(folders, environment.get(variable))
    simulated = " ".join(map(str, dpus_per_rank))
    return environment | {
        "UPMEM_HOME": str(real_sdk.root if real_sdk else prefix),
        "PIMFAST_TOOLCHAIN": str(prefix),
        "PIMFAST_MACHINE": simulated,
        # A run on one backend does not stand for the same run on another.
        "PIMFAST_BACKEND": str(real_sdk.root) if real_sdk else simulated,
    }


def sizing_variables(workload: Mapping[str, object]) -> dict[str, str]:
    """Return what makes the simulator give a program that takes all DPUs those of the workload."""
    sizes = {
        "PIMFAST_ALL_DPUS": workload.get("n_dpus"),
        "PIMFAST_ALL_RANKS": workload.get("n_ranks"),
    }
    counts = {variable: parse_value(str(size)) for variable, size in sizes.items()}
    return {variable: str(count) for variable, count in counts.items() if isinstance(count, int)}


def _simulator_in(prefix: Path) -> Sdk:
    return Sdk(prefix / "simulator", prefix / "simulator/lib/libdpu-simulator.so")


def _prepared_prefix(sdk: Sdk | None, weave: bool) -> Path:
    return prepared_prefix(
        _files_to_install(with_simulator=sdk is None),
        (sdk, weave, sdk and sdk.library.stat().st_mtime),
        lambda prefix: _build_overlay(prefix, sdk or _simulator_in(prefix), weave),
    )


def _files_to_install(*, with_simulator: bool) -> dict[str, bytes]:
    files = {f"aspects/{name}": text for name, text in shipped_files("_trace/aspects").items()}
    for name, text in shipped_files("_trace/upmem/python_host").items():
        files[f"python-host/dpu/{name}"] = text
    for name, content in shipped_files("_trace/sdk").items():
        if name.startswith("libexec/"):
            files[name] = content
        elif with_simulator:
            # The overlay takes the place of the host's headers and library.
            files[f"simulator/{name}" if name.startswith(("include/", "lib/")) else name] = content
    return files | (_compiler_files() if with_simulator else {})


def _compiler_files() -> dict[str, bytes]:
    """Copy the kernels' compiler, which must start fast and within any other build's Python."""
    package = "_trace/upmem/compiler"
    modules = {f"{package}/{name}": text for name, text in shipped_files(package).items()}
    modules["_io/llvm_ir.py"] = shipped_files("_io")["llvm_ir.py"]
    files = {f"python/pimfast/{name}": text for name, text in modules.items()}
    files["python/__main__.py"] = modules[f"{package}/__main__.py"]
    python = shlex.quote(os.path.realpath(sys.executable))
    launcher = (
        '#!/bin/sh\nprefix=$(dirname "$(dirname "$(realpath "$0")")")\n'
        f'PIMFAST_IN_COMPILER=1 exec {python} -IS "$prefix/python" "$prefix" "$@"\n'
    )
    files |= {f"bin/{name}": launcher.encode() for name in (KERNEL_COMPILER, "dpu-clang")}
    # Builds for link-time optimisation name LLVM's archiver.
    files |= {
        f"bin/llvm-{name}": f'#!/bin/sh\nexec {name} "$@"\n'.encode() for name in ("ar", "ranlib")
    }
    return files | {"bin/clang++": shipped_files("_trace/sdk/bin")["clang"]}


def _build_overlay(prefix: Path, sdk: Sdk, weave: bool) -> None:
    compiler = required_compiler()
    options = [] if weave else ["--no-weave"]
    result = run_tool(
        ["sh", prefix / "aspects/build.sh", *options, sdk.headers, sdk.library, prefix],
        environment=os.environ | {"CXX": " ".join(compiler), "CXXFLAGS": "-O2"},
    )
    if result.returncode:
        remedy = (
            f"; try {option('weave=False', '--no-weave')}, which does without AspectC++"
            if weave
            else ""
        )
        output = (result.stdout + result.stderr)[:2000]
        raise PimfastError(f"the tracing toolchain failed to build{remedy}\n{output}")
    for name in filter(shutil.which, ("cc", "gcc", "c++", "g++")):
        for_sites = " ".join(site_options(shutil.which(name) or name))
        (prefix / "bin" / name).write_text(_HOST_COMPILER.replace("OPTIONS", for_sites))
        (prefix / "bin" / name).chmod(0o755)
    stand_in = [f"-I{prefix / 'include/dpu'}", str(prefix / "aspects/derivation/upmem.c")]
    (prefix / STAND_IN_OPTIONS).write_text(shlex.join(stand_in))
