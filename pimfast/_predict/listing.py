"""Predicted calls, written in the trace format."""

import math
from collections.abc import Container, Iterator, Mapping
from functools import cache, cached_property, lru_cache

from pimfast._errors import InputError, warn
from pimfast._formula.formula import exact
from pimfast._io.checks import checked_text
from pimfast._io.types import Value
from pimfast._io.units import LATENCY
from pimfast._lower.account import Account
from pimfast._lower.costs import Costs
from pimfast._lower.nest import Nest
from pimfast._model.calls import call_arguments, numeric_cost, platform_scope
from pimfast._model.made_calls import unroll
from pimfast._model.platform import Platform, cost_formula
from pimfast._model.regions import Block, Region
from pimfast._model.workloads import Columns, Workload, Workloads
from pimfast._parse.lines import call_field, marker_line, pairs_field
from pimfast._predict.lowered import LoweredModel
from pimfast._predict.sequence import SequenceCost, with_kept

_CACHED_LINES = 65536
_LEFT_OUT = math.nan
_Pairs = tuple[tuple[str, Value], ...]


class TraceWriter:
    """Launches show their overhead only, as in a platform. A call that it lacks has no cost."""

    def __init__(self, nest: Nest, platform: Platform, metric: str = LATENCY) -> None:
        self._nest, self._platform, self._metric = nest, platform, checked_text("metric", metric)
        self._call_line = lru_cache(_CACHED_LINES)(self._format_call)

    def read(self, workloads: Workloads, common: Workload | None) -> tuple[Columns, list[str]]:
        """Return the workloads, and for each why the machine cannot hold it, if that is so."""
        nest = self._nest
        names = {placed.call.name for placed in (*nest.setup, *nest.body)}
        costs = dict.fromkeys([LATENCY, *self._platform.costs], dict.fromkeys(names, exact(0)))
        model = LoweredModel(Costs(nest, Platform("free", costs, api=nest.api)))
        columns = model.columns(workloads, common)
        return columns, list(model.caveats.refusals(columns).ravel())

    def sequence_lines(self, sequence: SequenceCost) -> Iterator[str]:
        """Yield the lines of consecutive operations, with the calls that they share made once."""
        not_made = cache(Account(self._nest).not_made)
        for workload, met, left in with_kept(sequence):
            shared = {id(placed.call) for placed in not_made(met, left)}
            yield from self.lines(workload, checked=True, shared=shared)

    def lines(
        self, workload: Mapping[str, Value], *, checked: bool = False, shared: Container[int] = ()
    ) -> Iterator[str]:
        """Yield the lines of one region, without the calls whose `id` is in `shared`.

        A `checked` workload lacks nothing that matters.
        """
        region = self._nest.region_of(workload)
        workload = {
            n: value for n, value in workload.items() if n in region.parameters and value == value
        }
        missing = sorted(region.parameters_of(region.body) - workload.keys())
        if missing and not checked:
            raise InputError(f"the workload lacks {', '.join(missing)}; add it")
        opening, repeating, closing = (
            marker_line(mark, region.name, workload) for mark in ("[>>]", "[--]", "[<<]")
        )
        workload |= {name: region.parameters[name].extremes[0] for name in missing}
        yield opening
        yield from self._block_lines(region, workload, region.before, shared)
        needs_marks = region.before or region.after or self._nest.repetitions > 1
        for _ in range(self._nest.repetitions if region.repeated else 0):
            if needs_marks:
                yield repeating
            yield from self._block_lines(region, workload, region.repeated, shared)
        yield from self._block_lines(region, workload, region.after, shared)
        yield closing

    def _block_lines(
        self, region: Region, workload: Mapping[str, Value], block: Block, shared: Container[int]
    ) -> Iterator[str]:
        machine = self._nest.machine
        scope = region.defined(workload, machine)
        # A parameter that the workload leaves out must not pass for one that the traces lack.
        scope = dict.fromkeys(region.parameters, _LEFT_OUT) | scope
        relevant = tuple(pair for pair in scope.items() if pair[0] in self._relevant_names)
        for made in unroll(region, workload, machine, block):
            if id(call := made.call) in shared:
                continue
            yield self._call_line(
                region.name,
                call.name,
                call_field(call.name, call.kernel, call.site),
                relevant,
                tuple({**made.arguments, **call.traits}.items()),
            )

    @cached_property
    def _relevant_names(self) -> set[str]:
        """The parameters that a cost may depend on. Others would only spoil the cache of lines."""
        formulas = self._platform.costs.get(self._metric, {}).values()
        return {*self._nest.api.arguments.widths}.union(*(formula.names for formula in formulas))

    def _format_call(
        self, region: str, call: str, where: str, scope: _Pairs, logged: _Pairs
    ) -> str:
        try:
            cost = self._cost(self._nest.regions[region].region, call, dict(scope), dict(logged))
            measured = f" {self._metric}={cost:.3f}"
        except InputError as error:
            warn(f"some calls are listed without a cost: {error}")
            measured = ""
        return f"[::] {where} | {pairs_field(dict(logged))} |{measured}"

    def _cost(
        self, region: Region, call: str, scope: dict[str, Value], logged: dict[str, Value]
    ) -> float:
        api, machine = self._nest.api, self._nest.machine
        formula = cost_formula(self._platform, call, self._metric)
        arguments = call_arguments(api, region, scope, logged, machine.value_of)
        seen = platform_scope(api, region, scope, arguments)
        if left_out := sorted(name for name in formula.names if seen.get(name) is _LEFT_OUT):
            raise InputError(f"the workload lacks {', '.join(left_out)}; add it")
        return float(numeric_cost(machine, formula, seen, call).item())
