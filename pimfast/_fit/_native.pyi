import numpy as np
from numpy.typing import NDArray

def partition(
    columns: NDArray[np.float64],
    values: NDArray[np.float64],
    weights: NDArray[np.float64],
    depth: int,
    /,
) -> list[tuple[int, float]]: ...
