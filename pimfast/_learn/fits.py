"""The formula for a count, guard or argument: exact if possible, or else an estimate."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import product
from typing import Literal

from pimfast._formula.expression import Expression, names_in, substitute
from pimfast._formula.formula import Formula, exact
from pimfast._formula.tree import Leaf
from pimfast._learn.estimates import estimate, mean_of
from pimfast._learn.exact import ExactFinder
from pimfast._learn.examples import looks_random
from pimfast._learn.parts import Part, constants_in, with_constant
from pimfast._learn.search import Finding, Wanted

Role = Literal["count", "guard", "argument"]

# An estimated count or guard spoils the sequence of calls, and an estimated argument only itself.
_ESTIMATE_COST: dict[Role, int] = {"count": 80, "guard": 80, "argument": 45}
_FREE_ARGUMENT_COST = 6
_ESTIMATE_WORK = 6_000_000


@dataclass(frozen=True)
class Fit:
    role: Role
    # What the formula is for, as a note would name it.
    subject: str
    target: Wanted
    finding: Finding | None
    formula: Formula
    # Whether the values plainly come from data, so that no more effort will help.
    is_noise: bool = False
    # Whether an argument is the same throughout each run, however the loops are read.
    is_steady: bool = False
    # Of an estimate: whether the budget cut the search for an exact formula short.
    gave_up: bool = False
    # What the host's code says that it follows, if that is no parameter.
    cause: str = ""

    @property
    def cost(self) -> int:
        return self.finding.cost if self.finding else _ESTIMATE_COST[self.role]

    @property
    def charge(self) -> int:
        """What the formula adds to the cost of a reading. Every reading needs short arguments."""
        if self.is_steady:
            return 0
        return max(0, self.cost - _FREE_ARGUMENT_COST) if self.role == "argument" else self.cost

    @property
    def expression(self) -> Expression | None:
        return self.finding.expression if self.finding else None

    @property
    def parts(self) -> tuple[Part, ...]:
        return self.finding.parts if self.finding else ()


@dataclass(frozen=True)
class Fitter:
    """Finds a formula or an estimate. Unless it is `thorough`, it only compares readings."""

    finder: ExactFinder
    thorough: bool

    def fit(self, role: Role, subject: str, target: Wanted) -> Fit:
        if finding := self.find(target):
            return found(role, subject, target, finding)
        is_noise = role == "argument" and looks_random(self.finder.examples(target))
        if not self.thorough:
            return Fit(role, subject, target, None, mean_of(target), is_noise)
        self.finder.budget.spent += _ESTIMATE_WORK
        simply = self.finder.budget.is_spent
        gave_up = not self.finder.has_searched_fully(target)
        formula = estimate(target, simply=simply)
        return Fit(role, subject, target, None, formula, is_noise, gave_up=gave_up)

    def find(self, target: Wanted) -> Finding | None:
        return self.finder.find(target, thorough=self.thorough)


def in_step_with(count: Fit, body: Iterable[Part]) -> Fit:
    """Count by the chunk size that the body uses, where small runs fit 1000 as well as 1024."""
    if count.finding is None or count.finding.is_from_source:
        return count
    own = set(constants_in(count.finding.expression))
    used = {constant for part in body for constant in part.constants}
    for old, new in product(sorted(own - used), sorted(used - own)):
        if abs(new - old) < 0.1 * old:
            expression = with_constant(count.finding.expression, old, new)
            if not len(count.target.misses(expression)):
                finding = replace(count.finding, expression=expression)
                return found(count.role, count.subject, count.target, finding)
    return count


def found(role: Role, subject: str, target: Wanted, finding: Finding) -> Fit:
    estimated = target.scope.estimated_counts
    used = names_in(finding.expression) & set(estimated)
    if not used:
        return Fit(role, subject, target, finding, exact(finding.expression))
    # It is exact given the count of an enclosing loop, but that count is an estimate.
    counts = [level.estimate for level in target.scope.levels if names_in(level.count) & used]
    error = max(count.error or 0 for count in counts if count)
    formula = Formula(Leaf(substitute(finding.expression, estimated)), "fitted", error=error)
    return Fit(role, subject, target, finding, formula)
