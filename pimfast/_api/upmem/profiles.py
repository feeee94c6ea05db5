"""The calls in a profile from UPMEM's `dpu-profiling functions`.

Its probes record no set, so a call is taken to act on the latest allocation. The jobs of the SDK's
worker threads, where they were probed too, tell the memory, the ranks and a kernel's image.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence

from pimfast._api.upmem.machine import FULL_RANK_DPUS
from pimfast._errors import InputError, warn
from pimfast._io.chrome_traces import ChromeEvent
from pimfast._io.types import Value

_ALLOCATE_ALL = 2**32 - 1
_FROM_DPU, _ASYNCHRONOUS_POLICY, _ASYNCHRONOUS_FLAG = 1, 0, 2
_INSTRUCTION_B, _WORD_B = 8, 4
_ON_SET = ("dpu_load", "dpu_launch", "dpu_sync", "dpu_callback", "dpu_free")
_TRANSFERS = ("dpu_push_xfer", "dpu_broadcast_to", "dpu_copy_to", "dpu_copy_from")
_ProfileArguments = dict[str, Value]


def profiled_calls(
    spans: Sequence[ChromeEvent], file: str
) -> Iterator[tuple[str, _ProfileArguments, float]]:
    """Yield the name, the arguments and the microseconds of each call of the application."""
    jobs = [span for span in spans if "rank" in span.arguments and "dpu_set" not in span.arguments]
    starts, busy_until = [job.start_us for job in jobs], dict[str, float]()
    n_ranks = _count_ranks(jobs)
    width: _ProfileArguments = {}
    lacks_memory = False
    for span in spans:
        name = span.name.removesuffix("_symbol").partition("_from_incbin")[0]
        is_call = name in (*_ON_SET, *_TRANSFERS, "dpu_alloc", "dpu_alloc_ranks")
        if not is_call or span.start_us < busy_until.get(span.thread, span.start_us):
            continue  # The SDK calls itself.
        busy_until[span.thread] = span.end_us
        own = jobs[bisect_left(starts, span.start_us) : bisect_left(starts, span.end_us)]
        if name.startswith("dpu_alloc"):
            width = _allocated(span, n_ranks, file)
        elif not width:
            raise InputError(f"{file}: {name} comes before any dpu_alloc; profile the whole run")
        arguments = dict(width)
        if name in _TRANSFERS:
            name, arguments = _transfer(name, span, own, width, file)
            lacks_memory |= "memory" not in arguments and not arguments.get("b_async")
        elif name == "dpu_launch":
            arguments["b_async"] = int(_number(span, "policy", file) == _ASYNCHRONOUS_POLICY)
        elif name == "dpu_callback":
            arguments["b_async"] = _number(span, "flags", file) & 1
        elif name == "dpu_load" and own:
            arguments |= _image(own, file)
        yield name, arguments, span.duration_us
    if lacks_memory:
        warn(f"{file}: does not say which memory some transfers went to; they count as MRAM")


def _allocated(span: ChromeEvent, n_ranks: int, file: str) -> _ProfileArguments:
    key, name = ("nr_ranks", "n_ranks") if span.name.endswith("ranks") else ("nr_dpus", "n_dpus")
    count = _number(span, key, file) % 2**32
    if count != _ALLOCATE_ALL:
        return {name: count}
    if not n_ranks:
        raise InputError(
            f"{file}: allocates all DPUs, and does not say how many those were; write their "
            f"number into {key} of the {span.name} event"
        )
    return {"n_ranks": n_ranks}


def _transfer(
    name: str, span: ChromeEvent, jobs: Sequence[ChromeEvent], width: _ProfileArguments, file: str
) -> tuple[str, _ProfileArguments]:
    if name == "dpu_push_xfer":
        is_read = _number(span, "xfer", file) == _FROM_DPU
        name = "dpu_push_from_dpu" if is_read else "dpu_push_to_dpu"
    length_B = _number(span, "length", file)
    is_queued = "flags" in span.arguments and _number(span, "flags", file) & _ASYNCHRONOUS_FLAG
    arguments = {**width, "dpu_payload_B": length_B, "b_async": int(bool(is_queued))}
    copies = [] if is_queued else [job for job in jobs if job.name.startswith("dpu_copy_")]
    if copies:
        arguments["memory"] = "MRAM" if "mram" in copies[-1].name else "WRAM"
        n_ranks = _count_ranks(copies)
        if FULL_RANK_DPUS * n_ranks < int(width.get("n_dpus", 0)) or "n_ranks" in width:
            arguments.pop("n_dpus", None)
            arguments["n_ranks"] = n_ranks
    if name.startswith("dpu_copy"):
        # On a set, dpu_copy_to is a broadcast. Its probe cannot tell, so one DPU is assumed.
        arguments |= {"n_dpus": 1, "n_ranks": 1}
    return name, arguments


def _image(jobs: Sequence[ChromeEvent], file: str) -> _ProfileArguments:
    def per_rank(memory: str, key: str) -> int:
        copies = [job for job in jobs if job.name == f"dpu_copy_to_{memory}_for_rank"]
        return sum(_number(job, key, file) for job in copies) // max(_count_ranks(copies), 1)

    return {
        "iram_image_B": _INSTRUCTION_B * per_rank("iram", "nb_of_instructions"),
        "wram_image_B": _WORD_B * per_rank("wram", "nb_of_words"),
    }


def _count_ranks(jobs: Sequence[ChromeEvent]) -> int:
    return len({str(job.arguments["rank"]) for job in jobs})


def _number(span: ChromeEvent, key: str, file: str) -> int:
    """Read an argument of an event as an integer, which older profilers write in hexadecimal."""
    try:
        return int(str(span.arguments[key]), 0)
    except (KeyError, ValueError):
        raise InputError(
            f"{file}: {span.name} at {span.start_us} µs has no whole number {key}, but "
            f"{span.arguments.get(key)!r}; give a profile from `dpu-profiling functions`"
        ) from None
