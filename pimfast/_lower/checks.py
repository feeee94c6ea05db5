"""What a workload must satisfy for the machine to hold it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from pimfast._lower.bounds import Bounds, allowed_by
from pimfast._lower.graph import CHECKS, Graph, Node
from pimfast._lower.nest import REGION, Context, Nest, PlacedCall
from pimfast._lower.paths import Path
from pimfast._model.calls import ALLOCATIONS
from pimfast._model.limits import MAX_EXACT_INTEGER
from pimfast._model.machine import MRAM_B, WRAM_B


@dataclass(frozen=True)
class Check:
    path: Path
    kind: str  # One of CHECKS.
    value: Node
    limit: float
    reason: str

    def term(self, graph: Graph) -> Node:
        """Zero if the check holds, and NaN if not."""
        return graph.apply(self.kind, 0, self.value, self.limit)

    def covers(self, path: Path) -> bool:
        """Tell whether the check is made wherever `path` leads."""
        return path[: len(self.path)] == self.path

    def implies(self, other: "Check") -> bool:
        return (
            self.covers(other.path)
            and CHECKS.index(self.kind) <= CHECKS.index(other.kind)
            and self.limit <= other.limit
        )


def call_checks(nest: Nest, calls: Iterable[PlacedCall]) -> Iterator[Check]:
    for placed in calls:
        yield from _set_checks(nest, placed)
        yield from _payload_checks(nest, placed)


def input_checks(nest: Nest, context: Context, names: Iterable[str]) -> Iterator[Check]:
    """Guards would read a NaN or a stray code as false, so inputs are checked by themselves."""
    graph = nest.graph
    for name in names:
        column, words = graph.input(name), nest.categories[name]
        if words:
            reason = f"{name} must be a code from 0 to {len(words) - 1}"
            path = () if name == REGION else context.path
            yield Check(path, "check_index", column, len(words) - 1, reason)
        if (parameter := context.region.parameters.get(name)) is None:
            continue
        for word in sorted(set(words) - set(parameter.categories)):
            reason = f"{context.region.name} was never traced with {name}={word}"
            is_word = graph.apply("==", column, words.index(word))
            yield Check(context.path, "check_size", is_word, 0, reason)
        if not words:
            size, least = (
                (column, "0") if parameter.low >= 0 else (graph.apply("abs", column), "-2^53")
            )
            reason = f"{name} must be a number from {least} to 2^53"
            yield Check(context.path, "check_size", size, MAX_EXACT_INTEGER, reason)


def without_redundant(checks: Iterable[Check]) -> list[Check]:
    kept: dict[Node, list[Check]] = defaultdict(list)
    for check in sorted(checks, key=lambda check: len(check.path)):
        if not any(earlier.implies(check) for earlier in kept[check.value]):
            kept[check.value].append(check)
    return [check for same_value in kept.values() for check in same_value]


def bounds_on(path: Path, checks: Iterable[Check]) -> dict[Node, Bounds]:
    """Return what may be assumed on a path, because the result is NaN otherwise."""
    return {
        check.value: allowed_by(check.kind, check.limit)
        for check in reversed(list(checks))
        if check.covers(path)
    }


def _set_checks(nest: Nest, placed: PlacedCall) -> Iterator[Check]:
    if not isinstance(n_dpus := placed.arguments.get("n_dpus"), Node):
        return
    # Checking what the user gave makes for a clearer reason, and often repeats an earlier check.
    if n_dpus in nest.translator.ranks_behind:
        value, limit, unit = nest.translator.ranks_behind[n_dpus], nest.machine.n_ranks, "ranks"
    else:
        value, limit, unit = n_dpus, nest.machine.n_dpus, "DPUs"
    if placed.call.name in ALLOCATIONS:
        estimated = any(formula.approximate for formula in placed.call.arguments.values())
        kind, needed = "check_size" if estimated else "check_count", "a whole number from 1 to"
    else:
        kind, needed = "check_size", "from 0 to"
    reason = f"{placed.where}: its {unit} must be {needed} {limit:,}, the size of the machine"
    yield Check(placed.context.path, kind, value, limit, reason)


def _payload_checks(nest: Nest, placed: PlacedCall) -> Iterator[Check]:
    if not isinstance(payload_B := placed.arguments.get("dpu_payload_B"), Node):
        return
    in_wram = placed.arguments.get("memory") == {"WRAM": nest.graph.one}
    limit, memory = (WRAM_B, "64 KiB, its WRAM") if in_wram else (MRAM_B, "64 MiB, its MRAM")
    reason = f"{placed.where}: the bytes for one DPU must be from 0 to {memory}"
    yield _unscaled(Check(placed.context.path, "check_size", payload_B, limit, reason))


def _unscaled(check: Check) -> Check:
    """Check `n` instead of `8 * n`: sizes that are multiples of one another then share a check."""
    match check.value:
        case Node("*", (Node(constant=float(scale)), value)) if scale > 0:
            return replace(check, value=value, limit=check.limit / scale)
    return check
