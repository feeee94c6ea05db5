"""Computing beforehand what small parameters decide, and looking it up for each row.

The interpreter fills the tables, so a program with them gives the same bits as one without.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from pimfast._columns.workloads import coded_columns
from pimfast._evaluate.runner import Runner
from pimfast._formula.operators import OPERATORS
from pimfast._graph.coefficients import LOOKUP_COST, MAX_TABLE_ROWS
from pimfast._graph.graph import CHECKS, Graph, Node, in_order
from pimfast._graph.powers import with_idle_powers

_PLAIN = {*OPERATORS, *CHECKS, "lookup"}
# Larger tables would leave the cache, and swell exported C.
_MAX_ENTRIES = 8 * MAX_TABLE_ROWS

# What a value is a function of: small inputs, and the numbers of options.
Keys = frozenset[Node]


def tabulated(graph: Graph, roots: Sequence[Node], greatest: Mapping[Node, int]) -> list[Node]:
    """Replace by lookups the values that depend only on small inputs and the number of an option.

    `greatest` has the last value of each small input. Lookups give NaN for all other values than
    the whole numbers from 0 to that. The powers that remain are computed only where they count.
    """
    nodes, last = in_order(roots), dict(greatest)
    for node in nodes:
        if node.operator == "least":
            last[node] = last[node.operands[1]] = int(node.operands[0].constant or 1) - 1
    keys = _keys_behind(nodes, last)
    read = {*roots, *(operand for n in nodes if n not in keys for operand in n.operands)}
    # Values that share a position lie side by side in memory, so small inputs all count as one.
    groups: dict[tuple[Keys, bool], list[Node]] = defaultdict(list)
    for node in nodes:
        if node in read and keys.get(node) and node not in last:
            options = keys[node].difference(greatest)
            if _work([node], last) >= (1 if options == keys[node] else LOOKUP_COST):
                groups[options, options == keys[node]].append(node)
    tables: dict[Node, tuple[list[Node], tuple[float, ...]]] = {}
    for group in groups.values():
        own = sorted(Keys().union(*map(keys.__getitem__, group)), key=lambda n: n.serial)
        own.sort(key=lambda key: greatest.get(key, math.inf))
        n_entries = len(group) * math.prod(last[key] + 1 for key in own)
        is_by_option = greatest.keys().isdisjoint(own)
        cost = 0 if is_by_option else LOOKUP_COST * len(group) + 2 * len(own)
        if n_entries <= _MAX_ENTRIES and _work(group, last) > cost:
            filled = _filled(graph, group, {key: last[key] for key in own}, is_by_option)
            tables |= {node: (own, table) for node, table in zip(group, filled, strict=True)}
    new = {key: key for key in greatest}
    for node in nodes:
        if node in tables:
            own, table = tables[node]
            new[node] = graph.lookup(_position(graph, {new[k]: last[k] for k in own}), table)
        else:
            new[node] = graph.rebuilt(node, [new[operand] for operand in node.operands])
    return with_idle_powers(graph, [new[root] for root in roots])


def _keys_behind(nodes: Sequence[Node], last: Mapping[Node, int]) -> dict[Node, Keys]:
    """Return the keys of each value that is a function of keys alone, and of one option at most."""
    keys: dict[Node, Keys] = {}
    for node in nodes:
        if node in last or node.constant is not None:
            keys[node] = frozenset([node] if node in last else [])
        elif node.operator in _PLAIN and all(operand in keys for operand in node.operands):
            own = Keys().union(*map(keys.__getitem__, node.operands))
            if sum(key.operator != "input" for key in own) <= 1:
                keys[node] = own
    return keys


def _work(values: Sequence[Node], keys: Mapping[Node, int]) -> int:
    """Return what computing some values from their keys takes, in simple operations."""
    parts = in_order(values, lambda node: () if node in keys else node.operands)
    computed = [node.operator for node in parts if node.operands and node not in keys]
    return sum(LOOKUP_COST if name in ("lookup", "/", "**") else 1 for name in computed)


def _filled(
    graph: Graph, values: Sequence[Node], last: Mapping[Node, int], is_by_option: bool
) -> list[tuple[float, ...]]:
    """Return each value for all combinations of the keys, of which the first changes fastest."""
    stand_ins = {key: graph.input(f"key {number}") for number, key in enumerate(last)}
    grid = np.indices([n + 1 for n in last.values()][::-1]).reshape(len(last), -1)[::-1]
    columns = {str(node.detail): row for node, row in zip(stand_ins.values(), grid, strict=True)}
    rows = Runner(graph.replace_in(values, stand_ins)).run(coded_columns(columns, {}))
    return [(*([] if is_by_option else [math.nan]), *row) for row in rows.tolist()]


def _position(graph: Graph, last: Mapping[Node, int]) -> Node:
    """Return a row's place in a table. A faulty input makes it NaN, which reads the first entry."""
    inputs = [key for key in last if key.operator == "input"]
    position, stride = graph.one if inputs else graph.zero, 1
    for key, greatest in last.items():
        position = graph.apply("+", position, graph.apply("*", stride, key))
        if key in inputs:
            position = graph.apply("check_index", position, key, greatest)
        stride *= greatest + 1
    return position
