"""Reading the models that dfatool exports with `--export-json`."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from pimfast._api.description import Api
from pimfast._errors import InputError, warn
from pimfast._formula.expression import (
    UNKNOWN,
    Expression,
    Name,
    Number,
    apply,
    names_in,
    substitute,
)
from pimfast._formula.formula import Formula
from pimfast._formula.tree import (
    CategorySplit,
    Leaf,
    ThresholdSplit,
    Tree,
    sample_count,
    tree_categories,
    tree_expression,
)
from pimfast._io.document import Field
from pimfast._io.units import LATENCY, LATENCY_UNITS
from pimfast._limits import MAX_TREE_DEPTH
from pimfast._model.dfatool_formulas import (
    balanced_sum,
    interpolation,
    match_or_mean,
    mean,
    read_function,
)
from pimfast._model.platform import Platform

_MOST_NODES = 200_000
_MOST_NUMERIC_KEYS = 100

# The words that the way to a node has settled.
_Settled = Mapping[str, str]


def read_dfatool(api: Api, document: Field) -> Platform:
    """Make a platform, with a call for each name and a metric for each attribute."""
    variants: dict[tuple[str, str], dict[tuple[str, str], Formula]] = {}
    for key, attributes in document["name"].entries():
        seen = document.get("paramValuesbyName", {}).get(key, {})
        for written, settled in _calls(key, seen):
            name, _, site = written.partition("@")
            call, kernel = api.canonical_call(name)
            for attribute, model in attributes.entries():
                converter = _Converter(model["modelFunction"], LATENCY_UNITS.get(attribute, 1))
                formula = Formula(converter.convert(settled), "fitted", ranges=_ranges(seen))
                metric = LATENCY if attribute in LATENCY_UNITS else attribute
                variants.setdefault((metric, call), {})[kernel, site.strip()] = formula
    if not variants:
        document["name"].fail("there is no model")
    costs: dict[str, dict[str, Formula]] = {}
    for (metric, call), formulas in variants.items():
        costs.setdefault(metric, {})[call] = replace(_joined(formulas), source="fitted by dfatool")
    if any(call == api.calls.launch for _, call in variants):
        warn(
            f"{document.file}: dfatool's {api.calls.launch} includes kernel time; "
            "do not add it again"
        )
    return Platform(
        Path(document.file).name.partition(".")[0], costs, "Imported from dfatool.", api
    )


def _calls(key: str, seen: Field) -> Iterator[tuple[str, _Settled]]:
    """Yield the calls under one of dfatool's names."""
    # dfatool names every row of a CSV file `CSVFile`, and takes its `call` for a parameter.
    if key == "CSVFile" and "call" in seen:
        yield from ((call.text(), {"call": call.text()}) for call in seen["call"].elements())
    else:
        yield key, {}


def _ranges(seen: Field) -> dict[str, tuple[float, float]]:
    ranges = {}
    for name, values in seen.entries():
        given = [value for value in values.elements() if value.value is not None]
        if given and all(type(value.value) in (int, float) for value in given):
            numbers = [value.number() for value in given]
            ranges[name] = min(numbers), max(numbers)
    return ranges


def _joined(formulas: Mapping[tuple[str, str], Formula]) -> Formula:
    """Put the models of one call's kernels and sites under splits on `e_kernel` and `site`."""

    def split(name: str, children: dict[str, Tree]) -> Tree:
        return CategorySplit(name, children) if len(children) > 1 else next(iter(children.values()))

    by_kernel = {
        kernel: split("site", {s: f.tree for (k, s), f in formulas.items() if k == kernel})
        for kernel, _ in formulas
    }
    ranges: dict[str, tuple[float, float]] = {}
    for formula in formulas.values():
        for name, span in formula.ranges.items():
            ranges[name] = min(*span, *ranges.get(name, ())), max(*span, *ranges.get(name, ()))
    return Formula(split("e_kernel", by_kernel), "fitted", ranges=ranges)


@dataclass
class _Converter:
    root: Field
    factor: float
    nodes_left: int = field(default=_MOST_NODES, init=False)

    def convert(self, settled: _Settled) -> Tree:
        tree = self._node(self.root, settled, 1)
        if self.factor == 1:
            return tree
        return self._merge([tree], lambda leaves: apply("*", self.factor, *leaves), settled)

    def _node(self, node: Field, settled: _Settled, depth: int) -> Tree:
        self._count(depth)
        kind = node["type"].text()
        n_samples = int(node["n_samples"].number(least=0)) if node.get("n_samples", 0).value else 1
        if kind == "static":
            return Leaf(Number(node["value"].number()), n_samples)
        if kind == "split":
            return self._split(node, settled, depth)
        if kind == "ensemble":
            return self._ensemble(node, settled, depth)
        if kind not in ("analytic", "scalarSplit"):
            node["type"].fail(f"cannot import a {kind!r} node")
        # scikit-learn's models see a word as its index.
        indices = self.root.get("paramValueToIndex", {})
        expression = read_function(node) if kind == "analytic" else Name(node["paramName"].text())
        coded = sorted(name for name in names_in(expression) if name in indices)
        if unsettled := [name for name in coded if name not in settled]:
            name = unsettled[0]
            words = [word for word, _ in indices[name].entries()]
            children = {w: self._node(node, {**settled, name: w}, depth + 1) for w in words}
            return (
                CategorySplit(name, children) if words else indices[name].fail("there is no word")
            )
        codes = {name: Number(indices[name][settled[name]].number()) for name in coded}
        if kind == "analytic":
            return Leaf(substitute(expression, codes), n_samples)
        return self._scalar_split(node, codes, settled, depth)

    def _scalar_split(
        self, node: Field, codes: Mapping[str, Number], settled: _Settled, depth: int
    ) -> Tree:
        name, threshold = node["paramName"].text(), node["threshold"].number()
        condition = node.get("condition", "<=")
        if condition.text() not in ("<", "<=", "≤"):
            condition.fail(f"expected < or <=, got {condition.text()!r}")
        if condition.text() == "<":
            threshold = math.nextafter(threshold, -math.inf)
        if name in codes:
            side = "left" if codes[name].value <= threshold else "right"
            return self._node(node[side], settled, depth + 1)
        sides = (self._node(node[side], settled, depth + 1) for side in ("left", "right"))
        return ThresholdSplit(name, threshold, *sides)

    def _split(self, node: Field, settled: _Settled, depth: int) -> Tree:
        name, entries = node["paramName"].text(), dict(node["child"].entries())
        if name in settled:
            return self._node(node["child"][settled[name]], settled, depth + 1)
        if not entries:
            node["child"].fail("a split needs children")
        # JSON has turned every key into text.
        numbers = {key: _number(key) for key in entries}
        if not all(map(math.isfinite, numbers.values())):
            children = {
                w: self._node(c, {**settled, name: w}, depth + 1) for w, c in entries.items()
            }
            return CategorySplit(name, children)
        if len(entries) > _MOST_NUMERIC_KEYS:
            node["child"].fail(f"a split has more than {_MOST_NUMERIC_KEYS} numbers")
        keys = sorted(entries, key=numbers.__getitem__)
        trees = [self._node(entries[key], settled, depth + 1) for key in keys]
        points = [numbers[key] for key in keys]
        if points == [0, 1]:
            return ThresholdSplit(name, 0, *trees)
        are_integers = len(set(points)) == len(keys) > 1 and all(
            re.fullmatch(r"-?\d+", k) for k in keys
        )
        choose = interpolation if are_integers else match_or_mean
        return self._merge(trees, partial(choose, Name(name), points), settled)

    def _ensemble(self, node: Field, settled: _Settled, depth: int) -> Tree:
        trees = [self._node(model, settled, depth + 1) for model in node["models"].elements()]
        aggregate, intercept = node["aggregate"].text(), node.get("intercept", 0).number()
        if aggregate not in ("sum", "mean") or not trees:
            node.fail("expected the sum or the mean of some models")
        total = balanced_sum if aggregate == "sum" else mean
        return self._merge(trees, lambda leaves: apply("+", intercept, total(leaves)), settled)

    def _merge(
        self,
        trees: Sequence[Tree],
        join: Callable[[Sequence[Expression]], Expression],
        settled: _Settled,
    ) -> Tree:
        """Join trees into one leaf for each combination of the words that they split on."""
        self._count(len(settled), len(trees))
        trees = [_restricted(tree, settled) for tree in trees]
        categories = [tree_categories(tree) for tree in trees]
        if not any(categories):
            return Leaf(join([*map(tree_expression, trees)]), sum(map(sample_count, trees)))
        name = min(name for known in categories for name in known)
        words = set.intersection(*(known[name] for known in categories if name in known))
        children = {
            word: self._merge(trees, join, {**settled, name: word}) for word in sorted(words)
        }
        return CategorySplit(name, children) if children else Leaf(UNKNOWN)

    def _count(self, depth: int, n_nodes: int = 1) -> None:
        self.nodes_left -= n_nodes
        if depth > MAX_TREE_DEPTH or self.nodes_left < 0:
            raise InputError(
                f"{self.root.file}: a tree is deeper than {MAX_TREE_DEPTH} or has more than "
                f"{_MOST_NODES:,} nodes; limit its depth in dfatool"
            )


def _restricted(tree: Tree, settled: _Settled) -> Tree:
    match tree:
        case CategorySplit(name, children) if name in settled:
            return _restricted(children.get(settled[name], Leaf(UNKNOWN)), settled)
        case CategorySplit(name, children):
            return CategorySplit(name, {w: _restricted(c, settled) for w, c in children.items()})
        case ThresholdSplit(name, threshold, at_most, above):
            return ThresholdSplit(
                name, threshold, *(_restricted(c, settled) for c in (at_most, above))
            )
    return tree


def _number(key: str) -> float:
    is_number = re.fullmatch(r"-?\d+(\.\d+(e[-+]?\d+)?|e-\d+)?", key)
    return float(key) if is_number else {"false": 0, "true": 1}.get(key, math.nan)
