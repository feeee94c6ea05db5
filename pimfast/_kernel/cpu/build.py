"""Analysing a function on an out-of-order core."""

import signal
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from pimfast._errors import InputError, option, warn
from pimfast._kernel import _native, toolchain
from pimfast._kernel.analysis import Analysis
from pimfast._kernel.cpu.roofs import Schedule
from pimfast._kernel.cpu.table import BlockTable
from pimfast._kernel.cpu.target import BUFFERS, Cost, CpuTarget
from pimfast._kernel.operations import refusal
from pimfast._kernel.running import check_status, run_logged, run_program
from pimfast._kernel.toolchain import KernelProgram


class CpuBuild:
    """An instrumented program in `folder`, which can be analysed with any arguments."""

    def __init__(
        self, program: KernelProgram, target: CpuTarget, folder: Path, *, warm: bool
    ) -> None:
        flags = (*(() if target.vectorise else toolchain.SCALAR_FLAGS), *program.flags)
        modules = [toolchain.optimised_module(s, flags, program.function) for s in program.sources]
        toolchain.require_function(modules, program)
        self._program, self._target, self._folder = program, target, folder
        self._table = BlockTable(modules, program.function, target)
        self._costs = {
            name: cost for name in self._table.types if (cost := target.operations[name])
        }
        probe = toolchain.write_probe("cpu", folder, f"-DWARM={warm and len(target.levels) > 1:d}")
        self._executable = toolchain.link(replace(program, flags=flags), modules, probe)

    def analyse(self, arguments: Sequence[str], variables: Mapping[str, str]) -> Analysis:
        target, facts = self._target, self._table.facts
        types = [*self._costs.items(), *((level.name, level.cost) for level in target.levels[1:])]
        core = describe_core(target, [cost for _, cost in types])
        read = partial(_native.replay, self._table.blocks, core)
        environment = {**self._program.variables, **variables}
        run = partial(run_program, self._executable, environment, arguments)
        status, replayed = run_logged(self._folder, run, read)
        self._check(replayed, status)

        runs = [(block, n) for block, n in zip(facts, replayed.block_runs, strict=True) if n]
        flops = sum(block.flops * n for block, n in runs)
        integers = sum(block.integer_operations * n for block, n in runs)
        self._warn_of_limits(replayed, flops, sum((b.library_calls for b, _ in runs), Counter()))
        schedule = Schedule(target, types, replayed.schedule)
        work, unit = (flops, "flop") if flops else (integers, "integer operation")
        if not work:
            work, unit = replayed.schedule.loads + replayed.schedule.stores, "memory operation"
        bound, bottleneck = schedule.bottleneck()
        return Analysis(
            function=self._program.function,
            target=target.name,
            calls=replayed.calls,
            cycles=schedule.cycles,
            time_us=schedule.cycles / target.frequency_mhz if target.frequency_mhz else None,
            flops=flops,
            work=work,
            work_unit=unit,
            bytes=schedule.bytes_by_level(),
            counts=schedule.counts(),
            roofs=tuple(schedule.roofs(work)),
            bound=bound,
            bottleneck=bottleneck,
        )

    def _check(self, replayed: _native.Replayed, status: int) -> None:
        source, function = self._program.sources[0], self._program.function
        if replayed.refused:
            block, step = replayed.refused
            facts = self._table.facts[block]
            raise InputError(refusal(facts.function, facts.steps[step], self._target.name))
        if replayed.complete or status != -signal.SIGPIPE:  # Reading a log that went astray stops.
            check_status(status, source, analysed=replayed.calls > 0)
        if not replayed.complete:
            raise InputError(
                f"{source}: {function} did not return normally; exit, longjmp, fork and signal "
                "handlers inside it cannot be followed"
            )
        if not replayed.calls:
            raise InputError(f"{source}: {function} was never called; check the arguments after --")

    def _warn_of_limits(self, replayed: _native.Replayed, flops: int, calls: Counter[str]) -> None:
        target = self._target
        if calls:
            warn(f"library calls get a stated cost, and are not followed: {', '.join(calls)}")
        if not flops and target.operations.get("integer") is None:
            warn(
                f"{target.name} ignores integer work, and there is no other; "
                f"try {option('target')} zen4"
            )
        if not replayed.schedule.coverage.exact:
            warn("nodes issued over 500,000 cycles apart: the cycles are exact, the roofs are not")


def describe_core(target: CpuTarget, costs: Sequence[Cost]) -> _native.CoreDescription:
    """Describe a core to the scheduler. `costs` has load, store, the rest, then outer levels."""
    units, caches = list(target.units), target.levels[:-1]
    first_miss_type = len(costs) - len(caches)
    return _native.CoreDescription(
        types=[
            _native.NodeType(cost.latency, [(units.index(u), n) for u, n in cost.units.items()])
            for cost in costs
        ],
        unit_ports=list(target.units.values()),
        buffer_entries=[target.buffers[name] for name in BUFFERS],
        caches=[
            _native.CacheLevel(cache.size_bytes // target.line_bytes, first_miss_type + number)
            for number, cache in enumerate(caches)
        ],
        load_type=0,
        store_type=1,
        width=target.width,
        line_bytes=target.line_bytes,
        copy_bytes=target.copy_bytes,
        prefetch_lines=target.prefetch_lines,
        ordered_memory=target.ordered_memory,
    )
