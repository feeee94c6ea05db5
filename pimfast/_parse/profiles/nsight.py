"""What Nsight Systems exports: its SQLite database, and its report cuda_gpu_trace as CSV."""

import math
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from functools import cache

from pimfast._errors import InputError
from pimfast._io.types import Value
from pimfast._parse.profiles.records import (
    COPY,
    FILL,
    KERNEL,
    HostCall,
    Job,
    Profile,
    copy_sizes,
    plain_kernel,
)
from pimfast._parse.tables import CsvTable, parse_table

DATABASE_START = re.compile(rb"SQLite format 3\0")
# Run in a terminal, `nsys stats` prints some lines before the header.
TABLE_START = re.compile(rb"(?si)(.*?[\r\n])??(?=[^\r\n]*\bGrdX\b)(?=[^\r\n]*\bStrm\b)")
_COLUMNS = ["Device", "SrcMemKd", "DstMemKd", "Strm", "Name"]
_GRID = [f"{part}{axis}" for part in ("Grd", "Blk") for axis in "XYZ"]

# By their numbers in ENUM_CUDA_MEMCPY_OPER. Those of managed memory are 11 and 12.
_ENDS = {1: "HD", 3: "HD", 11: "HD", 2: "DH", 4: "DH", 12: "DH", 9: "HH"}
_PAGEABLE, _EVENT_WAITS = 0, (1, 2)
# The lowest bits of a global id are the thread's.
_THREAD_BITS = 24
_UNITS_US = {"ns": 1e-3, "nsec": 1e-3, "us": 1, "μs": 1, "µs": 1, "ms": 1e3, "s": 1e6, "sec": 1e6}
_UNITS_B = {"B": 1, "KB": 1e3, "MB": 1e6, "GB": 1e9, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}


def read_database(content: bytes, file: str) -> Profile:
    try:
        with closing(sqlite3.connect(":memory:")) as database:
            database.deserialize(content)
            database.row_factory = sqlite3.Row
            database.text_factory = lambda text: text.decode(errors="replace")
            return _from_database(database)
    except sqlite3.Error as error:
        raise InputError(
            f"{file}: cannot be read as a database ({error}); "
            "export it again with `nsys export --type sqlite`"
        ) from None


def _from_database(database: sqlite3.Connection) -> Profile:
    tables = {row["name"] for row in database.execute("SELECT name FROM sqlite_master")}

    def rows(table: str) -> Iterator[sqlite3.Row]:
        # A table without rows is left out of an export.
        return database.execute(f"SELECT * FROM {table}") if table in tables else iter(())

    def activities(kind: str) -> Iterator[sqlite3.Row]:
        return rows(f"CUPTI_ACTIVITY_KIND_{kind}")

    def within_process(row: sqlite3.Row, column: str) -> tuple[int, int]:
        return (row["globalPid"] or 0) >> _THREAD_BITS, row[column]

    def add(kind: str, row: sqlite3.Row, sizes: dict[str, Value], kernel: str = "") -> None:
        stream, cause = (within_process(row, key) for key in ("streamId", "correlationId"))
        profile.jobs.append(
            Job(kind, row["start"] / 1e3, row["end"] / 1e3, stream, cause, sizes, kernel)
        )
        used.add(row["deviceId"])

    profile, used, names = Profile(), set[int](), cache(plain_kernel)
    texts = {row["id"]: row["value"] for row in rows("StringIds")}
    for row in activities("KERNEL"):
        n_blocks, n_threads = (math.prod(row[key + a] for a in "XYZ") for key in ("grid", "block"))
        grid: dict[str, Value] = {"n_blocks": n_blocks, "n_threads": n_threads}
        add(KERNEL, row, grid, names(texts[row["demangledName"]]))
    # Unless its nodes were traced, a graph is one job.
    for row in activities("GRAPH_TRACE"):
        add(KERNEL, row, {"n_blocks": 1, "n_threads": 1}, "graph")
    for row in activities("MEMCPY"):
        source, target = tuple(_ENDS.get(row["copyKind"], "DD"))
        is_pinned = row["srcKind" if source == "H" else "dstKind"] != _PAGEABLE
        add(COPY, row, copy_sizes(row["bytes"], source, target, is_pinned))
    for row in activities("MEMSET"):
        add(FILL, row, {"payload_B": row["bytes"]})
    calls = {}
    for row in activities("RUNTIME"):
        cause = row["globalTid"] >> _THREAD_BITS, row["correlationId"]
        calls[cause] = HostCall(texts[row["nameId"]], row["start"] / 1e3, row["end"] / 1e3, cause)
    records = {
        within_process(row, "eventId"): list[tuple[int, int]]() for row in activities("CUDA_EVENT")
    }
    for row in activities("CUDA_EVENT"):
        records[within_process(row, "eventId")].append((row["correlationId"], row["streamId"]))
    for row in activities("SYNCHRONIZATION"):
        process, number = cause = within_process(row, "correlationId")
        if call := calls.get(cause):
            call.stream = within_process(row, "streamId")
            earlier = [r for r in records.get(within_process(row, "eventId"), ()) if r[0] < number]
            if earlier and row["syncType"] in _EVENT_WAITS:
                record, stream = max(earlier)
                call.event = (process, stream), (process, record)
    profile.calls = list(calls.values())
    for device in map(dict, rows("TARGET_INFO_GPU")):
        if device.get("cuDevice", device["id"]) in used:
            profile.device, profile.memory_B = device["name"], device["totalMemory"]
    return profile


def read_table(content: bytes, file: str) -> Profile:
    start = TABLE_START.match(content)
    assert start
    # Blank lines keep the numbers of the others.
    table = parse_table([re.sub(rb"[^\r\n]", b"", start[0]), content[start.end() :]], file)
    spellings = {name.lower(): name for name in (*_COLUMNS, *_GRID)}
    table = table.renamed({name: spellings.get(name.lower(), name) for name in table})
    starts_us, durations_us = (_amounts(table, name, _UNITS_US) for name in ("Start", "Duration"))
    stated_B = _amounts(table, "Bytes", _UNITS_B)
    rates = _amounts(table, "Thr(?:u|oughput)", _UNITS_B)
    grid = [_numbers(table, name) for name in _GRID]
    profile, names = Profile(), cache(plain_kernel)
    texts = {name: table.texts.get(name, [""] * len(table.lines)) for name in _COLUMNS}
    table.require("Name")
    for row, name in enumerate(table.texts["Name"]):
        if math.isnan(starts_us[row] + durations_us[row]) or not name:
            raise InputError(f"{table.where(row)}: lacks its start, duration or name; mend it")
        # The report rounds sizes to three decimals, and the rate has the digits that they lack.
        by_rate_B = rates[row] * durations_us[row] / 1e6
        is_finer = abs(by_rate_B - stated_B[row]) < 525 and stated_B[row] % 1000 < 1e-3
        payload_B = round(by_rate_B if is_finer else stated_B[row] if stated_B[row] > 0 else 0)
        sizes: dict[str, Value]
        if ends := re.match(r"\[CUDA .*memcpy (\w+?)-?to-?(\w+)\]", name):
            is_pinned = "Pageable" not in (texts["SrcMemKd"][row], texts["DstMemKd"][row])
            kind, sizes = COPY, copy_sizes(payload_B, ends[1], ends[2], is_pinned)
        elif name.startswith("[CUDA memset"):
            kind, sizes = FILL, {"payload_B": payload_B}
        else:
            own = [1 if math.isnan(axis[row]) else axis[row] for axis in grid]
            kind, sizes = KERNEL, {"n_blocks": math.prod(own[:3]), "n_threads": math.prod(own[3:])}
        span = starts_us[row], starts_us[row] + durations_us[row]
        stream = texts["Device"][row], texts["Strm"][row]
        profile.jobs.append(
            Job(kind, *span, stream, None, sizes, names(name) if kind == KERNEL else "")
        )
        profile.device = re.sub(r" \(\d+\)$", "", texts["Device"][row])
    return profile


def _amounts(table: CsvTable, pattern: str, units: dict[str, float]) -> list[float]:
    """Return the column whose header has a name and then a unit, as in Duration (ns)."""
    for name in table:
        found = re.fullmatch(rf"(?i:{pattern})(?:[ :_]*\(?([^\W_]+?)(?:/s|ps)?\)?)?", name)
        if found and (unit := found[1] or next(iter(units))) in units:
            return [number * units[unit] for number in _numbers(table, name)]
    raise InputError(
        f"{table.file}: has no column {pattern.replace('(?:u|oughput)', 'oughput')} with a known "
        "unit; write it again with `nsys stats --report cuda_gpu_trace --format csv`"
    )


def _numbers(table: CsvTable, name: str) -> list[float]:
    """Return a column with NaN for its empty cells, which some versions write as None."""
    column = table.require(name)
    numbers: list[float] = column.values.tolist()
    for row, text in enumerate(table.texts[name]):
        if column.words:
            try:
                numbers[row] = math.nan if text in ("", "None") else float(text.replace(",", "."))
            except ValueError:
                numbers[row] = math.inf
        if not (math.isnan(numbers[row]) or 0 <= numbers[row] < math.inf):
            raise InputError(f"{table.where(row)}: {name} is {text!r}; give a number from 0 on")
    return numbers
