"""Running an instrumented program while a scheduler reads its log from a pipe."""

import os
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from pimfast._errors import InputError, warn
from pimfast._io.programs import run_attached
from pimfast._io.progress import progress_bar

Scheduled = TypeVar("Scheduled")
RunResult = TypeVar("RunResult")


def log_path(folder: Path) -> Path:
    return folder / "log.pipe"


def run_logged(
    folder: Path,
    run: Callable[[dict[str, str]], RunResult],
    read: Callable[[int, Callable[[int], object]], Scheduled],
) -> tuple[RunResult, Scheduled]:
    """Call `run` with the variables that lead to the pipe, and `read` with its other end.

    If `read` returns early, the broken pipe ends the program.
    """
    path = log_path(folder)
    path.unlink(missing_ok=True)
    os.mkfifo(path)
    reader = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    os.set_blocking(reader, True)
    with (
        progress_bar("scheduling", None, "B", enabled=sys.stderr.isatty()) as advance,
        ThreadPoolExecutor(1) as pool,
        path.open("wb"),  # The log ends with its last writer, so one stays until the run is over.
    ):
        reading = pool.submit(read, reader, advance)
        reading.add_done_callback(lambda _: os.close(reader))
        outcome = run({"PIMFAST_ROOFLINE_LOG": str(path)})
    return outcome, reading.result()


def run_program(
    executable: Path,
    own_variables: Mapping[str, str],
    arguments: Sequence[str],
    variables: dict[str, str],
) -> int:
    """Return the exit status. The program's output goes to standard error."""
    return run_attached(
        [executable, *arguments], {**os.environ, **own_variables, **variables}, output=2
    )


def check_status(status: int, source: Path, *, analysed: bool) -> None:
    """Refuse a crash. A plain exit status only warns, as programs return results in it."""
    if status < 0:
        raise InputError(
            f"{source} crashed ({signal.strsignal(-status)}); check the arguments after --"
        )
    if status and not analysed:
        raise InputError(
            f"{source} ended with status {status} before anything was analysed; check its arguments"
        )
    if status:
        warn(f"{source} ended with status {status}; the analysis covers what ran until then")
