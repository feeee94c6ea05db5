"""The workloads that a user will ask about. A batch of them is a column for each parameter."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pimfast._api.hardware import Hardware
from pimfast._errors import InputError, suggest
from pimfast._formula.expression import Apply, Expression, Name, Number, names_in, subexpressions
from pimfast._formula.syntax import format_expression
from pimfast._io.checks import checked_mapping, checked_text
from pimfast._io.types import Floats, Mask, NamedArrays, Value
from pimfast._io.units import parse_value, plain_number
from pimfast._limits import MAX_EXACT_INTEGER
from pimfast._model.notation import Written, parse_values
from pimfast._model.regions import Parameter
from pimfast._parse.lines import as_word
from pimfast._trace.grids import Grid, Point, checked_key, distinct_values

Batch = dict[str, NDArray[Any]]

# Of the values that are drawn: powers of two, the least, the greatest, and any with equal chance.
_SPECIAL_SHARES = (0.12, 0.07, 0.07, 0.07)
_ROUND_SHARE = _MULTIPLE_SHARE = 0.1
_MAX_DRAWS = 40


@dataclass(frozen=True)
class Axis:
    """One parameter's values in rising order. Words are spelt as a log spells them."""

    values: range | Sequence[float] | Sequence[str]
    # What a command gets for each word.
    words: Mapping[str, str]

    def __len__(self) -> int:
        return len(self.values)

    @property
    def low(self) -> float:
        return float(self.values[0])

    @property
    def high(self) -> float:
        return float(self.values[-1])

    def at_least(self, wanted: Floats) -> Floats:
        """Return the least values that are not below the wanted ones, or else the greatest."""
        if isinstance(self.values, range):
            steps = np.ceil((np.clip(wanted, self.low, self.high) - self.low) / self.values.step)
            return np.asarray(self.low + steps * self.values.step)
        return self._listed[np.minimum(np.searchsorted(self._listed, wanted), len(self) - 1)]

    def moved(self, values: Floats, steps: int) -> Floats:
        """Return the values so many places on, as far as there are any."""
        if isinstance(self.values, range):
            return np.clip(values + steps * self.values.step, self.low, self.high)
        places = np.searchsorted(self._listed, values) + steps
        return np.asarray(self._listed[np.clip(places, 0, len(self) - 1)])

    def position(self, values: Floats) -> Floats:
        """Return 0 for the least value and 1 for the greatest, on a logarithmic scale."""
        return np.asarray(
            np.log(np.maximum(values + self._shift, 1e-300) / self._start) / self._span
        )

    def value_at(self, positions: Floats) -> Floats:
        wanted = self._start * np.exp(positions * self._span) - self._shift
        return self.at_least(np.round(wanted) if isinstance(self.values, range) else wanted)

    def draw(self, n_rows: int, random: np.random.Generator) -> NDArray[Any]:
        if not isinstance(self.values, range):
            return random.choice(np.array(self.values, dtype=str if self.words else float), n_rows)
        usual = self.value_at(random.random(n_rows))
        special = [_power_of_two(usual), self.low, self.high]
        special.append(random.uniform(self.low, self.high, n_rows))
        kinds = random.choice(5, n_rows, p=[*_SPECIAL_SHARES, 1 - sum(_SPECIAL_SHARES)])
        return self.at_least(np.choose(kinds, [*special, usual]))

    @cached_property
    def _listed(self) -> Floats:
        return np.array(self.values, dtype=np.float64)

    @property
    def _shift(self) -> float:
        return 0 if self.low > 0 else 1 - self.low

    @property
    def _start(self) -> float:
        return self.low + self._shift

    @property
    def _span(self) -> float:
        return float(np.log((self.high + self._shift) / self._start)) or 1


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
            name: Parameter(tuple(a.words)) if a.words else Parameter((), a.low, a.high)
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
        for part in (part for condition in self.conditions for part in subexpressions(condition)):
            match part:
                case Apply("==", (Apply("%", (Name(name), by)), Number(0))) if (
                    name in self.quantities
                ):
                    step = np.fmax(self.machine.evaluate(by, self.with_widths(batch)), 1)
                    batch[name] = self.axes[name].at_least(np.ceil(batch[name] / step) * step)
        return batch

    def point(self, batch: NamedArrays, row: int) -> Point:
        cells = {name: batch[name][row].item() for name in self.axes}
        return {
            name: self.axes[name].words[cell] if isinstance(cell, str) else plain_number(cell)
            for name, cell in cells.items()
        }

    def batch_of(self, points: Sequence[Point]) -> Batch:
        return {
            name: np.array([as_word(point[name]) for point in points], dtype=str)
            if axis.words
            else np.array([point[name] for point in points], dtype=np.float64)
            for name, axis in self.axes.items()
        }

    def logged_point(self, pairs: Mapping[str, str]) -> Point | None:
        """Return the workload that a log writes in this way, if it is one of the domain."""
        if pairs.keys() != self.axes.keys():
            return None
        point: dict[str, Value] = {}
        for name, axis in self.axes.items():
            value = pairs[name] if axis.words else parse_value(pairs[name])
            if (
                isinstance(axis.values, range) and not isinstance(value, int)
            ) or value not in axis.values:
                return None
            point[name] = axis.words.get(pairs[name], value)
        return point if self.allows(self.batch_of([point])).all() else None

    def _draw_any(self, wanted: int, random: np.random.Generator) -> Batch:
        batch = {name: axis.draw(wanted, random) for name, axis in self.axes.items()}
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
        raise InputError("no parameter is given; name the range of each, as in -p n=1..1G")
    axes = {checked_key(name): _axis(name, values) for name, values in given.items()}
    names = machine.api.arguments
    for name, most in ((names.units, machine.n_units), (names.groups, machine.n_groups)):
        if name in axes and (
            axes[name].words or not 1 <= axes[name].low <= axes[name].high <= most
        ):
            raise InputError(f"{name} must lie within 1..{most}; give that, or another --machine")
    domain = Domain(axes, machine)
    if where is None:
        return domain
    condition = machine.api.parse(checked_text("--where", where))
    known = domain.with_widths(domain.batch_of([]))
    if unknown := sorted(names_in(condition) - known.keys()):
        raise InputError(
            f"--where uses {unknown[0]}, but no -p gives it; {suggest(unknown[0], known)}"
        )
    domain = domain.narrowed(condition)
    if not n_rows(domain.draw(1000, np.random.default_rng(0))):
        raise InputError(
            f"no workload was found for which {format_expression(condition)} holds; "
            "loosen --where, or narrow the ranges to what it allows"
        )
    return domain


def _axis(name: str, given: Any) -> Axis:
    values = parse_values(name, given) if isinstance(given, Written) else given
    if isinstance(values, range) and values:
        if max(abs(values[0]), abs(values[-1])) >= MAX_EXACT_INTEGER:
            raise InputError(f"{name} goes beyond 2^53; give a smaller range")
        return Axis(values if values.step > 0 else values[::-1], {})
    if isinstance(given, Written) and isinstance(values, np.ndarray) and ":" not in given:
        raise InputError(
            f"{name}={given} is no range of whole numbers; add a step, as in 0.1..1:0.1"
        )
    listed = distinct_values(name, values)
    if not any(isinstance(value, str) for value in listed):
        return Axis(sorted(map(float, listed)), {})
    words = dict(sorted((as_word(value), str(value)) for value in listed))
    return Axis(tuple(words), words)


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
