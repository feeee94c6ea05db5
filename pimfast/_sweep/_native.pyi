from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from pimfast._evaluate._native import Schedule
from pimfast._sweep.plan import Plan

BLOCK_LANES: int

class FrontTooLarge(Exception): ...

def search(
    plan: Plan,
    schedules: Sequence[Schedule | None],
    reduction: str,
    size: int,
    n_threads: int,
    chunk: int,
    n_chunks: int,
    report: Callable[[float], object] | None,
    instruction_set: int = 0,
) -> NDArray[np.void]: ...
def prune(
    schedule: Schedule,
    axes: Sequence[tuple[object, ...]],
    reduction: str,
    size: int,
    leaf_points: int,
    bound_cost: float,
    walk_cost: float,
    report: Callable[[float], object] | None,
    /,
) -> tuple[NDArray[np.void], list[tuple[int, int]], int, int]: ...
