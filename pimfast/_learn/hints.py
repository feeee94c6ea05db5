"""What a host's own code tells the learner. `pimfast/_derive` finds it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from pimfast._formula.expression import Expression, Name, subexpressions
from pimfast._model.regions import Block

# In a hint, the names that begin like this stand for any quantity, and for any loop's index. In
# an outline, a word that begins with `HOLE` stands for whichever one the runs have in its place.
HOLE, INDEX = "?", "#"
# In `Outline.causes`, the loops and branches around a call.
CONTROL = ""
# The causes that no parameter can make up for.
A_FILE, THE_DEVICE = DATA = "a file", "the device"


@dataclass(frozen=True)
class Outline:
    """The calls as the code has them, each with those arguments that the code determines.

    A formula is "derived" if the code leaves no doubt about it. Any other is a likely one, which
    the runs must bear out. A count is `UNKNOWN` if there is not even that.
    """

    steps: Block
    definitions: Mapping[str, Expression]
    # What the code does not determine and why, by the site, and the name of a size or `CONTROL`.
    causes: Mapping[tuple[str, str], str]
    # Whether the code that was followed is surely all of the program, as it was built and run.
    is_certain: bool

    @property
    def is_complete(self) -> bool:
        return self.is_certain and not self.causes


@dataclass(frozen=True)
class Hints:
    """Formulas over parameters and holes. A hint is a guess until it gives what the runs show."""

    numbers: tuple[Expression, ...] = ()
    conditions: tuple[Expression, ...] = ()
    # What the arguments of the call at each site may be.
    arguments: Mapping[str, tuple[Expression, ...]] = field(default_factory=dict)
    outline: Outline | None = None


def holes_in(hint: Expression) -> list[str]:
    """List the holes in the order in which they appear."""
    names = (part.name for part in subexpressions(hint) if isinstance(part, Name))
    return list(dict.fromkeys(name for name in names if name.startswith((HOLE, INDEX))))
