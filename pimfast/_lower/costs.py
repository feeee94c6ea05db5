"""What a nest's calls cost on a platform, and where that cost is extrapolated."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pimfast._errors import InputError, suggest
from pimfast._lower.bounds import narrowed
from pimfast._lower.checks import Check, bounds_on, call_checks, input_checks, without_redundant
from pimfast._lower.graph import Node, inputs_of
from pimfast._lower.nest import Nest, PlacedCall
from pimfast._lower.paths import Path, total
from pimfast._lower.translate import Scope
from pimfast._model.calls import LATENCY, LAUNCH
from pimfast._model.expression import names_in
from pimfast._model.formula import Formula
from pimfast._model.platform import Platform, cost_formula
from pimfast._model.tree import tree_categories, tree_expression
from pimfast._units import format_number


class Extrapolation(NamedTuple):
    subject: str
    known: str

    def __str__(self) -> str:
        return f"{self.subject} was {self.known}"


@dataclass(frozen=True)
class Costs:
    """A `level` asks for that quantile of the measurements in place of the prediction."""

    nest: Nest
    platform: Platform
    metric: str = LATENCY

    def region_total(self, level: float | None = None) -> Node:
        """One region's SDK calls and known kernels; NaN if the machine cannot hold it."""
        graph, terms = self.nest.graph, self._terms(self.nest.body, level)
        checks = self.checks(terms)
        on_inputs = [check for check in checks if check.value.operator == "input"]
        terms = [
            (path, narrowed(graph, [term], bounds_on(path, on_inputs))[0]) for path, term in terms
        ]
        return total(graph, terms + [(check.path, check.term(graph)) for check in checks])

    def total_of(self, calls: Iterable[PlacedCall], level: float | None = None) -> Node:
        """Some calls with their kernels, unchecked."""
        return total(self.nest.graph, self._terms(calls, level))

    def checks(self, terms: Sequence[tuple[Path, Node]] | None = None) -> list[Check]:
        nest, graph = self.nest, self.nest.graph
        terms = self._terms(nest.body, None) if terms is None else terms
        checks = list(call_checks(nest, [*nest.setup, *nest.body]))
        terms = [*terms, *((check.path, check.term(graph)) for check in checks)]
        for context in nest.regions.values():
            own = [term for term in terms if term[0][: len(context.path)] == context.path]
            checks += input_checks(nest, context, inputs_of([total(graph, own)]))
        return without_redundant(checks)

    def of_call(self, placed: PlacedCall, level: float | None = None) -> Node:
        """The SDK's share of one call."""
        formula = cost_formula(self.platform, placed.call.name, self.metric)
        scope = _platform_scope(placed)
        for name, known in tree_categories(formula.tree).items():
            words = scope.get(name, {})
            for word in [] if isinstance(words, Node) else sorted(words.keys() - known):
                raise InputError(
                    f"{placed.where}: platform {self.platform.name} was never measured with "
                    f"{name}={word}; calibrate it on such calls, or {suggest(word, known)}"
                )
        expression = tree_expression(formula.tree, scope)
        if missing := names_in(expression) - scope.keys():
            raise InputError(
                f"{placed.where}: platform {self.platform.name} needs "
                f"{', '.join(sorted(missing))}, which the traces did not log; "
                "log it, or calibrate without that column"
            )
        return self.at_level(formula, self.nest.translator.number(expression, scope), level)

    def of_kernel(self, placed: PlacedCall, level: float | None = None) -> Node:
        """The run time of one launch's kernel; zero for other calls, or if it is not known."""
        formula = placed.call.kernel_time
        if formula is None or self.metric != LATENCY:
            return self.nest.graph.zero
        return self.at_level(formula, self.nest.number(formula, placed.context), level)

    def at_level(self, formula: Formula, prediction: Node, level: float | None) -> Node:
        factor = 1 if level is None else formula.residual_factor(level)
        return self.nest.graph.apply("*", factor, prediction)

    def launches_without_kernel(self) -> list[PlacedCall]:
        return [
            placed
            for placed in self.nest.body
            if placed.call.name == LAUNCH
            and (not placed.call.kernel_time or self.metric != LATENCY)
        ]

    def calls_without_residuals(self) -> list[str]:
        formulas = {
            placed.call.name: cost_formula(self.platform, placed.call.name, self.metric)
            for placed in self.nest.body
        }
        return [name for name, f in formulas.items() if f.origin == "fitted" and not f.residuals]

    def extrapolations(self, placed: PlacedCall) -> Iterator[tuple[Extrapolation, Node]]:
        """Yield each way in which a call may leave a fitted range, and the condition for it."""
        call, scope = placed.call, placed.context.scope
        cost = cost_formula(self.platform, call.name, self.metric)
        yield from self._beyond_ranges(call.name, cost, _platform_scope(placed))
        for formula in (*placed.context.estimates, *call.arguments.values()):
            if formula.approximate:
                yield from self._beyond_ranges(f"an estimate for {placed.where}", formula, scope)
        if call.kernel_time and self.metric == LATENCY:
            yield from self._beyond_ranges(f"the kernel of {placed.where}", call.kernel_time, scope)

    def _beyond_ranges(
        self, what: str, formula: Formula, scope: Scope
    ) -> Iterator[tuple[Extrapolation, Node]]:
        apply = self.nest.graph.apply
        for name, (low, high) in formula.ranges.items():
            if isinstance(value := scope.get(name), Node):
                fitted = format_number(low) + (
                    f" to {format_number(high)}" if high > low else " only"
                )
                outside = apply("max", apply("<", value, low), apply("<", high, value))
                yield Extrapolation(what, f"fitted on {name} {fitted}"), outside

    def _terms(self, calls: Iterable[PlacedCall], level: float | None) -> list[tuple[Path, Node]]:
        return [
            (placed.context.path, part(placed, level))
            for placed in calls
            for part in (self.of_call, self.of_kernel)
        ]


def _platform_scope(placed: PlacedCall) -> Scope:
    """A platform sees a call's arguments, then workload parameters such as n_tasklets."""
    region, scope = placed.context.region, placed.context.scope
    extra = region.parameters.keys() - {"n_dpus", "n_ranks"}
    return {**{name: scope[name] for name in sorted(extra)}, **placed.arguments}
