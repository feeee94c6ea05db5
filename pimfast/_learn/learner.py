"""What the learning of loops needs of the learner of blocks, which calls it in turn."""

import math
from collections.abc import Sequence
from typing import Protocol, Self

from pimfast._io.types import Mask
from pimfast._learn.arguments import ArgumentLearner
from pimfast._learn.calls import Calls
from pimfast._learn.fits import Fit, Fitter
from pimfast._learn.learnt import Learnt
from pimfast._learn.scope import Scope


class Learner(Protocol):
    """The interface of `structure.BlockLearner`, which documents these methods."""

    @property
    def arguments(self) -> ArgumentLearner: ...

    @property
    def fitter(self) -> Fitter: ...

    @property
    def may_copy(self) -> bool: ...

    def at_effort(self, *, thorough: bool) -> Self: ...

    def copying(self, *, allowed: bool) -> Self: ...

    def learn(self, calls: Calls, scope: Scope, limit: float = math.inf) -> Learnt | None: ...

    def subject(self, calls: Calls) -> str: ...

    def guard(self, taken: Mask, scope: Scope, subject: str) -> Fit: ...

    def branch(
        self, guard: Fit, then: Sequence[Calls], otherwise: Sequence[Calls], limit: float
    ) -> Learnt | None: ...
