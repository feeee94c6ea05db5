"""From a profile's clock times to calls, each with its own time and with what it waits for.

A profile shows when things happened. A log must say what each call costs by itself, so that the
timeline can place it again at other costs. Every wait becomes one for an earlier job.
"""

import math
import re
from bisect import bisect_right, insort
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from statistics import median

from pimfast._io.types import Value
from pimfast._parse.profiles.records import COPY, FILL, KERNEL, HostCall, Job, Profile

# The device takes up to so long from one job to the next, and no job runs before it is ready.
_DISPATCH_US = 10
# A job that starts late, but so soon after one of another stream has ended, has waited for that.
_WAKING_US = 30
_STAGED_SHARE = 0.1
# No call takes less, though a profile's two clocks may say so.
_LEAST_US = 0.5
_WAIT = re.compile(r"(?:cuda|cu|hip)(Device|Ctx|Thread|Stream|Event)Synchronize")
_STREAM_WAIT = re.compile(r"(?:cuda|cu|hip)StreamWaitEvent")
_FREE = re.compile(r"(?:cuda|hip)Free(?:Host|Array)?(?:_v\d+)?|cuMemFree(?:Host)?(?:_v\d+)?")
_ALLOCATION = re.compile(r"(?:cuda|cu|hip)(?:Malloc|MemAlloc|HostAlloc|HostRegister)[A-Za-z]*")
_NAMES = {KERNEL: "cudaLaunchKernel", COPY: "cudaMemcpyAsync", FILL: "cudaMemsetAsync"}


@dataclass
class LoggedCall:
    name: str
    site: str
    arguments: dict[str, Value]
    kernel: str = ""
    # The host's code before it, its submission, its time in the queue, and its kernel's.
    host_us: float = 0
    submit_us: float = 0
    busy_us: float = 0
    kernel_us: float = 0
    # What it would cost by itself. That is their sum, unless it overlaps another call or its job.
    latency_us: float = 0
    awaited: Job | None = None


@dataclass
class _Stream:
    number: int
    jobs: list[Job] = field(default_factory=list)
    # When the host submitted each of them, and when the stream can take its next one.
    submitted_us: list[float] = field(default_factory=list)
    ready_us: float = -math.inf


class CallOrder:
    """Turns a profile into `calls`, which span `span_us`.

    For `idle_us` of that, the device seems to do nothing although a job is ready.
    """

    def __init__(self, profile: Profile) -> None:
        self.calls, self.idle_us = list[LoggedCall](), 0.0
        self.allocations = sorted({m[0] for c in profile.calls if (m := _ALLOCATION.match(c.name))})
        numbered = dict.fromkeys(j.stream for j in sorted(profile.jobs, key=attrgetter("start_us")))
        self._streams = {stream: _Stream(number) for number, stream in enumerate(numbered)}
        self._logged, self._by_end = dict[Job, LoggedCall](), list[Job]()
        self._engines = dict[Value, Job]()
        self._recorded_us = {call.cause: call.start_us for call in profile.calls}
        steps = sorted(_steps(profile), key=lambda s: s[0].start_us if s[1] else s[0].end_us)
        self._host_us = first_us = next(call.start_us for call, jobs in steps if jobs)
        self._longest_usual_us = 2 * median(c.end_us - c.start_us for c, jobs in steps if jobs)
        for call, jobs in steps:
            if jobs:
                self._add_work(call, jobs)
            elif self.calls:
                self._add_wait(call)
        self.span_us = max(self._host_us, self._by_end[-1].end_us) - first_us
        self._name_events()

    def _add(self, call: HostCall, name: str, arguments: dict[str, Value]) -> LoggedCall:
        """Add a call that the host makes next. Its threads are taken to work in turn."""
        logged = LoggedCall(name, call.site, arguments)
        logged.host_us = max(call.start_us - self._host_us, 0)
        logged.submit_us = max(call.end_us - max(call.start_us, self._host_us), 0)
        logged.latency_us = call.end_us - call.start_us
        self._host_us = max(self._host_us, call.end_us)
        self.calls.append(logged)
        return logged

    def _route(self, stream: _Stream) -> dict[str, Value]:
        # Whatever the default stream held up shows in the times, and becomes a wait.
        return {"queue": stream.number} | ({"b_independent": 1} if len(self._streams) > 1 else {})

    def _add_work(self, call: HostCall, jobs: Sequence[Job]) -> None:
        is_graph = "GraphLaunch" in call.name
        if is_graph:
            self._add(call, "cudaGraphLaunch", self._route(self._streams[jobs[0].stream]))
        for job in jobs:
            stream, begun_us = self._streams[job.stream], max(call.start_us, self._host_us)
            logged = self._add(call, _NAMES[job.kind], job.sizes | self._route(stream))
            logged.kernel = job.kernel
            ready_us = self._ready_us(job, stream, logged, begun_us)
            self._note_overlap(job, logged)
            busy_until_us = self._by_end[-1].end_us if self._by_end else ready_us
            free_us = max(ready_us, self._host_us, busy_until_us) + _DISPATCH_US
            self.idle_us += max(job.start_us - free_us, 0)
            if is_graph:
                logged.arguments["b_replayed"], logged.latency_us = 1, 0
            if job.kind == COPY and not is_graph:
                self._time_copy(call, job, logged, ready_us, is_last=job is jobs[-1])
            else:
                self._time_queued(call, job, logged, ready_us)
            stream.jobs.append(job)
            stream.submitted_us.append(call.start_us)
            stream.ready_us, self._logged[job] = job.end_us, logged
            insort(self._by_end, job, key=attrgetter("end_us"))

    def _ready_us(self, job: Job, stream: _Stream, logged: LoggedCall, begun_us: float) -> float:
        """Return when a job could start, and name any other stream's job that it waited for."""
        ready_us = max(begun_us, stream.ready_us)
        ahead = self._engines.get(_engine_of(job))
        if ahead and ahead.end_us <= job.start_us:
            ready_us = max(ready_us, ahead.end_us)
        last = self._last_ended(job.start_us)
        is_late = job.start_us > max(ready_us, min(self._host_us, job.start_us)) + _DISPATCH_US
        if is_late and last and ready_us < last.end_us > job.start_us - _WAKING_US:
            logged.awaited, ready_us = last, last.end_us
        return ready_us

    def _note_overlap(self, job: Job, logged: LoggedCall) -> None:
        ahead = self._engines.get(_engine_of(job))
        if ahead and ahead.stream != job.stream and job.start_us < ahead.end_us:
            logged.arguments["b_concurrent"] = 1
        else:
            self._engines[_engine_of(job)] = job

    def _time_queued(self, call: HostCall, job: Job, logged: LoggedCall, ready_us: float) -> None:
        # A job may be running by the time that its call returns.
        dispatch_us = min(job.start_us - max(ready_us, self._host_us), _DISPATCH_US)
        duration_us = job.end_us - job.start_us
        logged.kernel_us = duration_us if job.kind == KERNEL else 0
        logged.busy_us = max(duration_us - logged.kernel_us + dispatch_us, 0)
        if ready_us > call.end_us:
            # With a long queue, the host is held up in whichever call finds it full.
            logged.latency_us = min(logged.latency_us, self._longest_usual_us)
        until_start_us = min(logged.latency_us + dispatch_us, job.start_us - call.start_us)
        logged.latency_us = max(until_start_us, _LEAST_US) + duration_us

    def _time_copy(
        self, call: HostCall, job: Job, logged: LoggedCall, ready_us: float, *, is_last: bool
    ) -> None:
        is_pageable = job.sizes.get("host_memory") == "pageable"
        is_asynchronous = "Async" in call.name or call.start_us == call.end_us
        may_block = is_pageable or (not is_asynchronous and "host_memory" in job.sizes)
        # A copy from pageable memory returns once its last piece is staged.
        late_us = _DISPATCH_US + _STAGED_SHARE * (call.end_us - call.start_us)
        if may_block and is_last and job.start_us < call.end_us >= job.end_us - late_us:
            logged.submit_us, logged.busy_us = 0, max(self._host_us - ready_us, 0)
            logged.latency_us = max(call.end_us - ready_us, job.end_us - job.start_us)
            if not is_asynchronous and not is_pageable:
                logged.name = "cudaMemcpy"
            return
        if may_block:
            logged.arguments["b_async"] = 1
        self._time_queued(call, job, logged, ready_us)

    def _last_ended(self, time_us: float) -> Job | None:
        position = bisect_right(self._by_end, time_us, key=attrgetter("end_us"))
        return self._by_end[position - 1] if position else None

    def _recorded(self, call: HostCall) -> Job | None:
        """Return the last job that an awaited event holds, if the profile names the event."""
        if not call.event or call.event[0] not in self._streams:
            return None
        stream, time_us = (
            self._streams[call.event[0]],
            self._recorded_us.get(call.event[1], -math.inf),
        )
        position = bisect_right(stream.submitted_us, time_us)
        return stream.jobs[position - 1] if position else None

    def _add_wait(self, call: HostCall) -> None:
        named, stream = self._recorded(call), self._streams.get(call.stream)
        if _STREAM_WAIT.match(call.name):
            if named and stream and named.stream != call.stream:
                self._add(call, "cudaStreamWaitEvent", self._route(stream)).awaited = named
                stream.ready_us = max(stream.ready_us, named.end_us)
            return
        begun_us, last = max(call.start_us, self._host_us), self._last_ended(call.end_us + 1)
        if not (last and (_WAIT.match(call.name) or last.end_us > begun_us)):
            return
        if "Stream" in call.name and stream and stream.jobs:
            named = stream.jobs[max(bisect_right(stream.submitted_us, call.start_us) - 1, 0)]
        awaited = named if named and named.end_us <= call.end_us + 1 else last
        is_for_all = last is self._by_end[-1] and not re.search("Stream|Event", call.name)
        logged = self._add(
            call, "cudaDeviceSynchronize" if is_for_all else "cudaEventSynchronize", {}
        )
        logged.awaited = None if is_for_all else awaited
        logged.submit_us, logged.busy_us = 0, max(call.end_us - max(begun_us, awaited.end_us), 0)
        logged.latency_us = max(call.end_us - max(call.start_us, awaited.end_us), _LEAST_US)
        if not _WAIT.match(call.name):
            # What a release takes after its wait is the host's time, as an allocation's is.
            self._host_us, logged.busy_us = self._host_us - logged.busy_us, 0
            logged.latency_us = math.nan

    def _name_events(self) -> None:
        """Record each awaited job as an event, and say for each wait how far back that lies."""
        for logged in self.calls:
            if logged.awaited:
                self._logged[logged.awaited].arguments["b_records"] = 1
        counts, numbers = Counter[Value](), dict[int, int]()
        for logged in self.calls:
            if logged.awaited:
                source = self._logged[logged.awaited]
                queue = source.arguments["queue"]
                key = "after_queue" if "queue" in logged.arguments else "queue"
                logged.arguments |= {
                    key: queue,
                    "n_later_records": counts[queue] - numbers[id(source)],
                }
            if "b_records" in logged.arguments:
                counts[logged.arguments["queue"]] += 1
                numbers[id(logged)] = counts[logged.arguments["queue"]]


def _engine_of(job: Job) -> Value:
    return job.sizes.get("direction", "") if "host_memory" in job.sizes else ""


def _steps(profile: Profile) -> Iterator[tuple[HostCall, list[Job]]]:
    """Yield each call that submits or awaits work, with its jobs. Others are the host's time."""
    calls, jobs = (
        {call.cause: call for call in profile.calls},
        defaultdict[Hashable, list[Job]](list),
    )
    latest_us, submitted_us = -math.inf, -math.inf
    for job in sorted(profile.jobs, key=attrgetter("start_us")):
        if job.cause is not None and job.cause in calls:
            jobs[job.cause].append(job)
            continue
        # Where no call is known, the host is taken to keep the device busy for as long as it is.
        if profile.calls or job.start_us > latest_us + _DISPATCH_US:
            if not profile.calls and latest_us > -math.inf:
                yield HostCall("cudaDeviceSynchronize", submitted_us, latest_us, None), []
            submitted_us = job.start_us
        latest_us = max(latest_us, job.end_us)
        yield HostCall("", submitted_us, submitted_us, None), [job]
    for call in profile.calls:
        own = jobs.pop(call.cause, [])
        if (
            own
            or _WAIT.match(call.name)
            or _STREAM_WAIT.match(call.name)
            or _FREE.fullmatch(call.name)
        ):
            yield call, own
