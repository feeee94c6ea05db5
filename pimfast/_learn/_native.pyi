from collections.abc import Sequence
from typing import TypeAlias

# An operation, the number of an atom or the value of a constant, and the operands.
_Node: TypeAlias = tuple[str, float, list[_Node]]

def search(
    atoms: Sequence[tuple[Sequence[float], int, bool]],
    constants: Sequence[float],
    target: Sequence[float],
    *,
    is_condition: bool,
    max_cost: int,
    max_kept: int,
    max_tried: int,
) -> tuple[list[tuple[_Node, int]], int]: ...
def constant_cost(value: float) -> int: ...
