"""Running a flat program over columns."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pimfast._columns.categories import Categories
from pimfast._columns.stored import Arrays, Stored
from pimfast._columns.workloads import Columns
from pimfast._errors import warn
from pimfast._evaluate import _native
from pimfast._evaluate.compiler import CompilerUnavailable, NativeProgram
from pimfast._graph.graph import Node
from pimfast._graph.program import Program, flatten
from pimfast._io.checks import checked_count
from pimfast._io.types import Floats

MAX_THREADS = 1024
# One stretch of work on a timeline: its kind, label, queue, start and end.
RecordedEvent = tuple[int, int, int, float, float]


class Runner:
    """Runs the program of some graph nodes. Threads may share it.

    Batches go to native code once the interpreter has taken long enough to pay for making that.
    With `compiled`, all of them do, and single rows too.
    """

    def __init__(self, outputs: Sequence[Node], *, compiled: bool = False) -> None:
        self.outputs = outputs
        self.program = program = flatten(outputs)
        self.schedule = schedule_of(program)
        native = NativeProgram(program)
        self._row_entry = native.row_entry() if compiled else 0
        self._promotion = _native.Promotion(
            native.block_entry, 0 if compiled else native.expected_s
        )

    @property
    def is_compiled(self) -> bool:
        return self._row_entry != 0

    def run(
        self, columns: Columns, threads: int | None = 1, out: NDArray[np.float64] | None = None
    ) -> NDArray[np.float64]:
        """Return an array of the columns' shape for each output."""
        names = self.program.inputs
        columns.require(names)
        columns.check_codes(columns.arrays.keys() - names)
        options = [len(columns.categories[name]) for name in names], columns.n_rows
        run = partial(self.schedule.run, promotion=self._promotion, out=out)
        try:
            outputs = run([_in_place(columns, n) for n in names], *options, thread_count(threads))
        except _native.UnknownCode:
            # Making plain arrays names the fault, or finds a gap among numbers, which is none.
            columns.check_codes(names)
            outputs = run([columns.arrays[n] for n in names], *options, thread_count(threads))
        return outputs.reshape(len(self.outputs), *columns.shape)

    def plain(self, categories: Categories) -> _native.PlainRunner:
        """Return the shortest way from NumPy's arrays to the one output."""
        n_categories = [len(categories[name]) for name in self.program.inputs]
        return _native.PlainRunner(self.schedule, self._promotion, n_categories)

    def run_in_turn(
        self, columns: Mapping[str, NDArray[np.float64]], fed: Sequence[str], n_rows: int
    ) -> NDArray[np.float64]:
        """Run rows in order. Each output is the input that `fed` names, in the following row."""
        names = self.program.inputs
        fed_by = [fed.index(name) if name in fed else -1 for name in names]
        return self.schedule.run_in_turn([columns[name] for name in names], fed_by, n_rows)

    @property
    def has_loops(self) -> bool:
        """Whether one row may take long."""
        slow = ("loop", "timeline", "recurrence")
        return any(opcode in slow for opcode, _ in self.program.instructions)

    def run_row(self, inputs: Sequence[float]) -> list[float]:
        """Return the outputs for one row. Ctrl-C and other threads need not wait for it."""
        return self.schedule.run_row(inputs, self._row_entry)

    def record(self, row: Columns, limit: int) -> list[RecordedEvent]:
        """Return the first events of one row."""
        inputs = [float(row.arrays[name].item()) for name in self.program.inputs]
        return self.schedule.record(inputs, limit)

    def single_entry(self) -> tuple[int, int]:
        """Return the address of a `double f(context, inputs, outputs)`, and its context."""
        return (self._row_entry, 0) if self._row_entry else self.schedule.single_entry()


def _in_place(columns: Columns, name: str) -> NDArray[Any] | _native.StoredColumn:
    column = columns.arrays.columns[name] if isinstance(columns.arrays, Arrays) else None
    if not isinstance(column, Stored):
        return columns.arrays[name]
    stored = _native.StoredColumn(column.values, columns.categories[name], column.dictionary)
    return stored or column.array


def compiled_or_not(runner: Runner) -> Runner:
    """Return a runner with native code. If none can be made, warn and return it as it is."""
    try:
        return Runner(runner.outputs, compiled=True)
    except CompilerUnavailable as error:
        warn(f"{error}; the interpreter serves instead")
        return runner


def schedule_of(program: Program) -> _native.Schedule:
    """Hand a program to the C++ core, which verifies it."""
    return _native.Schedule(
        program.constants,
        len(program.inputs),
        program.instructions,
        program.tables,
        program.outputs,
    )


def thread_count(threads: int | None) -> int:
    """Check a number of threads. None stands for every core that this process may use."""
    if threads is None:
        has_affinity = hasattr(os, "sched_getaffinity")
        return len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    return min(checked_count("threads", threads), MAX_THREADS)


def play_jobs(jobs: Floats, n_queues: int, n_events: int) -> tuple[float, list[RecordedEvent]]:
    """Return when some jobs are done, and their first events. A row has the values of a `Job`."""
    return _native.play_jobs(np.ascontiguousarray(jobs), n_queues, n_events)
