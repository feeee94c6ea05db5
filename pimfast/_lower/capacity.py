"""Whether the data of a workload fits the memories of one unit."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import takewhile
from operator import eq

from pimfast._graph.graph import Node, inputs_of
from pimfast._io.units import format_size
from pimfast._lower.checks import Check
from pimfast._lower.nest import Nest, PlacedCall
from pimfast._lower.paths import Guard, Path, Repeat, total, with_inputs
from pimfast._lower.state import StateRules


def capacity_checks(nest: Nest, calls: Iterable[PlacedCall]) -> Iterator[Check]:
    """Check that each transfer fits, and so does all below it, where that is known."""
    api = nest.api
    for placed in calls:
        if not isinstance(payload_B := placed.arguments.get(api.arguments.unit_bytes), Node):
            continue
        for memory, path in _memories(nest, placed):
            limit_B, where = api.capacities_B[memory], placed.where
            limit = f"{format_size(limit_B)}, its {memory}"
            reason = f"{where}: the bytes for one {api.nouns.unit} must be from 0 to {limit}"
            yield _unscaled(Check(path, "check_size", payload_B, limit_B, reason))
            if placed.call.end_B:
                end_B = nest.number(placed.call.end_B, placed.context)
                reason = f"{where}: its bytes and those before them must fit one {api.nouns.unit}"
                check = Check(path, "check_size", end_B, limit_B, f"{reason}: {limit}")
                yield _unscaled(_without_base(check, payload_B))


def allocation_checks(nest: Nest, calls: Iterable[PlacedCall], limit_B: float) -> Iterator[Check]:
    """Check what the allocations hold together, wherever a release or the end comes next."""
    api, graph = nest.api, nest.graph
    changes: list[tuple[PlacedCall, Node]] = [
        (placed, graph.apply("*", 1 if placed.call.name in api.calls.acquire else -1, size_B))
        for placed in calls
        if limit_B and api.queue_rule_of(placed.call.name).holds_memory
        if isinstance(size_B := placed.arguments.get(api.arguments.held_bytes), Node)
    ]
    for position, (placed, _) in enumerate(changes, 1):
        path, is_growing = placed.context.path, placed.call.name in api.calls.acquire
        grows_on = any(
            p.call.name in api.calls.acquire and p.context.path == path
            for p, _ in changes[position : position + 1]
        )
        if not is_growing or grows_on:
            continue
        # Within a loop, this counts the present iteration. What all leave behind counts after it.
        earlier = [(p.context.path, change) for p, change in changes[:position]]
        within = [(_beyond(path, own), change) for own, change in earlier]
        reason = (
            f"{placed.where}: the allocations up to here must fit the {api.nouns.device}'s "
            f"memory, {format_size(int(limit_B))}"
        )
        yield Check(
            path, "check_size", graph.apply("max", total(graph, within), 0), limit_B, reason
        )
        if any(isinstance(step, Repeat) for step in path):
            loop = path[: next(n for n, step in enumerate(path, 1) if isinstance(step, Repeat))]
            later = [(p.context.path, c) for p, c in changes[position:]]
            left = [*earlier, *((own, c) for own, c in later if own[: len(loop)] == loop)]
            yield Check(
                (), "check_size", graph.apply("max", total(graph, left), 0), limit_B, reason
            )


def resident_checks(nest: Nest, state: StateRules) -> Iterator[Check]:
    """Check that data which is on the device already did fit when it was written."""
    graph = nest.graph
    for placed in state.writes:
        if not state.cold or state.cold.keys().isdisjoint(inputs_of(state.decisive(placed))):
            continue
        for check in capacity_checks(nest, [placed]):
            if cold := _with_values(nest, check, state.cold):
                cold = _for_any_operation(nest, state, cold)
                reason = f"{check.reason}, also for data that is there already"
                # A model with several regions chooses among them first.
                depth = int(len(nest.regions) > 1 and len(cold.path) > 0)
                path = (*cold.path[:depth], Guard(graph.apply("!=", state.holds_data, 0)))
                yield replace(cold, path=(*path, *cold.path[depth:]), reason=reason)


def unplaced_bytes(nest: Nest, state: StateRules) -> dict[str, Node]:
    """Return the most that a unit may hold, for each memory in which some offset is not known."""
    graph, names = nest.graph, nest.api.arguments
    calls = [*nest.setup, *nest.body]
    n_units = nest.set_size(names.units) or graph.one
    terms: dict[str, list[tuple[Path, Node]]] = {memory: [] for memory in nest.api.capacities_B}
    unplaced = set[str]()
    for placed in calls:
        if isinstance(moved_B := placed.arguments.get(names.total_bytes), Node):
            for memory, path in _memories(nest, placed):
                terms[memory].append((path, moved_B))
                if not placed.call.end_B:
                    unplaced.add(memory)
    # Data that is there already takes its room too.
    all_B = graph.with_inputs([total(graph, terms[memory]) for memory in terms], state.cold)
    pairs = zip(terms, all_B, strict=True)
    return {memory: graph.apply("/", size, n_units) for memory, size in pairs if memory in unplaced}


def _beyond(path: Path, other: Path) -> Path:
    """Return the steps of another path after those that it shares with this one."""
    return other[sum(1 for _ in takewhile(bool, map(eq, path, other))) :]


def _memories(nest: Nest, placed: PlacedCall) -> Iterator[tuple[str, Path]]:
    """Yield each memory that a call may go to, and the path on which it does."""
    api, graph, path = nest.api, nest.graph, placed.context.path
    words = placed.arguments.get(api.arguments.memory, {})
    others = {} if isinstance(words, Node) else dict(words)
    conditions = {m: others[m] for m in api.capacities_B if m in others and m != api.default_memory}
    if api.default_memory:
        conditions[api.default_memory] = graph.apply("==", graph.any_of(conditions.values()), 0)
    for memory, condition in conditions.items():
        if condition is not graph.zero:
            yield memory, path if condition is graph.one else (*path, Guard(condition))


def _with_values(nest: Nest, check: Check, values: Mapping[str, int]) -> Check | None:
    """Return None if the check is never reached with these values."""
    if (path := with_inputs(nest.graph, check.path, values)) is None:
        return None
    return replace(check, path=path, value=nest.graph.with_inputs([check.value], values)[0])


def _for_any_operation(nest: Nest, state: StateRules, check: Check) -> Check:
    """Make a check that all offloaded operations share hold for one on the host too."""
    if state.host_operation is None:
        return check
    name, on_host = state.host_operation
    codes = set(range(len(nest.categories[name]))) - {on_host}
    first, *others = {_with_values(nest, check, {name: code}) for code in codes} or {None}
    return check if others or first is None else first


def _without_base(check: Check, payload_B: Node) -> Check:
    """Check the size of a transfer at a fixed offset, so that one check serves for both."""
    match check.value:
        case Node("+", (Node(constant=float(base_B)), size_B)) if size_B is payload_B:
            return replace(check, value=payload_B, limit=check.limit - base_B)
    return check


def _unscaled(check: Check) -> Check:
    """Check `n` instead of `8 * n`: sizes that are multiples of one another then share a check."""
    match check.value:
        case Node("*", (Node(constant=float(scale)), value)) if scale > 0:
            return replace(check, value=value, limit=check.limit / scale)
    return check
