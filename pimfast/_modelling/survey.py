"""Walking a region for many workloads at once: where each gets to, and how much work it makes."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from pimfast._api.hardware import Hardware
from pimfast._formula.expression import Expression, substitute
from pimfast._formula.formula import Formula
from pimfast._io.types import Floats, Mask, NamedArrays
from pimfast._model.regions import Block, Branch, Call, Loop, Region, calls_in
from pimfast._modelling.domain import n_rows, rows_of

# Shares of a loop's last index: the iterations that stand for all, in outer and in inner loops.
_OUTER_SAMPLES, _INNER_SAMPLES = (0, 0.001, 0.37, 0.62, 1), (0, 0.43, 1)
_MAX_ROWS = 100_000
# The columns of `loads`.
CALLS, UNITS_SET_UP, UNITS_SERVED, BYTES, LARGEST_TRANSFER_B, LARGEST_SHARE_B = range(6)


@dataclass(frozen=True)
class Reach:
    """Some of the times that a batch of workloads gets to a place, and the values there."""

    machine: Hardware
    n_workloads: int
    owners: NDArray[np.intp]
    values: NamedArrays
    # How many times each row stands for.
    weights: Floats

    def evaluate(self, expression: Expression, changed: NamedArrays | None = None) -> NDArray[Any]:
        values = self.machine.evaluate(expression, {**self.values, **(changed or {})})
        return np.broadcast_to(values, len(self.owners))

    def workloads(self, rows: Mask | slice = slice(None)) -> Mask:
        """Tell which workloads have one of these rows."""
        return np.bincount(self.owners[rows], minlength=self.n_workloads) > 0

    def select(self, rows: NDArray[Any]) -> "Reach":
        return replace(
            self,
            owners=self.owners[rows],
            values=rows_of(self.values, rows),
            weights=self.weights[rows],
        )


@dataclass(frozen=True)
class Visit:
    role: Literal["count", "guard", "argument"]
    subject: str
    formula: Formula
    reach: Reach


class Survey:
    def __init__(self, region: Region, batch: NamedArrays, machine: Hardware) -> None:
        self._api, size = machine.api, n_rows(batch)
        self.visits: list[Visit] = []
        self.loads = np.zeros((size, LARGEST_SHARE_B + 1))
        self.start = Reach(machine, size, np.arange(size), batch, np.ones(size))
        self._definitions: dict[str, Expression] = {}
        for name, expression in region.definitions.items():
            self._definitions[name] = self.in_parameters(expression)
        self._block(region.all_steps, self.start, depth=0)

    def in_parameters(self, expression: Expression) -> Expression:
        """Write the region's definitions out."""
        return substitute(expression, self._definitions)

    def _block(self, block: Block, reach: Reach, depth: int) -> None:
        for step in block:
            if isinstance(step, Call):
                self._call(step, reach)
                continue
            first = next(iter(calls_in((step,))), Call("a branch"))
            if isinstance(step, Branch):
                self.visits.append(Visit("guard", f"the guard of {first.where}", step.guard, reach))
                taken = reach.evaluate(self.in_parameters(step.is_taken)) != 0
                self._block(step.then, reach.select(taken), depth)
                self._block(step.otherwise, reach.select(~taken), depth)
            else:
                subject = f"the count of the loop around {first.where}"
                self.visits.append(Visit("count", subject, step.count, reach))
                self._block(step.body, self._iterations(step, reach, depth), depth + 1)

    def _iterations(self, loop: Loop, reach: Reach, depth: int) -> Reach:
        counts = np.nan_to_num(reach.evaluate(self.in_parameters(loop.iterations)), posinf=1e15)
        shares: tuple[float, ...] = _INNER_SAMPLES if depth else _OUTER_SAMPLES
        shares = shares if len(counts) * len(shares) <= _MAX_ROWS else (0.43,)
        rows = np.repeat(np.flatnonzero(counts >= 1), len(shares))
        inner = reach.select(rows)
        indices = np.ceil(np.resize(shares, len(rows)) * (counts[rows] - 1))
        weights = inner.weights * counts[rows] / len(shares)
        return replace(inner, values={**inner.values, loop.index: indices}, weights=weights)

    def _call(self, call: Call, reach: Reach) -> None:
        names, roles = self._api.arguments, self._api.calls
        sizes: dict[str, Any] = {}
        for name, formula in call.arguments.items():
            if not any(used.startswith("call.") for used in formula.names):
                self.visits.append(Visit("argument", f"{name} of {call.where}", formula, reach))
                if name in names.sizes:
                    sizes[name] = reach.evaluate(self.in_parameters(formula.expression))
        sizes = {n: np.fmax(v, 0) for n, v in reach.machine.completed(sizes).items()}
        units, share = sizes.get(names.units, 1), sizes.get(names.unit_bytes, 0)
        is_set_up = call.name in (*roles.acquire, roles.load)
        sums = {CALLS: 1, UNITS_SET_UP if is_set_up else UNITS_SERVED: units, BYTES: units * share}
        for column, amount in sums.items():
            np.add.at(self.loads[:, column], reach.owners, amount * reach.weights)
        np.maximum.at(self.loads[:, LARGEST_TRANSFER_B], reach.owners, units * share)
        np.maximum.at(self.loads[:, LARGEST_SHARE_B], reach.owners, share)
