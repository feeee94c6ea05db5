"""Running a fold with NumPy, for many rows at once."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pimfast._formula.expression import Apply, Expression, Fold, Name, Number, names_in
from pimfast._formula.operators import OPERATORS
from pimfast._io.work import check_work

Evaluate = Callable[[Expression, Mapping[str, ArrayLike]], NDArray[Any]]
Scope = dict[str, Any]

# A search tries about so many values at once, over all its rows.
_BLOCK = 2**15


class _Steps:
    """The parts of a fold that each step computes, in order, and each of them once."""

    def __init__(self, fold: Fold, evaluate: Evaluate) -> None:
        self._fold, self._evaluate, self._slots = fold, evaluate, dict[Expression, int]()
        self._code: list[tuple[Expression, Callable[..., Any] | None, list[int]]] = []
        # What the scope must hold: the names from outside, and inner folds that no step changes.
        needed = set[str]().union(*map(names_in, fold.inner_parts)) - fold.own_names
        self.inputs: dict[str, Expression] = {name: Name(name) for name in needed}
        self._outputs = [self._slot_of(part) for part in fold.inner_parts]

    def _slot_of(self, part: Expression) -> int:
        if part not in self._slots:
            if isinstance(part, Apply) and part.operator in OPERATORS:
                operands = [self._slot_of(operand) for operand in part.operands]
                self._code.append((part, OPERATORS[part.operator].compute, operands))
            elif isinstance(part, Fold) and self._fold.own_names.isdisjoint(names_in(part)):
                self.inputs[name := f"{self._fold.index} {len(self._code)}"] = part
                self._code.append((Name(name), None, []))
            else:
                self._code.append((part, None, []))
            self._slots[part] = len(self._code) - 1
        return self._slots[part]

    def __call__(self, scope: Mapping[str, Any]) -> list[NDArray[Any]]:
        check_work()
        values: list[Any] = []
        for part, compute, operands in self._code:
            if compute:
                value = compute(*[values[slot] for slot in operands])
                values.append(value.astype(np.float64) if value.dtype == np.bool_ else value)
            elif isinstance(part, Name):
                values.append(scope[part.name])
            elif isinstance(part, Number):
                values.append(np.float64(part.value))
            else:
                values.append(self._evaluate(part, scope))
        return [values[slot] for slot in self._outputs]


def fold_values(
    fold: Fold, values: Mapping[str, ArrayLike], evaluate: Evaluate, most_steps: int
) -> NDArray[np.float64]:
    """Return a fold's result in each row, or NaN where it needs more than `most_steps`.

    Neighbouring rows that differ only in their count share one run. So a variable that a loop
    carries costs one step for each iteration, and not one for each earlier iteration too.
    """
    steps = _Steps(fold, evaluate)
    given = {name: evaluate(part, values) for name, part in steps.inputs.items()}
    given |= {variable.name: evaluate(variable.first, values) for variable in fold.carried}
    shaped, *columns = np.broadcast_arrays(evaluate(fold.count, values), *given.values())
    counts, columns = np.ceil(np.maximum(shaped.ravel(), 0)), [c.ravel() for c in columns]
    if not len(counts):
        return np.zeros(shaped.shape)
    starts_run = np.arange(len(counts)) == 0
    for column in columns:
        starts_run[1:] |= column[1:] != column[:-1]
    runs, starts = np.cumsum(starts_run) - 1, np.flatnonzero(starts_run)
    scope = {name: column[starts] for name, column in zip(given, columns, strict=True)}
    longest = np.fmax.reduceat(counts, starts)
    if not fold.carried and fold.result == Name(fold.index):
        found = np.minimum(counts, _searched(fold.index, steps, scope, longest, most_steps)[runs])
        return np.where(found < most_steps, found, np.nan).reshape(shaped.shape)
    active, order, results = (
        np.arange(len(starts)),
        np.argsort(counts),
        np.full(len(counts), np.nan),
    )
    sorted_counts, latest, n_done = counts[order], np.zeros(len(starts)), 0
    for step in range(most_steps):
        holds, latest[active], *successors = steps(scope | {fold.index: np.float64(step)})
        rows = order[n_done : (n_done := int(sorted_counts.searchsorted(step, "right")))]
        results[rows] = latest[runs[rows]]
        goes_on = (longest[active] > step) & (holds != 0)
        if not len(active := active[goes_on]):
            break
        for variable, value in zip(fold.carried, successors, strict=True):
            scope[variable.name] = value if value.ndim else np.full(len(goes_on), value)
        if len(active) < len(goes_on):
            scope = {name: column[goes_on] for name, column in scope.items()}
    latest[active] = np.nan
    results[order[n_done:]] = latest[runs[order[n_done:]]]
    return np.where(np.isnan(counts), np.nan, results).reshape(shaped.shape)


def _searched(
    index: str, steps: _Steps, scope: Scope, longest: NDArray[np.float64], most_steps: int
) -> NDArray[np.float64]:
    """Return the first index at which each run's condition fails, or infinity.

    No step needs an earlier one, so a long search takes many at once.
    """
    found, active, start = np.full(len(longest), np.inf), np.arange(len(longest)), 0
    while len(active) and start < most_steps:
        width = max(min(start // 4, _BLOCK // len(active)), 1)
        block = {name: column[active, None] for name, column in scope.items()}
        holds, _ = steps(block | {index: np.arange(start, start + width, dtype=np.float64)})
        fails = np.broadcast_to(holds == 0, (len(active), width))
        has_ended = fails.any(axis=1)
        found[active[has_ended]] = start + fails[has_ended].argmax(axis=1)
        start += width
        active = active[~has_ended & (longest[active] > start)]
    return found
