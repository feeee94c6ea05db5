"""The CPU against several devices, each with its own model of the same work."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from pimfast._errors import InputError, listed
from pimfast._formula.expression import names_in
from pimfast._formula.formula import Formula
from pimfast._formula.tree import Leaf, map_leaves
from pimfast._io.checks import checked_mapping
from pimfast._io.notes import weightiest_first
from pimfast._model.regions import Region
from pimfast._place.options import margin_of
from pimfast._place.place import Placement, decide
from pimfast._place.problem import Settings
from pimfast._place.times import given_expressions
from pimfast._predict.lowered import LoweredModel


def decide_among(
    models: Mapping[str, LoweredModel],
    workload: Mapping[str, Any],
    settings: Settings,
    operations: int,
) -> Placement:
    """Place a workload on each device, with the parameters that it has, against the same CPU."""
    by_device: Any = settings.kernel
    kernels: Mapping[str, Any] = checked_mapping("kernel", by_device, '{"GPU": "0.001 * n"}')
    if unknown := sorted(kernels.keys() - models.keys()):
        raise InputError(
            f"with several devices, a kernel time needs its device's name, one of "
            f"{listed(models)}; got {unknown[0]!r}"
        )
    cpu: Any = _own_cpu_times(models.values()) if settings.cpu is None else settings.cpu
    anywhere = {name for model in models.values() for name in _parameters(model)}
    watts = checked_mapping("watts", settings.watts, '{"cpu": 150, "GPU": 400}')
    placements = []
    for name, model in models.items():
        api, kernel = model.nest.api, kernels.get(name)
        known = _parameters(model).union(*map(names_in, given_expressions(api, cpu, kernel)))
        own = {key: v for key, v in workload.items() if key in known or key not in anywhere}
        groups = {other.nest.api.nouns.group for other in models.values()} - {api.nouns.group}
        own_W = {key: W for key, W in watts.items() if key not in (*models, *groups)}
        if name in watts:
            own_W["pim"] = watts[name]
        chosen = replace(settings, cpu=cpu, kernel=kernel, watts=own_W, device=name)
        try:
            stated = model.reader.stated_values("the workload", own)
            placements.append(decide(model, stated, chosen, operations))
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
    return _combined(placements)


def _parameters(model: LoweredModel) -> set[str]:
    return {*model.nest.categories, *model.nest.api.arguments.widths}


def _own_cpu_times(models: Iterable[LoweredModel]) -> dict[str, Formula] | None:
    """Return those of the first model that has any, in terms that other models share."""
    regions = (context.region for model in models for context in model.nest.regions.values())
    region = next((region for region in regions if region.cpu_times), None)
    if region is None:
        return None
    return {way: _in_parameters(formula, region) for way, formula in region.cpu_times.items()}


def _in_parameters(formula: Formula, region: Region) -> Formula:
    def written_out(leaf: Leaf) -> Leaf:
        return replace(leaf, expression=region.in_parameters(leaf.expression))

    return replace(formula, tree=map_leaves(formula.tree, written_out))


def _combined(placements: list[Placement]) -> Placement:
    best, *rest = sorted(placements, key=lambda p: p.pim.score if p.pim else math.inf)
    others = tuple(placement.pim for placement in rest if placement.pim)
    shared = set(best.notes).intersection(*(placement.notes for placement in rest))
    notes = [
        own if own in shared or own.place == placement.device else own.about(placement.device)
        for placement in (best, *rest)
        for own in placement.notes
    ]
    combined = replace(
        best,
        others=others,
        notes=weightiest_first(notes),
        includes_kernel_time=all(p.includes_kernel_time for p in placements),
    )
    if best.side == "cpu" or best.pim is None:
        return replace(combined, too_close_to_call=any(p.too_close_to_call for p in placements))
    return replace(
        combined,
        too_close_to_call=best.too_close_to_call or any(map(best.pim.overlaps, others)),
        margin=min([best.margin, *(margin_of(best.pim, other) for other in others)]),
    )
