"""The decisions for workloads that differ from a given one in a few parameters."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from pimfast._columns.workloads import coded_columns
from pimfast._errors import InputError, suggest
from pimfast._io.types import NamedArrays
from pimfast._model.evidence import required_divisors
from pimfast._place.decision_program import OPERATIONS, DecisionProgram
from pimfast._place.decisions import Decisions, as_decisions
from pimfast._place.problem import Problem


@dataclass(frozen=True)
class Variations:
    problem: Problem
    operations: int

    def program(self, varied: frozenset[str] = frozenset()) -> DecisionProgram:
        """Return the program for rows that give these names. Fixed parameters need no new one."""
        names = varied.difference(self.problem.fixed)
        make = partial(DecisionProgram, self.problem, self.operations, names, "few rows")
        return self.problem.kept(("decision", self.operations, names), make)

    def decide(self, varied: NamedArrays) -> Decisions:
        program = self.program(frozenset(varied))
        columns = program.complete(
            coded_columns({**self.problem.fixed, **varied}, self.problem.categories)
        )
        return as_decisions(program, columns, program.runner.run(columns, threads=None))

    def value_of(self, name: str) -> float:
        """Return the workload's own value of a parameter that is to be varied."""
        fixed = self.problem.fixed
        if name == OPERATIONS:
            return self.operations
        if name not in fixed:
            raise InputError(f"cannot vary {name!r}; {suggest(name, [*fixed, OPERATIONS])}")
        return float(fixed[name].item())

    def step_of(self, name: str) -> int:
        """Return what a parameter must be a multiple of, for PIM's best configuration to run."""
        problem = self.problem
        divisors = [by for own, by in required_divisors(problem.restrictions(())) if own == name]
        values = {**problem.fixed, **self.decide({}).configuration} if divisors else {}
        steps = (np.fmax(problem.nest.machine.evaluate(by, values), 1).item() for by in divisors)
        return math.lcm(*map(int, steps))

    def sizes(self) -> list[str]:
        """Return the numbers of the workload that the CPU's time depends on, largest first."""
        problem, fixed = self.problem, self.problem.fixed
        numbers = [n for n in problem.cpu_parameters if n in fixed and not problem.categories[n]]
        return sorted((n for n in numbers if fixed[n] > 1), key=self.value_of, reverse=True)
