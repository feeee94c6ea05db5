"""Evaluating one formula on columns, with the C++ core."""

from functools import lru_cache

import numpy as np

from pimfast._api.default import DEFAULT_API
from pimfast._api.description import Api
from pimfast._api.hardware import default_hardware
from pimfast._columns.categories import Categories
from pimfast._columns.workloads import coded_columns
from pimfast._evaluate.runner import Runner
from pimfast._formula.expression import Expression
from pimfast._graph.graph import Graph, Node
from pimfast._graph.translate import Translator
from pimfast._io.types import Floats, NamedArrays


def evaluate_columns(
    expression: Expression, columns: NamedArrays, categories: Categories, api: Api = DEFAULT_API
) -> Floats:
    """`categories` has the words of each column; a number has none. The machine is the default."""
    runner = _runner(expression, tuple((n, tuple(words)) for n, words in categories.items()), api)
    return np.asarray(runner.run(coded_columns(columns, categories), threads=None)[0])


def formula_node(
    graph: Graph, expression: Expression, categories: Categories, api: Api = DEFAULT_API
) -> Node:
    translator = Translator(graph, default_hardware(api))
    scope = {name: translator.input(name, words) for name, words in categories.items()}
    return translator.number(expression, scope)


@lru_cache(maxsize=64)
def _runner(
    expression: Expression, words: tuple[tuple[str, tuple[str, ...]], ...], api: Api
) -> Runner:
    return Runner([formula_node(Graph(), expression, dict(words), api)])
