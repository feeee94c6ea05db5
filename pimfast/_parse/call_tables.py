"""CSV files with one SDK call in each row."""

import re
from collections.abc import Iterable, Iterator

from pimfast._errors import InputError
from pimfast._model.calls import SIZES
from pimfast._parse.tables import parse_table
from pimfast._parse.traces import KERNEL_KEY, MICROSECONDS_IN

_KNOWN = ("call", "site", KERNEL_KEY, "n_tasklets", "energy_uJ", "temperature_C", "power_W")
_MEASUREMENT = re.compile(r"(?:.*_)?(?:latency|throughput|energy|power|temperature)(?:_.*)?")
_CALL_HEADING = re.compile(
    rb"""(?i)(?:^|[\n,;\t|])[^\w,;\t|\n]{0,9}call[^\w,;\t|\n]{0,9}[\n,;\t|]"""
)
_CALL_NAME = re.compile(r"(?a)([A-Za-z_]\w*)((?:\.[^@\s]+)?)")
_TRACE_LINE = re.compile(rb"\[(?:::|>>)\].{0,1000}\|")

_Pairs = list[tuple[str, float | str]]


def is_call_table(start: bytes) -> bool:
    return not _TRACE_LINE.search(start) and bool(_CALL_HEADING.search(start, 0, 2**14))


def read_calls(chunks: Iterable[bytes], file: str) -> Iterator[tuple[str, _Pairs, _Pairs, int]]:
    """Yield the site, arguments, measurements and line of each call."""
    table = parse_table(chunks, file, known=(*_KNOWN, *SIZES, *MICROSECONDS_IN))
    calls = table.require("call").tolist()
    locations = table["site"].tolist() if "site" in table else [None] * len(calls)
    arguments, measurements = {}, {}
    for name, column in table.items():
        if name in SIZES or name in MICROSECONDS_IN:
            table.numbers(name)
        # Other headings are taken in lower case, so that `Memory` and `memory` are one argument.
        key = name if name in (*_KNOWN, *SIZES) or not name[0].isupper() else name.lower()
        if _MEASUREMENT.fullmatch(key) and not column.words:
            measurements[key] = column.tolist()
        elif name not in ("call", "site"):
            arguments[key] = column.tolist()
    for row, (call, location) in enumerate(zip(calls, locations, strict=True)):
        if not (name_and_kernel := _CALL_NAME.fullmatch(str(call or ""))):
            raise InputError(
                f"{table.where(row)}: {call or ''!r} is not a call; write one like dpu_push_to_dpu"
            )
        site = name_and_kernel[1].lower() + name_and_kernel[2]
        yield (
            f"{site} @ {location}" if location else site,
            [(key, cell) for key, cells in arguments.items() if (cell := cells[row]) is not None],
            [(k, cell) for k, cells in measurements.items() if (cell := cells[row]) is not None],
            int(table.lines[row]),
        )
