"""A plain reference for the timeline, and calls whose times are written on them."""

from collections import defaultdict
from dataclasses import replace

from pimfast._api.upmem.machine import as_hardware
from pimfast._model.made_calls import unroll
from pimfast._model.platform import Platform
from tests.models import call, formula

WRITE, READ = "dpu_push_to_dpu", "dpu_push_from_dpu"
NAMES = (WRITE, READ, "dpu_launch", "dpu_sync", "dpu_callback", "dpu_load", "dpu_free", "dpu_host")
GIVEN = Platform("given", {"latency_us": dict.fromkeys(NAMES, formula("time_us"))})
SLOTS, RANKS_PER_CHANNEL = 16, 4


def job(name, time_us, first=0, n_ranks=1, queued=0, order="fifo", kernel_us=None, **more):
    if name in (WRITE, READ):
        more = {"dpu_payload_B": 8, "memory": f"'{more.pop('memory', 'MRAM')}'", **more}
    where = {"first_rank": first, "order": f"'{order}'"} if order else {}
    kernel_time = None if kernel_us is None else formula(kernel_us)
    line = more.pop("line", 1)
    host_times = {where: formula(time) for where, time in more.pop("host_us", {}).items()}
    bare = call(
        name,
        line,
        "",
        kernel_time,
        n_ranks=n_ranks,
        time_us=time_us,
        b_async=queued,
        **where,
        **more,
    )
    return replace(bare, host_times=host_times)


def simulate(app, workload):
    """Make the calls one by one, and return when all is done. docs/predicting.md has the rules."""
    (region,), machine = app.regions.values(), as_hardware(None)
    host = after = 0.0
    # The end of every job of each rank that took a slot, and when the rank and its kernel are free.
    slots, ready, kernel_ends = defaultdict(list), defaultdict(float), defaultdict(float)
    channel_ready, channel_work = defaultdict(float), defaultdict(float)
    for made in unroll(region, workload, machine):
        given, name = made.arguments, made.call.name
        time, kernel = given["time_us"], made.call.kernel_time
        kernel = machine.value_of(kernel.expression, workload) if kernel else 0
        own = {w: machine.value_of(t.expression, workload) for w, t in made.call.host_times.items()}
        host, after = host + after + own.get("before", 0), own.get("after", 0)
        callback = own.get("callback", 0)
        if "order" not in given:
            host = max([host, *ready.values(), *kernel_ends.values()]) + time + callback + kernel
            continue
        order, ranks = (
            given["order"],
            range(given["first_rank"], given["first_rank"] + given["n_ranks"]),
        )
        time, callback = (0, 0) if order == "detached" else (time, callback)
        if order == "bypass":
            host += time + callback + kernel
            continue
        is_inline = order.startswith("inline")
        blocks = not given["b_async"] and not is_inline
        submit = 0 if is_inline else min(time, 8 + 3 * len(ranks))
        for rank in () if is_inline else ranks:
            allowed = SLOTS - (2 if blocks else 1)
            if len(slots[rank]) > allowed:
                host = max(host, slots[rank][-allowed - 1])
        host, time = host + submit, time - submit + callback
        uses_channel = given.get("memory") == "MRAM"
        ends = {}
        for rank in ranks:
            waits = [host, ready[rank], 0 if order == "parallel" else kernel_ends[rank]]
            if uses_channel:
                channel = rank // RANKS_PER_CHANNEL
                waits += [channel_ready[channel, name], channel_work[channel]]
            ends[rank] = max(waits) + time
        if order.endswith("barrier"):
            ends = dict.fromkeys(ranks, max(ends.values()))
        for rank, end in ends.items():
            ready[rank], kernel_ends[rank] = end, max(kernel_ends[rank], end + kernel)
            slots[rank] += [] if is_inline else [end]
            if uses_channel:
                key = rank // RANKS_PER_CHANNEL, name
                channel_ready[key] = max(channel_ready[key], end)
        for channel in {rank // RANKS_PER_CHANNEL for rank in ranks if uses_channel}:
            channel_work[channel] = max(channel_work[channel], host) + time
        if blocks:
            host = max(ends.values()) + kernel
    return max([host + after, *kernel_ends.values()])
