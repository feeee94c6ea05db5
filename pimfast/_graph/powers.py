"""Sparing the powers whose results a row does not use.

Both sides of a choice are computed for every row. A power takes as long as a hundred other
operations, unless its base is 1. So it gets that base in the rows that choose the other side.
"""

from collections.abc import Sequence

from pimfast._graph.graph import Graph, Node, in_order

# Conditions, each with whether it must hold.
_Needs = dict[tuple[Node, bool], None]


def with_idle_powers(graph: Graph, roots: Sequence[Node]) -> list[Node]:
    """Return nodes with the same values."""
    nodes, after_power = in_order(roots), set[Node]()
    for node in nodes:
        if node.operator == "**" or not after_power.isdisjoint(node.operands):
            after_power.add(node)
    needs: dict[Node, _Needs] = {root: {} for root in roots}
    for node in filter(after_power.__contains__, reversed(nodes)):
        is_choice = node.operator == "if" and node.operands[0] not in after_power
        for side, operand in enumerate(node.operands):
            own = needs[node] | (
                {(node.operands[0], side == 1): None} if is_choice and side else {}
            )
            needs[operand] = {test: None for test in needs.get(operand, own) if test in own}
    new: dict[Node, Node] = {}
    for node in filter(after_power.__contains__, nodes):
        operands = [new.get(operand, operand) for operand in node.operands]
        for condition, holds in needs[node] if node.operator == "**" else ():
            if condition.loops <= node.loops:
                sides = (operands[0], 1) if holds else (1, operands[0])
                operands[0] = graph.apply("if", condition, *sides)
        new[node] = graph.rebuilt(node, operands)
    return [new.get(root, root) for root in roots]
