"""Evaluating a fitted tree on the rows of a table."""

import sys
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pimfast._columns.workloads import as_columns, coded_columns
from pimfast._evaluate._native import PlainRunner
from pimfast._evaluate.formulas import formula_node
from pimfast._evaluate.runner import Runner
from pimfast._formula.tree import Tree, tree_expression
from pimfast._graph.graph import Graph
from pimfast._io.types import Floats


class TreeRunner:
    """Gives NaN for a row in which a value or the prediction is not finite. It uses one thread."""

    def __init__(self, tree: Tree, categories: Mapping[str, tuple[str, ...]]) -> None:
        """`categories` has the words of each column of the table, in order."""
        self.tree, self.categories = tree, categories

    def __reduce__(self) -> tuple[object, ...]:
        return TreeRunner, (self.tree, self.categories)

    def of_matrix(self, table: NDArray[np.float64]) -> Floats:
        """Predict a table of numbers and codes."""
        if not any(self.categories.values()):
            columns: list[Any] = [table[:, position] for position in self._positions]
            if (found := self._plain.run(columns, len(table), 1)) is not None:
                return found
        named = dict(zip(self.categories, table.T, strict=True))
        return np.asarray(self._runner.run(coded_columns(named, {}))[0])

    def of_columns(self, columns: Mapping[str, Any]) -> Floats:
        """Predict the columns of a frame, which are read in place."""
        return np.asarray(self._runner.run(as_columns(columns, self.categories))[0])

    @cached_property
    def _runner(self) -> Runner:
        graph = Graph()
        checked = value = formula_node(graph, tree_expression(self.tree), self.categories)
        for number in (value, *map(graph.input, self.categories)):
            checked = graph.apply(
                "check_size", checked, graph.apply("abs", number), sys.float_info.max
            )
        return Runner([checked])

    @cached_property
    def _plain(self) -> PlainRunner:
        return self._runner.plain(self.categories)

    @cached_property
    def _positions(self) -> list[int]:
        return list(map(list(self.categories).index, self._runner.program.inputs))
