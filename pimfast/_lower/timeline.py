"""Lowering calls that overlap to a timeline. pimfast/_evaluate/clocks.h has its rules."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

from pimfast._errors import InputError, suggest
from pimfast._graph.graph import Graph, Node
from pimfast._graph.loops import alike_stretches
from pimfast._lower.modes import LABEL, LINK_WIDTH, Mode
from pimfast._lower.nest import Nest, PlacedCall
from pimfast._lower.paths import Chance, Guard, Path, Repeat
from pimfast._lower.streams import is_queued, is_replayed, queues_per_stream, stream_routes

_DETACHED = "detached"
# The words of a call's argument `order`. docs/predicting.md says what each stands for.
_ORDERS = {
    "fifo": Mode(0),
    "parallel": Mode.BESIDE_KERNEL,
    "barrier": Mode.BARRIER,
    "inline": Mode.TAKES_NO_SLOT,
    "inline_barrier": Mode.TAKES_NO_SLOT | Mode.BARRIER,
    "bypass": Mode.BYPASSES,
    _DETACHED: Mode(0),
}


class CallTimes(NamedTuple):
    """What one call takes: the SDK on the host and in its queues, its kernel, and host code."""

    submit: Node
    busy: Node
    kernel: Node
    before: Node
    after: Node
    callback: Node


@dataclass(frozen=True)
class Job:
    path: Path
    # The first queue, the number of queues and the mode; then the three times of clocks.h.
    values: tuple[Node, ...]


def has_queue(nest: Nest, placed: PlacedCall) -> bool:
    """Tell whether a call says where it goes. One that does not waits for everything."""
    queue, order = map(placed.arguments.get, (nest.api.arguments.queue, nest.api.arguments.order))
    return isinstance(queue, Node) and (nest.api.has_streams or isinstance(order, Mapping))


def has_unknown_overlap(nest: Nest, placed: PlacedCall) -> bool:
    """Tell whether a call returns early and does not say where it goes, so that it is awaited."""
    returns_early = placed.arguments.get(nest.api.arguments.asynchronous, nest.graph.zero)
    return returns_early is not nest.graph.zero and not has_queue(nest, placed)


def timeline(
    nest: Nest, calls: Sequence[PlacedCall], times_of: Callable[[PlacedCall], CallTimes]
) -> Node:
    """Return when the calls are done. `jobs_of` says how their events are labelled."""
    graph, room = nest.graph, queues_per_stream(nest, calls)
    jobs = [job for n, c in enumerate(calls) for job in jobs_of(nest, c, n, times_of(c), room)]
    start = graph.new_index()
    last = _Sequencer(graph).block(jobs, 0, start, graph.one, graph.one)
    return graph.in_timeline("timeline", graph.constant(room * nest.machine.n_groups), start, last)


def jobs_of(
    nest: Nest, placed: PlacedCall, position: int, times: CallTimes, room: int
) -> Iterator[Job]:
    """Yield a call's job, labelled `2 * position`, amid its host code, which has the next label.

    `room` is what `queues_per_stream` gave for all calls of the timeline.
    """
    graph, zero = nest.graph, nest.graph.zero

    def on_host(time: Node) -> list[Job]:
        mode = graph.constant(Mode.BYPASSES + LABEL * (2 * position + 1))
        job = Job(placed.context.path, (zero, graph.one, mode, zero, time, zero))
        return [] if time is zero else [job]

    busy = graph.apply("+", times.busy, times.callback)
    yield from on_host(times.before)
    own = (times.submit, busy, times.kernel)
    if nest.api.has_streams:
        *waits, (stream, mode) = stream_routes(nest, placed, room)
        for _, wait in waits:
            yield Job(placed.context.path, (stream, graph.one, wait, zero, zero, zero))
        mode = graph.apply("+", mode, LABEL * 2 * position)
        yield Job(placed.context.path, (stream, graph.one, mode, *own))
    else:
        yield _job(nest, placed, 2 * position, own)
    yield from on_host(times.after)


def unless_detached(nest: Nest, placed: PlacedCall, time: Node) -> Node:
    """Return 0 for a call that runs beside everything else, and otherwise its time."""
    if nest.api.has_streams or not has_queue(nest, placed):
        return time
    return nest.graph.apply("if", _of_order(nest, placed, _DETACHED.__eq__), 0, time)


def parted(nest: Nest, placed: PlacedCall, time: Node) -> tuple[Node, Node]:
    """Part what a call takes when it blocks into handing it over, and the work in its queues."""
    graph, facts, apply = nest.graph, nest.api.machine, nest.graph.apply
    if not has_queue(nest, placed):
        return graph.zero, time
    if nest.api.has_streams:
        # An event or a callback is nothing but its submission.
        is_work = (
            placed.call.name == nest.api.calls.launch
            or nest.api.arguments.unit_bytes in placed.arguments
        )
        usual = apply("min", time, facts.submit_us) if is_work else time
        submit = apply(
            "if", is_replayed(nest, placed), 0, apply("if", is_queued(nest, placed), usual, 0)
        )
        return submit, apply("-", time, submit)
    time = unless_detached(nest, placed, time)
    per_queue = apply("*", facts.submit_per_group_us, _count_of_queues(nest, placed))
    usual = apply("min", time, apply("+", facts.submit_us, per_queue))
    submit = apply("if", _of_order(nest, placed, _is_inline), 0, usual)
    return submit, apply("-", time, submit)


def _job(nest: Nest, placed: PlacedCall, label: int, times: tuple[Node, Node, Node]) -> Job:
    graph, api, apply = nest.graph, nest.api, nest.graph.apply
    names, arguments = api.arguments, placed.arguments
    count = _count_of_queues(nest, placed)
    if not has_queue(nest, placed):
        mode = graph.constant(Mode.BLOCKS + Mode.WAITS_FOR_ALL + LABEL * label)
        return Job(placed.context.path, (graph.zero, count, mode, *times))
    returns_early = _number(arguments.get(names.asynchronous), graph.zero)
    blocks = apply("==", apply("+", _of_order(nest, placed, _is_inline), returns_early), 0)
    flags = _of_order(nest, placed, _ORDERS.__getitem__)
    mode = apply("+", apply("+", flags, blocks), LABEL * label)
    if names.unit_bytes in arguments:
        link = LINK_WIDTH * api.machine.groups_per_link
        link += Mode.TOWARDS_HOST * (placed.call.name in api.calls.towards_host)
        memories = arguments.get(names.memory)
        is_linked = memories.get(api.default_memory, 0) if isinstance(memories, Mapping) else 1
        mode = apply("+", mode, apply("*", link, is_linked))
    first = _number(arguments[names.queue], graph.zero)
    return Job(placed.context.path, (first, count, mode, *times))


def _of_order(nest: Nest, placed: PlacedCall, value: Callable[[str], float]) -> Node:
    """Return the value of whichever order a call has."""
    graph, total = nest.graph, nest.graph.zero
    orders = placed.arguments[nest.api.arguments.order]
    assert not isinstance(orders, Node)
    for order, holds in orders.items():
        if order not in _ORDERS:
            raise InputError(f"{placed.where}: unknown order {order!r}; {suggest(order, _ORDERS)}")
        total = graph.apply("+", total, graph.apply("*", value(order), holds))
    return total


def _is_inline(order: str) -> bool:
    return Mode.TAKES_NO_SLOT in _ORDERS[order]


def _count_of_queues(nest: Nest, placed: PlacedCall) -> Node:
    """Count a call's groups: by the machine for the first units, and as whole ones after them."""
    graph, names = nest.graph, nest.api.arguments
    n_groups = _number(placed.arguments.get(names.groups), graph.constant(nest.machine.n_groups))
    n_units, first = (
        placed.arguments.get(names.units),
        placed.arguments.get(names.queue, graph.zero),
    )
    if first is not graph.zero and isinstance(n_units, Node):
        n_groups = graph.apply("ceil", graph.apply("/", n_units, nest.api.machine.group_size))
    return graph.apply("max", n_groups, 1)


def _number(value: object, otherwise: Node) -> Node:
    return value if isinstance(value, Node) else otherwise


@dataclass(frozen=True)
class _Sequencer:
    graph: Graph

    def block(
        self, jobs: Sequence[Job], depth: int, last: Node, is_made: Node, share: Node
    ) -> Node:
        """Append jobs to `last`. An estimated branch or loop makes a `share` of each."""
        graph, apply = self.graph, self.graph.apply
        for steps, within in groupby(jobs, lambda job: job.path[depth : depth + 1]):
            inner = list(within)
            match steps:
                case (Guard(condition, holds),):
                    both = apply("min", is_made, apply("!=" if holds else "==", condition, 0))
                    last = self.block(inner, depth + 1, last, both, share)
                case (Chance(probability),):
                    both = apply("min", is_made, apply("!=", probability, 0))
                    last = self.block(inner, depth + 1, last, both, apply("*", share, probability))
                case (Repeat() as loop,):
                    last = self._loop(loop, inner, depth + 1, last, is_made, share)
                case _:
                    for first, count, mode, *times in (job.values for job in inner):
                        count = apply("if", is_made, count, 0)
                        last = graph.in_timeline("choose", last, first, count, mode)
                        last = graph.in_timeline(
                            "job", last, *(apply("*", share, t) for t in times)
                        )
        return last

    def _loop(
        self, loop: Repeat, jobs: Sequence[Job], depth: int, last: Node, is_made: Node, share: Node
    ) -> Node:
        graph, apply = self.graph, self.graph.apply
        count = apply("if", is_made, apply("ceil", loop.count), 0)
        if not loop.count.whole:
            share = apply("*", share, apply("/", loop.count, apply("max", count, 1)))
        used = [node for job in jobs for node in _nodes_of(job, depth)]
        stretches = alike_stretches(graph, count, loop.index, used)
        for length, settled in [(count, {})] if stretches is None else stretches:
            # An index of its own keeps this loop's steps apart from those of any other timeline.
            index = graph.new_index()
            own = self._replaced(jobs, depth, {**settled, loop.index: index})
            body = self.block(own, depth, index, graph.one, share)
            opener = "turns" if stretches is None else "rounds"
            last = graph.in_timeline(opener, graph.in_timeline("after", last, length), index, body)
        return last

    def _replaced(self, jobs: Sequence[Job], depth: int, new: dict[Node, Node]) -> list[Job]:
        def node(old: Node) -> Node:
            return self.graph.replace(old, new)

        def step(old: Guard | Chance | Repeat) -> Guard | Chance | Repeat:
            match old:
                case Guard(condition):
                    return replace(old, condition=node(condition))
                case Chance(probability):
                    return Chance(node(probability))
            return replace(old, count=node(old.count))

        return [
            Job((*job.path[:depth], *map(step, job.path[depth:])), tuple(map(node, job.values)))
            for job in jobs
        ]


def _nodes_of(job: Job, depth: int) -> list[Node]:
    deciding = (
        s.condition if isinstance(s, Guard) else s.count if isinstance(s, Repeat) else s.probability
        for s in job.path[depth:]
    )
    return [*deciding, *job.values]
