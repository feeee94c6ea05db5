"""Finding the largest settings with which a kernel builds and runs, such as its most threads.

Such a limit is a capacity: what fails for lack of room also fails with more of everything.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce

import numpy as np

from pimfast._formula.expression import Expression, Name, any_of, apply
from pimfast._io.types import Floats, Mask, Value
from pimfast._io.units import plain_number
from pimfast._model.axes import all_values, count_points
from pimfast._modelling.domain import Domain
from pimfast._modelling.runner import Outcome
from pimfast._trace.grids import Point

_MOST_BUILD_VALUES, _MOST_SETTING_VALUES, _MOST_COMBINATIONS = 4096, 64, 200_000


class LimitSearch:
    """Bisects towards the limits. `outcomes` is a list that grows as runs are made."""

    def __init__(
        self, domain: Domain, build_parameters: Sequence[str], outcomes: Sequence[Outcome]
    ) -> None:
        self._domain, self._outcomes, self._built = domain, outcomes, build_parameters
        has_faults = any(outcome.failure and outcome.failure.in_kernel for outcome in outcomes)
        widths = domain.machine.api.arguments.widths
        most_values = {
            name: _MOST_BUILD_VALUES
            if name in build_parameters
            else _MOST_SETTING_VALUES * has_faults
            for name in domain.quantities
            if name not in widths
        }
        self._axes = [
            domain.axes[n] for n, most in most_values.items() if len(domain.axes[n]) <= most
        ]
        while count_points(self._axes) > _MOST_COMBINATIONS:
            del self._axes[0]
        accepted = [outcome.point for outcome in outcomes if outcome.log]
        batch = domain.batch_of(accepted)
        sizes = sum(
            (axis.position(batch[name]) for name, axis in domain.quantities.items()),
            np.zeros(len(accepted)),
        )
        # A small run that works. With other settings, only those can make it fail.
        self._base = accepted[int(np.argmin(sizes))]

    def search(self, run: Callable[[Point], object]) -> Expression | None:
        """Make runs for as long as `run` is true, and return what the settings must satisfy."""
        if not self._axes:
            return None
        grid = np.column_stack(list(all_values(self._axes).values()))
        is_open = self._domain.allows(self._domain.batch_of([self._point(row) for row in grid]))
        while (row := self._next(grid, is_open)) is not None and run(self._point(grid[row])):
            is_open[row] = False
        return self._condition()

    def _next(self, grid: Floats, is_open: Mask) -> int | None:
        """Choose a row that is neither known to work nor known to fail."""
        bad = self._failing()
        unknown = is_open & ~_below_any(grid, self._working()) & ~_below_any(-grid, -bad)
        if not unknown.any():
            return None
        if not len(bad):
            return int(np.flatnonzero(unknown)[-1])
        # Each setting alone comes first, which shows those that do not matter.
        is_raised = grid > grid[0]
        for axis in range(len(self._axes)):
            alone = np.flatnonzero(unknown & ~np.delete(is_raised, axis, axis=1).any(axis=1))
            if len(alone):
                is_suspect = (bad[:, axis] > grid[0, axis]).any()
                return int(alone[len(alone) // 2 if is_suspect else -1])
        # Then the one with the most values is bisected, for the greatest values of the others.
        rows = np.flatnonzero(unknown)
        others = max(map(tuple, grid[rows, 1:]))
        line = rows[(grid[rows, 1:] == others).all(axis=1)]
        is_untried = not (bad[:, 1:] == others).all(axis=1).any()
        return int(line[-1 if is_untried and len(line) < 3 else len(line) // 2])

    def _condition(self) -> Expression | None:
        """Return the condition that settings are no larger than some that worked."""
        bad = _extreme_rows(-self._failing())
        limited = [n for n, axis in enumerate(self._axes) if (-bad[:, n] > axis.low).any()]
        if not limited:
            return None
        tests = []
        for row in _extreme_rows(self._working()[:, limited]):
            pairs = zip((self._axes[n] for n in limited), row.tolist(), strict=True)
            bounds = [
                apply("<=", Name(axis.name), most) for axis, most in pairs if most < axis.high
            ]
            tests.append(reduce(partial(apply, "and"), bounds))
        return any_of(tests)

    def _working(self) -> Floats:
        return self._rows([outcome.point for outcome in self._outcomes if outcome.log])

    def _failing(self) -> Floats:
        """Return the settings that lacked room, unless larger ones have worked."""
        lowest, points = {axis.name: axis.low for axis in self._axes}, list[Point]()
        others = [name for name in self._domain.axes if name not in lowest]
        for outcome in (outcome for outcome in self._outcomes if outcome.was_rejected):
            point, failure = outcome.point, outcome.failure
            assert failure
            relevant = [n for n in others if n in self._built or not failure.in_build]
            if all(point[name] == self._base[name] for name in relevant):
                if failure.in_build:
                    points.append({**lowest, **{name: point[name] for name in self._built}})
                elif failure.in_kernel:
                    points.append(point)
        rows = self._rows(points)
        return np.asarray(rows[~_below_any(rows, self._working())])

    def _rows(self, points: Sequence[Mapping[str, Value]]) -> Floats:
        cells = [[point[axis.name] for axis in self._axes] for point in points]
        return np.array(cells, dtype=np.float64).reshape(len(points), len(self._axes))

    def _point(self, row: Floats) -> Point:
        values = zip(self._axes, row.tolist(), strict=True)
        return {**self._base, **{axis.name: plain_number(value) for axis, value in values}}


def _below_any(rows: Floats, others: Floats) -> Mask:
    """Tell which rows are, in every column, at most one of the others."""
    return np.asarray(np.any((rows[:, None] <= _extreme_rows(others)).all(axis=2), axis=1))


def _extreme_rows(rows: Floats) -> Floats:
    """Return the distinct rows that no other row exceeds or equals in every column."""
    rows = np.unique(rows, axis=0)
    return np.asarray(rows[(rows[:, None] <= rows).all(axis=2).sum(axis=1) == 1])
