"""What was decided for a batch of workloads, or for one."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pimfast._columns.workloads import Columns
from pimfast._errors import counted
from pimfast._io.coded import Coded, TableColumns, as_objects
from pimfast._io.notes import KERNEL_TIME, Note, note
from pimfast._io.results import Result, Row, data_frame
from pimfast._io.row_files import remarks, write_rows
from pimfast._io.types import Floats, Mask, NamedArrays, StrPath, Value
from pimfast._lower.conditions import restriction_notes
from pimfast._place.caveats import (
    hand_back_notes,
    lacks_kernel_time,
    placement_notes,
    repetition_notes,
)
from pimfast._place.decision_program import DecisionProgram
from pimfast._predict.reader import labels_of

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True)
class Decision(Result):
    """CPU or PIM, for one workload of a `Placer`.

    Attributes:
        pim_wins: Whether PIM has the better prediction, however close.
        too_close_to_call: Whether the intervals of both sides' best options meet.
        pim_us: PIM's time in its best configuration, or NaN if none can run.
        cpu_us: The time of the best way to use the CPU, or NaN if none is defined.
        configuration: What PIM chose, or nothing if it cannot run.
    """

    pim_wins: bool
    too_close_to_call: bool
    pim_us: float
    cpu_us: float
    configuration: Mapping[str, Value]


@dataclass(frozen=True, eq=False)
class Decisions(Result):
    """CPU or PIM, for each workload of a batch. Its table has a row for each.

    Every array has the shape of the workloads.

    Attributes:
        pim_wins: Whether PIM has the better prediction, however close. It is false if either
            side's time is NaN.
        too_close_to_call: Whether the intervals of both sides' best options meet.
        pim_us: PIM's time in its best configuration, or NaN if none can run.
        cpu_us: The time of the best way to use the CPU, or NaN if none is defined.
        pim_uJ: PIM's energy, or None if no power was stated.
        cpu_uJ: The same of the CPU.
        configuration: For each parameter that PIM chooses, its best value. Where PIM cannot run,
            that is 0, or an empty word.
        includes_kernel_time: Whether PIM's time holds that of every kernel.
    """

    pim_wins: Mask
    too_close_to_call: Mask
    pim_us: Floats
    cpu_us: Floats
    pim_uJ: Floats | None
    cpu_uJ: Floats | None
    configuration: Mapping[str, NDArray[Any]]
    includes_kernel_time: bool
    _program: DecisionProgram = field(repr=False)
    _given: Columns = field(repr=False)
    # The number of PIM's configuration, or -1.
    _numbers: Floats = field(repr=False)
    _labels: NamedArrays = field(repr=False)
    _inputs: tuple[Path, ...] = field(repr=False)

    _DERIVED = ("notes",)

    def __len__(self) -> int:
        return self.pim_wins.size

    @cached_property
    def notes(self) -> tuple[Note, ...]:
        """What the decisions rest on, and where any of them extrapolates."""
        program, problem = self._program, self._program.problem
        columns = program.chosen(self._given, self._numbers)
        notes = [
            *repetition_notes(problem, columns, program.most_operations(columns)),
            *hand_back_notes(problem),
            *restriction_notes(problem.restrictions(program.given)),
        ]
        gaps = {
            "the CPU time": np.isnan(self.cpu_us),
            KERNEL_TIME: lacks_kernel_time(problem, columns),
        }
        for time, rows in gaps.items():
            if rows.any():
                workloads = counted(int(rows.sum()), "workload")
                notes.append(
                    note("undefined time", time, workloads=workloads, device=problem.device)
                )
        return placement_notes(problem, columns, problem.ways, notes)

    def to_pandas(self) -> "pandas.DataFrame":
        """Return the workloads and their decisions as a data frame, with the notes in `attrs`."""
        frame = data_frame(self.columns)
        frame.attrs.update(remarks(self.includes_kernel_time, self.notes))
        return frame

    def save(self, path: StrPath) -> None:
        """Write the table.

        Args:
            path: A .csv or .parquet file.
        """
        metadata = remarks(self.includes_kernel_time, self.notes)
        write_rows(path, [self._table], metadata, self._inputs)

    @property
    def columns(self) -> dict[str, NDArray[Any]]:
        """The table, as flat arrays: labels, parameters, the decisions, and PIM's choices."""
        return {name: as_objects(column) for name, column in self._table.items()}

    @property
    def _table(self) -> TableColumns:
        table: dict[str, NDArray[Any] | Coded] = {**self._labels, **self._given.table()}
        results = ("pim_wins", "too_close_to_call", "pim_us", "cpu_us", "pim_uJ", "cpu_uJ")
        table |= {n: getattr(self, n).ravel() for n in results if getattr(self, n) is not None}
        return table | {n: own.ravel() for n, own in self.configuration.items() if n not in table}

    def _rows(self) -> Iterable[Row]:
        columns = self.columns
        return ({n: column.item(row) for n, column in columns.items()} for row in range(len(self)))

    def _summary(self) -> str:
        return (
            f"{self._program.problem.device} wins {self.pim_wins.sum():,} of "
            f"{counted(f'{len(self):,}', 'workload')}; "
            f"too close to call: {self.too_close_to_call.sum():,}."
        )


def as_decisions(
    program: DecisionProgram,
    columns: Columns,
    outputs: Floats,
    labels: Mapping[str, Any] | None = None,
    files: tuple[Path, ...] = (),
) -> Decisions:
    """Make a result of a program's outputs. It copies the workloads, which came from `files`."""
    pim_wins, is_close, pim_us, cpu_us, numbers, *energies = outputs
    pim_uJ, cpu_uJ = energies or (None, None)
    choices, positions = program.choices, numbers.astype(np.intp)
    # The number -1 takes the entry that is added to each table.
    configuration = {
        name: np.append(table, "" if table.dtype == object else 0)[positions]
        for name, table in choices.all_shown.items()
    }
    given = {name: columns.arrays[name] for name in program.given if name in program.problem.widths}
    sizes = {
        name: np.where(
            positions < 0, 0, np.broadcast_to(size, columns.n_rows).reshape(columns.shape)
        )
        for name, size in (choices.shown_sizes(given) if given else {}).items()
    }
    return Decisions(
        pim_wins != 0,
        is_close != 0,
        pim_us,
        cpu_us,
        pim_uJ,
        cpu_uJ,
        sizes | configuration,
        program.problem.costs.includes_kernel_time,
        program,
        columns.copied(),
        numbers,
        labels_of(labels or {}, columns.shape),
        files + program.problem.inputs,
    )
