"""What a platform sees of one call, and what the call then costs.

Predictions hold values as graph nodes, and listings as numbers. Both go through these functions.
"""

import math
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial, reduce
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from pimfast._api.description import Api, Known
from pimfast._api.hardware import Hardware
from pimfast._errors import InputError, suggest
from pimfast._formula.expression import Expression, Name, Number, apply, names_in, substitute
from pimfast._formula.formula import Formula
from pimfast._formula.tree import tree_categories, tree_expression
from pimfast._io.types import Floats, Mask
from pimfast._model.regions import Region

# The factor that stands for an interval without an upper end. Infinity would turn into NaN.
NO_BOUND = 1e40
# The share of a cost that may be about to grow with a size, unseen: a standard deviation.
_HIDDEN_SHARE = 0.35
# The share of that power's spread that lies below a fit: always, and more beside a fixed cost.
_SHARE_DOWNWARDS, _UNSURE_SLOPE = 0.5, 0.25


def call_arguments(
    api: Api,
    region: Region,
    scope: Mapping[str, Known],
    logged: Mapping[str, Known],
    compute: Callable[[Expression, Mapping[str, Known]], Known],
) -> dict[str, Known]:
    """Complete a call's sizes. One that did not log its set acts on that of the workload."""
    names, arguments = api.arguments, dict(logged)
    if arguments.keys().isdisjoint((*names.widths, names.single_bytes)):
        known = [name for name in informative_widths(api, region) if name in scope]
        if known:
            arguments[known[-1]] = scope[known[-1]]
    return api.completed(arguments, compute)


def informative_widths(api: Api, region: Region) -> list[str]:
    """Return the sizes of the set that a region knows. Traces log 0 for one that they do not."""
    return [
        name
        for name in api.arguments.widths
        if name in region.definitions
        or (name in region.parameters and region.parameters[name].high)
    ]


def usual_total(api: Api) -> Expression:
    """Return the formula for the bytes of a call that gives every unit the same amount."""
    names = api.arguments
    return apply("*", Name(f"call.{names.units}"), Name(f"call.{names.unit_bytes}"))


def platform_scope(
    api: Api, region: Region, scope: Mapping[str, Known], arguments: Mapping[str, Known]
) -> dict[str, Known]:
    """Return a call's completed arguments, together with the workload's other parameters."""
    others = (region.parameters.keys() & scope.keys()).difference(api.arguments.widths)
    return {**{name: scope[name] for name in sorted(others)}, **arguments}


def cost_expression(
    api: Api,
    formula: Formula,
    available: Collection[str],
    words_of: Callable[[str], Collection[str]],
) -> Expression:
    """Return a call's cost over the `available` names; `words_of` gives a category's values.

    Its errors read on from the name of the platform or of the call.
    """
    for name, known in tree_categories(formula.tree).items():
        if name in available and (unseen := set(words_of(name)) - known):
            word = min(unseen)
            raise InputError(
                f"was never measured with {name}={word}; calibrate it on such calls, "
                f"or {suggest(word, known)}"
            )
    typical = {name: Number(value) for name, value in api.traits.items() if name not in available}
    expression = substitute(tree_expression(formula.tree, {*available, *typical}), typical)
    if missing := names_in(expression).difference(available):
        raise InputError(
            f"needs {', '.join(sorted(missing))}, which the call lacks; add it to the arguments "
            "or log it, or calibrate without that column"
        )
    return expression


def range_tests(formula: Formula, available: Container[str]) -> Iterator[tuple[str, Expression]]:
    """Yield each name that has a fitted range, and the condition that it lies outside it."""
    for name, (low, high) in formula.ranges.items():
        size = formula.quantity(name)
        if all(needed in available for needed in names_in(size)):
            yield name, apply("or", apply("<", size, low), apply(">", size, high))


def bound_factor(
    formula: Formula, level: float, available: Collection[str], words: Collection[str] = ()
) -> Expression:
    """Return what takes a prediction to the quantile `level` of measurements, and never past it.

    Beyond the fitted ranges, the cost may grow by another power of a size than the formula has it.
    """
    if formula.is_unbounded:
        return Number(0 if level < 0.5 else NO_BOUND)
    nearest = min if level < 0.5 else max
    factor: Expression = Number(nearest(1, formula.residual_factor(level)))
    for test, residuals in formula.local_residuals.items():
        if names_in(test) <= {*available, *words}:
            local = replace(formula, residuals=residuals).residual_factor(level)
            factor = apply("if", test, nearest(1, local), factor)
    names = [name for name, _ in range_tests(formula, available) if formula.ranges[name][0] >= 0]
    if not names or not formula.approximate:
        return factor
    tail = max(round(min(level, 1 - level), 12), 1e-9)
    deviations = -NormalDist().inv_cdf(tail)
    distances = {name: distance_from_range(formula, name) for name in names}
    hidden: list[Expression] = []
    for name in (name for name in names if name in formula.growth):
        # Costs turn steeper more often than they level off, and a fixed cost hides their slope.
        share, possible = min(formula.growth[name], 1), min(_HIDDEN_SHARE * deviations, 1)
        if level < 0.5:
            downwards = _SHARE_DOWNWARDS + _UNSURE_SLOPE * (1 - min(1, *formula.growth.values()))
            distances[name] = apply("**", distances[name], round(downwards, 2))
        elif share < possible:
            beyond = apply("max", apply("-", _times_the_range(formula, name), 1), 0)
            steep, own = (apply("+", 1, apply("*", each, beyond)) for each in (possible, share))
            hidden.append(apply("/", steep, own))
    greatest = partial(reduce, partial(apply, "max"))
    # Both ends of an interval mostly share this power, which is the slowest operation in them.
    power = apply("**", greatest([*distances.values(), Number(1)]), formula.spread * deviations)
    return apply("/" if level < 0.5 else "*", factor, greatest([power, *hidden]))


def estimate_factor(errors: Iterable[float], level: float) -> float:
    """Return what takes a cost to the quantile `level`, if it is proportional to some estimates.

    Each has a median relative error, and is taken to be off by a log-normal factor.
    """
    deviation = math.hypot(*map(math.log1p, errors)) / NormalDist().inv_cdf(0.75)
    if deviation == math.inf:
        return 0 if level < 0.5 else NO_BOUND
    quantile = NormalDist().inv_cdf(min(max(level, 1e-9), 1 - 1e-9))
    return math.exp(min(deviation * quantile, math.log(NO_BOUND)))


def _times_the_range(formula: Formula, name: str) -> Expression:
    return apply("/", formula.quantity(name), max(formula.ranges[name][1], 1e-300))


def distance_from_range(formula: Formula, name: str) -> Expression:
    """Return the factor by which a size lies beyond its fitted range; within, it is at most 1."""
    low, high = (max(end, 0) + 1 for end in formula.ranges[name])
    size = apply("+", apply("max", formula.quantity(name), 0), 1)
    return apply("max", apply("/", size, high), apply("/", low, size))


def numeric_cost(
    machine: Hardware, formula: Formula, scope: Mapping[str, ArrayLike], subject: str
) -> Floats:
    """Evaluate a call's cost on completed arguments. An error begins with `subject`."""

    def words_of(name: str) -> list[str]:
        return [str(word) for word in np.unique(scope[name])]

    try:
        return machine.evaluate(cost_expression(machine.api, formula, scope, words_of), scope)
    except InputError as error:
        raise InputError(f"{subject} {error}") from None


def outside_test(formula: Formula, available: Container[str]) -> Expression:
    """Return the condition that any of a formula's sizes lies outside its fitted range."""
    outside: Expression = Number(0)
    for _, test in range_tests(formula, available):
        outside = apply("or", outside, test)
    return outside


def lies_outside(machine: Hardware, formula: Formula, scope: Mapping[str, ArrayLike]) -> Mask:
    return np.asarray(machine.evaluate(outside_test(formula, scope), scope) != 0)


def upper_end(high: ArrayLike) -> Floats:
    """Return the upper ends of intervals, with infinity where a time in them has no bound."""
    is_open = np.greater(high, NO_BOUND**0.75)
    return np.where(is_open, np.inf, high) if is_open.any() else np.asarray(high, np.float64)
