"""The configurations that a sweep has found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, overload

from numpy.typing import NDArray

from pimfast._extras import require
from pimfast._files import StrPath
from pimfast._model.unroll import Value
from pimfast._sweep.files import write_rows


class Configuration(dict[str, Value]):
    """One workload's parameters and objectives."""

    includes_kernel_time: bool
    notes: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Configurations(Sequence[Configuration]):
    columns: Mapping[str, NDArray[Any]]
    includes_kernel_time: bool
    notes: tuple[str, ...]

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    @overload
    def __getitem__(self, row: int) -> Configuration: ...
    @overload
    def __getitem__(self, row: slice) -> "Configurations": ...
    def __getitem__(self, row: int | slice) -> "Configuration | Configurations":
        if isinstance(row, slice):
            columns = {name: column[row] for name, column in self.columns.items()}
            return Configurations(columns, self.includes_kernel_time, self.notes)
        found = Configuration({name: column.item(row) for name, column in self.columns.items()})
        found.includes_kernel_time, found.notes = self.includes_kernel_time, self.notes
        return found

    def to_pandas(self) -> Any:
        """Return a data frame, with the notes in its `attrs`."""
        frame = require("pandas", "tables").DataFrame(self.columns)
        frame.attrs.update(remarks(self.includes_kernel_time, self.notes))
        return frame

    def save(self, path: StrPath) -> None:
        """Write a .csv or .parquet file."""
        write_rows(path, [self.columns], remarks(self.includes_kernel_time, self.notes))


def remarks(includes_kernel_time: bool, notes: Sequence[str]) -> dict[str, Any]:
    """netCDF has no truth values or lists of words, so these are a number and one text."""
    return {"includes_kernel_time": int(includes_kernel_time), "notes": " ".join(notes)}
