"""The workloads that a user will ask about. A batch of them is a column for each parameter."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pimfast._api.hardware import Hardware
from pimfast._errors import InputError, option, suggest
from pimfast._formula.expression import Expression, names_in
from pimfast._formula.syntax import format_expression
from pimfast._io.checks import checked_mapping, checked_text
from pimfast._io.types import Floats, Mask, NamedArrays, Value
from pimfast._io.units import plain_cells
from pimfast._model.axes import Axis, axis_of
from pimfast._model.evidence import required_divisors
from pimfast._model.notation import Written, parse_values
from pimfast._model.regions import Parameter
from pimfast._trace.grids import Grid, Point

Batch = dict[str, NDArray[Any]]

# Of the values that are drawn: powers of two, the least, the greatest, and any with equal chance.
_SPECIAL_SHARES = (0.12, 0.07, 0.07, 0.07)
_ROUND_SHARE = _MULTIPLE_SHARE = 0.1
_MAX_DRAWS = 40


@dataclass(frozen=True)
class Domain:
    axes: Mapping[str, Axis]
    machine: Hardware
    conditions: tuple[Expression, ...] = ()

    @cached_property
    def quantities(self) -> dict[str, Axis]:
        """The parameters that are numbers and vary, the one with the most values first."""
        varying = [name for name, axis in self.axes.items() if len(axis) > 1 and not axis.words]
        return {name: self.axes[name] for name in sorted(varying, key=lambda n: -len(self.axes[n]))}

    @property
    def parameters(self) -> dict[str, Parameter]:
        return {
            name: Parameter(a.words) if a.words else Parameter((), a.low, a.high)
            for name, a in self.axes.items()
        }

    def narrowed(self, condition: Expression | None) -> "Domain":
        return replace(self, conditions=(*self.conditions, condition)) if condition else self

    def allows(self, batch: NamedArrays) -> Mask:
        allowed, columns = np.ones(n_rows(batch), dtype=bool), self.with_widths(batch)
        for condition in self.conditions:
            allowed &= self.machine.evaluate(condition, columns) != 0
        return allowed

    def with_widths(self, batch: NamedArrays) -> Batch:
        """Add the size of the set in groups if it is given in units, and the other way round."""
        widths = {name: batch[name] for name in self.machine.api.arguments.widths if name in batch}
        return {**self.machine.completed(widths), **batch}

    def draw(self, wanted: int, random: np.random.Generator) -> Batch:
        """Draw up to so many distinct workloads, among them round numbers and exact multiples."""
        drawn = self.batch_of([])
        for _ in range(_MAX_DRAWS if self.conditions else 1):
            batch = self.mended(self._draw_any(wanted, random))
            drawn = distinct(joined([drawn, rows_of(batch, self.allows(batch))]))
            if n_rows(drawn) >= wanted:
                break
        return rows_of(drawn, slice(wanted))

    def mended(self, batch: Batch) -> Batch:
        """Round up what the conditions want to be a multiple: few draws would be one by chance."""
        batch = dict(batch)
        for name, divisor in required_divisors(self.conditions):
            if name in self.quantities:
                step = np.fmax(self.machine.evaluate(divisor, self.with_widths(batch)), 1)
                batch[name] = self.axes[name].at_least(np.ceil(batch[name] / step) * step)
        return batch

    def point(self, batch: NamedArrays, row: int) -> Point:
        return {name: plain_cells(batch[name][[row]])[0] for name in self.axes}

    def batch_of(self, points: Sequence[Point]) -> Batch:
        return {
            name: np.array([point[name] for point in points], dtype=str if axis.words else float)
            for name, axis in self.axes.items()
        }

    def holds(self, point: Point) -> bool:
        """Tell whether a workload is one of the domain."""
        if point.keys() != self.axes.keys():
            return False
        for name, axis in self.axes.items():
            is_whole = isinstance(point[name], int) or not isinstance(axis.values, range)
            if not (point[name] in axis.words or (is_whole and point[name] in axis.values)):
                return False
        return bool(self.allows(self.batch_of([point])).all())

    def _draw_any(self, wanted: int, random: np.random.Generator) -> Batch:
        batch = {name: _drawn(axis, wanted, random) for name, axis in self.axes.items()}
        is_round, facts = random.random(wanted) < _ROUND_SHARE, self.machine.api
        for name, axis in self.quantities.items():
            batch[name] = np.where(is_round, axis.at_least(_power_of_two(batch[name])), batch[name])
        steps: list[tuple[str, Any]] = [(a, batch[b]) for a, b in permutations(self.quantities, 2)]
        if facts.arguments.units in self.quantities:
            steps.append((facts.arguments.units, facts.machine.group_size))
        for name, step in steps:
            multiple = np.ceil(batch[name] / np.maximum(step, 1)) * step
            is_changed = random.random(wanted) < _MULTIPLE_SHARE / (len(self.quantities) - 0.5)
            batch[name] = np.where(is_changed, self.axes[name].at_least(multiple), batch[name])
        return batch


def as_domain(ranges: Grid | None, where: str | None, machine: Hardware) -> Domain:
    given = checked_mapping("parameters", ranges, '{"n": range(1, 10**9)}')
    if not given:
        raise InputError(
            f"no parameter is given; name the range of each in {option('parameters', '-p')}. If "
            "the program takes none, give any name a single value, or price its run with `estimate`"
        )
    axes = {name: axis_of(name, values).rising() for name, values in given.items()}
    for name, text in given.items():
        has_no_step = isinstance(text, Written) and ".." in text and ":" not in text
        if has_no_step and not (
            axes[name].words or isinstance(parse_values(name, str(text)), range)
        ):
            raise InputError(
                f"{name}={text} is no range of whole numbers; add a step, as in 0.1..1:0.1"
            )
    names = machine.api.arguments
    for name, most in ((names.units, machine.n_units), (names.groups, machine.n_groups)):
        if name in axes and (
            axes[name].words or not 1 <= axes[name].low <= axes[name].high <= most
        ):
            raise InputError(
                f"{name} must lie within 1..{most}; give that, or another {option('machine')}"
            )
    domain = Domain(axes, machine)
    if where is None:
        return domain
    condition = machine.api.parse(checked_text("where", where))
    known = domain.with_widths(domain.batch_of([]))
    if unknown := sorted(names_in(condition) - known.keys()):
        raise InputError(
            f"{option('where')} uses {unknown[0]}, which is no parameter; "
            f"{suggest(unknown[0], known)}"
        )
    domain = domain.narrowed(condition)
    if not n_rows(domain.draw(1000, np.random.default_rng(0))):
        raise InputError(
            f"no workload was found for which {format_expression(condition)} holds; "
            f"loosen {option('where')}, or narrow the ranges to what it allows"
        )
    return domain


def _drawn(axis: Axis, n_rows: int, random: np.random.Generator) -> NDArray[Any]:
    if not isinstance(axis.values, range):
        return random.choice(np.array(axis.words) if axis.words else axis.values, n_rows)
    usual = axis.value_at(random.random(n_rows))
    special = [_power_of_two(usual), axis.low, axis.high]
    special.append(random.uniform(axis.low, axis.high, n_rows))
    kinds = random.choice(5, n_rows, p=[*_SPECIAL_SHARES, 1 - sum(_SPECIAL_SHARES)])
    return axis.at_least(np.choose(kinds, [*special, usual]))


def _power_of_two(values: Floats) -> Floats:
    return np.asarray(2 ** np.round(np.log2(np.maximum(values, 1))))


def n_rows(batch: NamedArrays) -> int:
    return len(next(iter(batch.values()), ()))


def rows_of(batch: NamedArrays, rows: NDArray[Any] | slice) -> Batch:
    return {name: column[rows] for name, column in batch.items()}


def joined(batches: Sequence[NamedArrays]) -> Batch:
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def row_tuples(batch: NamedArrays, names: Iterable[str]) -> list[tuple[Value, ...]]:
    return list(zip(*(batch[name].tolist() for name in names), strict=True)) or [()] * n_rows(batch)


def is_among(batch: NamedArrays, others: NamedArrays, names: Iterable[str]) -> Mask:
    """Tell which workloads agree with one of the others in these parameters."""
    names = list(names)
    known = set(row_tuples(others, names))
    return np.array([row in known for row in row_tuples(batch, names)], dtype=bool)


def distinct(batch: Batch) -> Batch:
    firsts: dict[object, int] = {}
    for row, values in enumerate(row_tuples(batch, batch)):
        firsts.setdefault(values, row)
    return rows_of(batch, np.array(list(firsts.values()), dtype=np.intp))
