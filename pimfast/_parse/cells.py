"""The numbers in a CSV file, in whichever convention it was saved."""

import contextlib
import math
import re
from collections.abc import Iterable

from pimfast._units import parse_value

_ABSENT = {"", "na", "n/a", "#n/a", "nan", "null"}
_GROUP_SPACES = " \u00a0\u202f\u2009'\u2019"


def _written_with(decimal_mark: str, group_mark: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{group_mark}{_GROUP_SPACES}]\d{{3}})+"
    return re.compile(rf"[-+]?(?:{grouped}|\d+|(?=.\d))(?:[{decimal_mark}]\d*)?(?:[eE][-+]?\d+)?")


_NUMBERS = {".": _written_with(".", ","), ",": _written_with(",", ".")}
_TO_PLAIN = {
    ".": str.maketrans("", "", "," + _GROUP_SPACES),
    ",": str.maketrans(",", ".", "." + _GROUP_SPACES),
}


def decimal_marks_of(cell: str) -> list[str]:
    """Return the decimal marks with which a cell is a number: both for `1,024`, one for `0,5`."""
    return [mark for mark, pattern in _NUMBERS.items() if pattern.fullmatch(cell)]


def first_with_marks(cells: Iterable[str]) -> dict[str, str]:
    """Return the first cell that needs a decimal `.`, that needs a `,`, and that allows `.,`."""
    found: dict[str, str] = {}
    for cell in cells:
        if "," in cell or "." in cell:
            found.setdefault("".join(decimal_marks_of(cell)), cell)
    return found


def parse_cell(cell: str, decimal_mark: str) -> float | str:
    """Return a number, NaN for an absent value, or else the cell as a word."""
    if cell.lower() in _ABSENT:
        return math.nan
    with contextlib.suppress(ValueError):
        if _NUMBERS[decimal_mark].fullmatch(cell):
            return float(cell.translate(_TO_PLAIN[decimal_mark]))
        if cell.lower().lstrip("+-") in ("inf", "infinity", "nan"):
            return float(cell)
    value = parse_value(cell.replace("\u2212", "-").replace(decimal_mark, "."))
    return cell if isinstance(value, str) else float(value)
