"""The guards and loops around a call, and totals over all the times that it is made."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from pimfast._graph.graph import Graph, Node
from pimfast._graph.loops import sum_over_loop
from pimfast._graph.terms import add_up, times


@dataclass(frozen=True)
class Guard:
    condition: Node
    holds: bool = True


@dataclass(frozen=True)
class Chance:
    probability: Node


@dataclass(frozen=True)
class Repeat:
    index: Node
    count: Node


Path = tuple[Guard | Chance | Repeat, ...]


def nodes_of(path: Path) -> list[Node]:
    """Return the condition, probability or count of each step."""
    return list(map(_node_of, path))


def with_inputs(graph: Graph, path: Path, values: Mapping[str, float]) -> Path | None:
    """Return a path for some known inputs, or None if those close it."""
    steps: list[Guard | Chance | Repeat] = []
    for step, node in zip(path, graph.with_inputs(nodes_of(path), values), strict=True):
        if not isinstance(step, Guard):
            steps.append(Repeat(step.index, node) if isinstance(step, Repeat) else Chance(node))
        elif node.constant is None:
            steps.append(Guard(node, step.holds))
        elif bool(node.constant) != step.holds:
            return None
    return tuple(steps)


def _node_of(step: Guard | Chance | Repeat) -> Node:
    if isinstance(step, Guard):
        return step.condition
    return step.count if isinstance(step, Repeat) else step.probability


def total(graph: Graph, terms: Iterable[tuple[Path, Node]], depth: int = 0) -> Node:
    """Sum each term over its path. Terms share the guards and loops that their paths share."""
    here = []
    nested: dict[Path, list[tuple[Path, Node]]] = defaultdict(list)
    for path, term in terms:
        if len(path) == depth:
            here.append(term)
        else:
            nested[path[: depth + 1]].append((path, term))
    inner = [
        _enclosed(graph, path, total(graph, group, depth + 1)) for path, group in nested.items()
    ]
    return add_up(graph, [*here, *inner])


def _enclosed(graph: Graph, path: Path, body: Node) -> Node:
    """Apply the last step of the path to the total of what lies within it."""
    match path[-1]:
        case Guard(condition, holds):
            return graph.apply("if", condition, *((body, 0) if holds else (0, body)))
        case Chance(probability):
            return times(graph, probability, body)
        case Repeat(index, count):
            guards = [
                step.condition if step.holds else graph.apply("==", step.condition, 0)
                for step in path
                if isinstance(step, Guard)
            ]
            return sum_over_loop(graph, count, index, body, guards)
