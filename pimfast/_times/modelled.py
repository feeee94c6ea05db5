"""Times that an analysis gave for a grid of workloads, which the user chose."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from pimfast._api.description import Api
from pimfast._api.hardware import default_hardware
from pimfast._calibrate.attaching import with_used_ranges, workload_samples
from pimfast._errors import InputError, option, suggest, warn
from pimfast._fit.fitting import fit_time
from pimfast._fit.vocabulary import Grammar
from pimfast._io.types import Floats, Value
from pimfast._kernel.targets import Target
from pimfast._model.behaviour import BehaviourModel
from pimfast._model.regions import Region
from pimfast._times.observed import with_regions

Sample = tuple[Mapping[str, Value], float]

_MIN_WORKLOADS = 3
_RESIDUAL_LEVELS = np.linspace(0, 1, 21)


def with_modelled_cpu_time(
    app: BehaviourModel, region: Region, target: Target, runs: Sequence[Sample]
) -> BehaviourModel:
    """Give a region one more way to use the CPU, under the target's name."""
    machine = default_hardware(app.api)
    check_grid(
        app.api, region, f"CPU {target.name}", [workload for workload, _ in runs], is_cpu=True
    )
    samples = workload_samples(region, runs, machine)
    formula = with_used_ranges(app.api, fit_time(samples, Grammar()), samples)
    formula = replace(
        formula,
        origin="modelled",
        # Modelled times have no noise in which the slope of an unused parameter could hide.
        growth={name: share for name, share in formula.growth.items() if name in formula.names},
        residuals=with_hardware_ratio(formula.residuals, target.measured_ratio),
        source=f"{len(runs)} runs scheduled on {target.name}",
    )
    return with_regions(
        app, [replace(region, cpu_times={**region.cpu_times, target.name: formula})]
    )


def with_hardware_ratio(
    ratios: Sequence[float] | Floats, measured_ratio: tuple[float, float]
) -> tuple[float, ...]:
    """Return the residuals of a fit to an analysis, which itself errs against hardware."""
    own = np.quantile(ratios, _RESIDUAL_LEVELS) if len(ratios) else 1
    return tuple((np.geomspace(*measured_ratio, len(_RESIDUAL_LEVELS)) * own).round(4).tolist())


def check_grid(
    api: Api, region: Region, what: str, workloads: Sequence[Mapping[str, Value]], *, is_cpu: bool
) -> None:
    """Refuse a grid over other parameters than a region's, and warn of one that is too small."""
    varied = {key for key in workloads[0] if len({w.get(key) for w in workloads}) > 1}
    if unknown := sorted(varied - set(region.parameters)):
        raise InputError(
            f"the runs differ in {unknown[0]}, which {region.name} does not have; "
            + suggest(unknown[0], region.parameters)
        )
    if len({tuple(workload.items()) for workload in workloads}) < _MIN_WORKLOADS:
        warn(
            f"{what} rests on under {_MIN_WORKLOADS} workloads; "
            f"give more in {option('parameters', '-p')}"
        )
    if is_cpu or varied.intersection(api.arguments.widths):
        varied.update(api.arguments.widths)
    sizes = {key for key, parameter in region.parameters.items() if parameter.low < parameter.high}
    if fixed := ", ".join(sorted(sizes - varied)):
        warn(f"{what} is taken not to depend on {fixed}, which the runs do not vary")
