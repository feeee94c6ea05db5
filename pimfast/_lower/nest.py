"""A behaviour model's loop nest as graph nodes: each call with its path and its arguments."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from numbers import Integral

from pimfast._errors import InputError
from pimfast._lower.graph import Graph, Node
from pimfast._lower.paths import Chance, Guard, Path, Repeat
from pimfast._lower.translate import Scope, Translator, Value
from pimfast._model.behaviour import (
    BehaviourModel,
    Block,
    Branch,
    Call,
    Loop,
    Region,
    select_region,
)
from pimfast._model.calls import implied_arguments
from pimfast._model.formula import Formula
from pimfast._model.machine import Machine

# The workload parameter that says which region runs, if a model has several.
REGION = "region"


@dataclass(frozen=True)
class Context:
    """A place in the nest: how it is reached, and the names that formulas see there."""

    region: Region
    path: Path
    scope: Scope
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
    arguments: Mapping[str, Value]

    @property
    def where(self) -> str:
        return f"{self.call.label} @ {self.call.site}" if self.call.site else self.call.label


class Nest:
    def __init__(
        self, app: BehaviourModel, machine: Machine, region: str | None = None, repetitions: int = 1
    ) -> None:
        if not isinstance(repetitions, Integral) or repetitions < 0:
            raise InputError(f"repetitions is {repetitions!r}; give a whole number of at least 0")
        self.graph: Graph = Graph()
        self.translator: Translator = Translator(self.graph, machine)
        self.machine: Machine = machine
        self.repetitions: int = repetitions
        regions = list(app.regions.values()) if region is None else [select_region(app, region)]
        # The sorted words of every parameter that training logged; a number has none.
        self.categories: dict[str, tuple[str, ...]] = _categories(regions)
        self.regions: dict[str, Context] = {
            region.name: self._enter(region, len(regions) > 1) for region in regions
        }
        self.setup: list[PlacedCall] = []
        self.body: list[PlacedCall] = []
        self.teardown: list[PlacedCall] = []
        for context in self.regions.values():
            self._add_region(context)

    def number(self, formula: Formula, context: Context) -> Node:
        return self.translator.number(formula.expression, context.scope)

    def region_of(self, workload: Mapping[str, object]) -> Region:
        if len(self.regions) == 1:
            return next(iter(self.regions.values())).region
        if REGION not in workload:
            raise InputError(f"the workload lacks {REGION}; name one of {', '.join(self.regions)}")
        return self.regions[str(workload[REGION])].region

    def _enter(self, region: Region, one_of_several: bool) -> Context:
        inputs = {
            name: self.translator.input(name, words) for name, words in self.categories.items()
        }
        scope = {name: inputs[name] for name in region.parameters}
        for name, expression in region.definitions.items():
            scope[name] = self.translator.value(expression, scope)
        if not one_of_several:
            return Context(region, (), scope)
        code = self.categories[REGION].index(region.name)
        return Context(
            region, (Guard(self.graph.apply("==", self.graph.input(REGION), code)),), scope
        )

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
                    repeat = Repeat(self.graph.new_index(), self._count(count, context))
                    inside = context.entering(repeat, count)
                    scope = {**context.scope, name: repeat.index}
                    yield from self._place(body, replace(inside, scope=scope))

    def _sides(self, guard: Formula, context: Context) -> tuple[Guard | Chance, Guard | Chance]:
        apply, truth = self.graph.apply, self.number(guard, context)
        if not guard.approximate:
            return Guard(apply("!=", truth, 0)), Guard(apply("!=", truth, 0), holds=False)
        probability = apply("min", 1, apply("max", 0, truth))
        return Chance(probability), Chance(apply("-", 1, probability))

    def _count(self, formula: Formula, context: Context) -> Node:
        count = self.graph.apply("max", 0, self.number(formula, context))
        return count if formula.approximate else self.graph.apply("ceil", count)

    def _place_call(self, call: Call, context: Context) -> PlacedCall:
        scope, arguments = dict(context.scope), {}
        for name, formula in call.arguments.items():
            value = self.translator.value(formula.expression, scope)
            if formula.approximate and isinstance(value, Node):
                value = self.graph.apply("max", 0, value)
            arguments[name] = scope[f"call.{name}"] = value
        if not arguments.keys() & {"n_dpus", "n_ranks", "payload_B"}:
            arguments |= _workload_set(context)
        for name, expression in implied_arguments(arguments).items():
            arguments[name] = self.translator.value(expression, arguments)
        return PlacedCall(call, replace(context, scope=scope), arguments)


def _workload_set(context: Context) -> dict[str, Value]:
    """A call that did not log the size of its set acts on that of the workload."""
    region = context.region
    for name in ("n_dpus", "n_ranks"):
        if name in region.definitions or (
            name in region.parameters and region.parameters[name].high
        ):
            return {name: context.scope[name]}
    return {}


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
