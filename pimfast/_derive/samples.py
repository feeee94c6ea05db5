"""The values of terms on workloads from all over the domain.

Ranges cannot tell that `n - done` is never negative. So where they leave open whether an integer
wraps, these samples decide. They never rule out a side of a branch.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pimfast._api.hardware import Hardware
from pimfast._derive.folds import FOLDS
from pimfast._derive.terms import Term, within
from pimfast._derive.writing import written
from pimfast._formula.expression import Expression, Name
from pimfast._io.types import Floats, Mask, NamedArrays
from pimfast._io.work import check_work
from pimfast._limits import MAX_EXACT_INTEGER

# A fold that needs more steps leaves its sample without a value.
_MOST_STEPS = 200


def _holds_a_fold(fold: Term) -> bool:
    """Tell whether a fold's steps have further ones, which are too many to take here."""
    return any(
        part.operator in FOLDS for part in within(fold.operands[1:], lambda x: bool(x.atoms))
    )


class Samples:
    def __init__(self, workloads: NamedArrays, machine: Hardware) -> None:
        self.workloads, self._machine = workloads, machine
        self.size = len(next(iter(workloads.values())))
        # Those that the program has not rejected so far.
        self.accepted: Mask = np.ones(self.size, dtype=bool)
        self._values: dict[Term, Floats] = {}
        self._random = np.random.default_rng(0)

    def of(self, workloads: NamedArrays) -> "Samples":
        return Samples(workloads, self._machine)

    def knows(self, term: Term) -> bool:
        return all(atom in self._values for atom in term.atoms)

    def values(self, term: Term) -> Floats:
        """Return a known term's value in each sample."""
        for part in within([term], lambda x: x not in self._values and self.knows(x)):
            self._values[part] = self._computed(part)
        return self._values[term]

    def _computed(self, term: Term) -> Floats:
        check_work()
        columns: dict[str, NDArray[Any]] = dict(self.workloads)

        def write(part: Term) -> Expression:
            if part in self._values:
                columns[f"#{part.serial}"] = self._values[part]
            elif part.operator != "variable":
                return written(part, write)
            return Name(f"#{part.serial}")

        if term.operator in FOLDS and _holds_a_fold(term):
            return np.full(self.size, np.nan)
        values = self._machine.evaluate(written(term, write), columns, _MOST_STEPS)
        values = np.broadcast_to(values, self.size)
        if term.operator in (*FOLDS, "if"):
            return np.where(np.isnan(self._first_operand(term)), np.nan, values)
        # A test or a minimum would hide that an operand has no value.
        missing = [np.isnan(self._values[operand]) for operand in term.operands]
        return np.where(np.any(missing, axis=0), np.nan, values) if missing else values

    def _first_operand(self, term: Term) -> Floats:
        return self._values[term.operands[0]]

    def on(self, path: Sequence[Term]) -> Mask:
        """Tell which samples may pass these tests."""
        passing = self.accepted.copy()
        for test in filter(self.knows, path):
            passing &= self.values(test) != 0
        return passing

    def along(self, term: Term, path: Sequence[Term]) -> Floats:
        """Return a term's values on a path, as far as the samples have them."""
        values = self.values(term)[self.on(path)] if self.knows(term) else np.zeros(0)
        return values[~np.isnan(values)]

    def is_inexact(self, term: Term, path: Sequence[Term]) -> bool:
        """The ends of 64-bit types count as exact, since a search for a minimum starts from one."""
        sizes = abs(self.along(term, path))
        return bool(((sizes > MAX_EXACT_INTEGER) & ~np.isin(sizes, (2.0**63, 2.0**64))).any())

    def may_guard(self, test: Term, count: Term) -> bool:
        """Tell whether a test may be what keeps the program out of a loop that would not end."""
        if not (self.knows(count) and self.knows(test)):
            return bool(test.atoms & count.atoms)
        return not self.values(test)[np.isnan(self.values(count))].all()

    def add_index(self, index: Term, count: Term) -> None:
        """Draw a loop's index up to `count` itself, with which the loop ends, and often an end."""
        counts = self.values(count) if self.knows(count) else np.full(self.size, 3.0)
        counts = np.where(np.isinf(counts), np.nan, counts)
        anywhere = np.floor(self._random.random(self.size) * counts)
        choices = [0 * counts, np.maximum(counts - 1, 0), counts, anywhere]
        kinds = self._random.choice(4, self.size, p=(0.2, 0.4, 0.15, 0.25))
        self._values[index] = np.choose(kinds, choices)

    def add_choice(self, index: Term, paths: Sequence[Sequence[Term]]) -> None:
        """Draw the number of a path that a sample is on: always its first, its last, or any."""
        weights = 1 + self._random.random((len(paths), self.size))
        weights[:, 0::3] = np.arange(len(paths), 0, -1)[:, None]
        weights[:, 1::3] = np.arange(1, len(paths) + 1)[:, None]
        self._values[index] = np.argmax(weights * [*map(self.on, paths)], axis=0).astype(float)

    def differ(self, one: Term, other: Term, path: Sequence[Term]) -> bool:
        """Tell whether two terms are seen to differ, or cannot be compared."""
        if one is other:
            return False
        if not (self.knows(one) and self.knows(other)):
            return True
        a, b = self.values(one), self.values(other)
        return bool(((a < b) | (a > b))[self.on(path)].any())
