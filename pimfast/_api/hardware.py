"""One machine with its SDK, as the generic stages see it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pimfast._api.description import Api
from pimfast._api.spreading import offset_in_whole_groups, offset_table
from pimfast._formula.expression import Expression
from pimfast._formula.numeric import evaluate
from pimfast._io.types import Floats, Mask, Value
from pimfast._io.units import plain_number
from pimfast._limits import MAX_FOLD_STEPS


@dataclass(frozen=True)
class Hardware:
    api: Api
    # The working units of each group, in the order in which the SDK allocates groups.
    group_sizes: tuple[int, ...]
    # The file that it was read from, if any.
    inputs: tuple[Path, ...] = field(default=(), compare=False)

    @property
    def n_groups(self) -> int:
        return len(self.group_sizes)

    @cached_property
    def n_units(self) -> int:
        return sum(self.group_sizes)

    def units_in_groups(self, n_groups: ArrayLike) -> Floats:
        """Count the units of the first groups. Groups beyond the machine count as its largest."""
        wanted = np.asarray(n_groups, dtype=np.float64)
        present = np.fmin(np.fmax(wanted, 0), self.n_groups)
        beyond = (wanted - present) * max(self.group_sizes)
        return np.asarray(np.interp(present, range(self.n_groups + 1), self._first_units) + beyond)

    def groups_for_units(self, n_units: ArrayLike) -> Floats:
        """Count the groups that an allocation of so many units takes."""
        wanted = np.asarray(n_units, dtype=np.float64)
        present = np.fmin(np.fmax(wanted, 0), self.n_units)
        beyond = np.ceil((wanted - present) / max(self.group_sizes))
        return np.asarray(np.searchsorted(self._first_units, present) + beyond)

    def units_before_group(self, n_units: ArrayLike, group: ArrayLike) -> Floats:
        """Count the units that an allocation has before one of its groups."""
        if formula := self.offset_formula:
            return evaluate(formula, {"a": n_units, "b": group})
        wanted = np.asarray(n_units, dtype=np.float64)
        row = np.ceil(np.fmin(np.fmax(wanted, 0), self.n_units)).astype(int)
        column = np.ceil(np.fmin(np.fmax(group, 0), self.n_groups)).astype(int)
        # An allocation beyond the machine fills its groups in order.
        beyond = np.minimum(wanted, self.units_in_groups(np.maximum(group, 0)))
        return np.where(wanted <= self.n_units, self.offset_table[row, column], beyond)

    def units_of_group(self, n_units: ArrayLike, group: ArrayLike) -> Floats:
        after = self.units_before_group(n_units, np.add(group, 1))
        return after - self.units_before_group(n_units, group)

    @property
    def offset_formula(self) -> Expression | None:
        """The formula of `units_before_group` over `a` and `b`, if all groups are whole."""
        facts = self.api.machine
        if set(self.group_sizes) != {facts.group_size}:
            return None
        return offset_in_whole_groups(facts.group_size, facts.served_together)

    @property
    def offset_table(self) -> Floats:
        return offset_table(self.group_sizes, self.api.machine.served_together)

    def evaluate(
        self,
        expression: Expression,
        values: Mapping[str, ArrayLike],
        most_steps: int = MAX_FOLD_STEPS,
    ) -> NDArray[Any]:
        names = self.api.machine
        functions: dict[str, Callable[..., Floats]] = {
            names.units_function: self.units_in_groups,
            names.groups_function: self.groups_for_units,
            names.share_function: self.units_of_group,
            names.offset_function: self.units_before_group,
        }
        return evaluate(expression, values, functions, most_steps)

    def value_of(self, expression: Expression, scope: Mapping[str, Value]) -> Value:
        """Evaluate a formula for one workload."""
        value: float | str = self.evaluate(expression, scope).item()
        return value if isinstance(value, str) else plain_number(value)

    def completed(self, columns: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        """Add the sizes that columns of arguments imply on this machine."""
        return self.api.completed(columns, self.evaluate)

    def completed_by_row(
        self, columns: Mapping[str, NDArray[Any]], unknown: Mapping[str, Mask], n_rows: int
    ) -> Iterator[tuple[Mask, dict[str, NDArray[Any]]]]:
        """Complete each row from what it knows itself. Yield alike rows, and their columns."""
        for rows, known in known_by_row(columns, unknown, n_rows):
            yield rows, self.completed(known)

    @cached_property
    def _first_units(self) -> Floats:
        return np.cumsum([0, *self.group_sizes], dtype=np.float64)


def known_by_row(
    columns: Mapping[str, NDArray[Any]], unknown: Mapping[str, Mask], n_rows: int
) -> Iterator[tuple[Mask, dict[str, NDArray[Any]]]]:
    """Yield the rows that lack the same values, and the columns that they have."""
    if n_rows and not any(is_unknown.any() for is_unknown in unknown.values()):
        yield np.ones(n_rows, dtype=bool), dict(columns)
        return
    patterns = np.zeros(n_rows, dtype=np.int64)
    for is_unknown in unknown.values():
        patterns = 2 * patterns + is_unknown
    for pattern in np.flatnonzero(np.bincount(patterns)):
        rows = patterns == pattern
        lacking = {name for name, is_unknown in unknown.items() if is_unknown[rows.argmax()]}
        yield rows, {name: column[rows] for name, column in columns.items() if name not in lacking}


@cache
def default_hardware(api: Api) -> Hardware:
    """Return the machine that stands in where the user can name none."""
    return Hardware(api, (api.machine.group_size,) * api.machine.n_groups)
