"""A piece of a model, with what it cost to describe."""

from collections.abc import Iterable
from dataclasses import dataclass

from pimfast._learn.exact import GOOD_COST
from pimfast._learn.fits import Fit
from pimfast._learn.parts import Part
from pimfast._model.regions import Block


@dataclass(frozen=True)
class Learnt:
    steps: Block = ()
    fits: tuple[Fit, ...] = ()
    # The cost of the steps themselves, without their formulas.
    overhead: int = 0
    # Descriptions of the groups of calls whose order is not kept.
    unordered: tuple[str, ...] = ()

    def __add__(self, other: "Learnt") -> "Learnt":
        return Learnt(
            self.steps + other.steps,
            self.fits + other.fits,
            self.overhead + other.overhead,
            self.unordered + other.unordered,
        )

    def wrapped(self, steps: Block, fits: Iterable[Fit], overhead: int) -> "Learnt":
        """Return this piece inside a loop or a branch, which `steps` holds."""
        return Learnt(steps, (*fits, *self.fits), self.overhead + overhead, self.unordered)

    @property
    def cost(self) -> int:
        return self.overhead + sum(fit.charge for fit in self.fits)

    @property
    def length(self) -> int:
        """The cost together with that of the formulas which every reading needs."""
        return self.overhead + sum(fit.cost for fit in self.fits)

    @property
    def is_exact(self) -> bool:
        return not self.unordered and all(fit.finding for fit in self.fits)

    @property
    def is_plain(self) -> bool:
        """Whether there is little to gain from more effort."""
        return not self.unordered and all(f.cost <= GOOD_COST or f.is_noise for f in self.fits)

    @property
    def has_exact_sequence(self) -> bool:
        return not self.unordered and all(f.finding or f.role == "argument" for f in self.fits)

    @property
    def parts(self) -> list[Part]:
        return [part for fit in self.fits for part in fit.parts]
