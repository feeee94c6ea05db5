"""The behaviour model: an application's automaton, kept as a loop nest."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from pimfast._errors import InputError, suggest
from pimfast._files import StrPath
from pimfast._model.expression import Expression, names_in
from pimfast._model.formula import Formula


@dataclass(frozen=True)
class Call:
    """One SDK call. An argument's formula may use an earlier argument, as `call.NAME`."""

    name: str
    site: str = ""
    kernel: str = ""
    arguments: Mapping[str, Formula] = field(default_factory=dict)
    # Microseconds that a launch's kernel runs; a platform holds only the launch's overhead.
    kernel_time: Formula | None = None

    @property
    def label(self) -> str:
        return f"{self.name}.{self.kernel}" if self.kernel else self.name


@dataclass(frozen=True)
class Branch:
    """An exact guard is true or false. A fitted one is the probability of `then`."""

    guard: Formula
    then: "Block"
    otherwise: "Block" = ()


@dataclass(frozen=True)
class Loop:
    """`index` runs from 0 while it is below `count`.

    A fractional count is an expected one: its last iteration counts by that fraction.
    """

    index: str
    count: Formula
    body: "Block"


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
    # take the name of a parameter, which it then hides: n_dpus = dpus_in_ranks(n_ranks).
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

    def parameters_behind(self, names: set[str]) -> set[str]:
        """Return the parameters that these names stand for, through the definitions."""
        for name, definition in reversed(list(self.definitions.items())):
            if name in names:
                names = names - {name} | names_in(definition)
        return names & set(self.parameters)


@dataclass(frozen=True)
class BehaviourModel:
    """Which SDK calls an application makes for any workload. `pimfast.learn` makes one."""

    regions: Mapping[str, Region]
    # What training left uncertain, and which run would settle it.
    notes: tuple[str, ...] = ()

    def save(self, path: StrPath) -> None:
        from pimfast._model.saving import save_behaviour

        save_behaviour(self, path)

    def __repr__(self) -> str:
        return f"<BehaviourModel of {', '.join(self.regions)}>"


def select_region(app: BehaviourModel, name: str | None) -> Region:
    """Return the named region, or the only one."""
    if name is None and len(app.regions) == 1:
        return next(iter(app.regions.values()))
    if name is None:
        raise InputError(f"the model has several regions; name one of {', '.join(app.regions)}")
    if name not in app.regions:
        raise InputError(f"the model has no region {name!r}; {suggest(name, app.regions)}")
    return app.regions[name]


def steps_in(block: Block) -> Iterator[Step]:
    """Yield every step at any depth, in program order."""
    for step in block:
        yield step
        if isinstance(step, Branch):
            yield from steps_in((*step.then, *step.otherwise))
        elif isinstance(step, Loop):
            yield from steps_in(step.body)


def calls_in(block: Block) -> list[Call]:
    return [step for step in steps_in(block) if isinstance(step, Call)]


def with_calls(region: Region, change: Callable[[Call], Call]) -> Region:
    """Return the region with each call of its body changed."""

    def changed(step: Step) -> Step:
        match step:
            case Branch(guard, then, otherwise):
                return Branch(guard, tuple(map(changed, then)), tuple(map(changed, otherwise)))
            case Loop(index, count, body):
                return Loop(index, count, tuple(map(changed, body)))
        return change(step)

    before, repeated, after = (
        tuple(map(changed, block)) for block in (region.before, region.repeated, region.after)
    )
    return replace(region, before=before, repeated=repeated, after=after)


def formulas_in(block: Block) -> Iterator[Formula]:
    for step in steps_in(block):
        if isinstance(step, Call):
            yield from step.arguments.values()
            yield from [step.kernel_time] if step.kernel_time else []
        else:
            yield step.guard if isinstance(step, Branch) else step.count
