"""A region of an application: its automaton, kept as a loop nest."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, count, islice
from typing import Any, ClassVar, Literal, Self, cast

from pimfast._api.hardware import Hardware
from pimfast._formula.expression import Expression, apply, names_in, subexpressions, substitute
from pimfast._formula.formula import Formula, exact
from pimfast._io.types import Value

# Where the host's own code runs: since the previous call, after the last one, or as a callback.
BEFORE, AFTER, CALLBACK = "before", "after", "callback"
HOST_CODE = BEFORE, AFTER, CALLBACK
_LONGEST_WRITTEN_OUT = 2000


@dataclass(frozen=True)
class Call:
    """One SDK call. An argument's formula may use an earlier argument, as `call.NAME`."""

    name: str
    site: str = ""
    kernel: str = ""
    arguments: Mapping[str, Formula] = field(default_factory=dict)
    # Microseconds that a launch's kernel runs; a platform holds only the launch's overhead.
    kernel_time: Formula | None = None
    # What changes its cost but not what it does, as a mean over the traced calls.
    traits: Mapping[str, float] = field(default_factory=dict)
    # How far into its memory a transfer reaches, at most, in all the times that a run makes it.
    end_B: Formula | None = None
    # What a launch's kernel does on its slowest unit. `kernel_time` uses them as `call.NAME`.
    counts: Mapping[str, Formula] = field(default_factory=dict)
    # Microseconds of the application's own code, for some of the `HOST_CODE`.
    host_times: Mapping[str, Formula] = field(default_factory=dict)

    @property
    def label(self) -> str:
        return f"{self.name}.{self.kernel}" if self.kernel else self.name

    @property
    def where(self) -> str:
        return f"{self.label} @ {self.site}" if self.site else self.label


class Control:
    """A step that holds other steps, and decides by one formula how often they run.

    Code that only goes through the nest uses these members, and so needs no list of the kinds.
    """

    # What the deciding formula is called, and the fields that hold the inner steps.
    role: ClassVar[Literal["guard", "count"]]
    block_names: ClassVar[tuple[str, ...]]

    @property
    def formula(self) -> Formula:
        return cast(Formula, getattr(self, self.role))

    @property
    def blocks(self) -> tuple["Block", ...]:
        return tuple(getattr(self, name) for name in self.block_names)

    @property
    def variables(self) -> tuple[str, ...]:
        """The names that it defines for the formulas within it."""
        return ()

    def with_blocks(self, change: Callable[["Block"], "Block"]) -> Self:
        changed = {name: change(getattr(self, name)) for name in self.block_names}
        return cast(Self, replace(cast(Any, self), **changed))


@dataclass(frozen=True)
class Branch(Control):
    """A choice between two blocks. A fitted guard is the probability of `then`."""

    guard: Formula
    then: "Block"
    otherwise: "Block" = ()

    role = "guard"
    block_names = ("then", "otherwise")

    @property
    def is_taken(self) -> Expression:
        """The condition of one run, in which an uncertain branch takes its likelier side."""
        if self.guard.approximate:
            return apply(">=", self.guard.expression, 0.5)
        return apply("!=", self.guard.expression, 0)


@dataclass(frozen=True)
class Loop(Control):
    """A block that is repeated, with `index` running from 0 while it is below `count`."""

    index: str
    count: Formula
    body: "Block"
    # Named values that change with the index, each over what is known here and those before it.
    definitions: Mapping[str, Expression] = field(default_factory=dict)

    role = "count"
    block_names = ("body",)

    @property
    def variables(self) -> tuple[str, ...]:
        return (self.index, *self.definitions)

    @property
    def expected_iterations(self) -> Expression:
        """The iterations that totals count. An estimate is a mean, so it keeps its fraction."""
        count = apply("max", 0, self.count.expression)
        return count if self.count.approximate else apply("ceil", count)

    @property
    def iterations(self) -> Expression:
        """The whole number of iterations that one run makes."""
        return apply("max", 0, apply("ceil", value_in_one_run(self.count)))


def index_names() -> Iterator[str]:
    """Yield the names that loops take for their indices, from the outermost inwards."""
    return chain("ijklmn", (f"i{number}" for number in count(7)))


def value_in_one_run(formula: Formula) -> Expression:
    """Round an estimated count to the nearest whole number, and halves up."""
    if formula.approximate:
        return apply("floor", apply("+", formula.expression, 0.5))
    return formula.expression


Step = Call | Branch | Loop
Block = tuple[Step, ...]


@dataclass(frozen=True)
class Parameter:
    """The values that a workload parameter took in training: sorted words, or a range."""

    categories: tuple[str, ...] = ()
    low: float = 0
    high: float = 0

    @property
    def extremes(self) -> tuple[str, ...] | tuple[float, float]:
        return self.categories or (self.low, self.high)


def is_flag(name: str, parameter: Parameter) -> bool:
    """Tell whether a parameter is a truth value, which is 0 or 1."""
    return name.startswith("b_") and {parameter.low, parameter.high} <= {0, 1}


@dataclass(frozen=True)
class Region:
    """One kind of run or operation: `before`, then `repeated` for each repetition, then `after`."""

    name: str
    # Every parameter that training logged, whether or not a formula uses it.
    parameters: Mapping[str, Parameter]
    before: Block = ()
    repeated: Block = ()
    after: Block = ()
    # Named values for the formulas, each over the parameters and earlier definitions. One may
    # take the name of a parameter, which it then hides.
    definitions: Mapping[str, Expression] = field(default_factory=dict)
    # Calls outside regions, over the first and the last workload of a sequence.
    setup: Block = ()
    teardown: Block = ()
    # A state parameter's value in the following region; `unknown` where it is not determined.
    next_state: Mapping[str, Formula] = field(default_factory=dict)
    # Microseconds of each way to do the same work on the CPU.
    cpu_times: Mapping[str, Formula] = field(default_factory=dict)

    @property
    def body(self) -> Block:
        return (*self.before, *self.repeated, *self.after)

    @property
    def all_steps(self) -> Block:
        return (*self.setup, *self.body, *self.teardown)

    def parameters_of(self, block: Block) -> set[str]:
        """Return the parameters that the formulas of a block need."""
        return self.parameters_behind({name for f in formulas_in(block) for name in f.names})

    def parameters_behind(self, names: set[str], loops: Sequence[Loop] = ()) -> set[str]:
        """Return the parameters that these names stand for, within these loops."""
        for definitions in (*(loop.definitions for loop in reversed(loops)), self.definitions):
            for name, definition in reversed(list(definitions.items())):
                if name in names:
                    names = names - {name} | names_in(definition)
        return names & set(self.parameters)

    def in_parameters(
        self, expression: Expression, loops: Sequence[Loop] = (), keeping: Container[str] = ()
    ) -> Expression:
        """Write out the definitions that an expression uses, also those of the loops around it."""
        for definitions in (*(loop.definitions for loop in reversed(loops)), self.definitions):
            for name, definition in reversed(list(definitions.items())):
                if name not in keeping and name in names_in(expression) and _is_short(expression):
                    expression = substitute(expression, {name: definition})
        return expression

    def defined(self, workload: Mapping[str, Value], machine: Hardware) -> dict[str, Value]:
        """Return the workload together with those of the definitions that it determines."""
        scope = dict(workload)
        for name, expression in self.definitions.items():
            if names_in(expression) <= scope.keys():
                scope[name] = machine.value_of(expression, scope)
        return scope


def _is_short(expression: Expression) -> bool:
    """Definitions that use one another twice can make a formula of any length."""
    return next(islice(subexpressions(expression), _LONGEST_WRITTEN_OUT, None), None) is None


def nested_steps(
    block: Block, around: tuple[Control, ...] = ()
) -> Iterator[tuple[Step, tuple[Control, ...]]]:
    """Yield every step at any depth, in program order, with the steps around it."""
    for step in block:
        yield step, around
        if isinstance(step, Control):
            for inner in step.blocks:
                yield from nested_steps(inner, (*around, step))


def calls_in(block: Block) -> list[Call]:
    return [step for step, _ in nested_steps(block) if isinstance(step, Call)]


def controls_in(block: Block) -> list[Control]:
    return [step for step, _ in nested_steps(block) if isinstance(step, Control)]


def with_calls(region: Region, change: Callable[[Call], Call], *, outside: bool = False) -> Region:
    """Return the region with each call changed: of its body, or also `outside` it."""

    def changed(block: Block) -> Block:
        return tuple(change(s) if isinstance(s, Call) else s.with_blocks(changed) for s in block)

    parts = ("before", "repeated", "after", *(("setup", "teardown") if outside else ()))
    blocks: dict[str, Any] = {part: changed(getattr(region, part)) for part in parts}
    return replace(region, **blocks)


def only_calls(block: Block, is_kept: Callable[[Call], bool]) -> Block:
    """Drop the other calls, and the loops and branches that are left without any."""
    return tuple(
        step if isinstance(step, Call) else step.with_blocks(lambda b: only_calls(b, is_kept))
        for step in block
        if any(map(is_kept, calls_in((step,))))
    )


def formulas_in(block: Block) -> Iterator[Formula]:
    for step, _ in nested_steps(block):
        if isinstance(step, Call):
            for formulas in (step.arguments, step.counts, step.host_times):
                yield from formulas.values()
            yield from filter(None, (step.kernel_time, step.end_B))
        else:
            yield step.formula
            yield from map(exact, step.definitions.values() if isinstance(step, Loop) else ())


def counts_of_steps(region: Region) -> set[str]:
    """Return the parameters that some loop's count uses, and no call's arguments."""
    counting, sizing = set[str](), set[str]()
    for step, around in nested_steps(region.body):
        if isinstance(step, Loop):
            counting |= region.parameters_behind(set(step.count.names), loops_among(around))
        elif isinstance(step, Call):
            names = {name for formula in step.arguments.values() for name in formula.names}
            sizing |= region.parameters_behind(names, loops_among(around))
    return counting - sizing


def loops_among(steps: Sequence[Step | Control]) -> tuple[Loop, ...]:
    return tuple(step for step in steps if isinstance(step, Loop))
