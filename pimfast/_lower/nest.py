"""A behaviour model's loop nest as graph nodes: each call with its path and its arguments."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce

from pimfast._api.description import FROM_DEVICE, Api
from pimfast._api.hardware import Hardware
from pimfast._columns.categories import checked_word
from pimfast._columns.workloads import REGION
from pimfast._errors import InputError
from pimfast._formula.expression import Expression, Number, Word
from pimfast._formula.formula import Formula
from pimfast._graph.graph import Graph, Node
from pimfast._graph.translate import Bindings, Lowered, Translator
from pimfast._io.checks import checked_count
from pimfast._lower.paths import Chance, Guard, Path, Repeat
from pimfast._model.behaviour import BehaviourModel, select_region
from pimfast._model.calls import call_arguments
from pimfast._model.regions import Block, Branch, Call, Loop, Region


@dataclass(frozen=True)
class Context:
    """A place in the nest: how it is reached, and the names that formulas see there."""

    region: Region
    path: Path
    scope: Bindings
    # The approximate guards and counts on the path.
    estimates: tuple[Formula, ...] = ()

    def entering(self, step: Guard | Chance | Repeat, formula: Formula) -> "Context":
        estimates = (*self.estimates, formula) if formula.approximate else self.estimates
        return replace(self, path=(*self.path, step), estimates=estimates)


@dataclass(frozen=True)
class PlacedCall:
    call: Call
    context: Context
    # The call's own arguments, and the sizes that they imply.
    arguments: Mapping[str, Lowered]

    @property
    def where(self) -> str:
        return self.call.where


class Nest:
    def __init__(
        self,
        app: BehaviourModel,
        machine: Hardware,
        region: str | None = None,
        repetitions: int = 1,
    ) -> None:
        repetitions = checked_count("repetitions", repetitions, least=0)
        self.app: BehaviourModel = app
        self.api: Api = machine.api
        self.chosen_region: str | None = region
        self.graph: Graph = Graph()
        self.translator: Translator = Translator(self.graph, machine)
        self.machine: Hardware = machine
        self.repetitions: int = repetitions
        regions = list(app.regions.values()) if region is None else [select_region(app, region)]
        # The sorted words of every parameter that training logged; a number has none.
        self.categories: dict[str, tuple[str, ...]] = _categories(regions)
        codes = {name: code for code, name in enumerate(self.categories[REGION])}
        self.regions: dict[str, Context] = {
            region.name: self._enter(region, codes[region.name] if len(regions) > 1 else None)
            for region in regions
        }
        self.setup: list[PlacedCall] = []
        self.body: list[PlacedCall] = []
        self.teardown: list[PlacedCall] = []
        for context in self.regions.values():
            self._add_region(context)

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle the recipe, since a graph is too deep to pickle and quick to build again."""
        return Nest, (self.app, self.machine, self.chosen_region, self.repetitions)

    @property
    def has_host_times(self) -> bool:
        """Whether the model has the time of the host's own code."""
        return any(placed.call.host_times for placed in self.body)

    @property
    def launches(self) -> list[PlacedCall]:
        return [placed for placed in self.body if placed.call.name == self.api.calls.launch]

    @property
    def transfers(self) -> list[PlacedCall]:
        return [placed for placed in self.body if self.api.arguments.unit_bytes in placed.arguments]

    def is_read(self, placed: PlacedCall) -> bool:
        directions = placed.arguments.get(self.api.arguments.direction)
        is_from_device = isinstance(directions, Mapping) and FROM_DEVICE in directions
        return is_from_device or placed.call.name in self.api.calls.towards_host

    def set_size(self, width: str) -> Node | None:
        """Return the units or groups of the largest set, if the model says."""
        calls = [*self.setup, *self.body]
        allocations = [placed for placed in calls if placed.call.name in self.api.calls.acquire]
        # Where a loop decides the size of the set, the workload gives the largest.
        sizes = dict.fromkeys(
            size
            for placed in allocations or calls
            for own in [placed.arguments.get(width)]
            for size in [placed.context.scope.get(width) if own is None or _varies(own) else own]
            if isinstance(size, Node) and not size.loops
        )
        return reduce(lambda a, b: self.graph.apply("max", a, b), sizes) if sizes else None

    def number(self, formula: Formula, context: Context) -> Node:
        return self.translator.number(formula.expression, context.scope)

    def region_of(self, workload: Mapping[str, object]) -> Region:
        if len(self.regions) == 1:
            return next(iter(self.regions.values())).region
        if REGION not in workload:
            raise InputError(f"the workload lacks {REGION}; name one of {', '.join(self.regions)}")
        return self.regions[checked_word(REGION, workload[REGION], self.categories[REGION])].region

    def _enter(self, region: Region, code: int | None) -> Context:
        """Return a region's outermost context. `code` tells it from the model's others."""
        scope = {
            name: self.translator.input(name, self.categories[name]) for name in region.parameters
        }
        scope = self._defining(region.definitions, scope)
        if code is None:
            return Context(region, (), scope)
        is_chosen = self.graph.apply("==", self.graph.input(REGION), code)
        return Context(region, (Guard(is_chosen),), scope)

    def _defining(
        self, definitions: Mapping[str, Expression], scope: dict[str, Lowered]
    ) -> dict[str, Lowered]:
        for name, expression in definitions.items():
            scope[name] = self.translator.value(expression, scope)
        return scope

    def _add_region(self, context: Context) -> None:
        region = context.region
        repeat = Repeat(self.graph.new_index(), self.graph.constant(self.repetitions))
        repeated = (
            context if self.repetitions == 1 else replace(context, path=(*context.path, repeat))
        )
        self.setup += self._place(region.setup, context)
        self.body += self._place(region.before, context)
        self.body += self._place(region.repeated, repeated)
        self.body += self._place(region.after, context)
        self.teardown += self._place(region.teardown, context)

    def _place(self, block: Block, context: Context) -> Iterator[PlacedCall]:
        for step in block:
            match step:
                case Call():
                    yield self._place_call(step, context)
                case Branch(guard, then, otherwise):
                    for side, entry in zip(
                        (then, otherwise), self._sides(guard, context), strict=True
                    ):
                        yield from self._place(side, context.entering(entry, guard))
                case Loop(name, count, body):
                    index = self.graph.new_index()
                    repeat = Repeat(
                        index, self.translator.number(step.expected_iterations, context.scope)
                    )
                    inside = context.entering(repeat, count)
                    scope = self._defining(step.definitions, {**context.scope, name: repeat.index})
                    yield from self._place(body, replace(inside, scope=scope))

    def _sides(self, guard: Formula, context: Context) -> tuple[Guard | Chance, Guard | Chance]:
        apply, truth = self.graph.apply, self.number(guard, context)
        if not guard.approximate:
            return Guard(apply("!=", truth, 0)), Guard(apply("!=", truth, 0), holds=False)
        probability = apply("min", 1, apply("max", 0, truth))
        return Chance(probability), Chance(apply("-", 1, probability))

    def _place_call(self, call: Call, context: Context) -> PlacedCall:
        scope, arguments = dict(context.scope), {}
        for name, formula in call.arguments.items():
            value = self.translator.value(formula.expression, scope)
            if formula.approximate and isinstance(value, Node):
                value = self.graph.apply("max", 0, value)
            arguments[name] = scope[f"call.{name}"] = value
        for name, formula in call.counts.items():
            scope[f"call.{name}"] = self.translator.number(formula.expression, scope)
        arguments = call_arguments(
            self.api, context.region, context.scope, arguments, self.translator.value
        )
        traits = {name: self.graph.constant(value) for name, value in call.traits.items()}
        assumed = {
            name: self.translator.value(Word(v) if isinstance(v, str) else Number(v), {})
            for name, v in self.api.queue_rule_of(call.name).assumes.items()
        }
        return PlacedCall(call, replace(context, scope=scope), {**assumed, **traits, **arguments})


def _varies(value: Lowered) -> bool:
    return isinstance(value, Node) and bool(value.loops)


def _categories(regions: list[Region]) -> dict[str, tuple[str, ...]]:
    words: dict[str, set[str]] = {}
    for region in regions:
        for name, parameter in region.parameters.items():
            is_mixed = name in words and bool(words[name]) != bool(parameter.categories)
            if is_mixed or (name == REGION and len(regions) > 1):
                raise InputError(
                    f"the parameter {name} means different things in the model's regions; "
                    "predict one region at a time, by naming it"
                )
            words.setdefault(name, set()).update(parameter.categories)
    if REGION not in words:
        words[REGION] = {region.name for region in regions}
    return {name: tuple(sorted(known)) for name, known in words.items()}
