"""A behaviour model completed with kernel and CPU times, and what its calls then cost."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

from pimfast._api.description import Api
from pimfast._columns.categories import check_words_in
from pimfast._columns.workloads import REGION
from pimfast._errors import InputError, suggest
from pimfast._formula.formula import Formula
from pimfast._formula.tree import tree_categories
from pimfast._graph.graph import Graph, Node
from pimfast._io.frames import as_array
from pimfast._io.units import LATENCY
from pimfast._limits import MAX_EXACT_INTEGER
from pimfast._lower.costs import Costs, Departure
from pimfast._lower.nest import Nest, PlacedCall
from pimfast._model.calls import NO_BOUND, informative_widths
from pimfast._model.regions import Call, Parameter, Region, calls_in, with_calls
from pimfast._place.times import Times, cpu_formulas, kernel_formulas
from pimfast._predict.lowered import LoweredModel

_LONGEST_TIME_US = 1e100
# Callers ask many questions with the same times, and lowering takes far longer than answering.
_MOST_KEPT_TIMES, _MOST_KEPT_PARTS = 8, 256
_LATEST = WeakKeyDictionary[LoweredModel, list[tuple[object, "OffloadCosts"]]]()

Made = TypeVar("Made")


@dataclass(frozen=True)
class OffloadCosts(Costs):
    # Whether the device is held already, so that getting and freeing it costs nothing.
    allocated: bool = False
    # Whether a kernel time is that of a whole operation, and so is shared among its launches.
    kernel_is_total: bool = False

    def kept(self, key: Hashable, make: Callable[[], Made]) -> Made:
        """Return something that was lowered from these costs, and make it only if it is new."""
        if (found := self._kept.get(key)) is None:
            if len(self._kept) >= _MOST_KEPT_PARTS:
                self._kept.clear()
            found = self._kept[key] = make()
        return cast(Made, found)

    @cached_property
    def _kept(self) -> dict[Hashable, object]:
        return {}

    @cached_property
    def _launches_in_turn(self) -> Node:
        """The number of launches. Those side by side count once, as a total holds their overlap."""
        graph, launch = self.nest.graph, self.nest.api.calls.launch
        return self.elapsed(self.nest.body, lambda p: graph.constant(p.call.name == launch))

    @cached_property
    def ways(self) -> tuple[str, ...]:
        """The names of the ways to use the CPU."""
        regions = [context.region for context in self.nest.regions.values()]
        if ways := tuple(dict.fromkeys(way for region in regions for way in region.cpu_times)):
            return ways
        raise InputError(
            "the model has no CPU time to compare with; give cpu a formula in microseconds, such "
            "as 0.002 * n_elements, or a CSV file of measurements"
        )

    def is_waived(self, placed: PlacedCall) -> bool:
        waived = (*self.nest.setup, *self.account.holding, *self.nest.teardown)
        return self.allocated and any(placed is other for other in waived)

    def of_call(self, placed: PlacedCall, level: float | None = None) -> Node:
        return self.nest.graph.zero if self.is_waived(placed) else super().of_call(placed, level)

    def of_kernel(self, placed: PlacedCall, level: float | None = None) -> Node:
        graph, time = self.nest.graph, super().of_kernel(placed, level)
        is_missing = placed.call.name == self.nest.api.calls.launch and not placed.call.kernel_time
        if is_missing and self.metric == LATENCY and level is not None and level > 0.5:
            # A kernel whose time nobody knows may take any time, so the device cannot win clearly.
            return graph.constant(NO_BOUND)
        if time is graph.zero:
            return time
        time = checked_time(graph, time)
        if not self.kernel_is_total:
            return time
        return graph.apply("*", time, graph.apply("/", 1, self._launches_in_turn))

    def scheduled_at(self, placed: PlacedCall, level: float | None) -> PlacedCall:
        # The total of an operation's kernels holds their overlap already.
        return placed if self.kernel_is_total else super().scheduled_at(placed, level)

    def departures(self, placed: PlacedCall) -> Iterator[Departure]:
        return iter(()) if self.is_waived(placed) else super().departures(placed)


def checked_time(graph: Graph, time: Node) -> Node:
    """Make a time NaN where it is negative, as a user's formula may be."""
    return graph.apply("check_size", time, time, _LONGEST_TIME_US)


def offload_costs(
    model: LoweredModel, given: Mapping[str, Any], cpu: Times, kernel: Times, allocated: bool
) -> OffloadCosts:
    """Lower the model with the user's times. `given` may have parameters that only those know."""
    costs, nest, api = model.costs, model.nest, model.nest.api
    if nest.repetitions != 1:
        raise InputError("the predictor has repetitions; leave them out, and give operations")
    regions = [_with_set_sizes(context.region, model) for context in nest.regions.values()]
    known = {name for region in regions for name in _informative_names(api, region)}
    usable = {
        name: nest.categories.get(name, ())
        for name in known | (given.keys() - nest.categories.keys())
    }
    cpu_times, kernels = (
        cpu_formulas(cpu, usable, nest.machine),
        kernel_formulas(kernel, usable, nest.machine),
    )
    _check_kernel_names(api, kernels, regions)
    formulas = [*cpu_times.values(), *kernels.values()]
    for formula in formulas:
        if formula.origin == "given":
            check_words_in(formula.expression, nest.categories)
    extra = _extra_parameters(formulas, given, {*known, *nest.categories})
    named = given.get(REGION) if len(regions) > 1 else None
    region_name = named if isinstance(named, str) else None
    key = [*cpu_times.items()], kernels, extra, region_name, allocated
    latest = _LATEST.get(model, [])
    if known_costs := next((own for other, own in latest if other == key), None):
        return known_costs
    completed = {
        region.name: replace(
            with_calls(region, partial(_with_kernel, api, kernels)),
            parameters={**region.parameters, **extra},
            cpu_times=cpu_times or region.cpu_times,
        )
        for region in regions
    }
    whole = Nest(replace(nest.app, regions=completed), nest.machine, region_name)
    found = OffloadCosts(whole, costs.platform, allocated=allocated, kernel_is_total="" in kernels)
    _LATEST[model] = [(key, found), *latest][:_MOST_KEPT_TIMES]
    return found


def _with_set_sizes(region: Region, model: LoweredModel) -> Region:
    """Let formulas use both sizes of the set, whichever of them the model takes."""
    api = model.nest.api
    taken = [name for name in api.arguments.widths if name in model.parameters]
    if len(api.arguments.widths) != 2 or len(taken) != 1 or taken[0] not in region.parameters:
        return region
    definitions = dict(region.definitions)
    definitions.setdefault(*api.other_width(taken[0]))
    return replace(region, definitions=definitions)


def _informative_names(api: Api, region: Region) -> set[str]:
    others = {*region.parameters, *region.definitions}.difference(api.arguments.widths)
    return others.union(informative_widths(api, region))


def _extra_parameters(
    formulas: list[Formula], given: Mapping[str, Any], known: set[str]
) -> dict[str, Parameter]:
    """Return the parameters that the times have and the traces lack."""
    extra = {}
    for formula in formulas:
        words = tree_categories(formula.tree)
        for name in sorted({*formula.names, *formula.ranges, *words} - known):
            if name not in given:
                raise InputError(
                    f"a kernel or CPU time needs {name!r}, which the workload lacks; "
                    f"add it, or {suggest(name, {*known, *given})}"
                )
            values = (
                ()
                if isinstance(given[name], range)
                else as_array(name, given[name]).ravel().tolist()
            )
            own = {value for value in values if isinstance(value, str)}
            categories = tuple(sorted(own | words.get(name, set())))
            extra[name] = Parameter(categories, 0, 0 if categories else MAX_EXACT_INTEGER)
    return extra


def _check_kernel_names(api: Api, kernels: Mapping[str, Formula], regions: list[Region]) -> None:
    launched = {
        c.kernel for region in regions for c in calls_in(region.body) if c.name == api.calls.launch
    }
    if kernels and not launched:
        raise InputError("the model launches no kernel; leave the kernel time out")
    if "" in kernels and len(kernels) > 1:
        raise InputError("kernel times come with and without a name; name them all, or give one")
    if unknown := kernels.keys() - launched - {""}:
        name = min(unknown)
        raise InputError(f"the model has no kernel {name!r}; {suggest(name, launched - {''})}")


def _with_kernel(api: Api, kernels: Mapping[str, Formula], call: Call) -> Call:
    time = kernels.get(call.kernel) or kernels.get("")
    return (
        replace(call, kernel_time=time, counts={})
        if time and call.name == api.calls.launch
        else call
    )
