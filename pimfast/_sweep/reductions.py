"""What a search keeps, and joining what its threads and chunks have kept."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from pimfast._errors import InputError
from pimfast._model.axes import Axis, point_strides

MAX_RESULT_ROWS = 10**7

# The fields are `first` and `second`, the objectives, and `point`.
Candidates = NDArray[np.void]


@dataclass(frozen=True)
class Reduction:
    kind: Literal["best_per_cell", "top", "pareto_front"]
    # The most rows that the result may have.
    size: int
    per: tuple[Axis, ...] = ()

    def joined(self, parts: Sequence[Candidates], axes: Sequence[Axis]) -> Candidates:
        """Reduce once more, and sort. Of equal points, the first in the grid stays."""
        kept = np.concatenate(parts)
        kept = kept[np.lexsort((kept["point"], kept["second"], kept["first"]))]
        if self.kind == "top":
            # Pruning and the walk after it may both have kept a point.
            return kept[np.flatnonzero(np.diff(kept["point"], prepend=-1))[: self.size]]
        if self.kind == "pareto_front":
            least_before = np.minimum.accumulate(np.append(np.inf, kept["second"]))[:-1]
            front = kept[kept["second"] < least_before]
            if len(front) > self.size:
                raise self.front_too_large()
            return front
        cells, strides = np.zeros(len(kept), dtype=np.int64), point_strides(axes)
        for axis in self.per:
            cells = cells * len(axis) + kept["point"] // strides[axis.name] % len(axis)
        return kept[np.unique(cells, return_index=True)[1]]

    def front_too_large(self) -> InputError:
        return InputError(
            f"the Pareto front has more than {self.size:,} points; take larger steps, or round an "
            "objective, as in ceil(latency_us / 100)"
        )
