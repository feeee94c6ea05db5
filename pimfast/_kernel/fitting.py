"""Fitting modelled times to workloads, and attaching them to a behaviour model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from pimfast._api.description import Api
from pimfast._api.hardware import Hardware, default_hardware
from pimfast._calibrate.attaching import with_used_ranges, workload_samples
from pimfast._errors import InputError, option, suggest, warn
from pimfast._fit.fitting import assessed_fit, ranges_of
from pimfast._fit.samples import Samples, is_words
from pimfast._fit.trees import grow_tree
from pimfast._fit.vocabulary import Grammar
from pimfast._formula.expression import Expression, Name, apply, names_in
from pimfast._formula.formula import Formula
from pimfast._formula.tree import CategorySplit, Tree
from pimfast._io.types import Value
from pimfast._kernel.targets import Target
from pimfast._model.behaviour import BehaviourModel
from pimfast._model.regions import Region

Sample = tuple[Mapping[str, Value], float]

_MIN_WORKLOADS = 3
# Median relative errors on held-out runs.
_EXACT, _GOOD_ENOUGH = 0.001, 0.1
_FAR_WORSE = 2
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
    formula = fit_time(
        default_hardware(app.api), region, what, samples, target, sizes=(), is_cpu=True
    )
    changed = replace(region, cpu_times={**region.cpu_times, target.name: formula})
    app = replace(app, regions={**app.regions, region.name: changed})
    return app, [Fitted(region.name, what, formula)]


def fit_time(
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
    is_noisy: bool = False,
) -> Formula:
    _check_workloads(machine.api, region, what, [workload for workload, _ in samples], is_cpu)
    laid_out = workload_samples(region, samples, machine)
    if is_noisy:
        # It keeps the range of a parameter that it lacks, whose effect may have been hidden.
        return _trend(laid_out)
    usable = [
        size for size in sizes if names_in(size) and names_in(size) <= laid_out.columns.keys()
    ]
    return with_used_ranges(_simplest_fit(laid_out, usable), laid_out)


def _simplest_fit(samples: Samples, sizes: Sequence[Expression]) -> Formula:
    """Fit with as few terms as will do, since the steps of small runs extrapolate badly."""
    grammars = (
        Grammar(extra_terms=sizes, max_terms=2, max_depth=0, split_only=set(samples.columns)),
        Grammar(extra_terms=sizes, max_terms=3, max_depth=0),
        Grammar(extra_terms=sizes),
    )
    fits = []
    for grammar in grammars if sizes else grammars[1:]:
        fits.append(assessed_fit(samples, partial(_fit_each_category, grammar=grammar)))
        if (fits[-1].error or 0) <= _EXACT:
            return fits[-1]
    return min(fits, key=lambda fit: max(fit.error or 0, _GOOD_ENOUGH))


def _trend(samples: Samples) -> Formula:
    """Fit time to the product of the varied parameters, unless a free fit halves the error."""
    # Noise can hide a parameter from the free fit.
    ranges = ranges_of(samples.columns)
    varied: list[Expression] = [Name(name) for name, (low, high) in ranges.items() if low < high]
    work = [reduce(partial(apply, "*"), varied)] if varied else []
    grammars = (
        Grammar(smooth=True, extra_terms=work, max_depth=0, split_only=set(samples.columns)),
        Grammar(smooth=True, max_terms=3, max_depth=0),
    )
    usual, free = (assessed_fit(samples, partial(_fit_each_category, grammar=g)) for g in grammars)
    return free if _FAR_WORSE * (free.error or 0) < (usual.error or 0) else usual


def _fit_each_category(samples: Samples, grammar: Grammar) -> Tree:
    for name, column in samples.columns.items():
        if is_words(column) and len(words := np.unique(column).tolist()) > 1:
            parts = {word: samples.take(column == word) for word in words}
            return CategorySplit(
                name, {w: _fit_each_category(p, grammar) for w, p in parts.items()}
            )
    return grow_tree(samples, grammar)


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
