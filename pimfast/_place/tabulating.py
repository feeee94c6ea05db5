"""Computing beforehand what depends on PIM's configuration alone."""

from collections.abc import Sequence

import numpy as np

from pimfast._evaluate.runner import Runner
from pimfast._formula.operators import OPERATORS
from pimfast._lower.graph import CHECKS, Graph, Node, in_order
from pimfast._model.workloads import Columns

_MAX_CONFIGURATIONS = 4096
_PLAIN = {*OPERATORS, *CHECKS, "lookup"}
_NUMBER = "number of the configuration"


def tabulated(graph: Graph, roots: Sequence[Node], n_configurations: int) -> list[Node]:
    """Replace each such value by a table, in which the configuration's number looks it up."""
    nodes = in_order(roots)
    indices = {node.operands[1] for node in nodes if node.operator == "least"}
    # For each value of that kind, the number that it depends on.
    numbers: dict[Node, Node] = {}
    for node in nodes:
        behind = {numbers.get(operand) for operand in node.operands if operand.constant is None}
        if node.operator == "least" or node in indices:
            numbers[node] = node
        elif len(behind) == 1 and (number := behind.pop()) and node.operator in _PLAIN:
            numbers[node] = number
    read = {*roots, *(operand for n in nodes if numbers.get(n, n) is n for operand in n.operands)}
    wanted = [n for n in numbers if n in read and n.operator != "lookup" and numbers[n] is not n]
    if not wanted or n_configurations > _MAX_CONFIGURATIONS:
        return list(roots)
    any_number = dict.fromkeys(numbers.values(), graph.input(_NUMBER))
    columns = Columns({_NUMBER: np.arange(n_configurations)}, (n_configurations,), {_NUMBER: ()})
    tables = dict(
        zip(wanted, Runner(graph.replace_in(wanted, any_number)).run(columns), strict=True)
    )
    new: dict[Node, Node] = {}
    for node in nodes:
        if node in tables:
            new[node] = graph.lookup(new[numbers[node]], tuple(tables[node].tolist()))
        else:
            new[node] = graph.rebuilt(node, [new[operand] for operand in node.operands])
    return [new[root] for root in roots]
