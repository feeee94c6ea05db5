"""Samples of power and temperature, as `nvidia-smi --query-gpu=... --format=csv` prints them."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pimfast._energy.sources import Reading
from pimfast._errors import InputError, warn
from pimfast._io.streams import as_utf8, read_chunks
from pimfast._parse.tables import CsvTable, parse_table

_COMMAND = (
    "nvidia-smi --query-gpu=timestamp,index,power.draw,temperature.gpu --format=csv --loop-ms=100"
)
# In the order of preference, with the time over which each may be a mean.
_WINDOWS_S = {"power.draw.instant": 0.0, "power.draw": 1.0, "power.draw.average": 1.0}
_IDENTITIES = ("index", "uuid", "pci.bus_id", "serial")
_FEWEST_TURNS = 8
_COLUMNS = ("timestamp", "name", "temperature.gpu", *_WINDOWS_S, *_IDENTITIES)
_HEADING = re.compile(rb"(?i)\b(power\.draw|temperature\.gpu)\b")
# A log or a table of regions may hold nvidia-smi's words too.
_OTHER_FORMAT = re.compile(rb"(?i)\[(::|>>)\]|\b(duration|time|latency)[ _(\[]+[mun]?s\b")
_ROW = re.compile(rb"[^\n|]*\d{4}/\d\d/\d\d \d\d:\d\d:\d\d\.\d{3},")
_ABSENT = re.compile(r"\[.*\]|N/A|ERR!")
# A gap of this many usual ones is a pause, and one that much shorter leads to another GPU.
_ODD_GAP = 10


def is_nvidia_smi(path: Path) -> bool:
    start = next(as_utf8(read_chunks(path)), b"").lstrip()
    return bool(_HEADING.search(start) or _ROW.match(start)) and not _OTHER_FORMAT.search(start)


def sampled_regions(path: Path) -> Iterator[Reading]:
    """Read a file of samples as one region, with each GPU as a variant of it."""
    file = str(path)
    table = _read_samples(file)
    times_s = _times_s(table)
    powers_W = {name: _numbers(table, name, "W") for name in _WINDOWS_S}
    degrees = _numbers(table, "temperature.gpu", "C")
    gpus = _rows_by_gpu(table)
    has_power = False
    for gpu, rows in gpus.items():
        name = next((n for n in _WINDOWS_S if np.isfinite(powers_W[n][rows]).sum() > 1), None)
        if name is None:
            if len(gpus) > 1:
                warn(f"{file}: GPU {gpu} has fewer than two samples of power, and is left out")
            continue
        has_power = True
        for part in _without_pauses(table, rows[np.isfinite(powers_W[name][rows])], times_s):
            gaps_s, watts = np.diff(times_s[part]), powers_W[name][part]
            numbers = {
                "duration_s": float(gaps_s.sum()),
                "energy_J": float(gaps_s @ (watts[1:] + watts[:-1]) / 2),
                "resolution_ms": 1000 * max(float(np.median(gaps_s)), _WINDOWS_S[name]),
            }
            if np.isfinite(degrees[part]).any():
                numbers["temperature_C"] = float(np.nanmean(degrees[part]))
            variant = f"GPU {gpu}" if len(gpus) > 1 else ""
            region = re.sub(r"(?i)(\.(csv|txt|log))?(\.(gz|xz|bz2|zst))?$", "", path.name)
            yield Reading(region, variant, (file, gpu), table.where(int(part[0])), numbers)
    if not has_power:
        raise InputError(f"{file}: has fewer than two samples of power.draw; use `{_COMMAND}`")


def _read_samples(file: str) -> CsvTable:
    text = b"".join(as_utf8(read_chunks(file)))
    if not _HEADING.search(text):
        raise InputError(f"{file}:1: no header names the columns; use `{_COMMAND}`")
    lines = re.sub(rb"(?i) ?\[W\]", b"", text).splitlines(keepends=True)
    if len(lines) > 1 and _is_cut_short(*lines[-2:]):
        warn(f"{file}:{len(lines)}: the line may be cut short, and is left out")
        lines.pop()
    return parse_table([b"".join(lines)], file, known=_COLUMNS)


def _is_cut_short(previous: bytes, last: bytes) -> bool:
    """Tell whether the last line was cut off."""
    # nvidia-smi loops until it is killed, but an editor may also drop the last line end.
    if last != last.rstrip(b"\r\n") or not last.strip():
        return False
    cells, whole = (re.split(rb"[,;\t]", line.strip()) for line in (last, previous))
    return (len(cells), len(cells[-1])) < (len(whole), len(whole[-1]))


def _times_s(table: CsvTable) -> NDArray[np.float64]:
    if "timestamp" not in table:
        raise InputError(f"{table.file}: has no timestamp column; use `{_COMMAND}`")
    times = []
    for row, cell in enumerate(table["timestamp"].tolist()):
        try:
            times.append(datetime.fromisoformat(str(cell).replace("/", "-")))
        except ValueError:
            raise InputError(
                f"{table.where(row)}: expected a time like 2025/01/31 12:00:00.000, got {cell!r}; "
                "mend or remove the line"
            ) from None
    return np.array([(time - times[0]).total_seconds() for time in times])


def _numbers(table: CsvTable, name: str, unit: str) -> NDArray[np.float64]:
    """Return NaN where the GPU had no value, or the file has no such column."""
    numbers = np.full(len(table.lines), math.nan)
    for row, cell in enumerate(table[name].tolist() if name in table else ()):
        if cell is None or _ABSENT.fullmatch(str(cell)):
            continue
        if not (number := re.fullmatch(rf"(\d+\.?\d*)( ?{unit})?", str(cell))):
            raise InputError(
                f"{table.where(row)}: {name} must be a number of {unit} or [N/A], got {cell!r}; "
                "mend or remove the line"
            )
        numbers[row] = float(number[1])
    return numbers


def _rows_by_gpu(table: CsvTable) -> dict[str, NDArray[np.int64]]:
    identity = next((table[key].tolist() for key in (*_IDENTITIES, "name") if key in table), None)
    rows = defaultdict(list)
    for row, gpu in enumerate(identity or [""] * len(table.lines)):
        rows[str(gpu)].append(row)
    return {gpu: np.array(own) for gpu, own in rows.items()}


def _without_pauses(
    table: CsvTable, rows: NDArray[np.int64], times_s: NDArray[np.float64]
) -> list[NDArray[np.int64]]:
    """Split one GPU's rows where the sampling paused, as when recordings were appended."""
    gaps_s = np.diff(times_s[rows])
    if (gaps_s < 0).any():
        where = table.where(int(rows[1:][gaps_s < 0][0]))
        raise InputError(f"{where}: the time goes backwards; split the file there")
    # With two GPUs or more, half of the gaps or more lie within one round of queries.
    is_mixed = np.quantile(gaps_s, 0.25) * _ODD_GAP <= np.quantile(gaps_s, 0.95, method="lower")
    # Two GPUs that answer slowly still give short and long gaps in turn.
    short_s, long_s = sorted([gaps_s[::2], gaps_s[1::2]], key=np.sum)
    is_mixed |= len(gaps_s) >= _FEWEST_TURNS and 2 * np.median(short_s) < np.median(long_s)
    if is_mixed and not any(key in table for key in _IDENTITIES):
        raise InputError(
            f"{table.file}: the times look like those of several GPUs; add index to --query-gpu, "
            "or choose one with --id"
        )
    pauses = np.flatnonzero(gaps_s > _ODD_GAP * np.median(gaps_s)) + 1
    if len(pauses):
        warn(f"{table.where(int(rows[pauses[0]]))}: after a pause, the samples count as a new run")
    return [part for part in np.split(rows, pauses) if len(part) > 1]
