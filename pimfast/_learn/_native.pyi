from collections.abc import Sequence
from typing import TypeAlias

# An operation, the number of an atom or the value of a constant, and the operands.
_Node: TypeAlias = tuple[str, float, list[_Node]]

def find_number(
    atoms: Sequence[tuple[Sequence[float], int, bool]],
    constants: Sequence[float],
    target: Sequence[float],
    *,
    max_cost: int,
    max_kept: int,
    max_tried: int,
) -> tuple[list[tuple[_Node, int]], int]: ...

find_condition = find_number
find_factor = find_number

def constant_cost(value: float) -> int: ...
