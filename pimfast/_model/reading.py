"""Building models from the documents that `saving` writes, checking every field."""

import math
from collections.abc import Mapping, Set
from functools import lru_cache
from typing import cast, get_args

from pimfast._api.description import Api
from pimfast._errors import InputError, suggest
from pimfast._formula.expression import Expression, may_be_word, names_in
from pimfast._formula.formula import USUAL_SPREAD, Formula, Origin
from pimfast._formula.tree import (
    CategorySplit,
    Leaf,
    ThresholdSplit,
    Tree,
    subtrees,
    tree_categories,
)
from pimfast._io.document import Field
from pimfast._io.notes import Note
from pimfast._io.types import Value
from pimfast._io.units import plain_number
from pimfast._limits import MAX_BLOCK_DEPTH, MAX_LOOP_DEPTH, MAX_TREE_DEPTH
from pimfast._model.behaviour import BehaviourModel
from pimfast._model.evidence import HOST_SPANS, Evidence, TimeCheck
from pimfast._model.platform import Platform
from pimfast._model.regions import HOST_CODE, Block, Branch, Call, Loop, Parameter, Region, Step
from pimfast._model.saving import BLOCKS


def read_behaviour(api: Api, document: Field) -> BehaviourModel:
    document.allow("format_version", "kind", "api", "notes", "checks", "regions")
    regions = {name: _region(api, name, field) for name, field in document["regions"].entries()}
    if not regions:
        document["regions"].fail("there is no region")
    notes = tuple(map(_note, document.get("notes", []).elements()))
    evidence = _evidence(api, document["checks"]) if "checks" in document else None
    return BehaviourModel(regions, notes, api, evidence)


def read_platform(api: Api, document: Field) -> Platform:
    document.allow("format_version", "kind", "api", "name", "description", "memory_B", "costs")
    costs = {metric: _quantities(api, calls, None) for metric, calls in document["costs"].entries()}
    name, description = document["name"].text(), document.get("description", "").text()
    memory_B = int(document.get("memory_B", 0).number(least=0))
    return Platform(name, costs, description, api, memory_B=memory_B)


def _note(field: Field) -> Note:
    field.allow("kind", "place", "size", "text")
    size = field["size"].number(least=0) if "size" in field else math.inf
    return Note(
        field["text"].text(), field.get("kind", "").text(), field.get("place", "").text(), size
    )


def _workload(field: Field, domain: Mapping[str, Parameter]) -> dict[str, Value]:
    field.allow(*domain)
    return {
        name: entry.text() if domain[name].categories else plain_number(entry.number())
        for name, entry in field.entries()
    }


def _time_check(field: Field, domain: Mapping[str, Parameter]) -> TimeCheck:
    field.allow("place", "workload", "predicted_us", "measured_us", "passed", "asked", "reach")
    return TimeCheck(
        field["place"].text(),
        _workload(field.get("workload", {}), domain),
        field["predicted_us"].number(least=0),
        field["measured_us"].number(least=0),
        field["passed"].truth(),
        _workload(field.get("asked", {}), domain),
        field["reach"].number(least=0),
    )


def _evidence(api: Api, field: Field) -> Evidence:
    counts = ("n_runs", "n_checks", "n_rejected")
    field.allow(
        "method",
        "confirmed",
        *counts,
        "domain",
        "conditions",
        "skipped_kernels",
        "failures",
        "time_checks",
        "host_span",
        "derived",
        "obstacle",
        "largest_B",
    )
    n_runs, n_checks, n_rejected = (int(field.get(key, 0).number(least=0)) for key in counts)
    domain = {key: _parameter(entry) for key, entry in field.get("domain", {}).entries()}
    conditions = [_expression(api, entry) for entry in field.get("conditions", []).elements()]
    for condition in conditions:
        _check_names(field["conditions"], names_in(condition), {*domain, *api.arguments.widths})
    method, confirmed = field["method"].text(), field["confirmed"].truth()
    skipped = field.get("skipped_kernels", False).truth()
    failures = tuple(_workload(entry, domain) for entry in field.get("failures", []).elements())
    if (span := field.get("host_span", "").text()) and span not in HOST_SPANS:
        field["host_span"].fail(f"unknown span {span!r}; {suggest(span, HOST_SPANS)}")
    return Evidence(
        method,
        confirmed,
        n_runs,
        n_checks,
        n_rejected,
        domain,
        tuple(conditions),
        skipped,
        failures,
        tuple(_time_check(entry, domain) for entry in field.get("time_checks", []).elements()),
        span,
        field.get("derived", False).truth(),
        field.get("obstacle", "").text(),
        {name: size.number(least=0) for name, size in field.get("largest_B", {}).entries()},
    )


def _region(api: Api, name: str, field: Field) -> Region:
    field.allow("parameters", "definitions", *BLOCKS, "next_state", "cpu_times")
    parameters = {key: _parameter(entry) for key, entry in field.get("parameters", {}).entries()}
    definitions = _definitions(api, field, set(parameters))
    scope = {*parameters, *definitions}
    next_state = {key: _formula(api, e, scope) for key, e in field.get("next_state", {}).entries()}
    _check_names(field.get("next_state", {}), set(next_state), set(parameters))
    return Region(
        name,
        parameters,
        definitions=definitions,
        next_state=next_state,
        cpu_times=_quantities(api, field.get("cpu_times", {}), scope),
        **{part: _block(api, field.get(part, []), scope, 1, 0) for part in BLOCKS},
    )


def _definitions(api: Api, holder: Field, scope: Set[str]) -> dict[str, Expression]:
    definitions: dict[str, Expression] = {}
    for entry in holder.get("definitions", []).elements():
        entry.allow("name", "value")
        if (name := entry["name"].text()) in definitions:
            entry.fail(f"{name!r} is defined twice")
        value = _expression(api, entry["value"])
        _check_names(entry, names_in(value), scope | definitions.keys())
        definitions[name] = value
    return definitions


def _parameter(field: Field) -> Parameter:
    if "categories" not in field:
        field.allow("range")
        return Parameter((), *_range(field["range"]))
    field.allow("categories")
    words = tuple(word.text() for word in field["categories"].elements())
    if not words or list(words) != sorted(set(words)):
        field["categories"].fail("expected distinct words in sorted order")
    return Parameter(words)


def _range(field: Field) -> tuple[float, float]:
    bounds = [bound.number() for bound in field.elements()]
    if len(bounds) != 2 or bounds[0] > bounds[1]:
        field.fail("expected [least, greatest]")
    return bounds[0], bounds[1]


def _block(api: Api, field: Field, scope: Set[str], depth: int, n_loops: int) -> Block:
    if depth > MAX_BLOCK_DEPTH or n_loops > MAX_LOOP_DEPTH:
        raise InputError(
            f"{field.file}: nested deeper than {MAX_LOOP_DEPTH} loops or {MAX_BLOCK_DEPTH} "
            "blocks; learn the model again"
        )
    return tuple(_step(api, step, scope, depth + 1, n_loops) for step in field.elements())


def _step(api: Api, field: Field, scope: Set[str], depth: int, n_loops: int) -> Step:
    if "guard" in field:
        field.allow("guard", "then", "otherwise")
        sides = (
            _block(api, field.get(key, []), scope, depth, n_loops) for key in ("then", "otherwise")
        )
        return Branch(_quantity(api, field["guard"], scope), *sides)
    if "count" in field:
        field.allow("index", "count", "definitions", "body")
        index = field["index"].text()
        definitions = _definitions(api, field, scope | {index})
        inside = scope | {index, *definitions}
        body = _block(api, field.get("body", []), inside, depth, n_loops + 1)
        return Loop(index, _quantity(api, field["count"], scope), body, definitions)
    field.allow(
        "call",
        "kernel",
        "site",
        "arguments",
        "kernel_time",
        "traits",
        "end_B",
        "counts",
        "host_times",
    )
    field.get("host_times", {}).allow(*HOST_CODE)
    field.get("traits", {}).allow(*api.traits)
    arguments = _arguments(api, field.get("arguments", {}), scope)
    scope = scope | {f"call.{name}" for name in arguments}
    counts = _quantities(api, field.get("counts", {}), scope)
    with_counts = scope | {f"call.{name}" for name in counts}
    return Call(
        field["call"].text(),
        field.get("site", "").text(),
        field.get("kernel", "").text(),
        arguments,
        _quantity(api, field["kernel_time"], with_counts) if "kernel_time" in field else None,
        {name: value.number(least=0) for name, value in field.get("traits", {}).entries()},
        _quantity(api, field["end_B"], scope) if "end_B" in field else None,
        counts,
        _quantities(api, field.get("host_times", {}), scope),
    )


def _arguments(api: Api, field: Field, scope: Set[str]) -> dict[str, Formula]:
    """Put each argument after those that it uses, whatever the order of the keys."""
    waiting, known, arguments = dict(field.entries()), set(scope), {}
    uses = {name: _formula(api, entry, None).names for name, entry in waiting.items()}
    while waiting:
        name = next((name for name in waiting if uses[name] <= known), next(iter(waiting)))
        arguments[name] = (_quantity if name in api.arguments.sizes else _formula)(
            api, waiting.pop(name), known
        )
        known.add(f"call.{name}")
    return arguments


def _quantities(api: Api, field: Field, scope: Set[str] | None) -> dict[str, Formula]:
    return {name: _quantity(api, entry, scope) for name, entry in field.entries()}


def _quantity(api: Api, field: Field, scope: Set[str] | None) -> Formula:
    formula = _formula(api, field, scope)
    leaves = (node for node in subtrees(formula.tree) if isinstance(node, Leaf))
    categories = tree_categories(formula.tree)
    if any(may_be_word(leaf.expression, categories) for leaf in leaves):
        field.fail("expected a formula that gives a number, got one that gives a word")
    if numbers := categories.keys() & {*formula.ranges, *api.arguments.sizes}:
        field.fail(f"{min(numbers)!r} is a number, but the tree splits it into words")
    return formula


def _formula(api: Api, field: Field, scope: Set[str] | None) -> Formula:
    formula = (
        Formula(_tree(api, field, 1)) if isinstance(field.value, str) else _full_formula(api, field)
    )
    if scope is not None:
        _check_names(field, formula.names, scope)
    return formula


def _full_formula(api: Api, field: Field) -> Formula:
    field.allow(
        "tree",
        "origin",
        "error",
        "noise",
        "residuals",
        "local_residuals",
        "ranges",
        "growth",
        "source",
        "spread",
        "unbounded",
    )
    origin = field["origin"].text()
    if origin not in get_args(Origin):
        field["origin"].fail(f"unknown origin {origin!r}; {suggest(origin, get_args(Origin))}")
    return Formula(
        _tree(api, field["tree"], 1),
        cast(Origin, origin),
        error=field["error"].number(least=0) if "error" in field else None,
        noise=field["noise"].number(least=0) if "noise" in field else None,
        residuals=_residuals(field),
        local_residuals={
            _expression(api, entry["where"]): _residuals(entry)
            for entry in field.get("local_residuals", []).elements()
        },
        ranges={name: _range(entry) for name, entry in field.get("ranges", {}).entries()},
        source=field.get("source", "").text(),
        growth={name: share.number(least=0) for name, share in field.get("growth", {}).entries()},
        spread=field.get("spread", USUAL_SPREAD).number(least=0),
        is_unbounded=field.get("unbounded", False).truth(),
    )


def _residuals(field: Field) -> tuple[float, ...]:
    return tuple(ratio.number(least=0) for ratio in field.get("residuals", []).elements())


def _tree(api: Api, field: Field, depth: int) -> Tree:
    if depth > MAX_TREE_DEPTH:
        raise InputError(f"{field.file}: a tree is deeper than {MAX_TREE_DEPTH}; fit it again")
    if isinstance(field.value, str):
        return Leaf(_expression(api, field))
    if "leaf" in field:
        field.allow("leaf", "n_samples")
        return Leaf(_expression(api, field["leaf"]), int(field["n_samples"].number(least=0)))
    name = field["split"].text()
    if "threshold" in field:
        field.allow("split", "threshold", "at_most", "above")
        sides = (_tree(api, field[key], depth + 1) for key in ("at_most", "above"))
        return ThresholdSplit(name, field["threshold"].number(), *sides)
    field.allow("split", "children")
    children = {word: _tree(api, child, depth + 1) for word, child in field["children"].entries()}
    if not children:
        field["children"].fail("a split needs children")
    return CategorySplit(name, children)


# The bundled platforms share many formulas, and a placement reads them all.
_parsed = lru_cache(maxsize=256)(Api.parse)


def _expression(api: Api, field: Field) -> Expression:
    text = field.text()
    try:
        return _parsed(api, text)
    except InputError as error:
        field.fail(str(error))


def _check_names(field: Field, names: Set[str], scope: Set[str]) -> None:
    if undefined := names - scope:
        name = min(undefined)
        field.fail(f"{name!r} is not defined here; {suggest(name, scope)}")
