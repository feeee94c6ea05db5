from collections.abc import Sequence
from typing import TypedDict, type_check_only

import numpy as np
from numpy.typing import NDArray

MAX_LINE_BYTES: int

@type_check_only
class Log(TypedDict):
    """See csrc/parse/log.hpp."""

    sites: list[str]
    region_names: list[str]
    words: list[str]
    event_sites: NDArray[np.int32]
    arguments: dict[str, NDArray[np.float64]]
    call_events: NDArray[np.int32]
    call_measurements: dict[str, NDArray[np.float64]]
    dropped_calls: bool
    simulated: list[tuple[int, int]]
    awaited: list[tuple[int, int]]
    apis: list[str]
    remarks: list[str]
    marker_names: NDArray[np.int32]
    parameters: dict[str, NDArray[np.float64]]
    run_measurements: dict[str, NDArray[np.float64]]
    runs: NDArray[np.int32]
    repetition_starts: NDArray[np.int32]

class LogParser:
    """Bad input raises `ValueError(line, cause)`."""

    def __init__(
        self, numeric_keys: set[str], kept_measurements: set[str] | None, call_prefix: str, /
    ) -> None: ...
    def feed(self, chunk: bytes, /) -> None: ...
    def add_call(
        self,
        site: str,
        arguments: Sequence[tuple[str, float | str]],
        measurements: Sequence[tuple[str, float | str]],
        line: int,
        /,
    ) -> None: ...
    def mark_awaited(self) -> None:
        """Say that the times of the file's further calls include the work that they queued."""

    def end_file(self) -> tuple[int, list[tuple[int, str]], int]:
        """Return the number of trace lines, the first warnings, and the number of warnings."""

    def take_log(self) -> Log: ...
