"""Numbers as people type and read them."""

import math
import re
from decimal import Decimal

from pimfast._errors import InputError

MICROSECONDS = {"ns": 1e-3, "us": 1.0, "ms": 1e3, "s": 1e6}

_MULTIPLIERS = {"": 1, "k": 10**3, "K": 10**3, "M": 10**6, "G": 10**9, "T": 10**12} | {
    prefix: 1024**power for power, prefix in enumerate(("Ki", "Mi", "Gi", "Ti"), start=1)
}
_POWER = re.compile(r"(\d{1,9})(?:\^|\*\*)(\d{1,2})")
_SCALED = re.compile(
    r"([-+]?(?:\d[\d_]{0,40}\.?\d*|\.\d+)(?:[eE][-+]?\d{1,2})?) ?([KMGT]i|[kKMGT]|)B?"
)


def parse_value(text: str) -> int | float | str:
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


def format_number(value: float) -> str:
    """Write whole numbers in full and others to four digits."""
    return str(int(value)) if float(value).is_integer() else f"{value:.4g}"


def format_cost(cost: float, metric: str) -> str:
    """Write a time in a handy unit, and any other metric with the unit that ends its name."""
    if metric.endswith("_us"):
        return format_duration(cost)
    return f"{cost:.6g} {metric.rpartition('_')[2]}"


def format_duration(time_us: float) -> str:
    if not math.isfinite(time_us):
        return str(time_us)
    for unit, unit_us in (("s", 1e6), ("ms", 1e3)):
        if abs(time_us) >= unit_us:
            return f"{time_us / unit_us:,.2f} {unit}"
    return f"{time_us:.1f} µs"
