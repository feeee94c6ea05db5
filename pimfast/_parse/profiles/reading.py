"""A profile as the lines of a log, with one run."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from pimfast._errors import InputError
from pimfast._io.streams import as_utf8
from pimfast._io.types import Value
from pimfast._io.units import (
    HOST_US,
    KERNEL_US,
    LATENCY,
    QUEUED_US,
    SUBMIT_US,
    format_duration,
    parse_value,
)
from pimfast._parse.lines import as_word, call_field, marker_line, pairs_field
from pimfast._parse.omissions import lack_line
from pimfast._parse.profiles import nsight, pytorch
from pimfast._parse.profiles.ordering import CallOrder, LoggedCall
from pimfast._parse.profiles.records import Profile

PROFILE_API, PROFILE_REGION = "cuda", "profile"
_READERS: dict[re.Pattern[bytes], Callable[[bytes, str], Profile]] = {
    nsight.DATABASE_START: nsight.read_database,
    pytorch.START: pytorch.read_pytorch,
    nsight.TABLE_START: nsight.read_table,
}
_PEEKED_B, _MOST_IDLE_SHARE = 2**15, 0.25
_SUFFIXES = re.compile(
    r"(_cuda_gpu_trace|_gputrace)?(\.(pt|trace|json|sqlite|csv|gz|xz|bz2|zst))+$"
)


def is_profile(start: bytes) -> bool:
    return any(pattern.match(start, 0, _PEEKED_B) for pattern in _READERS)


def profile_lines(start: bytes, chunks: Iterable[bytes], file: str) -> Iterator[str]:
    read = next(read for pattern, read in _READERS.items() if pattern.match(start, 0, _PEEKED_B))
    is_text = read is not nsight.read_database
    try:
        profile = read(b"".join(as_utf8(iter(chunks)) if is_text else chunks), file)
    except InputError:
        raise
    except (LookupError, ArithmeticError, TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"{file}: is not as its profiler writes it ({type(error).__name__}: {error}); "
            "export the profile again"
        ) from None
    if not profile.jobs:
        raise InputError(
            f"{file}: holds no kernel or copy of a GPU; profile again with ProfilerActivity.CUDA, "
            "or with `nsys profile --trace cuda`"
        )
    order, workload = CallOrder(profile), profile.parameters | _pairs_in_path(file)
    yield f"[##] pimfast | api={PROFILE_API} backend=hardware blocking=1"
    yield marker_line("[>>]", PROFILE_REGION, workload)
    device = {"device": profile.device or "the profiled GPU", "memory_B": profile.memory_B}
    yield f"[##] pimfast | {pairs_field(device)} span_us={order.span_us:.3f} file={as_word(file)}"
    yield from (lack_line("sizes", name) for name in order.allocations)
    if order.idle_us > _MOST_IDLE_SHARE * order.span_us:
        yield lack_line("jobs", format_duration(order.idle_us))
    if not profile.calls:
        yield lack_line("host")
    yield from map(_line, order.calls)
    yield marker_line("[<<]", PROFILE_REGION, workload)


def _pairs_in_path(file: str) -> dict[str, Value]:
    """Return the workload that a name such as runs/n=1M,n_steps=4.json states."""
    parts = Path(_SUFFIXES.sub("", file)).parts
    pairs = (pair for part in parts for pair in re.findall(r"([A-Za-z]\w*)=([^,\s]+)", part))
    return {name: parse_value(text) for name, text in pairs}


def _line(call: LoggedCall) -> str:
    # A profile has no lines of source, so the operator or the direction tells calls apart.
    site = as_word(" ".join(filter(None, [call.site, str(call.arguments.get("direction", ""))])))
    times = {LATENCY: call.latency_us or math.nan, HOST_US: call.host_us}
    times |= {SUBMIT_US: call.submit_us, QUEUED_US: call.busy_us}
    times |= {KERNEL_US: call.kernel_us} if call.kernel else {}
    measured = " ".join(f"{key}={t:.3f}" for key, t in times.items() if not math.isnan(t))
    head = call_field(call.name, call.kernel, site.replace("%20", "/") or PROFILE_REGION)
    return f"[::] {head} | {pairs_field(call.arguments)} | {measured}"
