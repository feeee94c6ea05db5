"""Learning how state parameters change from one region to the next."""

import numpy as np

from pimfast._formula.expression import UNKNOWN, Expression, Name, Number, Word, any_of, apply
from pimfast._formula.formula import Formula, exact
from pimfast._formula.rewriting import tidy
from pimfast._formula.tree import CategorySplit, Leaf, ThresholdSplit, Tree, subtrees
from pimfast._io.types import Mask
from pimfast._learn.exact import ExactFinder
from pimfast._learn.examples import distinct_rows
from pimfast._learn.runs import Runs
from pimfast._learn.scope import Scope
from pimfast._learn.search import SIMPLE_COST, Wanted
from pimfast._learn.workloads import TrainingSet

_MAX_PAIRS = 5000
_MAX_SPLITS = 3
_MAX_SPLIT_NAMES = 6
_LEAST_PAIRS_FOR_A_FORMULA = 4


def learn_next_state(
    runs: Runs, regions: dict[str, TrainingSet], continues: Mask, finder: ExactFinder
) -> dict[str, dict[str, Formula]]:
    """Learn how parameters change between runs. `continues` marks runs that follow another."""
    pairs = np.flatnonzero(continues[1:])
    rules: dict[str, dict[str, Formula]] = {region: {} for region in regions}
    if not len(pairs) or _is_grid(runs, continues):
        return rules
    pairs = np.sort(np.random.default_rng(0).permutation(pairs)[:_MAX_PAIRS])
    for name, column in runs.columns.items():
        logged = pairs[~np.isnan(column.values[pairs] + column.values[pairs + 1])]
        if (column.values[logged] == column.values[logged + 1]).all():
            continue
        trees = {}
        for region, workloads in regions.items():
            own = np.intersect1d(logged, workloads.runs)
            if len(own) and name not in workloads.definitions:
                target = Wanted(Scope(workloads, own), column.values[own + 1])
                trees[region] = _rule(name, target, _MAX_SPLITS, finder)
        if _is_state(name, list(trees.values()), is_word=bool(column.words)):
            for region, tree in trees.items():
                rules[region][name] = exact(_merged(tree))
    return rules


def _is_grid(runs: Runs, continues: Mask) -> bool:
    """Tell whether the longest sequence tries each combination of values equally often."""
    sequences = np.cumsum(~continues)
    own = sequences == np.bincount(sequences).argmax()
    table = np.nan_to_num([runs.name_codes[own], *(c.values[own] for c in runs.columns.values())])
    n_levels = [len(np.unique(column)) for column in table]
    counts = np.unique(table, axis=1, return_counts=True)[1]
    is_full = len(counts) == np.prod(n_levels, dtype=np.float64) and counts.min() == counts.max()
    return bool(is_full and sum(n > 1 for n in n_levels) > 1)


def _is_state(name: str, trees: list[Tree], is_word: bool) -> bool:
    """Tell state, which mostly follows from the operation before, from the user's choices."""
    leaves = [node for tree in trees for node in subtrees(tree) if isinstance(node, Leaf)]
    total = sum(leaf.n_samples for leaf in leaves)
    determined = sum(leaf.n_samples for leaf in leaves if leaf.expression is not UNKNOWN)
    if is_word:
        # Operations in a fixed order follow from each other too.
        follows_others = len(trees) > 1 or not any(name in _split_names(tree) for tree in trees)
        return bool(total) and determined == total and follows_others
    return bool(total) and determined >= total / 3


def _split_names(tree: Tree) -> set[str]:
    return {node.name for node in subtrees(tree) if not isinstance(node, Leaf)}


def _rule(name: str, target: Wanted, depth: int, finder: ExactFinder) -> Tree:
    leaf = Leaf(_next_value(name, target, finder), len(target.scope))
    if leaf.expression is not UNKNOWN or depth == 0:
        return leaf
    scope = target.scope
    trees: list[Tree] = [leaf]
    for other in list(filter(scope.is_discrete, scope.workloads.parameters))[:_MAX_SPLIT_NAMES]:
        column = scope.column(other)
        values = np.unique(column).tolist()
        is_useless = len(values) < 2 or not scope.workloads.is_category(other)
        if is_useless or np.isnan(scope.codes(other)).any():
            continue
        children = [_rule(name, target.select(column == v), depth - 1, finder) for v in values]
        if isinstance(values[0], str):
            trees.append(CategorySplit(other, dict(zip(values, children, strict=True))))
        else:
            trees.append(ThresholdSplit(other, 0, *children))
    return min(trees, key=_weakness)


def _merged(tree: Tree) -> Expression:
    """Flatten a tree, and name each distinct outcome once. The commonest needs no test."""
    if isinstance(tree, Leaf):
        return tree.expression
    if isinstance(tree, ThresholdSplit):
        is_set = apply("==", Name(tree.name), 1)
        return tidy(apply("if", is_set, _merged(tree.above), _merged(tree.at_most)))
    tests: dict[Expression, list[Expression]] = {}
    for word, child in tree.children.items():
        tests.setdefault(_merged(child), []).append(apply("==", Name(tree.name), Word(word)))
    choice, *others = sorted(tests, key=lambda outcome: -len(tests[outcome]))
    for outcome in others:
        choice = apply("if", any_of(tests[outcome]), outcome, choice)
    return choice


def _weakness(tree: Tree) -> float:
    """Count the pairs left open. Each leaf counts as a few, so that chance makes no rule."""
    leaves = [node for node in subtrees(tree) if isinstance(node, Leaf)]
    return sum(leaf.n_samples for leaf in leaves if leaf.expression is UNKNOWN) + 1.5 * len(leaves)


def _next_value(name: str, target: Wanted, finder: ExactFinder) -> Expression:
    scope, words = target.scope, target.scope.workloads.columns[name].words
    if (scope.codes(name) == target.values).all():
        return Name(name)
    is_constant = target.values.min() == target.values.max()
    if is_constant and (scope.is_discrete(name) or len(distinct_rows(scope, [name])) > 2):
        return Word(words[int(target.values[0])]) if words else Number(float(target.values[0]))
    if scope.is_discrete(name) or len(np.unique(target.values)) < _LEAST_PAIRS_FOR_A_FORMULA:
        return UNKNOWN
    finding = finder.find(target, thorough=False)
    return finding.expression if finding and finding.cost <= SIMPLE_COST + 3 else UNKNOWN
