"""What a workload must satisfy for the machine to hold it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from pimfast._columns.workloads import REGION
from pimfast._graph.bounds import Bounds, allowed_by
from pimfast._graph.graph import CHECKS, Graph, Node
from pimfast._limits import MAX_EXACT_INTEGER
from pimfast._lower.nest import Context, Nest, PlacedCall
from pimfast._lower.paths import Path
from pimfast._model.regions import is_flag


@dataclass(frozen=True)
class Check:
    path: Path
    kind: str  # One of CHECKS.
    value: Node
    limit: float
    reason: str

    def term(self, graph: Graph) -> Node:
        """Return a node that is zero if the check holds, and NaN if not."""
        return graph.apply(self.kind, 0, self.value, self.limit)

    def is_as_strict_as(self, other: "Check") -> bool:
        return CHECKS.index(self.kind) <= CHECKS.index(other.kind) and self.limit <= other.limit


def input_checks(nest: Nest, context: Context, names: Iterable[str]) -> Iterator[Check]:
    """Check the inputs themselves, since guards would read a NaN or a stray code as false."""
    graph = nest.graph
    for name in names:
        column, words = graph.input(name), nest.categories[name]
        if words:
            reason = f"{name} must be a word, or a code from 0 to {len(words) - 1}"
            path = () if name == REGION else context.path
            yield Check(path, "check_index", column, len(words) - 1, reason)
        if (parameter := context.region.parameters.get(name)) is None:
            continue
        for word in sorted(set(words) - set(parameter.categories)):
            reason = f"{context.region.name} was never traced with {name}={word}"
            is_word = graph.apply("==", column, words.index(word))
            yield Check(context.path, "check_size", is_word, 0, reason)
        if not words and is_flag(name, parameter):
            yield Check(context.path, "check_index", column, 1, f"{name} must be 0 or 1")
        elif not words:
            size, least = (
                (column, "0") if parameter.low >= 0 else (graph.apply("abs", column), "-2^53")
            )
            reason = f"{name} must be a number from {least} to 2^53"
            yield Check(context.path, "check_size", size, MAX_EXACT_INTEGER, reason)


def without_redundant(checks: Iterable[Check]) -> list[Check]:
    """Drop each check that another, made on the way to it, implies."""
    by_value: dict[Node, list[Check]] = defaultdict(list)
    by_place: dict[tuple[Node, Path], list[Check]] = defaultdict(list)
    for check in sorted(checks, key=lambda check: len(check.path)):
        earlier = (c for way in _ways_to(check.path) for c in by_place.get((check.value, way), ()))
        if not any(other.is_as_strict_as(check) for other in earlier):
            by_value[check.value].append(check)
            by_place[check.value, check.path].append(check)
    return [check for same_value in by_value.values() for check in same_value]


def checks_of_inputs(checks: Iterable[Check]) -> dict[Path, list[Check]]:
    found = defaultdict(list)
    for check in checks:
        if check.value.operator == "input":
            found[check.path].append(check)
    return found


def bounds_on(path: Path, checks_at: Mapping[Path, list[Check]]) -> dict[Node, Bounds]:
    """Return what may be assumed on a path, because the result is NaN otherwise."""
    bounds: dict[Node, Bounds] = {}
    for way in _ways_to(path):
        for check in checks_at.get(way, ()):
            bounds.setdefault(check.value, allowed_by(check.kind, check.limit))
    return bounds


def _ways_to(path: Path) -> list[Path]:
    """Return each beginning of a path. A check there is made wherever the path leads."""
    return [path[:length] for length in range(len(path) + 1)]


def set_checks(nest: Nest, placed: PlacedCall) -> Iterator[Check]:
    api, machine = nest.api, nest.machine
    if not isinstance(n_units := placed.arguments.get(api.arguments.units), Node):
        return
    # Checking what the user gave makes for a clearer reason, and often repeats an earlier check.
    if n_units in nest.translator.groups_behind:
        value, limit, noun = (
            nest.translator.groups_behind[n_units],
            machine.n_groups,
            api.nouns.group,
        )
    else:
        value, limit, noun = n_units, machine.n_units, api.nouns.unit
    if placed.call.name in api.calls.acquire:
        estimated = any(formula.approximate for formula in placed.call.arguments.values())
        kind, needed = "check_size" if estimated else "check_count", "a whole number from 1 to"
    else:
        kind, needed = "check_size", "from 0 to"
    reason = f"{placed.where}: its {noun}s must be {needed} {limit:,}, the size of the machine"
    yield Check(placed.context.path, kind, value, limit, reason)
