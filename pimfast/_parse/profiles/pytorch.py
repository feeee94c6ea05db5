"""The Chrome traces that PyTorch's profiler exports."""

import json
import math
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

from pimfast._errors import InputError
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

START = re.compile(
    rb'(?si)\s*\{.*?"(schemaVersion|deviceProperties|cat"\s*:\s*"(cpu_op|kernel|\w*runtime))"'
)
# Older versions have the second word of each pair.
_JOBS = {"kernel": KERNEL, "gpu_memcpy": COPY, "memcpy": COPY, "gpu_memset": FILL, "memset": FILL}
_CALLS, _OPERATORS = ("cuda_runtime", "runtime", "cuda_driver"), ("cpu_op", "operator")

_Event = Mapping[str, Any]


def read_pytorch(content: bytes, file: str) -> Profile:
    try:
        # The profiler writes names as they are, control characters included.
        document = json.loads(content.decode(errors="replace"), strict=False)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{file}:{error.lineno}:{error.colno}: not valid JSON ({error.msg}); "
            "was it cut short? Export the profile again"
        ) from None
    by_category = defaultdict[str, list[_Event]](list)
    for event in document["traceEvents"]:
        if event.get("ph") == "X":
            by_category[str(event.get("cat")).lower()].append(event)
    # A clock that counts from 1970 has no digits to spare.
    origin_us = min((float(e["ts"]) for own in by_category.values() for e in own), default=0)

    def span(event: _Event) -> tuple[float, float]:
        start_us = float(event["ts"]) - origin_us
        return start_us, start_us + float(event.get("dur", 0))

    profile, names = Profile(parameters=dict(document.get("parameters", {}))), cache(plain_kernel)
    for category, kind in _JOBS.items():
        for event in by_category[category]:
            own = event["args"]
            stream, cause = (own.get("device"), own.get("stream")), own.get("correlation")
            kernel = names(event["name"]) if kind == KERNEL else ""
            profile.jobs.append(Job(kind, *span(event), stream, cause, _sizes(kind, event), kernel))
    operator_at = _operators([e for category in _OPERATORS for e in by_category[category]])
    waits = {e["args"].get("correlation"): e["args"] for e in by_category["cuda_sync"]}
    for event in (event for category in _CALLS for event in by_category[category]):
        cause = event.get("args", {}).get("correlation")
        call = HostCall(event["name"], *span(event), cause, operator_at(event))
        if wait := waits.get(cause):
            call.stream = wait.get("device"), wait.get("stream")
            if (record := wait.get("wait_on_cuda_event_record_corr_id", -1)) >= 0:
                call.event = (wait.get("device"), wait["wait_on_stream"]), record
        profile.calls.append(call)
    used = {e["args"].get("device") for category in _JOBS for e in by_category[category]}
    for device in document.get("deviceProperties", []):
        if device.get("id") in used:
            profile.device, profile.memory_B = device["name"], int(device["totalGlobalMem"])
    return profile


def _sizes(kind: str, event: _Event) -> dict[str, Any]:
    own, name = event["args"], event["name"]
    if kind == KERNEL:
        n_blocks, n_threads = (math.prod(own.get(key, [1])) for key in ("grid", "block"))
        return {"n_blocks": n_blocks, "n_threads": n_threads}
    if kind == FILL:
        return {"payload_B": own.get("bytes", 0)}
    # As in "Memcpy HtoD (Pinned -> Device)".
    ends = re.search(r"\b([A-Z])to([A-Z])\b", name)
    source, target = ends.groups() if ends else "DD"
    return copy_sizes(own.get("bytes", 0), source, target, "Pinned" in name)


def _operators(events: Sequence[_Event]) -> Callable[[_Event], str]:
    """Return a function that names the outermost operator within which a call was made."""
    outermost = defaultdict[object, list[tuple[float, float, str]]](list)
    for event in sorted(events, key=lambda e: (float(e["ts"]), -float(e.get("dur", 0)))):
        own, start_us = outermost[event.get("tid")], float(event["ts"])
        if not own or start_us >= own[-1][1]:
            name = event["name"].removeprefix("autograd::engine::evaluate_function: ")
            own.append((start_us, start_us + float(event.get("dur", 0)), name))

    def operator_at(call: _Event) -> str:
        own, time_us = outermost[call.get("tid")], float(call["ts"])
        position = bisect_right(own, (time_us, math.inf)) - 1
        return own[position][2] if position >= 0 and time_us <= own[position][1] else ""

    return operator_at
