"""CSV files with one SDK call in each row."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from pimfast._api.description import Api
from pimfast._errors import InputError
from pimfast._io.units import ENERGY_UNITS, LATENCY_UNITS, is_measurement
from pimfast._parse.lines import as_word
from pimfast._parse.tables import parse_table
from pimfast._parse.traces import KERNEL_KEY

_KNOWN = ("call", "site", KERNEL_KEY, "temperature_C", "power_W", *ENERGY_UNITS, *LATENCY_UNITS)
_CALL_HEADING = re.compile(
    rb"""(?i)(?:^|[\n,;\t|])[^\w,;\t|\n]{0,9}call[^\w,;\t|\n]{0,9}[\n,;\t|]"""
)
_CALL_NAME = re.compile(r"(?a)([A-Za-z_]\w*)((?:\.[^@\s]+)?)")
TRACE_LINE = re.compile(rb"\[(?:::|>>)\].{0,1000}\|")

_CallCells = list[tuple[str, float | str]]


def is_call_table(start: bytes) -> bool:
    return not TRACE_LINE.search(start) and bool(_CALL_HEADING.search(start, 0, 2**14))


def read_calls(
    api: Api, chunks: Iterable[bytes], file: str
) -> Iterator[tuple[str, _CallCells, _CallCells, int]]:
    """Yield the site, arguments, measurements and line of each call."""
    known = (*_KNOWN, *api.arguments.sizes, *api.arguments.settings)
    table = parse_table(chunks, file, known=known)
    calls = table.require("call").tolist()
    locations = table["site"].tolist() if "site" in table else [None] * len(calls)
    arguments, measurements = {}, {}
    for name, column in table.items():
        if name in api.arguments.sizes or name in LATENCY_UNITS:
            table.numbers(name)
        key = name if name in known else _without_capitals(name)
        if is_measurement(key) and not column.words:
            measurements[key] = column.tolist()
        elif name not in ("call", "site"):
            if name.startswith("b_") or name in api.arguments.sizes:
                column = table.numbers_if_all(name)
            # The parser takes words as a log spells them.
            arguments[key] = replace(column, words=tuple(map(as_word, column.words))).tolist()
    for row, (call, location) in enumerate(zip(calls, locations, strict=True)):
        if not (name_and_kernel := _CALL_NAME.fullmatch(str(call or ""))):
            raise InputError(
                f"{table.where(row)}: {call or ''!r} is not a call; "
                f"write one like {api.calls.example}"
            )
        site = _as_in_logs(api, name_and_kernel[1]) + name_and_kernel[2]
        yield (
            f"{site} @ {location}" if location else site,
            [(key, cell) for key, cells in arguments.items() if (cell := cells[row]) is not None],
            [(k, cell) for k, cells in measurements.items() if (cell := cells[row]) is not None],
            int(table.lines[row]),
        )


def _without_capitals(heading: str) -> str:
    """Make `Memory` and `memory` one argument. A unit keeps its case, which tells MJ from mJ."""
    if not heading[0].isupper():
        return heading
    stem, _, unit = heading.rpartition("_")
    return f"{stem.lower()}_{unit}" if re.fullmatch(r"[mM][JW]", unit) else heading.lower()


def _as_in_logs(api: Api, call: str) -> str:
    """Undo what a spreadsheet does to a name. One in camel case is the SDK's own spelling."""
    if api.call_prefix:
        return call if re.search(r"[a-z][A-Z]", call) else call.lower()
    alike = [known for known in api.queue_rules if known.lower() == call.lower()]
    return alike[0] if len(alike) == 1 else call
