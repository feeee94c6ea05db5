from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

class UnknownCode(Exception): ...

class StoredColumn:
    """It is false if the column has gaps, or a type that is not read in place."""

    def __init__(
        self, values: Any, words: Sequence[str], dictionary: NDArray[np.int32], /
    ) -> None: ...
    def __bool__(self) -> bool: ...

class Schedule:
    def __init__(
        self,
        constants: Sequence[float],
        n_inputs: int,
        instructions: Sequence[tuple[str, Sequence[int]]],
        tables: Sequence[Sequence[float]],
        outputs: Sequence[int],
        /,
    ) -> None: ...
    def run(
        self,
        columns: Sequence[NDArray[Any] | StoredColumn],
        n_categories: Sequence[int],
        n_rows: int,
        n_threads: int,
        compiled_block: int = 0,
        instruction_set: int = 0,
        out: NDArray[np.float64] | None = None,
    ) -> NDArray[np.float64]: ...
    def run_in_turn(
        self, columns: Sequence[NDArray[Any]], fed_by: Sequence[int], n_rows: int, /
    ) -> NDArray[np.float64]: ...
    def run_row(self, inputs: Sequence[float], compiled_block: int, /) -> list[float]: ...
    def record(
        self, inputs: Sequence[float], limit: int, /
    ) -> list[tuple[int, int, int, float, float]]: ...
    def single_entry(self) -> tuple[int, int]: ...

def operation_texts() -> dict[str, str]: ...
def instruction_sets() -> list[str]: ...
def play_jobs(
    jobs: NDArray[np.float64], n_queues: int, n_events: int, /
) -> tuple[float, list[tuple[int, int, int, float, float]]]: ...
