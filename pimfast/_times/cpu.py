"""Fitting times that were taken on this machine, such as that of a CPU program."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations

from pimfast._api.hardware import Hardware
from pimfast._fit.fitting import checked_samples, fit_time, fit_tree, growth_of, ranges_of
from pimfast._fit.samples import Samples, numbers_of
from pimfast._fit.vocabulary import Factor, Grammar
from pimfast._formula.expression import Apply, Expression, Name, apply
from pimfast._formula.formula import Formula
from pimfast._formula.tree import Leaf, map_leaves
from pimfast._io.types import Floats, NamedArrays, Value
from pimfast._model.evidence import avoiding
from pimfast._times.factors import (
    LARGEST_SETTING,
    Stage,
    cache_factors,
    grammar_of,
    parameter_factors,
    plainest_grammar,
)

# Differences below this share of the longest run, or below so many microseconds, do not matter.
_FLOOR_SHARE, _FLOOR_US = 1 / 5000, 20


def fit_cpu_time(
    columns: NamedArrays, times_us: Floats, machine: Hardware, *, assess: bool = True
) -> Formula:
    """Fit a program's time to its parameters, with a step where its data outgrow a cache."""
    samples = checked_samples(columns, times_us, (), machine.evaluate)
    numbers = numbers_of(samples.columns)
    factors = [f for name, column in numbers.items() for f in parameter_factors(name, column)]
    floor_us = max(_FLOOR_SHARE * times_us.max(), _FLOOR_US)
    # The data may be as large as a parameter, or as the product of two.
    sizes: dict[Expression, Floats] = {Name(name): column for name, column in numbers.items()}
    sizes |= {apply("*", a, b): sizes[a] * sizes[b] for a, b in combinations(sizes, 2)}
    # A few runs that other work slowed look like a small square of a size, which then decides
    # every large answer. So such a power must mend most of a plain misfit.
    steep = [factor for factor in factors if _is_power_of_a_size(factor, numbers)]
    grammar = grammar_of((f for f in factors if f not in steep), len(samples), floor_us)
    # Among many ramps the search can lose a plain law, so it first looks without them.
    stages = Stage(steep, 0.05, 0.5), Stage([*cache_factors(sizes)], 0, 1)
    grammar = plainest_grammar(samples, grammar, stages)[0]
    if any(factor in steep for factor in grammar.factors or ()):
        # Behind a line that sets in late, such a power would hide from the checks of large runs.
        grammar = replace(grammar, factors=[f for f in grammar.factors or () if not _sets_in(f)])
    formula = fit_measured(samples, grammar, assess)
    # A parameter that showed no effect may still have one further out, so it keeps its range.
    growth = growth_of(formula.tree, samples, Grammar())
    return replace(formula, ranges=ranges_of(samples.columns), growth=growth)


def _is_power_of_a_size(factor: Factor, numbers: NamedArrays) -> bool:
    size = Name(factor.axis)
    powers = (square := apply("*", size, size)), apply("*", square, size)
    return factor.expression in powers and numbers[factor.axis].max() > LARGEST_SETTING


def _sets_in(factor: Factor) -> bool:
    is_ramp = isinstance(factor.expression, Apply) and factor.expression.operator == "clamp"
    return is_ramp and factor.axis != "cache"


def fit_measured(samples: Samples, grammar: Grammar, assess: bool) -> Formula:
    """Fit times. With `assess`, which takes longer, the formula has its error and its ranges."""
    if not assess:
        return Formula(fit_tree(samples, grammar), "measured")
    formula = fit_time(samples, grammar)
    ranges = {name: ends for name, ends in formula.ranges.items() if name in formula.names}
    return replace(formula, origin="measured", ranges=ranges)


def with_known_times(
    formula: Formula, known: Sequence[tuple[Mapping[str, Value], float]]
) -> Formula:
    """Make a formula give, for some workloads, the very time that they took."""

    def pinned(leaf: Leaf) -> Leaf:
        expression = leaf.expression
        for workload, time_us in known:
            expression = apply("if", avoiding(workload), expression, float(f"{time_us:.6g}"))
        return replace(leaf, expression=expression)

    return replace(formula, tree=map_leaves(formula.tree, pinned))
