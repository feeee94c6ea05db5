from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

CLOCKS_PER_QUEUE: int
TIMELINE_STATE: int

class UnknownCode(Exception): ...

class StoredColumn:
    """It is false if the column has gaps, or a type that is not read in place."""

    def __init__(
        self, values: Any, words: Sequence[str], dictionary: NDArray[np.int32], /
    ) -> None: ...
    def __bool__(self) -> bool: ...

class Promotion:
    def __init__(
        self, compile: Callable[[list[tuple[str, int]]], tuple[int, int]], compile_s: float, /
    ) -> None: ...

class PlainRunner:
    def __init__(
        self, schedule: Schedule, promotion: Promotion, n_categories: Sequence[int], /
    ) -> None: ...
    def run(
        self, columns: list[NDArray[Any] | float], n_rows: int, n_threads: int, /
    ) -> NDArray[np.float64] | None: ...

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
        promotion: Promotion | None = None,
        instruction_set: int = 0,
        out: NDArray[np.float64] | None = None,
    ) -> NDArray[np.float64]: ...
    def run_in_turn(
        self, columns: Sequence[NDArray[Any]], fed_by: Sequence[int], n_rows: int, /
    ) -> NDArray[np.float64]: ...
    def run_row(self, inputs: Sequence[float], row_entry: int, /) -> list[float]: ...
    def record(
        self, inputs: Sequence[float], limit: int, /
    ) -> list[tuple[int, int, int, float, float]]: ...
    def single_entry(self) -> tuple[int, int]: ...

def helpers() -> dict[str, int]: ...
def operation_texts() -> dict[str, str]: ...
def instruction_sets() -> list[str]: ...
def play_jobs(
    jobs: NDArray[np.float64], n_queues: int, n_events: int, /
) -> tuple[float, list[tuple[int, int, int, float, float]]]: ...
