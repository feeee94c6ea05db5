"""Summing a term over a loop, with as little of it left inside the loop as possible."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pimfast._formula.operators import COMPARISONS
from pimfast._graph.closed_forms import ClosedForms, Span, clamped
from pimfast._graph.folds import carrying_sum
from pimfast._graph.graph import CHECKS, Graph, Node, in_order
from pimfast._graph.terms import add_up, summands, times

# Each test triples the pieces of the index range, and doubles the copies of the term.
_MAX_INDEX_TESTS = 4
_MAX_COPIED_NODES = 4000


@dataclass(frozen=True)
class _IndexTest:
    """A comparison that is `inside` for indices from `start` up to `stop`, else the opposite."""

    comparison: Node
    start: Node
    stop: Node
    inside: bool


def sum_over_loop(
    graph: Graph, count: Node, index: Node, body: Node, guards: Sequence[Node]
) -> Node:
    """Sum `body` for the indices below `count`, which is never negative.

    `guards` hold wherever the loop is reached; rows that fail one need not run it.
    """
    fixed, piecewise, varying = [], [], []
    for summand in summands(graph, body):
        if index.serial not in summand.loops:
            fixed.append(summand)
        elif (tests := _index_tests(graph, [summand], index)) is not None:
            piecewise.append(_sum_of_pieces(graph, count, summand, tests))
        else:
            varying.append(summand)
    parts = [times(graph, count, add_up(graph, fixed)), *piecewise]

    def loop(length: Node, term: Node) -> Node:
        return _iterated(graph, length, index, term, guards)

    n_whole = graph.apply("floor", count)
    sums, others = ClosedForms(graph, index, loop).split(Span(graph.zero, n_whole), varying)
    if sums and not count.whole:  # The last iteration counts by its share.
        closed = add_up(graph, [term for term in varying if term not in others])
        last = graph.replace(closed, {index: n_whole})
        parts.append(times(graph, graph.apply("-", count, n_whole), last))
    if others:
        parts.append(loop(count, add_up(graph, others)))
    return add_up(graph, [*parts, *sums])


def with_checks_lifted(graph: Graph, term: Node, index: Node) -> Node:
    """Make the checks that a loop's index does not change before it, and add their 0 or NaN.

    Left inside, their conditions keep GCC from vectorising the loop.
    """
    parts: dict[Node, tuple[Node, Node]] = {}
    for node in in_order([term], lambda n: n.operands if index.serial in n.loops else ()):
        if index.serial not in node.loops:
            parts[node] = node, graph.zero
        elif node.operator in CHECKS and index.serial not in node.operands[1].loops:
            passed, lifted = parts[node.operands[0]]
            check = graph.apply(node.operator, 0, *node.operands[1:])
            parts[node] = passed, graph.apply("+", lifted, check)
        else:
            operands = [graph.added(parts[operand]) for operand in node.operands]
            parts[node] = graph.rebuilt(node, operands), graph.zero
    return graph.added(parts[term])


def _iterated(graph: Graph, count: Node, index: Node, term: Node, guards: Sequence[Node]) -> Node:
    if not count.whole:
        term = graph.apply("*", graph.apply("min", 1, graph.apply("-", count, index)), term)
    for guard in guards:
        # A guard on another index would keep the loop from being lifted out of that one.
        if guard.loops <= count.loops | term.loops:
            count = graph.apply("if", guard, count, 0)
    return carrying_sum(graph, count, index, term) or graph.sum(count, index, term)


def alike_stretches(
    graph: Graph, count: Node, index: Node, terms: Sequence[Node]
) -> list[tuple[Node, dict[Node, Node]]] | None:
    """Part a loop into stretches in which the terms stay the same, or return None.

    Each has its length, and the value of each comparison of the index there.
    """
    if (tests := _index_tests(graph, terms, index)) is None:
        return None
    return [
        (length, {t.comparison: graph.constant(x) for t, x in zip(tests, truths, strict=True)})
        for truths, length in _pieces(graph, graph.zero, count, tests)
    ]


def _index_tests(graph: Graph, terms: Sequence[Node], index: Node) -> list[_IndexTest] | None:
    """Return the comparisons of the index, if the terms use it through a few of those alone."""
    tests: dict[Node, _IndexTest] = {}

    def operands_to_search(node: Node) -> list[Node]:
        if test := _as_index_test(graph, node, index):
            tests[node] = test
            return []
        return [operand for operand in node.operands if index.serial in operand.loops]

    changing = in_order([term for term in terms if index.serial in term.loops], operands_to_search)
    too_many = len(tests) > _MAX_INDEX_TESTS or len(changing) << len(tests) > _MAX_COPIED_NODES
    return None if index in changing or too_many else list(tests.values())


def _as_index_test(graph: Graph, node: Node, index: Node) -> _IndexTest | None:
    if node.operator not in COMPARISONS:
        return None
    apply = graph.apply
    index_on_left = index.serial in node.operands[0].loops
    side, bound = node.operands if index_on_left else reversed(node.operands)
    while side.operator in ("+", "-"):
        first, second = side.operands
        if index.serial in first.loops:
            side, bound = first, apply("-" if side.operator == "+" else "+", bound, second)
        elif side.operator == "+":
            side, bound = second, apply("-", bound, first)
        else:
            side, bound, index_on_left = second, apply("-", first, bound), not index_on_left
    if side is not index or any(loop >= index.serial for loop in bound.loops):
        return None  # The bound changes within this loop.
    first_at_least, first_above = apply("ceil", bound), apply("+", apply("floor", bound), 1)
    if not bound.whole and index not in node.operands:
        # Fractions that were moved to the other side round differently there. So the comparison's
        # own sides settle the index that is nearest to the bound.
        nearest = apply("floor", apply("+", bound, 0.5))
        sides = [graph.replace(operand, {index: nearest}) for operand in node.operands]
        sides = sides if index_on_left else sides[::-1]
        first_at_least, first_above = (apply("+", nearest, apply(t, *sides)) for t in ("<", "<="))
    if node.operator in ("==", "!="):
        return _IndexTest(node, first_at_least, first_above, node.operator == "==")
    stop = first_at_least if (node.operator == "<") == index_on_left else first_above
    return _IndexTest(node, graph.zero, stop, index_on_left)


def _sum_of_pieces(graph: Graph, count: Node, term: Node, tests: Sequence[_IndexTest]) -> Node:
    """Sum a term over the pieces of the index range, in each of which it is a constant."""
    lengths: dict[tuple[bool, ...], Node] = {}
    for truths, length in _pieces(graph, graph.zero, count, tests):
        lengths[truths] = graph.apply("+", lengths.get(truths, 0), length)
    parts = []
    for truths, length in lengths.items():
        settled = {t.comparison: graph.constant(x) for t, x in zip(tests, truths, strict=True)}
        parts.append(times(graph, length, graph.replace(term, settled)))
    return add_up(graph, parts)


def _pieces(
    graph: Graph, start: Node, stop: Node, tests: Sequence[_IndexTest]
) -> Iterator[tuple[tuple[bool, ...], Node]]:
    """Yield the outcomes of the tests and the length of each piece from `start` up to `stop`."""
    if not tests:
        yield (), graph.apply("-", stop, start)
        return
    test, *others = tests
    low = start if test.start is graph.zero else clamped(graph, test.start, start, stop)
    high = clamped(graph, test.stop, low, stop)
    for first, last, is_inside in ((start, low, False), (low, high, True), (high, stop, False)):
        if first is not last:
            for truths, length in _pieces(graph, first, last, others):
                yield (test.inside == is_inside, *truths), length
