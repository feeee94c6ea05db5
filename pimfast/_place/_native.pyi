from collections.abc import Sequence
from enum import Enum

import numpy as np
from numpy.typing import NDArray

from pimfast._evaluate._native import Schedule

class By(Enum):
    step = 0
    state = 1
    configuration = 2

def cheapest_routes(
    schedule: Schedule,
    inputs: Sequence[tuple[By, NDArray[np.float64]]],
    lengths: tuple[int, int, int],
    first_state: int,
    allowed: Sequence[Sequence[int]],
    weights: tuple[float, float],
    n_threads: int,
    /,
) -> list[tuple[int, NDArray[np.uint32], NDArray[np.uint32]] | None]: ...
