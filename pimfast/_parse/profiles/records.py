"""What every profile holds: the host's calls, and the jobs that they gave the device."""

import re
from collections.abc import Hashable
from dataclasses import dataclass, field

from pimfast._io.types import Value
from pimfast._parse.lines import short_kernel

KERNEL, COPY, FILL = "kernel", "copy", "fill"
_DIRECTIONS = {"HD": "to_device", "DH": "from_device", "HH": "on_host"}


@dataclass(eq=False)
class Job:
    """`cause` is shared with the call that submitted it. `sizes` are its arguments in a log."""

    kind: str
    start_us: float
    end_us: float
    stream: Hashable
    cause: Hashable
    sizes: dict[str, Value]
    kernel: str = ""


@dataclass(eq=False)
class HostCall:
    name: str
    start_us: float
    end_us: float
    cause: Hashable
    site: str = ""
    # The stream that it waits for, or that it tells to wait, if the profile says.
    stream: Hashable = None
    # The awaited event: its stream, and the `cause` of the call that recorded it.
    event: tuple[Hashable, Hashable] | None = None


@dataclass
class Profile:
    jobs: list[Job] = field(default_factory=list)
    calls: list[HostCall] = field(default_factory=list)
    device: str = ""
    memory_B: int = 0
    parameters: dict[str, Value] = field(default_factory=dict)


def copy_sizes(payload_B: float, source: str, target: str, is_pinned: bool) -> dict[str, Value]:
    """Return a copy's arguments. Its two ends are words such as Host, Device or Array."""
    ends = "".join("H" if end.startswith("H") else "D" for end in (source, target))
    sizes: dict[str, Value] = {
        "payload_B": payload_B,
        "direction": _DIRECTIONS.get(ends, "on_device"),
    }
    return sizes if ends == "DD" else sizes | {"host_memory": "pinned" if is_pinned else "pageable"}


def plain_kernel(signature: str) -> str:
    """Keep the name and the template's arguments of `void name<...>(...)`, as a trace does."""
    name = re.sub(r"\((?:unsigned )?(?:int|long|bool)\)(?=[-\d])", "", signature)
    start, end, depth = 0, len(name), 0
    for at in reversed(range(len(name))):
        depth += (name[at] in ")>") - (name[at] in "(<")
        if depth == 0 and name[at] == "(" and end == len(name):
            end = at
        if depth == 0 and name[at] == " ":
            start = at + 1
            break
    return short_kernel(name[start:end] or name)
