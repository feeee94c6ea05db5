"""Predicted calls, written in the trace format."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache

from pimfast._errors import InputError, warn
from pimfast._escaping import printable
from pimfast._evaluate.columns import Columns
from pimfast._evaluate.runner import Runner
from pimfast._lower.costs import Costs
from pimfast._lower.nest import Nest
from pimfast._model.behaviour import Block, Region, formulas_in
from pimfast._model.calls import LATENCY
from pimfast._model.formula import exact
from pimfast._model.platform import Platform
from pimfast._model.unroll import Value, unroll
from pimfast._predict.caveats import Caveats
from pimfast._predict.regions import fill_other_regions

_CACHED_LINES = 65536


class TraceWriter:
    """Launches show their overhead only, as in a platform."""

    def __init__(self, nest: Nest, platform: Platform, metric: str = LATENCY) -> None:
        self._nest, self._platform, self._metric = nest, platform, metric
        self._call_line = lru_cache(_CACHED_LINES)(self._format_call)

    def refusals(self, columns: Columns) -> list[str]:
        """Say why the machine cannot hold each workload; this needs no call's cost."""
        calls = [*self._nest.setup, *self._nest.body]
        free = Platform("free", {LATENCY: {placed.call.name: exact(0) for placed in calls}})
        costs = Costs(self._nest, free)
        total = costs.region_total()
        columns = fill_other_regions(self._nest, columns, total)
        return list(Caveats(costs, Runner([total])).refusals(columns))

    def lines(self, workload: Mapping[str, Value], *, checked: bool = False) -> Iterator[str]:
        """Yield the lines of one region. A `checked` workload lacks nothing that matters."""
        region = self._nest.region_of(workload)
        workload = {name: value for name, value in workload.items() if name in region.parameters}
        names = {name for formula in formulas_in(region.body) for name in formula.names}
        missing = sorted(region.parameters_behind(names) - workload.keys())
        if missing and not checked:
            raise InputError(f"the workload lacks {', '.join(missing)}; add it")
        marker = f"{_plain(region.name)} | {_pairs(workload)}"
        workload |= {name: region.parameters[name].extremes[0] for name in missing}
        yield f"[>>] {marker}"
        yield from self._block_lines(region, workload, region.before)
        needs_marks = region.before or region.after or self._nest.repetitions > 1
        for _ in range(self._nest.repetitions if region.repeated else 0):
            if needs_marks:
                yield f"[--] {marker}"
            yield from self._block_lines(region, workload, region.repeated)
        yield from self._block_lines(region, workload, region.after)
        yield f"[<<] {marker}"

    def _block_lines(
        self, region: Region, workload: Mapping[str, Value], block: Block
    ) -> Iterator[str]:
        for made in unroll(region, workload, self._nest.machine, block):
            yield self._call_line(made.call.label, made.call.site, tuple(made.arguments.items()))

    def _format_call(self, label: str, site: str, pairs: tuple[tuple[str, Value], ...]) -> str:
        arguments = dict(pairs)
        try:
            cost = self._platform.cost(label, arguments, metric=self._metric).item()
            measured = f" {self._metric}={cost:.3f}"
        except InputError as error:
            warn(f"some calls are listed without a cost: {error}")
            measured = ""
        place = f" @ {_plain(site)}" if site else ""
        return f"[::] {_plain(label)}{place} | {_pairs(arguments)} |{measured}"


def _pairs(values: Mapping[str, Value]) -> str:
    return " ".join(re.sub(r"\s", "_", _plain(f"{key}={value}")) for key, value in values.items())


def _plain(text: str) -> str:
    return printable(text).replace("|", "_")
