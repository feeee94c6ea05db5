"""Where a call of an SDK with streams goes, and what it waits for."""

from collections.abc import Mapping

from pimfast._api.description import FROM_DEVICE, TO_DEVICE
from pimfast._formula.expression import names_in
from pimfast._graph.graph import Node
from pimfast._graph.translate import Lowered
from pimfast._lower.modes import AFTER, LINK_WIDTH, SLOWDOWN, Mode
from pimfast._lower.nest import Nest, PlacedCall

_COPIES_IN, _COPIES_OUT, _DEVICE = 1, 2, 3


def is_queued(nest: Nest, placed: PlacedCall) -> Node:
    """Tell whether a call returns before its work is done. If its log is silent, it blocks."""
    graph, rule = nest.graph, nest.api.queue_rule_of(placed.call.name).queued
    if rule is None:
        return graph.apply("!=", _number(nest, placed, nest.api.arguments.asynchronous), 0)
    # A word that is not logged equals none that the rule names.
    unlogged: dict[str, Lowered] = {name: {} for name in nest.api.arguments.kinds}
    scope = {**dict.fromkeys(names_in(rule), graph.zero), **unlogged, **placed.arguments}
    return graph.apply("!=", nest.translator.number(rule, scope), 0)


def stream_route(nest: Nest, placed: PlacedCall) -> tuple[Node, Node]:
    """Return the call's stream and its mode."""
    graph, api, apply = nest.graph, nest.api, nest.graph.apply
    names = api.arguments
    if api.queue_rule_of(placed.call.name).on_host:
        return graph.zero, graph.constant(Mode.BYPASSES)
    queue = placed.arguments.get(names.queue)
    if not isinstance(queue, Node):
        return graph.zero, graph.constant(Mode.BYPASSES + Mode.WAITS_FOR_ALL)
    # A negative number stands for several streams, of which the log does not say more.
    after = apply("if", apply("<", queue, 0), 1, 0)
    if isinstance(other := placed.arguments.get(names.after_queue), Node):
        after = apply("if", apply("<", other, 0), 1, apply("+", _kept_stream(nest, other), 2))
    route = apply("+", _engine(nest, placed), apply("*", AFTER, after))
    route = apply("+", route, SLOWDOWN * api.machine.two_way_percent)
    mode = apply("+", Mode.IN_STREAM + Mode.TAKES_NO_SLOT, apply("*", LINK_WIDTH, route))
    mode = apply("+", mode, apply("==", is_queued(nest, placed), 0))
    if api.machine.has_default_queue:
        joins = apply("==", _number(nest, placed, names.independent), 0)
        mode = apply("+", mode, apply("*", Mode.JOINS, joins))
    return _kept_stream(nest, queue), mode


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
    return engine


def _number(nest: Nest, placed: PlacedCall, name: str) -> Node:
    value = placed.arguments.get(name)
    return value if isinstance(value, Node) else nest.graph.zero
