"""The numbers in a CSV file, in whichever convention it was saved."""

import math
import re
from collections.abc import Callable, Iterable

from pimfast._errors import InputError
from pimfast._io.units import parse_value

_ABSENT = {"", "na", "n/a", "#n/a", "nan", "null"}
_GROUP_SPACES = " \u00a0\u202f\u2009'\u2019"


def _written_with(decimal_mark: str, group_mark: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{group_mark}{_GROUP_SPACES}]\d{{3}})+"
    return re.compile(
        rf"[-+]?(?:{grouped}|\d+|(?=[{decimal_mark}]\d))(?:[{decimal_mark}]\d*)?(?:[eE][-+]?\d+)?"
    )


_NUMBERS = {".": _written_with(".", ","), ",": _written_with(",", ".")}
_TO_PLAIN = {
    ".": str.maketrans("", "", "," + _GROUP_SPACES),
    ",": str.maketrans(",", ".", "." + _GROUP_SPACES),
}


def decimal_marks_of(cell: str) -> list[str]:
    """Return the decimal marks with which a cell is a number: both for `1,024`, one for `0,5`."""
    return [mark for mark, pattern in _NUMBERS.items() if pattern.fullmatch(cell)]


def find_decimal_mark(cells: Iterable[str], delimiter: str, where: Callable[[str], str]) -> str:
    """Let the cells that only one convention can read decide, or else the delimiter."""
    certain: dict[str, str] = {}
    doubtful: dict[str, str] = {}
    for cell in cells:
        if "," in cell or "." in cell:
            marks = decimal_marks_of(cell)
            if len(marks) == 1:
                certain.setdefault(marks[0], cell)
            elif marks:
                doubtful.setdefault("," if "," in cell else ".", cell)
    if len(certain) == 2:
        raise InputError(
            f"{where(certain[','])}: {certain[',']!r} has a decimal comma, but {certain['.']!r} "
            "has a decimal point; use one of them throughout"
        )
    usual = "," if delimiter == ";" else "."
    if certain or not doubtful or usual in doubtful or delimiter == ",":
        return next(iter(certain), usual if doubtful else ".")
    [cell] = doubtful.values()
    raise InputError(
        f"{where(cell)}: {cell!r} may be a fraction or have a thousands separator; "
        "save the file with commas between cells, decimal points and no thousands separators"
    )


def parse_cell(cell: str, decimal_mark: str) -> float | str:
    """Return a number, NaN for an absent value, or else the cell as a word."""
    if cell.lower() in _ABSENT:
        return math.nan
    signed = cell.replace("\u2212", "-")
    if _NUMBERS[decimal_mark].fullmatch(signed):
        return float(signed.translate(_TO_PLAIN[decimal_mark]))
    if re.fullmatch(r"(?ai)[-+]?(inf|infinity|nan)", signed):
        return float(signed)
    value = parse_value(signed.replace(decimal_mark, "."))
    return cell if isinstance(value, str) else float(value)
