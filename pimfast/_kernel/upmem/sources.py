"""Analysing a source file on a DPU: a kernel without its host, or an ordinary function."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from pimfast._errors import InputError, option, warn
from pimfast._io.programs import run_tool
from pimfast._io.shipped import shipped_files
from pimfast._kernel import toolchain
from pimfast._kernel.analysis import Analysis
from pimfast._kernel.running import check_status, run_program
from pimfast._kernel.toolchain import KernelProgram
from pimfast._kernel.upmem import slots
from pimfast._kernel.upmem.application import ApplicationBuild
from pimfast._kernel.upmem.probe import KERNEL_HEADERS, run_on_dpus, write_dpu_probe
from pimfast._kernel.upmem.roofs import analyse_runs
from pimfast._kernel.upmem.target import DpuTarget
from pimfast._trace.upmem.toolchain import KERNEL_COMPILER, toolchain_environment

_HOST_HEADERS = "_trace/sdk/include/dpu"


def is_kernel(program: KernelProgram) -> bool:
    """Tell whether a program includes a header that only the DPU's compiler has."""
    return not _included(program).isdisjoint(shipped_files(KERNEL_HEADERS))


def with_host_library(program: KernelProgram) -> KernelProgram:
    """Add the flags with which a host program builds and runs on the simulator."""
    if _included(program).isdisjoint(
        [*shipped_files(_HOST_HEADERS), "dpu", "dpu.hpp", "pimfast.h"]
    ):
        return program
    environment = toolchain_environment()
    query = Path(environment["PIMFAST_TOOLCHAIN"], "bin/dpu-pkg-config")
    flags = run_tool([query, "--cflags", "--libs", "dpu"]).stdout.split()
    return replace(program, flags=(*program.flags, *flags), variables=environment)


def _included(program: KernelProgram) -> set[str]:
    """Return the paths of the sources' headers, and the bare names of those that are missing."""
    headers: set[str] = set()
    for source in program.sources:
        flags = (*toolchain.language_flags(source), *program.flags, "-Qunused-arguments")
        what = f"{source} does not compile"
        headers.update(toolchain.clang("-M", "-MG", *flags, source.absolute(), what=what).split())
    return headers


class KernelBuild:
    """A kernel under the simulator, with a host that only launches it."""

    def __init__(self, program: KernelProgram, target: DpuTarget, folder: Path) -> None:
        remedy = f"for real ones, see {option('analyse_kernels', '--build')}"
        warn(f"the kernel runs without a host, so its inputs are zero; {remedy}")
        kernel, host = str(folder / "kernel"), str(folder / "host")
        builds = [
            [KERNEL_COMPILER, "-O2", *program.flags, *map(str, program.sources), "-o", kernel],
            ["clang", str(toolchain.PROBES / "launch.c"), "-ldpu", "-o", host],
        ]
        self._build = ApplicationBuild(builds, [host, kernel], target, program.function, folder)

    def analyse(self, arguments: Sequence[str], variables: Mapping[str, str]) -> Analysis:
        if arguments:
            raise InputError(
                "a kernel takes no arguments; to run it under its own host, name no file: "
                + option(
                    "analyse_kernels",
                    "pimfast kernel --build 'make -B' -- HOST ARGUMENTS",
                )
            )
        return replace(self._build.run({}).total, launches=())


class FunctionBuild:
    """An ordinary program, whose function runs as one tasklet with all its data in WRAM."""

    def __init__(self, program: KernelProgram, target: DpuTarget, folder: Path) -> None:
        warn("this is no DPU kernel, so it counts as one tasklet with all its data in WRAM")
        flags = (*program.flags, *slots.HOST_FLAGS)
        modules = [toolchain.optimised_module(s, flags, program.function) for s in program.sources]
        toolchain.require_function(modules, program)
        for module in modules:
            slots.instrument(module, target.operations, program.function)
        probe = write_dpu_probe(folder, target, whole=False, standalone=True)
        self._executable = toolchain.link(replace(program, flags=flags), modules, probe)
        self._program, self._target, self._folder = program, target, folder

    def analyse(self, arguments: Sequence[str], variables: Mapping[str, str]) -> Analysis:
        source, function = self._program.sources[0], self._program.function
        environment = {**self._program.variables, **variables}
        run = partial(run_program, self._executable, environment, arguments)
        status, launches = run_on_dpus(self._folder, run, self._target)
        runs = [launch.slowest for launch in launches.by_serial.values()]
        calls = sum(run.tallies[slots.Tally.CALLS] for run in runs)
        check_status(status, source, analysed=calls > 0)
        if not calls:
            raise InputError(f"{source}: {function} was never called; check the arguments after --")
        return analyse_runs(runs, function, calls, self._target)
