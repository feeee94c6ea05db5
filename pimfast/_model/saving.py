"""Writing model files. docs/formats.md specifies them."""

import json
from collections.abc import Mapping, Sequence

from pimfast._api.default import DEFAULT_API
from pimfast._api.description import Api
from pimfast._api.loading import written_api
from pimfast._formula.formula import Formula
from pimfast._formula.syntax import format_expression
from pimfast._formula.tree import CategorySplit, Leaf, ThresholdSplit, Tree
from pimfast._io.files import atomic_write
from pimfast._io.types import StrPath
from pimfast._model.evidence import Evidence
from pimfast._model.regions import Block, Branch, Call, Loop, Parameter, Region, Step, calls_in

# A file gets the oldest version that holds all it has to say, so that more releases read it.
FORMAT_VERSION = 2
BLOCKS = ("setup", "before", "repeated", "after", "teardown")


def save_behaviour(
    api: Api,
    regions: Mapping[str, Region],
    notes: Sequence[str],
    evidence: Evidence | None,
    path: StrPath,
) -> None:
    written = {name: _region(region) for name, region in regions.items()}
    if evidence is None:
        calls = [call for region in regions.values() for call in calls_in(region.all_steps)]
        version = 2 if any(call.traits or call.end_B for call in calls) else 1
        _write(path, "behaviour", api, version, notes=notes, regions=written)
    else:
        checks = written_checks(evidence)
        _write(path, "behaviour", api, 2, notes=notes, checks=checks, regions=written)


def written_checks(evidence: Evidence) -> dict[str, object]:
    return _stated(
        method=evidence.method,
        confirmed=evidence.confirmed,
        n_runs=evidence.n_runs,
        n_checks=evidence.n_checks,
        n_rejected=evidence.n_rejected,
        domain=_parameters(evidence.domain),
        conditions=[format_expression(condition) for condition in evidence.conditions],
        skipped_kernels=evidence.skipped_kernels or None,
    )


def save_platform(
    api: Api, name: str, description: str, costs: Mapping[str, Mapping[str, Formula]], path: StrPath
) -> None:
    written = {metric: _formulas(formulas) for metric, formulas in costs.items()}
    _write(path, "platform", api, 1, name=name, description=description, costs=written)


def _write(path: StrPath, kind: str, api: Api, version: int, **fields: object) -> None:
    if api != DEFAULT_API:
        version, fields = 2, {"api": written_api(api), **fields}
    document = {"format_version": version, "kind": kind, **fields}
    atomic_write(path, json.dumps(document, indent=1, allow_nan=False) + "\n")


def _stated(**fields: object) -> dict[str, object]:
    """Leave out what is empty, which keeps files short enough to read."""
    return {key: value for key, value in fields.items() if value not in (None, "", (), [], {})}


def _region(region: Region) -> object:
    return _stated(
        parameters=_parameters(region.parameters),
        # A list, since their order matters and programs that format JSON may sort keys.
        definitions=[
            {"name": name, "value": format_expression(e)} for name, e in region.definitions.items()
        ],
        **{part: _block(getattr(region, part)) for part in BLOCKS},
        next_state=_formulas(region.next_state),
        cpu_times=_formulas(region.cpu_times),
    )


def _parameters(parameters: Mapping[str, Parameter]) -> dict[str, object]:
    return {
        name: {"categories": p.categories} if p.categories else {"range": (p.low, p.high)}
        for name, p in parameters.items()
    }


def _block(block: Block) -> list[object]:
    return [_step(step) for step in block]


def _step(step: Step) -> object:
    match step:
        case Call():
            return {"call": step.name} | _stated(
                kernel=step.kernel,
                site=step.site,
                arguments=_formulas(step.arguments),
                kernel_time=step.kernel_time and _formula(step.kernel_time),
                end_B=step.end_B and _formula(step.end_B),
                traits=dict(step.traits),
            )
        case Branch(guard, then, otherwise):
            return _stated(guard=_formula(guard), then=_block(then), otherwise=_block(otherwise))
        case Loop(index, count, body):
            return {"index": index} | _stated(count=_formula(count), body=_block(body))


def _formulas(formulas: Mapping[str, Formula]) -> dict[str, object]:
    return {name: _formula(formula) for name, formula in formulas.items()}


def _formula(formula: Formula) -> object:
    tree = _tree(formula.tree)
    if isinstance(tree, str) and formula == Formula(formula.tree):
        return tree
    return _stated(
        tree=tree,
        origin=formula.origin,
        error=formula.error,
        noise=formula.noise,
        residuals=tuple(formula.residuals),
        ranges=dict(formula.ranges),
        source=formula.source,
    )


def _tree(tree: Tree) -> object:
    match tree:
        case Leaf(expression, n_samples):
            text = format_expression(expression)
            return text if n_samples == 1 else {"leaf": text, "n_samples": int(n_samples)}
        case CategorySplit(name, children):
            return {"split": name, "children": {w: _tree(child) for w, child in children.items()}}
        case ThresholdSplit(name, threshold, at_most, above):
            sides = {"at_most": _tree(at_most), "above": _tree(above)}
            return {"split": name, "threshold": threshold, **sides}
