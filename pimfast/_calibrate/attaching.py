"""Giving a behaviour model times that were measured or modelled for some of its workloads."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from pimfast._api.description import Api
from pimfast._api.hardware import Hardware
from pimfast._fit.fitting import checked_samples, ranges_of
from pimfast._fit.samples import Samples
from pimfast._formula.expression import Apply, Expression, Name, names_in, without_coefficient
from pimfast._formula.formula import Formula
from pimfast._formula.syntax import format_expression
from pimfast._io.types import Value
from pimfast._model.regions import Call, Region, with_calls
from pimfast._model.sites import same_site


def workload_samples(
    region: Region, runs: Sequence[tuple[Mapping[str, Value], float]], machine: Hardware
) -> Samples:
    """Lay out the time of each run over the region's parameters and the sizes of its set."""
    scopes = [region.defined(workload, machine) for workload, _ in runs]
    names = {*region.parameters, *machine.api.arguments.widths}.intersection(*scopes)
    # The work is divided among units, not among groups.
    if machine.api.arguments.units in names:
        names.discard(machine.api.arguments.groups)
    columns = {name: np.array([scope[name] for scope in scopes]) for name in sorted(names)}
    return checked_samples(
        columns, [time_us for _, time_us in runs], machine.api.arguments.widths, machine.evaluate
    )


def with_used_ranges(api: Api, formula: Formula, samples: Samples) -> Formula:
    """Keep the ranges of what a time depends on, and of the columns that it lacks.

    Where it depends on one unit's share of the work, more units with as much each are nothing new.
    """
    used = {*formula.names, *api.arguments.widths}
    columns = {name: column for name, column in samples.columns.items() if name not in used}
    for part in _inputs(formula.expression, api.arguments.units):
        if isinstance(part, Name):
            columns[part.name] = samples.columns[part.name]
        else:
            columns[format_expression(part)] = samples.evaluate(part, samples.columns)
    growth = {name: share for name, share in formula.growth.items() if name in columns}
    return replace(formula, ranges=ranges_of(dict(sorted(columns.items()))), growth=growth)


def _inputs(expression: Expression, units: str) -> Iterator[Expression]:
    match expression:
        case Apply("/", (work, divisor)) if names_in(work) and units in names_in(divisor):
            yield without_coefficient(expression)
        case Apply(_, operands):
            for operand in operands:
                yield from _inputs(operand, units)
        case Name():
            yield expression


def with_launch_times(api: Api, region: Region, times: Mapping[tuple[str, str], Formula]) -> Region:
    """Set the kernel time of launches, which `times` names by site and kernel."""

    def timed(call: Call) -> Call:
        time = times.get((call.site, call.kernel)) or next(
            (
                t
                for (site, k), t in times.items()
                if k == call.kernel and same_site(site, call.site)
            ),
            None,
        )
        is_timed = time and call.name == api.calls.launch
        return replace(call, kernel_time=time, counts={}) if is_timed else call

    return with_calls(region, timed)
