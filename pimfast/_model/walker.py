"""Running a loop nest on a batch of workloads, in NumPy. Predictions are lowered instead.

A walk visits each step with rows: one for each time that some workload gets there. Listing and
replaying calls, counting them, and choosing runs differ only in how they treat a loop.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pimfast._api.hardware import Hardware
from pimfast._formula.expression import Expression, names_in
from pimfast._io.types import Floats, Mask, NamedArrays, Positions
from pimfast._model.regions import Block, Branch, Call, Loop, Region, Step, formulas_in

_ITERATIONS_AT_ONCE, _ROWS_AT_ONCE = 2**16, 2**19
# Shares of a loop's last index: the iterations that stand for all, in outer and in inner loops.
_OUTER_SAMPLES, _INNER_SAMPLES, _ONE_SAMPLE = (0, 0.001, 0.37, 0.62, 1), (0, 0.43, 1), (0.43,)
_MAX_SAMPLES = 100_000


@dataclass(frozen=True)
class Arrivals:
    """The times that a batch of workloads gets to one place in the nest, as rows."""

    machine: Hardware
    n_workloads: int
    workloads: NamedArrays
    # For each row: the number of its workload, how many times it stands for, and loops' variables.
    owners: Positions
    weights: Floats
    indices: NamedArrays = field(default_factory=dict)
    # The keys that sort rows into the order of execution, the most significant first.
    order: tuple[Positions, ...] = ()

    @classmethod
    def at_start(
        cls, batch: NamedArrays, n_workloads: int, machine: Hardware, region: Region | None = None
    ) -> Self:
        """Return a row for each workload, with the definitions of its region."""
        workloads, definitions = dict(batch), region.definitions if region else {}
        for name, definition in definitions.items():
            if names_in(definition) <= workloads.keys():
                workloads[name] = np.resize(machine.evaluate(definition, workloads), n_workloads)
        return cls(machine, n_workloads, workloads, np.arange(n_workloads), np.ones(n_workloads))

    def __len__(self) -> int:
        return len(self.owners)

    @property
    def names(self) -> set[str]:
        return {*self.workloads, *self.indices}

    def evaluate(self, expression: Expression, changed: NamedArrays | None = None) -> NDArray[Any]:
        """Return an expression's value in each row. `changed` adds or replaces columns."""
        columns = {**self.workloads, **self.indices, **(changed or {})}
        for name in names_in(expression) & self.workloads.keys():
            if self.n_workloads > 1 and columns[name] is self.workloads[name]:
                columns[name] = columns[name][self.owners]
        values = self.machine.evaluate(expression, columns)
        return values if values.shape == self.owners.shape else np.broadcast_to(values, len(self))

    def reached(self, rows: Mask | slice = slice(None)) -> Mask:
        """Tell which workloads have one of these rows."""
        return np.bincount(self.owners[rows], minlength=self.n_workloads) > 0

    def select(self, rows: NDArray[Any] | slice) -> Self:
        return replace(
            self,
            owners=self.owners[rows],
            weights=self.weights[rows],
            indices={name: column[rows] for name, column in self.indices.items()},
            order=tuple(key[rows] for key in self.order),
        )

    def weighted(self, factors: NDArray[Any]) -> Self:
        """Let each row stand for so many times as much, and drop those that stand for nothing."""
        scaled = replace(self, weights=self.weights * factors)
        return scaled if factors.all() else scaled.select(factors != 0)


class Visit(NamedTuple):
    step: Step
    rows: Arrivals


class CallVisit(NamedTuple):
    call: Call
    rows: Arrivals
    # Where each row stands among the calls of its batch, in the order of execution.
    positions: Positions


class Walker:
    """Walks blocks, and treats their loops in one of three ways.

    - "expand" makes a row of each iteration, as one run does. Estimates are rounded, and an
      uncertain branch takes its likelier side.
    - "multiply" counts as predictions do. Estimates weigh by their fractions, and a loop whose
      index is not used only multiplies the weights.
    - "sample" lets a few iterations stand for all, and also visits steps that no row reaches.

    A workload that needs more than its `most_iterations` skips its loops from there on.
    """

    def __init__(
        self, loops: Literal["expand", "multiply", "sample"], most_iterations: ArrayLike = ()
    ) -> None:
        self._loops, self._serials = loops, itertools.count()
        self._iterations_left = np.array(most_iterations, dtype=np.float64, ndmin=1)

    @property
    def gave_up(self) -> Mask:
        """Whether each workload's loops were too long, or had no defined count."""
        return ~(self._iterations_left >= 0)

    def visits(self, block: Block, rows: Arrivals) -> Iterator[Visit]:
        """Yield each step with its rows. The steps within a long loop come several times."""
        if not len(rows) and self._loops != "sample":
            return
        for step in block:
            here = rows
            if rows.order:
                here = replace(rows, order=(*rows.order, np.full(len(rows), next(self._serials))))
            yield Visit(step, here)
            for inner, entered in self._entries(step, here):
                yield from self.visits(inner, entered)

    def calls_in_order(self, block: Block, rows: Arrivals) -> Iterator[list[CallVisit]]:
        """Yield all calls, workload by workload, in consecutive batches of a bounded size."""
        left = self._iterations_left.copy()
        if (calls := self._calls_if_few(block, rows)) is None:
            self._iterations_left = left
            for part in self._parts(block, rows):
                yield from self.calls_in_order(*part)
        elif calls:
            positions = _positions([here for _, here in calls])
            yield [CallVisit(*call, own) for call, own in zip(calls, positions, strict=True)]

    def _calls_if_few(self, block: Block, rows: Arrivals) -> list[tuple[Call, Arrivals]] | None:
        n_rows, calls = 0, []
        for step, here in self.visits(block, replace(rows, order=(np.arange(len(rows)),))):
            if (n_rows := n_rows + len(here)) > _ROWS_AT_ONCE:
                return None
            if isinstance(step, Call):
                calls.append((step, here))
        return calls

    def arguments(self, call: Call, rows: Arrivals) -> dict[str, NDArray[Any]]:
        """Return the columns of a call's own arguments."""
        earlier: dict[str, NDArray[Any]] = {}
        for name, formula in call.arguments.items():
            values = rows.evaluate(formula.expression, earlier)
            if formula.approximate and values.dtype.kind == "f":
                values = np.maximum(values.round() if self._loops == "expand" else values, 0)
            earlier[f"call.{name}"] = values
        return dict(zip(call.arguments, earlier.values(), strict=True))

    def kernel_us(self, call: Call, rows: Arrivals) -> Floats:
        """Return the time of a call's kernel in each row, or zeros if it has none."""
        if call.kernel_time is None:
            return np.zeros(len(rows))
        own = {f"call.{name}": values for name, values in self.arguments(call, rows).items()}
        own |= {f"call.{name}": rows.evaluate(f.expression, own) for name, f in call.counts.items()}
        return rows.evaluate(call.kernel_time.expression, own)

    def _parts(self, block: Block, rows: Arrivals) -> Iterable[tuple[Block, Arrivals]]:
        """Cut a walk into consecutive smaller ones: by rows, by steps, or by iterations."""
        if half := len(rows) // 2:
            return [(block, rows.select(slice(half))), (block, rows.select(slice(half, None)))]
        return [((step,), rows) for step in block] if block[1:] else self._entries(block[0], rows)

    def _entries(self, step: Step, rows: Arrivals) -> Iterator[tuple[Block, Arrivals]]:
        """Yield the blocks within a step, each with the rows that enter it."""
        match step:
            case Branch(guard, then, otherwise):
                if self._loops == "multiply" and guard.approximate:
                    shares = np.clip(rows.evaluate(guard.expression), 0, 1)
                else:
                    shares = rows.evaluate(step.is_taken) != 0
                yield then, rows.weighted(shares)
                if otherwise:
                    yield otherwise, rows.weighted(1 - shares)
            case Loop(_, _, body):
                yield from ((body, entered) for entered in self._iterations(step, rows))

    def _iterations(self, loop: Loop, rows: Arrivals) -> Iterator[Arrivals]:
        if self._loops == "sample":
            yield _sampled(loop, rows)
            return
        is_expected = self._loops == "multiply"
        counts = rows.evaluate(loop.expected_iterations if is_expected else loop.iterations)
        if is_expected and all(f.names.isdisjoint(loop.variables) for f in formulas_in(loop.body)):
            yield rows.weighted(counts)
            return
        self._iterations_left -= np.bincount(rows.owners, np.ceil(counts), rows.n_workloads)
        sizes = np.where(self.gave_up[rows.owners], 0, np.ceil(counts)).astype(np.int64)
        ends = np.cumsum(sizes)
        for first in range(0, ends[-1], _ITERATIONS_AT_ONCE):
            numbers = np.arange(first, min(first + _ITERATIONS_AT_ONCE, ends[-1]))
            outer = np.searchsorted(ends, numbers, side="right")
            indices = numbers - (ends - sizes)[outer]
            yield _inside(loop, rows.select(outer), indices, np.minimum(counts[outer] - indices, 1))


def _sampled(loop: Loop, rows: Arrivals) -> Arrivals:
    counts = np.nan_to_num(rows.evaluate(loop.iterations), posinf=1e15)
    shares: tuple[float, ...] = _INNER_SAMPLES if rows.indices else _OUTER_SAMPLES
    if len(rows) * len(shares) > _MAX_SAMPLES:
        shares = _ONE_SAMPLE
    outer = np.repeat(np.flatnonzero(counts >= 1), len(shares))
    indices = np.ceil(np.resize(shares, len(outer)) * (counts[outer] - 1))
    return _inside(loop, rows.select(outer), indices, counts[outer] / len(shares))


def _inside(loop: Loop, rows: Arrivals, indices: NDArray[Any], weights: Floats) -> Arrivals:
    rows = replace(
        rows,
        weights=rows.weights * weights,
        indices={**rows.indices, loop.index: indices},
        order=(*rows.order, indices) if rows.order else (),
    )
    for name, definition in loop.definitions.items():
        rows = replace(rows, indices={**rows.indices, name: rows.evaluate(definition)})
    return rows


def _positions(visits: Sequence[Arrivals]) -> list[Positions]:
    """Number the rows of several visits together, in the order of execution."""
    ends = np.cumsum([len(rows) for rows in visits])
    keys = np.zeros((max(len(rows.order) for rows in visits), ends[-1]), dtype=np.int64)
    for rows, end in zip(visits, ends, strict=True):
        keys[: len(rows.order), end - len(rows) : end] = rows.order
    positions = np.empty(ends[-1], dtype=np.int64)
    positions[np.lexsort(keys[::-1])] = np.arange(ends[-1])
    return np.split(positions, ends[:-1])
