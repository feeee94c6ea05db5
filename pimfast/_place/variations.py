"""The decisions for workloads that differ from a given one in a few parameters."""

from dataclasses import dataclass, field

from pimfast._errors import InputError, suggest
from pimfast._place.contest import OPERATIONS, Contest
from pimfast._place.decisions import Decisions, as_decisions
from pimfast._place.problem import Problem
from pimfast._place.sides import Values


@dataclass(frozen=True)
class Variations:
    problem: Problem
    operations: int
    _contests: dict[frozenset[str], Contest] = field(default_factory=dict)

    def contest(self, varied: frozenset[str] = frozenset()) -> Contest:
        """Parameters that are fixed need no program of their own."""
        names = varied.difference(self.problem.fixed)
        return self._contests.setdefault(names, Contest(self.problem, self.operations, names))

    def decide(self, varied: Values) -> Decisions:
        contest = self.contest(frozenset(varied))
        columns = contest.complete(self.problem.columns({**self.problem.fixed, **varied}))
        return as_decisions(contest, columns, contest.runner.run(columns, threads=None))

    def value_of(self, name: str) -> float:
        """Return the workload's own value of a parameter that is to be varied."""
        fixed = self.problem.fixed
        if name == OPERATIONS:
            return self.operations
        if name not in fixed:
            raise InputError(f"cannot vary {name!r}; {suggest(name, [*fixed, OPERATIONS])}")
        return float(fixed[name].item())

    def sizes(self) -> list[str]:
        """Return the numbers of the workload that the CPU's time depends on, largest first."""
        sides, fixed = self.problem.sides, self.problem.fixed
        numbers = [n for n in sides.cpu_parameters if n in fixed and not sides.nest.categories[n]]
        return sorted((n for n in numbers if fixed[n] > 1), key=self.value_of, reverse=True)
