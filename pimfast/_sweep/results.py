"""The configurations that a sweep has found."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, overload

from numpy.typing import NDArray

from pimfast._io.notes import Note
from pimfast._io.results import Result, Row, data_frame
from pimfast._io.row_files import remarks, write_rows
from pimfast._io.types import StrPath, Value
from pimfast._io.units import format_cell

if TYPE_CHECKING:
    import pandas


class Configuration(dict[str, Value], Result):
    """One point of a sweep: a dict of its parameters and objectives.

    Attributes:
        workload: Its parameters alone.
        includes_kernel_time: Whether its costs hold the time of every kernel.
        notes: Whether kernel time is included, and what is extrapolated.
    """

    workload: dict[str, Value]
    includes_kernel_time: bool
    notes: tuple[Note, ...]

    def to_dict(self) -> dict[str, Any]:
        """Return the parameters and objectives, as a plain dict."""
        return dict(self)

    def __str__(self) -> str:
        return repr(self)


@dataclass(frozen=True, eq=False)
class Configurations(Sequence[Configuration], Result):
    """The points that a sweep has found: a sequence of `Configuration`.

    Attributes:
        columns: An array for each parameter and objective.
        includes_kernel_time: Whether the costs hold the time of every kernel.
        notes: Whether kernel time is included, and what is extrapolated or left out.
    """

    columns: Mapping[str, NDArray[Any]]
    includes_kernel_time: bool
    notes: tuple[Note, ...]
    _objectives: tuple[str, ...] = field(default=(), repr=False)
    _n_searched: int = field(default=0, repr=False)

    @property
    def workloads(self) -> dict[str, NDArray[Any]]:
        """The columns of the parameters alone."""
        return {
            name: column for name, column in self.columns.items() if name not in self._objectives
        }

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    @overload
    def __getitem__(self, row: int) -> Configuration: ...
    @overload
    def __getitem__(self, row: slice) -> "Configurations": ...
    def __getitem__(self, row: int | slice) -> "Configuration | Configurations":
        if isinstance(row, slice):
            columns = {name: column[row] for name, column in self.columns.items()}
            return replace(self, columns=columns)
        found = Configuration({name: column.item(row) for name, column in self.columns.items()})
        found.workload = {name: found[name] for name in self.workloads}
        found.includes_kernel_time, found.notes = self.includes_kernel_time, self.notes
        return found

    def to_pandas(self) -> "pandas.DataFrame":
        """Return a data frame, with the notes in its `attrs`."""
        frame = data_frame(self.columns)
        frame.attrs.update(remarks(self.includes_kernel_time, self.notes))
        return frame

    def save(self, path: StrPath) -> None:
        """Write the points as a table.

        Args:
            path: A .csv or .parquet file.
        """
        write_rows(path, [self.columns], remarks(self.includes_kernel_time, self.notes))

    def _rows(self) -> Iterable[Row]:
        return iter(self)

    def _cell_text(self, cell: Any) -> str:
        return format_cell(cell)

    def _summary(self) -> str:
        return f"Searched {self._n_searched:,} points." if self._n_searched else ""
