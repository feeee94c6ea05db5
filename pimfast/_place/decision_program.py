"""The decision between the two sides, as one program that runs on whole batches."""

from collections.abc import Callable, Collection, Mapping
from functools import cache, cached_property, partial
from typing import Literal, NamedTuple

import numpy as np

from pimfast._columns.workloads import Columns
from pimfast._evaluate.runner import Runner
from pimfast._evaluate.tables import tabulated
from pimfast._graph.bounds import narrowed
from pimfast._graph.coefficients import by_coefficients, small_inputs
from pimfast._graph.graph import Node, inputs_of
from pimfast._graph.loops import with_checks_lifted
from pimfast._io.types import Floats
from pimfast._lower.account import Entries, Kept
from pimfast._place.configurations import ConfigurationSpace
from pimfast._place.problem import ENERGY, TIME, Measure, Problem
from pimfast._predict.regions import fill_other_regions

# The number of consecutive operations can be varied like a parameter.
OPERATIONS = "operations"


class OptionCost(NamedTuple):
    """The total of one option: its prediction, and the two ends of its score's interval."""

    time_us: Node
    energy_uJ: Node
    score: Node
    low: Node
    high: Node


class DecisionProgram:
    """Finds PIM's best configuration for each row, and compares it with the CPU.

    `given` names what each workload has a value of, and so is not PIM's to choose. `purpose` says
    how much rewriting pays: for a "few rows" no tables are made, which changes no result. For the
    "winner only", sums also stay as they are, and so may round otherwise.

    The program's outputs are: whether PIM wins; whether that is too close to call; PIM's and the
    CPU's time; the number of PIM's configuration, or -1; and with a power, both energies.
    """

    def __init__(
        self,
        problem: Problem,
        operations: int,
        given: Collection[str] = (),
        purpose: Literal["batches", "few rows", "winner only"] = "batches",
    ) -> None:
        self._purpose = purpose
        self.problem, self.operations, self.given = problem, operations, frozenset(given)
        self.choices: ConfigurationSpace = problem.choices.without(given)
        self._graph = problem.graph
        self._totals: dict[Node, Node] = {}
        self._pim_total = cache(self._new_pim_total)
        self._handing = cache(self._new_handing)
        is_varied = OPERATIONS in given and OPERATIONS not in problem.categories
        self._count = (
            self._graph.input(OPERATIONS) if is_varied else self._graph.constant(operations)
        )

    def __reduce__(self) -> tuple[object, ...]:
        return DecisionProgram, (self.problem, self.operations, self.given, self._purpose)

    @cached_property
    def runner(self) -> Runner:
        graph, apply, pim = self._graph, self._graph.apply, self.pim
        cpu = OptionCost(*(self._of_best_way(list(parts)) for parts in zip(*self.cpu, strict=True)))
        meet = graph.all_of([apply("<=", pim.low, cpu.high), apply("<=", cpu.low, pim.high)])
        number = apply("if", apply("==", pim.score, pim.score), self._pim_choice, -1)
        energies = [pim.energy_uJ, cpu.energy_uJ] if self.problem.goal.has_energy else []
        return self.runner_of([self.pim_wins, meet, pim.time_us, cpu.time_us, number, *energies])

    @cached_property
    def pim_wins(self) -> Node:
        """Whether PIM has the lesser score. It is false if either is NaN."""
        pim = self._at(self._pim_choice, [self._score(self._pim_total, None)])[0]
        return self._graph.apply("<", pim, self._of_best_way(self._cpu_scores))

    @cached_property
    def pim(self) -> OptionCost:
        return OptionCost(*self._at(self._pim_choice, self._option_cost(self._pim_total)))

    @cached_property
    def cpu(self) -> list[OptionCost]:
        """Each way to use the CPU."""
        return [
            OptionCost(*self._at(self._cpu_choice, self._option_cost(self._cpu_total(way))))
            for way in self.problem.ways
        ]

    @cached_property
    def costs_runner(self) -> Runner:
        """It gives the fields of PIM's `OptionCost`, and then those of each way to use the CPU."""
        return self.runner_of([node for side in (self.pim, *self.cpu) for node in side])

    def runner_of(self, outputs: list[Node]) -> Runner:
        graph = self._graph
        if self._purpose != "batches":
            return Runner(outputs)
        return Runner(tabulated(graph, narrowed(graph, outputs, {}), self._codes))

    @cached_property
    def _codes(self) -> dict[Node, int]:
        """The last code of each category and flag. Other values of those are errors."""
        # Counts begin at 1. One that is too large for the device still has a time on the CPU.
        codes = {n: own for n, own in self.problem.costs.input_bounds.items() if own.least == 0}
        return small_inputs(
            {n: own for n, own in codes.items() if n.detail not in self.choices.values}
        )

    def complete(self, columns: Columns) -> Columns:
        """Stand in for the parameters that only other regions have."""
        return fill_other_regions(self.problem.nest, columns, self._all_outputs)

    @cached_property
    def _all_outputs(self) -> Node:
        return self._graph.added(self.runner.outputs)

    def chosen(self, columns: Columns, numbers: Floats) -> Columns:
        """Return workloads with PIM's configurations, and with the first where it cannot run."""
        values = self.choices.at(numbers.ravel().clip(0).astype(np.intp))
        return columns.extended(values | self.choices.derived(columns.arrays, self.given))

    def most_operations(self, columns: Columns) -> int:
        is_varied = self._count.constant is None
        return int(columns.arrays[OPERATIONS].max(initial=1)) if is_varied else self.operations

    def _new_pim_total(self, measure: Measure) -> Node:
        problem, apply, repeated = self.problem, self._graph.apply, self.problem.repeated_on_pim
        offloads = problem.state.offloads

        def entries_of(met: Node | Kept, left: Node | Kept) -> Entries:
            entries = problem.on_pim(measure, met, left)
            if self._count is self._graph.one or repeated.changing.keys().isdisjoint(
                inputs_of([offloads])
            ):
                return entries
            # The state may lead to an operation that the application keeps on the host.
            scores = [self._score(partial(problem.on_cpu, way=way), None) for way in problem.ways]
            on_host = self._least_of(scores, [problem.on_cpu(measure, way) for way in problem.ways])
            return entries._replace(
                work=apply("+", entries.work, apply("if", offloads, 0, on_host))
            )

        may_run = self._graph.all_of([offloads, problem.allows(self.given)])
        total = apply("if", may_run, repeated.total(self._count, entries_of), np.nan)
        if self._purpose == "winner only":
            return total
        small = {*self._codes, *map(self._graph.input, self.choices.values)}
        return by_coefficients(self._graph, total, problem.costs.input_bounds, small)

    def _cpu_total(self, way: str) -> Callable[[Measure], Node]:
        def total(measure: Measure) -> Node:
            # Data that no configuration can hold is not on the device.
            handing = self._graph.or_else(self._handing(measure), 0)
            return self._graph.apply("+", self._on_cpu(self.problem.on_cpu(measure, way)), handing)

        return total

    def _new_handing(self, measure: Measure) -> Node:
        """Return the total of letting the CPU have the data."""
        problem, repeated = self.problem, self.problem.repeated_on_cpu
        n_calls = problem.account.hand_back(problem.state.count_of)
        is_once = self._count is self._graph.one or repeated.vanishes_after_first(n_calls)
        return problem.hand_back(measure) if is_once else self._on_cpu(problem.hand_back(measure))

    def _on_cpu(self, cost: Node) -> Node:
        """Return the total of something that each operation on the CPU pays."""
        entries = Entries(self._graph.zero, cost, self._graph.zero)
        if cost not in self._totals:
            self._totals[cost] = self.problem.repeated_on_cpu.total(
                self._count, lambda *kept: entries
            )
        return self._totals[cost]

    @cached_property
    def _pim_choice(self) -> Node:
        return self._best(self._score(self._pim_total, None))

    @cached_property
    def _cpu_choice(self) -> Node:
        """Return the configuration that hands its data over to the CPU most cheaply."""
        problem = self.problem
        if problem.account.hand_back(problem.price(TIME)) is self._graph.zero:
            return self._graph.zero
        if self.problem.goal.minimise != "product":  # The CPU's own cost is the same in all.
            return self._best(self._score(self._handing, None))
        handing = self._handing(TIME)
        scores = [self._score(self._cpu_total(way), None) for way in problem.ways]
        can_hold = self._graph.apply("==", handing, handing)
        return self._best(self._graph.apply("if", can_hold, self._least_of(scores, scores), np.nan))

    @cached_property
    def _cpu_scores(self) -> list[Node]:
        scores = [self._score(self._cpu_total(way), None) for way in self.problem.ways]
        return self._at(self._cpu_choice, scores)

    def _of_best_way(self, values: list[Node]) -> Node:
        return self._least_of(self._cpu_scores, values)

    def _least_of(self, scores: list[Node], values: list[Node]) -> Node:
        """Return the value beside the first of the least scores that are defined."""
        graph, least, chosen = self._graph, scores[0], values[0]
        for score, value in zip(scores[1:], values[1:], strict=True):
            wins = graph.any_of([graph.apply("<", score, least), graph.apply("!=", least, least)])
            least, chosen = (
                graph.apply("if", wins, *pair) for pair in ((score, least), (value, chosen))
            )
        return chosen

    def _best(self, score: Node) -> Node:
        graph = self._graph
        if len(self.choices) == 1 or self.choices.values.keys().isdisjoint(inputs_of([score])):
            return graph.zero
        index = graph.new_index()
        term = self._at(index, [score])[0]
        if self._purpose == "batches":
            term = with_checks_lifted(graph, term, index)
        return graph.least(len(self.choices), index, term)

    def _at(self, number: Node, nodes: list[Node]) -> list[Node]:
        values: Mapping[str, Node] = self.choices.nodes(self.problem.nest, number, self.given)
        return self._graph.with_inputs(nodes, values)

    def _option_cost(self, total: Callable[[Measure], Node]) -> list[Node]:
        score, apply = self._score(total, None), self._graph.apply
        low, high = (self._score(total, level) for level in self.problem.levels)
        # A biased fit has residuals on one side only; the interval still holds the prediction.
        ends = apply("min", low, score), apply("max", high, score)
        return [total(TIME), total(ENERGY), score, *ends]

    def _score(self, total: Callable[[Measure], Node], level: float | None) -> Node:
        minimise = self.problem.goal.minimise
        if minimise != "product":
            return total(Measure(minimise == "energy", level))
        return self._graph.apply("*", total(Measure(False, level)), total(Measure(True, level)))
