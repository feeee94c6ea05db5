"""What a nest's calls cost on a platform, and where that cost is extrapolated."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import NamedTuple

from pimfast._errors import InputError
from pimfast._formula.formula import USUAL_SPREAD, Formula
from pimfast._graph.bounds import Bounds, narrowed
from pimfast._graph.coefficients import by_coefficients, small_inputs
from pimfast._graph.graph import Node, inputs_of
from pimfast._graph.translate import Bindings
from pimfast._io.notes import HOST_TIME, NO_LOWER_BOUND, NO_UPPER_BOUND
from pimfast._io.units import LATENCY, format_range
from pimfast._lower.account import Account
from pimfast._lower.capacity import allocation_checks, capacity_checks, resident_checks
from pimfast._lower.checks import (
    Check,
    bounds_on,
    checks_of_inputs,
    input_checks,
    set_checks,
    without_redundant,
)
from pimfast._lower.nest import Context, Nest, PlacedCall
from pimfast._lower.paths import Path, total
from pimfast._lower.streams import beside_others_if_small
from pimfast._lower.timeline import (
    CallTimes,
    has_queue,
    has_unknown_overlap,
    parted,
    timeline,
    unless_detached,
)
from pimfast._model.calls import (
    bound_factor,
    cost_expression,
    distance_from_range,
    estimate_factor,
    platform_scope,
    range_tests,
)
from pimfast._model.platform import Platform, cost_formula
from pimfast._model.regions import CALLBACK, HOST_CODE

_UNBOUNDED = 1e100
# A cost that is extrapolated by some factor is in doubt by this power of it, as intervals have it.
DOUBT_POWER = 0.25
# A cost of which less grows with a size is still on its fixed part.
_UNMEASURED_GROWTH = 0.1


class Extrapolation(NamedTuple):
    subject: str
    known: str

    def __str__(self) -> str:
        return f"{self.subject} was {self.known}"


class Departure(NamedTuple):
    """One way in which a cost may leave a fitted range. Both amounts are 0 within it."""

    extrapolation: Extrapolation
    # What decides whether it is mentioned at all, and the cost that is likely to be in doubt.
    at_stake: Node
    doubt: Node


@dataclass(frozen=True)
class Costs:
    """The costs of a nest's calls, as nodes.

    A `level` asks for that quantile of the measurements in place of the prediction.
    """

    nest: Nest
    platform: Platform
    metric: str = LATENCY

    def __reduce__(self) -> tuple[object, ...]:
        """Leave out cached nodes, which belong to a graph that is built again."""
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    @cached_property
    def account(self) -> Account:
        return Account(self.nest)

    def region_total(self, level: float | None = None) -> Node:
        """Return one region's calls, kernels and host code; NaN if the machine cannot hold it."""
        graph, terms = self.nest.graph, self._terms(self.nest.body, level)
        checks = self.checks if level is None else self._checks_of(terms)
        on_inputs = checks_of_inputs(checks)
        terms = [
            (path, narrowed(graph, [term], bounds_on(path, on_inputs))[0]) for path, term in terms
        ]
        if self.overlaps(self.nest.body):
            terms = [((), self.total_of(self.nest.body, level))]
        whole = total(graph, terms + [(check.path, check.term(graph)) for check in checks])
        bounds = bounds_on((), on_inputs)
        return by_coefficients(graph, whole, bounds, small_inputs(bounds).keys())

    @cached_property
    def input_bounds(self) -> dict[Node, Bounds]:
        """The ranges outside of which inputs make the total NaN, whatever the other inputs are."""
        return bounds_on((), checks_of_inputs(self.checks))

    def total_of(self, calls: Sequence[PlacedCall], level: float | None = None) -> Node:
        """Return the cost of some calls and their kernels until all are done, without checks."""
        if not self.overlaps(calls):
            return self.work_of(calls, level)
        scheduled = [self.scheduled_at(placed, level) for placed in calls]
        return timeline(self.nest, scheduled, partial(self.times_of, level=level))

    def scheduled_at(self, placed: PlacedCall, level: float | None) -> PlacedCall:
        """Return a call as a timeline takes it. At best, small kernels run side by side."""
        is_best_case = level is not None and level < 0.5
        if is_best_case and self.nest.api.has_streams and placed.call.kernel_time:
            return beside_others_if_small(self.nest, placed)
        return placed

    def work_of(self, calls: Iterable[PlacedCall], level: float | None = None) -> Node:
        """Return that cost as if each call waited for the one before."""
        return total(self.nest.graph, self._terms(calls, level))

    def elapsed(self, calls: Sequence[PlacedCall], time_of: Callable[[PlacedCall], Node]) -> Node:
        """Return how long kernels of these times take by themselves, with their overlap."""
        zero = self.nest.graph.zero
        if self.overlaps(calls):
            idle = CallTimes(zero, zero, zero, zero, zero, zero)
            return timeline(self.nest, calls, lambda placed: idle._replace(kernel=time_of(placed)))
        return total(self.nest.graph, [(placed.context.path, time_of(placed)) for placed in calls])

    def times_of(self, placed: PlacedCall, level: float | None = None) -> CallTimes:
        submit, busy = parted(self.nest, placed, self.of_call(placed, level))
        host = (self.of_host_code(placed, where, level) for where in HOST_CODE)
        return CallTimes(submit, busy, self.of_kernel(placed, level), *host)

    def overlaps(self, calls: Iterable[PlacedCall]) -> bool:
        """Tell whether these calls need a timeline. Only time does; energy always adds up."""
        return self.metric == LATENCY and any(has_queue(self.nest, placed) for placed in calls)

    @cached_property
    def checks(self) -> list[Check]:
        return self._checks_of(self._terms(self.nest.body, None))

    def _checks_of(self, terms: Sequence[tuple[Path, Node]]) -> list[Check]:
        nest, graph = self.nest, self.nest.graph
        if self.overlaps(nest.body):
            names = nest.api.arguments.queue, nest.api.arguments.asynchronous
            routes = ((p.context.path, p.arguments.get(name)) for p in nest.body for name in names)
            terms = [*terms, *((path, node) for path, node in routes if isinstance(node, Node))]
        calls = [*nest.setup, *nest.body]
        checks = [check for placed in calls for check in set_checks(nest, placed)]
        checks += [*capacity_checks(nest, calls), *resident_checks(nest, self.account.state)]
        checks += allocation_checks(nest, calls, self.platform.memory_B)
        by_region = defaultdict(list)
        for path, term in [*terms, *((check.path, check.term(graph)) for check in checks)]:
            by_region[path[:1] if len(nest.regions) > 1 else ()].append((path, term))
        for context in nest.regions.values():
            checks += input_checks(
                nest, context, inputs_of([total(graph, by_region[context.path])])
            )
        return without_redundant(checks)

    def of_call(self, placed: PlacedCall, level: float | None = None) -> Node:
        """Return the SDK's share of one call."""
        scope = self._scope_of(placed)
        formula = cost_formula(self.platform, placed.call.name, self.metric, scope)
        values = (x if isinstance(x, Node) else tuple(x.items()) for x in scope.values())
        if (key := (placed.call.name, *scope, *values)) not in self._predictions:
            self._predictions[key] = self._prediction(placed, formula, scope)
        if level is None:
            return self._predictions[key]
        if _lacks_residuals(formula):
            formula = replace(formula, is_unbounded=True)
        cost = self._at_level(formula, self._predictions[key], scope, level)
        return self._with_doubts(placed, cost, level, self._estimated_sizes(placed))

    def _with_doubts(
        self, placed: PlacedCall, cost: Node, level: float | None, sizes: Iterable[Formula] = ()
    ) -> Node:
        """Move the bound of a call's cost outwards, by what is unsure about the call itself."""
        if level is None:
            return cost
        kinds = {each.kind for each in self.nest.app.notes}
        if level > 0.5:
            is_open = not kinds.isdisjoint(NO_UPPER_BOUND)
        else:
            may_be_hidden = self.metric == LATENCY and has_unknown_overlap(self.nest, placed)
            is_open = may_be_hidden or not kinds.isdisjoint(NO_LOWER_BOUND)
        errors = [count.error or 0 for count in placed.context.estimates]
        errors.append(max((size.error or 0 for size in sizes), default=0))
        factor = estimate_factor([math.inf] if is_open else errors, level)
        return cost if factor == 1 else self.nest.graph.apply("*", factor, cost)

    def _estimated_sizes(self, placed: PlacedCall) -> list[Formula]:
        names = self.nest.api.arguments
        sizes = names.unit_bytes, names.total_bytes, names.single_bytes
        return [f for name, f in placed.call.arguments.items() if name in sizes and f.approximate]

    @cached_property
    def _predictions(self) -> dict[Hashable, Node]:
        """The cost of each call with its arguments, which many sites and many answers share."""
        return {}

    def _prediction(self, placed: PlacedCall, formula: Formula, scope: Bindings) -> Node:
        def words_of(name: str) -> Collection[str]:
            return () if isinstance(value := scope[name], Node) else value.keys()

        try:
            expression = cost_expression(self.nest.api, formula, scope, words_of)
        except InputError as error:
            raise InputError(f"{placed.where}: platform {self.platform.name} {error}") from None
        return self.nest.translator.number(expression, scope)

    def of_kernel(self, placed: PlacedCall, level: float | None = None) -> Node:
        """Return the time of one launch's kernel; zero for other calls, or if it is not known."""
        formula = placed.call.kernel_time
        if formula is None or self.metric != LATENCY:
            return self.nest.graph.zero
        return self._with_doubts(placed, self.of_formula(formula, placed.context, level), level)

    def of_host(self, placed: PlacedCall, level: float | None = None) -> Node:
        """Return the time of all the host's own code that goes with one call."""
        times = (self.of_host_code(placed, where, level) for where in HOST_CODE)
        return self.nest.graph.added([t for t in times if t is not self.nest.graph.zero])

    def of_host_code(self, placed: PlacedCall, where: str, level: float | None = None) -> Node:
        formula = placed.call.host_times.get(where)
        if formula is None or self.metric != LATENCY:
            return self.nest.graph.zero
        time = self.of_formula(formula, placed.context, level)
        return unless_detached(self.nest, placed, time) if where == CALLBACK else time

    def of_formula(self, formula: Formula, context: Context, level: float | None) -> Node:
        return self._at_level(formula, self.nest.number(formula, context), context.scope, level)

    def _at_level(
        self, formula: Formula, prediction: Node, scope: Bindings, level: float | None
    ) -> Node:
        if level is None:
            return prediction
        factor = bound_factor(formula, level, _numbers_in(scope), scope)
        return self.nest.graph.apply("*", self.nest.translator.number(factor, scope), prediction)

    @property
    def includes_kernel_time(self) -> bool:
        return not self.launches_without_kernel()

    def launches_without_kernel(self) -> list[PlacedCall]:
        return [p for p in self.nest.launches if not p.call.kernel_time or self.metric != LATENCY]

    def calls_without_residuals(self) -> list[str]:
        formulas = {
            placed.call.name: cost_formula(self.platform, placed.call.name, self.metric)
            for placed in self.nest.body
        }
        return [name for name, f in formulas.items() if _lacks_residuals(f)]

    def departures(self, placed: PlacedCall) -> Iterator[Departure]:
        """Yield each way in which a call may leave a fitted range."""
        call, scope, where = placed.call, placed.context.scope, placed.where
        latency = cost_formula(self.platform, call.name, self.metric)
        own, kernel = self.of_call(placed), self.of_kernel(placed)
        yield from self.beyond_ranges(call.name, latency, self._scope_of(placed), own, is_call=True)
        for formula in (*placed.context.estimates, *call.arguments.values()):
            if formula.approximate:
                both = self.nest.graph.apply("+", own, kernel)
                yield from self.beyond_ranges(f"an estimate for {where}", formula, scope, both)
        if call.kernel_time and self.metric == LATENCY:
            yield from self.beyond_ranges(f"the kernel of {where}", call.kernel_time, scope, kernel)
        for side, formula in call.host_times.items():
            host = self.of_host_code(placed, side)
            yield from self.beyond_ranges(HOST_TIME, formula, scope, host, is_call=True)

    def beyond_ranges(
        self, what: str, formula: Formula, scope: Bindings, cost: Node, *, is_call: bool = False
    ) -> Iterator[Departure]:
        """Yield a departure for each of a formula's ranges. A call's may be too small to count."""
        apply, number = self.nest.graph.apply, self.nest.translator.number
        for name, test in range_tests(formula, _numbers_in(scope)):
            distance = number(distance_from_range(formula, name), scope)
            share = apply("max", apply("-", distance, 1), 0.1)
            at_stake = apply("*", cost, share) if is_call else _UNBOUNDED
            power = DOUBT_POWER * formula.spread / USUAL_SPREAD
            doubt = apply("*", cost, apply("-", apply("**", distance, power), 1))
            known = f"fitted on {name} {format_range(*formula.ranges[name])}"
            if formula.growth.get(name, 1) < _UNMEASURED_GROWTH:
                known += ", where it hardly grew, so its slope was never measured"
                doubt = apply("*", cost, apply("-", apply("sqrt", distance), 1))
            amounts = (apply("if", number(test, scope), x, 0) for x in (at_stake, doubt))
            yield Departure(Extrapolation(what, known), *amounts)

    def _scope_of(self, placed: PlacedCall) -> Bindings:
        context = placed.context
        return platform_scope(self.nest.api, context.region, context.scope, placed.arguments)

    def _terms(self, calls: Iterable[PlacedCall], level: float | None) -> list[tuple[Path, Node]]:
        return [
            (placed.context.path, part(placed, level))
            for placed in calls
            for part in (self.of_call, self.of_kernel, self.of_host)
        ]


def _lacks_residuals(formula: Formula) -> bool:
    """Tell whether a cost was fitted and never held against other data, as dfatool's are."""
    return formula.origin == "fitted" and not formula.residuals


def _numbers_in(scope: Bindings) -> set[str]:
    return {name for name, value in scope.items() if isinstance(value, Node)}
