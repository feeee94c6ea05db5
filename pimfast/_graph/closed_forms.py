"""Summing terms that use their loop's index, without running the loop, or with less of it.

The range of the index is cut wherever a minimum, a maximum or a comparison changes sides. In a
piece, a polynomial has a closed form. What has none keeps a loop over that piece alone. So the sum
of `min(chunk, n - i * chunk)` is one product, and a loop over the one chunk that is not full.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from pimfast._graph.graph import Graph, Node
from pimfast._graph.index_forms import IndexForms, Stairs, Switch
from pimfast._graph.terms import add_up, summands, times

_MAX_DEGREE = 3
# Each cut copies a term two or three times.
_MAX_CUTS = 4
_MAX_COPIED_NODES = 2000


class Span(NamedTuple):
    """The whole numbers from `first` up to `stop`, which is not below it."""

    first: Node
    stop: Node


class ClosedForms:
    def __init__(self, graph: Graph, index: Node, loop: Callable[[Node, Node], Node]) -> None:
        """`loop` makes the sum of a term over the indices below a count."""
        self._graph, self._index, self._loop = graph, index, loop
        self._forms = IndexForms(graph, index)

    def split(
        self, span: Span, terms: Sequence[Node], n_cuts: int = 0
    ) -> tuple[list[Node], list[Node]]:
        """Return the sums of the terms for which this saves work, and the other terms."""
        graph, forms = self._graph, self._forms
        polynomials, others = [], []
        groups: dict[Switch | Stairs, list[Node]] = defaultdict(list)
        for term in terms:
            if forms.degree(term) <= _MAX_DEGREE:
                polynomials.append(term)
            elif form := self._may_cut(term, n_cuts) and (
                forms.first_switch(term) or forms.only_stairs(term)
            ):
                groups[form].append(term)
            else:
                others.append(term)
        sums = [self._polynomial(span, add_up(graph, polynomials))] if polynomials else []
        for form, own in groups.items():
            if isinstance(form, Stairs):
                sums.append(self._by_stairs(span, add_up(graph, own), form, n_cuts + 1))
            elif found := self._by_pieces(span, add_up(graph, own), form, n_cuts + 1):
                sums.append(found)
            else:
                others += own
        return sums, others

    def _may_cut(self, term: Node, n_cuts: int) -> bool:
        parts = self._forms.changing([term])
        # A variable that the loop carries needs every iteration from the first on.
        is_free = all(part.operator != "fold" for part in parts)
        return is_free and n_cuts < _MAX_CUTS and len(parts) * 3**n_cuts <= _MAX_COPIED_NODES

    def _at(self, term: Node, index: Node) -> Node:
        return self._graph.replace(term, {self._index: index})

    def _looped(self, span: Span, term: Node) -> Node:
        apply = self._graph.apply
        shifted = self._at(term, apply("+", span.first, self._index))
        return self._loop(apply("-", span.stop, span.first), shifted)

    def _sum(self, span: Span, term: Node, n_cuts: int) -> tuple[Node, bool]:
        """Return a term's sum, and whether no part of it needs a loop over the whole span."""
        graph = self._graph
        sums, others = self.split(span, summands(graph, term), n_cuts)
        if others:
            sums.append(self._looped(span, add_up(graph, others)))
        return add_up(graph, sums), not others

    def _polynomial(self, span: Span, term: Node) -> Node:
        """Sum from the values at both ends and in the middle. Whole numbers stay exact."""
        graph, apply, degree = self._graph, self._graph.apply, self._forms.degree(term)
        n, last = apply("-", span.stop, span.first), apply("-", span.stop, 1)
        if degree == 0:
            return times(graph, n, term)
        ends = apply("+", self._at(term, span.first), self._at(term, last))
        if degree == 1:
            return times(graph, n, apply("*", 0.5, ends))
        middle = self._at(term, apply("*", 0.5, apply("+", span.first, last)))
        gaps = apply("max", apply("-", n, 1), 1)
        bend = apply("/", apply("-", ends, apply("*", 2, middle)), apply("*", gaps, gaps))
        cubic = apply("*", n, apply("-", apply("*", n, n), 1))
        weight = apply("floor", apply("+", apply("/", cubic, 6), 0.5))
        return apply("if", n, apply("+", apply("*", n, middle), apply("*", weight, bend)), 0)

    def _by_pieces(self, span: Span, term: Node, switch: Switch, n_cuts: int) -> Node | None:
        """Return None if every piece would need a loop."""
        graph = self._graph
        holding, failing = (graph.replace(term, {switch.node: form}) for form in switch[-2:])
        if switch.test == "==":
            before, within, after = self._around_zero(span, switch)
            pieces, parts = [(before, failing), (after, failing)], []
            if switch.line.slope.constant:
                length = graph.apply("-", within.stop, within.first)
                parts = [times(graph, length, self._at(holding, within.first))]
            else:  # A line without slope is zero everywhere or nowhere.
                pieces.append((within, holding))
        else:
            pieces, parts = [*zip(self._sides(span, switch), (holding, failing), strict=True)], []
        found = [
            self._sum(*piece, n_cuts) for piece in pieces if piece[0].first is not piece[0].stop
        ]
        if found and not any(is_closed for _, is_closed in found):
            return None
        return add_up(graph, [*parts, *(node for node, _ in found)])

    def _crossings(self, span: Span, switch: Switch) -> tuple[Node, Node]:
        """Return the first index where a line has reached zero, and the first where it is past it.

        A line without slope counts as a rising one.
        """
        apply, (offset, slope) = self._graph.apply, switch.line
        zero = apply("/", apply("-", 0, offset), slope)
        # With fractions, the quotient can round the other way than the test does. So the test
        # itself settles the index that is nearest to it.
        nearest = clamped(self._graph, apply("floor", apply("+", zero, 0.5)), *span)
        left, right = (self._at(side, nearest) for side in switch.sides)
        falls, gap = apply("<", slope, 0), apply("-", left, right)
        past_zero = apply("if", falls, apply("-", 0, gap), gap)
        rounded = (apply("+", nearest, apply(t, past_zero, 0)) for t in ("<", "<="))
        flat = (apply("if", apply(t, offset, 0), span.stop, span.first) for t in ("<", "<="))
        reached, passed = (
            clamped(self._graph, apply("if", slope, *pair), *span)
            for pair in zip(rounded, flat, strict=True)
        )
        return reached, passed

    def _around_zero(self, span: Span, switch: Switch) -> tuple[Span, Span, Span]:
        reached, passed = self._crossings(span, switch)
        return Span(span.first, reached), Span(reached, passed), Span(passed, span.stop)

    def _sides(self, span: Span, switch: Switch) -> tuple[Span, Span]:
        """Return where a switch's test holds, and where it does not."""
        apply, crossings = self._graph.apply, self._crossings(span, switch)
        if_rising, if_falling = crossings if switch.test == "<" else crossings[::-1]
        falls = apply("<", switch.line.slope, 0)
        cut = apply("if", falls, if_falling, if_rising)
        left, right = Span(span.first, cut), Span(cut, span.stop)
        holding, failing = (
            Span(*(apply("if", falls, *ends) for ends in zip(*order, strict=True)))
            for order in ((right, left), (left, right))
        )
        return holding, failing

    def _by_stairs(self, span: Span, term: Node, stairs: Stairs, n_cuts: int) -> Node:
        """Sum over the stairs instead: all but the first and the last are equally wide."""
        graph, apply, width = self._graph, self._graph.apply, stairs.width
        ends = [self._at(stairs.y, end) for end in (span.first, apply("-", span.stop, 1))]
        low, high = apply("min", *ends), apply("+", apply("max", *ends), 1)
        bottom, top = (apply("floor", apply("/", y, width)) for y in (low, apply("-", high, 1)))
        is_even = graph.all_of([apply("<=", 1, width), apply("==", width, apply("floor", width))])
        is_used = graph.all_of([is_even, apply("<", span.first, span.stop)])
        second = apply("+", bottom, 1)
        between = Span(second, apply("if", is_used, apply("max", top, second), second))
        of_stair = graph.replace(term, {stairs.node: self._index})
        first_width = apply("-", apply("min", high, apply("*", second, width)), low)
        last_width = apply(
            "if", apply("<", bottom, top), apply("-", high, apply("*", top, width)), 0
        )
        parts = [
            times(graph, first_width, self._at(of_stair, bottom)),
            apply("*", width, self._sum(between, of_stair, n_cuts)[0]),
            times(graph, last_width, self._at(of_stair, top)),
        ]
        uneven = Span(span.first, apply("if", is_even, span.first, span.stop))
        rest = graph.zero if uneven.stop is span.first else self._looped(uneven, term)
        return apply("+", apply("if", is_used, add_up(graph, parts), 0), rest)


def clamped(graph: Graph, value: Node, low: Node, high: Node) -> Node:
    return graph.apply("min", high, graph.apply("max", low, value))
