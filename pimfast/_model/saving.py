"""Writing model files. docs/formats.md specifies them."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict

from pimfast._api.default import DEFAULT_API
from pimfast._api.description import Api
from pimfast._api.loading import written_api
from pimfast._formula.expression import Expression
from pimfast._formula.formula import USUAL_SPREAD, Formula
from pimfast._formula.syntax import format_expression
from pimfast._formula.tree import CategorySplit, Leaf, ThresholdSplit, Tree
from pimfast._io.notes import Note
from pimfast._model.evidence import Evidence
from pimfast._model.regions import Block, Branch, Call, Loop, Parameter, Region, Step

FORMAT_VERSION = 3
BLOCKS = ("setup", "before", "repeated", "after", "teardown")


def behaviour_text(
    api: Api, regions: Mapping[str, Region], notes: Sequence[Note], evidence: Evidence | None
) -> str:
    return _text(
        "behaviour",
        api,
        notes=[_note(each) for each in notes],
        **_stated(checks=evidence and written_checks(evidence)),
        regions={name: _region(region) for name, region in regions.items()},
    )


def written_checks(evidence: Evidence) -> dict[str, object]:
    return _stated(
        method=evidence.method,
        confirmed=evidence.confirmed,
        derived=evidence.derived or None,
        obstacle=evidence.obstacle,
        largest_B=dict(evidence.largest_B),
        n_runs=evidence.n_runs,
        n_checks=evidence.n_checks,
        n_rejected=evidence.n_rejected,
        domain=_parameters(evidence.domain),
        conditions=[format_expression(condition) for condition in evidence.conditions],
        skipped_kernels=evidence.skipped_kernels or None,
        failures=[dict(failure) for failure in evidence.failures],
        time_checks=[_stated(**asdict(check)) for check in evidence.time_checks],
        host_span=evidence.host_span,
    )


def platform_text(
    api: Api, name: str, description: str, costs: Mapping[str, Mapping[str, Formula]], memory_B: int
) -> str:
    written = {metric: _formulas(formulas) for metric, formulas in costs.items()}
    memory = _stated(memory_B=memory_B or None)
    return _text("platform", api, name=name, description=description, **memory, costs=written)


def _text(kind: str, api: Api, **fields: object) -> str:
    sdk = {} if api == DEFAULT_API else {"api": written_api(api)}
    document = {"format_version": FORMAT_VERSION, "kind": kind, **sdk, **fields}
    return json.dumps(document, indent=1, allow_nan=False) + "\n"


def _note(record: Note) -> object:
    size = record.size if record.size < math.inf else None
    return _stated(kind=record.kind, place=record.place, size=size, text=record)


def _stated(**fields: object) -> dict[str, object]:
    """Leave out what is empty, which keeps files short enough to read."""
    return {key: value for key, value in fields.items() if value not in (None, "", (), [], {})}


def _region(region: Region) -> object:
    return _stated(
        parameters=_parameters(region.parameters),
        definitions=_definitions(region.definitions),
        **{part: _block(getattr(region, part)) for part in BLOCKS},
        next_state=_formulas(region.next_state),
        cpu_times=_formulas(region.cpu_times),
    )


def _definitions(definitions: Mapping[str, Expression]) -> list[object]:
    """Write a list, since their order matters and programs that format JSON may sort keys."""
    return [{"name": name, "value": format_expression(e)} for name, e in definitions.items()]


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
                counts=_formulas(step.counts),
                kernel_time=step.kernel_time and _formula(step.kernel_time),
                host_times=_formulas(step.host_times),
                end_B=step.end_B and _formula(step.end_B),
                traits=dict(step.traits),
            )
        case Branch(guard, then, otherwise):
            return _stated(guard=_formula(guard), then=_block(then), otherwise=_block(otherwise))
        case Loop(index, count, body, definitions):
            return {"index": index} | _stated(
                count=_formula(count), definitions=_definitions(definitions), body=_block(body)
            )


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
        local_residuals=[
            {"where": format_expression(test), "residuals": own}
            for test, own in formula.local_residuals.items()
        ],
        ranges=dict(formula.ranges),
        growth=dict(formula.growth),
        spread=None if formula.spread == USUAL_SPREAD else formula.spread,
        unbounded=formula.is_unbounded or None,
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
