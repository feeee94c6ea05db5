"""Where a call of an SDK with streams goes, and what it waits for."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial, reduce

from pimfast._api.description import FROM_DEVICE, TO_DEVICE
from pimfast._formula.expression import names_in
from pimfast._graph.graph import Node
from pimfast._graph.translate import Lowered
from pimfast._lower.modes import (
    AFTER,
    AWAITED_RECORD,
    LINK_WIDTH,
    LONG_STREAMS,
    ONLY_WAITS,
    QUEUES_PER_STREAM,
    RECORDS,
    RECORDS_PER_QUEUE,
    SLOWDOWN,
    Mode,
)
from pimfast._lower.nest import Nest, PlacedCall

_COPIES_IN, _COPIES_OUT, _DEVICE = 1, 2, 3
_MOST_LATER_RECORDS = 254
# A large GPU holds about so many threads at once, so a smaller grid leaves room for another.
_FILLING_GRID = 2**18


def is_queued(nest: Nest, placed: PlacedCall) -> Node:
    """Tell whether a call returns before its work is done. If its log is silent, it blocks."""
    graph, rule = nest.graph, nest.api.queue_rule_of(placed.call.name).queued
    is_stated = graph.apply("!=", _number(nest, placed, nest.api.arguments.asynchronous), 0)
    if rule is None:
        return is_stated
    # A word that is not logged equals none that the rule names.
    unlogged: dict[str, Lowered] = {name: {} for name in nest.api.arguments.kinds}
    scope = {**dict.fromkeys(names_in(rule), graph.zero), **unlogged, **placed.arguments}
    is_early = graph.apply("!=", nest.translator.number(rule, scope), 0)
    return graph.any_of([is_early, is_stated, is_replayed(nest, placed)])


def is_replayed(nest: Nest, placed: PlacedCall) -> Node:
    return nest.graph.apply("!=", _number(nest, placed, nest.api.arguments.replayed), 0)


def beside_others_if_small(nest: Nest, placed: PlacedCall) -> PlacedCall:
    """Return a launch that needs no engine to itself where its grid does not fill a device."""
    graph, names = nest.graph, nest.api.arguments
    if not names.launch_sizes or not placed.arguments.keys() >= set(names.launch_sizes):
        return placed
    sizes = [_number(nest, placed, name) for name in names.launch_sizes]
    is_small = graph.apply("<", reduce(partial(graph.apply, "*"), sizes), _FILLING_GRID)
    is_concurrent = graph.apply("max", is_small, _number(nest, placed, names.concurrent))
    return replace(placed, arguments={**placed.arguments, names.concurrent: is_concurrent})


def queues_per_stream(nest: Nest, calls: Iterable[PlacedCall]) -> int:
    """Return the room that each stream needs for the oldest record that some call may await."""
    names = nest.api.arguments.later_records, nest.api.arguments.second_later_records
    counts = (_number(nest, placed, name).constant for placed in calls for name in names)
    return 1 if all(n is not None and n < RECORDS_PER_QUEUE for n in counts) else QUEUES_PER_STREAM


def stream_routes(nest: Nest, placed: PlacedCall, room: int) -> Iterator[tuple[Node, Node]]:
    """Yield the queue and mode of the call's job, after those of a wait for any second event."""
    graph, api, apply = nest.graph, nest.api, nest.graph.apply
    names, queue = api.arguments, placed.arguments.get(api.arguments.queue)
    if api.queue_rule_of(placed.call.name).on_host:
        yield graph.zero, graph.constant(Mode.BYPASSES)
        return
    if not isinstance(queue, Node):
        yield graph.zero, graph.constant(Mode.BYPASSES + Mode.WAITS_FOR_ALL)
        return
    first = apply("*", room, _kept_stream(nest, queue))
    flags = Mode.IN_STREAM + Mode.TAKES_NO_SLOT + LONG_STREAMS * (room > 1)
    if names.second_queue in placed.arguments:
        wait = _awaiting(nest, placed, names.second_queue, names.second_later_records)
        yield first, apply("+", flags, wait)
    # A negative number stands for several streams, of which the log does not say more.
    is_any = apply("<", queue, 0)
    wait = _awaiting(nest, placed, names.after_queue, names.later_records)
    route = apply("+", _engine(nest, placed), SLOWDOWN * api.machine.two_way_percent)
    parts = [
        graph.constant(flags),
        apply("if", is_any, LINK_WIDTH * AFTER, wait),
        apply("*", LINK_WIDTH, route),
        apply("==", is_queued(nest, placed), 0),
        apply("*", RECORDS, apply("!=", _number(nest, placed, names.records), 0)),
    ]
    if placed.call.name in api.calls.wait and names.later_records in placed.arguments:
        parts.append(apply("if", is_any, 0, ONLY_WAITS))
    if api.machine.has_default_queue:
        joins = apply("==", _number(nest, placed, names.independent), 0)
        parts.append(apply("*", Mode.JOINS, joins))
    yield first, graph.added(parts)


def _awaiting(nest: Nest, placed: PlacedCall, queue_name: str, records_name: str) -> Node:
    """Return the part of a mode that says which other stream a job waits for, and how far."""
    apply, mode = nest.graph.apply, nest.graph.zero
    if isinstance(other := placed.arguments.get(queue_name), Node):
        after = apply("if", apply("<", other, 0), 1, apply("+", _kept_stream(nest, other), 2))
        mode = apply("*", LINK_WIDTH * AFTER, after)
    if isinstance(n_later := placed.arguments.get(records_name), Node):
        whole = apply("floor", apply("min", apply("max", n_later, 0), _MOST_LATER_RECORDS))
        mode = apply("+", mode, apply("*", AWAITED_RECORD, apply("+", whole, 1)))
    return mode


def _kept_stream(nest: Nest, queue: Node) -> Node:
    """Map a stream to one that a timeline keeps. Those beyond take turns, but never on 0."""
    apply, n_others = nest.graph.apply, max(nest.machine.n_groups - 1, 1)
    n_rounds = apply("floor", apply("/", apply("-", queue, 1), n_others))
    in_turn = apply("-", apply("floor", queue), apply("*", n_rounds, n_others))
    return apply("if", apply("<", queue, 1), 0, in_turn)


def _engine(nest: Nest, placed: PlacedCall) -> Node:
    graph, api, apply = nest.graph, nest.api, nest.graph.apply
    if placed.call.name != api.calls.launch and api.arguments.unit_bytes not in placed.arguments:
        return graph.zero
    directions, engine = placed.arguments.get(api.arguments.direction), graph.constant(_DEVICE)
    for word, own in ((TO_DEVICE, _COPIES_IN), (FROM_DEVICE, _COPIES_OUT)):
        if isinstance(directions, Mapping) and word in directions:
            engine = apply("if", directions[word], own, engine)
    return apply("if", apply("!=", _number(nest, placed, api.arguments.concurrent), 0), 0, engine)


def _number(nest: Nest, placed: PlacedCall, name: str) -> Node:
    value = placed.arguments.get(name)
    return value if isinstance(value, Node) else nest.graph.zero
