"""Fitting modelled times to workloads, and attaching them to a behaviour model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pimfast._api.description import Api
from pimfast._api.hardware import Hardware, default_hardware
from pimfast._calibrate.attaching import with_used_ranges, workload_samples
from pimfast._errors import InputError, option, suggest, warn
from pimfast._fit.fitting import fit_time
from pimfast._fit.vocabulary import Grammar
from pimfast._formula.expression import Expression, names_in
from pimfast._formula.formula import Formula
from pimfast._io.types import Value
from pimfast._kernel.targets import Target
from pimfast._model.behaviour import BehaviourModel
from pimfast._model.regions import Region

Sample = tuple[Mapping[str, Value], float]

_MIN_WORKLOADS = 3
_RESIDUAL_LEVELS = np.linspace(0, 1, 21)


@dataclass(frozen=True)
class Fitted:
    region: str
    what: str
    formula: Formula


def attach_cpu_time(
    app: BehaviourModel, region: Region, target: Target, samples: Sequence[Sample]
) -> tuple[BehaviourModel, list[Fitted]]:
    what = f"CPU {target.name}"
    formula = fit_modelled_time(
        default_hardware(app.api), region, what, samples, target, sizes=(), is_cpu=True
    )
    changed = replace(region, cpu_times={**region.cpu_times, target.name: formula})
    app = replace(app, regions={**app.regions, region.name: changed})
    return app, [Fitted(region.name, what, formula)]


def fit_modelled_time(
    machine: Hardware,
    region: Region,
    what: str,
    samples: Sequence[Sample],
    target: Target,
    sizes: Sequence[Expression],
    *,
    is_cpu: bool,
) -> Formula:
    """Fit the modelled time of some workloads. `sizes` are terms that it is likely to follow."""
    formula = fit_over_workloads(machine, region, what, samples, sizes, is_cpu=is_cpu)
    # The fit errs against the analysis, and the analysis against hardware.
    ratios = np.geomspace(*target.measured_ratio, len(_RESIDUAL_LEVELS))
    residuals = ratios * [formula.residual_factor(level) for level in _RESIDUAL_LEVELS]
    return replace(
        formula,
        origin="modelled",
        # Modelled times have no noise in which the slope of an unused parameter could hide.
        growth={name: share for name, share in formula.growth.items() if name in formula.names},
        residuals=tuple(residuals.round(4).tolist()),
        source=f"{len(samples)} runs scheduled on {target.name}",
    )


def fit_over_workloads(
    machine: Hardware,
    region: Region,
    what: str,
    samples: Sequence[Sample],
    sizes: Sequence[Expression],
    *,
    is_cpu: bool,
) -> Formula:
    _check_workloads(machine.api, region, what, [workload for workload, _ in samples], is_cpu)
    laid_out = workload_samples(region, samples, machine)
    usable = [
        size for size in sizes if names_in(size) and names_in(size) <= laid_out.columns.keys()
    ]
    return with_used_ranges(machine.api, fit_time(laid_out, Grammar(likely_terms=usable)), laid_out)


def _check_workloads(
    api: Api, region: Region, what: str, workloads: Sequence[Mapping[str, Value]], is_cpu: bool
) -> None:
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
