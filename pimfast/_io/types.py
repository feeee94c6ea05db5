"""Short names for types that every stage uses."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

StrPath = str | os.PathLike[str]
# One parameter or argument: a number, or the word of a category.
Value = int | float | str
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Positions = NDArray[np.int64]

NamedArrays = Mapping[str, NDArray[Any]]
