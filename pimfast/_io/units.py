"""Numbers and units as people type and read them."""

import math
import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pimfast._errors import InputError
from pimfast._io.types import Floats, Value

MICROSECONDS = {"us": 1.0, "ns": 1e-3, "ms": 1e3, "s": 1e6}
MICROJOULES = {"uJ": 1.0, "nJ": 1e-3, "mJ": 1e3, "J": 1e6}
LATENCY = "latency_us"
# What a log says of the application's own code. docs/formats.md defines each.
HOST_US, HOST_BEFORE_US, HOST_AFTER_US = "host_us", "host_before_us", "host_after_us"
CALLBACK_US, KERNEL_US = "callback_us", "kernel_us"
# What a call took in a profile: on the host, and then in its queue, apart from any kernel.
SUBMIT_US, QUEUED_US = "submit_us", "queued_us"

_MULTIPLIERS = {"": 1, "k": 10**3, "K": 10**3, "M": 10**6, "G": 10**9, "T": 10**12} | {
    prefix: 1024**power for power, prefix in enumerate(("Ki", "Mi", "Gi", "Ti"), start=1)
}
_POWER = re.compile(r"(\d{1,9})(?:\^|\*\*)(\d{1,2})")
_SCALED = re.compile(
    r"([-+]?(?:\d[\d_]{0,40}\.?\d*|\.\d+)(?:[eE][-+]?\d{1,2})?) ?([KMGT]i|[kKMGT]|)B?"
)


def parse_value(text: str) -> Value:
    """Read `1e6`, `2^20`, `64Mi` or `2.5k` as a number, and anything else as a word."""
    text = text.strip()
    if power := _POWER.fullmatch(text):
        return int(int(power[1]) ** int(power[2]))
    if scaled := _SCALED.fullmatch(text):
        value = Decimal(scaled[1]) * _MULTIPLIERS[scaled[2]]
        return int(value) if value == int(value) else float(value)
    return text


def parse_number(text: str) -> int | float:
    value = parse_value(text)
    if isinstance(value, str):
        raise InputError(f"{text!r} is not a number; write it like 4096, 1e6, 2^20 or 64Mi")
    return value


def named_units(stems: Iterable[str], units: Mapping[str, float]) -> dict[str, float]:
    """Return each name such as `time_ms`, with its unit's size. Earlier names are preferred."""
    return {f"{stem}_{unit}": size for stem in stems for unit, size in units.items()}


LATENCY_UNITS = named_units(["latency"], MICROSECONDS)
ENERGY_UNITS = named_units(["energy"], MICROJOULES)


def in_base_unit(values: Floats, unit_size: float) -> Floats:
    """Convert to microseconds or microjoules. It divides by 1,000, since 0.001 is not exact."""
    with np.errstate(over="ignore"):
        return values * unit_size if unit_size >= 1 else values / round(1 / unit_size)


def is_measurement(name: str) -> bool:
    """Tell whether a column is named after a quantity that is measured on a call."""
    return bool(
        re.fullmatch(r"(?:.*_)?(?:latency|throughput|energy|power|temperature)(?:_.*)?", name)
    )


def is_result(name: str) -> bool:
    """Tell whether a column is a measurement, or ends in a unit of time, energy or power."""
    return is_measurement(name) or name.rpartition("_")[2] in (*MICROSECONDS, *MICROJOULES, "W")


def is_applications_own(name: str) -> bool:
    """Tell whether a measurement is of the host's code or of a kernel, or a mere part of a cost."""
    return name in (HOST_US, CALLBACK_US, KERNEL_US, SUBMIT_US, QUEUED_US) or name.startswith(
        "counted_"
    )


def is_additive(name: str) -> bool:
    """Tell whether a measurement adds up over calls, which rates and readings do not."""
    return name == LATENCY or not re.search(
        r"(?i)throughput|bandwidth|power|temperature|latency", name
    )


def differ_in_unit(written: str, known: str) -> bool:
    """Tell whether two names that are equal but for case end in different units, as MJ and mJ."""
    ours, theirs = (re.split(r"[\W_]+", name.strip(" )]"))[-1] for name in (known, written))
    if re.fullmatch(r"[mM][JW]", ours):
        return theirs[-2:-1] == ours[0].swapcase()
    # `MS` and a heading's `Ms` are no units, and `b` for bytes is common in small letters.
    if ours == "ms":
        return theirs == "Ms" and not written.istitle()
    is_size = all(re.fullmatch(r"[kKMGT]i?[bB]", unit) for unit in (ours, theirs))
    return is_size and ours[-1] != theirs[-1] and not written.islower() and not written.istitle()


def plain_number(number: float) -> int | float:
    """Return a whole number as an int."""
    return int(number) if float(number).is_integer() and abs(number) < 2**63 else number


def plain_cells(array: NDArray[Any]) -> list[Any]:
    """Return a column as Python's values, with whole numbers as ints."""
    cells: list[Any] = (array := whole_if_possible(array)).tolist()
    return list(map(plain_number, cells)) if array.dtype.kind == "f" else cells


def whole_if_possible(array: NDArray[Any]) -> NDArray[Any]:
    """Return floats as integers, if all of them are whole."""
    is_float = array.dtype.kind == "f"
    is_whole = is_float and (np.abs(array) < 2**63).all() and (array == np.floor(array)).all()
    return array.astype(np.int64) if is_whole else array


def format_number(value: float) -> str:
    """Write whole numbers in full and others to four digits."""
    return str(int(value)) if float(value).is_integer() else f"{value:.4g}"


def format_size(size_B: int) -> str:
    for prefix in ("Gi", "Mi", "Ki"):
        if size_B % _MULTIPLIERS[prefix] == 0:
            return f"{size_B // _MULTIPLIERS[prefix]} {prefix}B"
    return f"{size_B} B"


def format_range(low: float, high: float) -> str:
    return format_number(low) + (f" to {format_number(high)}" if high > low else " only")


def format_cell(value: Value) -> str:
    """Write a value for a table: a word as it is, and a number to seven digits or in full."""
    if isinstance(value, str):
        return value
    return f"{value:,.0f}" if abs(value) >= 1e7 else f"{value:,.7g}"


def format_cost(cost: float, metric: str) -> str:
    """Write a time in a handy unit, and any other metric with the unit that ends its name."""
    if metric.endswith("_us"):
        return format_duration(cost)
    return f"{cost:.6g} {metric.rpartition('_')[2]}"


def format_duration(time_us: float) -> str:
    if not math.isfinite(time_us):
        return str(time_us)
    for unit in ("s", "ms"):
        if abs(time_us) >= (unit_us := MICROSECONDS[unit]):
            return f"{time_us / unit_us:,.2f} {unit}"
    return f"{time_us:.1f} µs"


def format_energy(energy_uJ: float) -> str:
    for unit in ("J", "mJ"):
        if energy_uJ >= MICROJOULES[unit]:
            return f"{energy_uJ / MICROJOULES[unit]:,.2f} {unit}"
    return f"{energy_uJ:.1f} µJ"
