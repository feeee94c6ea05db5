"""Finding compilers, and running other programs."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

from pimfast._errors import InputError
from pimfast._io.escaping import printable
from pimfast._io.signals import cleanup_before_termination
from pimfast._io.types import StrPath

# For each variable that may name a compiler: what to look for if it does not.
COMPILERS = {"CC": ("cc", "gcc", "clang", "c++"), "CXX": ("c++", "g++", "clang++")}
_TAIL_BYTES = 600
_MEMORY_PERIOD_S = 0.02


def find_compiler(variable: str) -> list[str] | None:
    """Return the command in `$CC` or `$CXX`, or else the system's compiler of that language."""
    chosen = shlex.split(os.environ.get(variable, ""))
    for program, *flags in [chosen] if chosen else [[name] for name in COMPILERS[variable]]:
        if path := shutil.which(program):
            return [path, *flags]
    return None


def run_tool(
    command: Sequence[StrPath],
    text: str = "",
    *,
    environment: Mapping[str, str] | None = None,
    timeout_s: float | None = None,
) -> subprocess.CompletedProcess[str]:
    """Give a program `text` as input, and capture what it prints."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with _started(
        command, grouped=False, env=environment, encoding="utf-8", errors="surrogateescape", **pipes
    ) as process:
        output, errors = process.communicate(text, timeout_s)
    return subprocess.CompletedProcess(command, process.returncode, output, errors)


def run_attached(
    command: Sequence[StrPath],
    environment: Mapping[str, str],
    *,
    folder: StrPath | None = None,
    output: int | None = None,
) -> int:
    """Run a program on this process's terminal and open files, and return its exit status."""
    with _started(
        command, grouped=False, env=environment, cwd=folder, stdout=output, close_fds=False
    ) as process:
        return process.wait()


def run_command(
    command: Sequence[str],
    environment: Mapping[str, str],
    *,
    folder: Path | None = None,
    timeout_s: float | None = None,
    quiet: bool = False,
) -> str | None:
    """Return how the command failed, or None. If `quiet`, a failure quotes its last output."""
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": errors} if quiet else {}
        # In a group of its own, all of its processes can be stopped; but it loses the terminal.
        grouped = quiet or timeout_s is not None
        try:
            with _started(
                command, grouped=grouped, env=environment, cwd=folder, **streams
            ) as process:
                failure = _describe_status(process.wait(timeout_s))
        except subprocess.TimeoutExpired:
            failure = f"was stopped after {timeout_s:g} s"
        # In one file, buffered output would come last and push the cause out of sight.
        return failure and f"{Path(command[0]).name} {failure}{_tail(errors) or _tail(output)}"


class Measured(NamedTuple):
    failure: str | None
    output: str
    wall_s: float
    # The most memory that the program was seen to hold.
    memory_B: int


def run_measured(command: Sequence[str], folder: Path, timeout_s: float) -> Measured:
    """Run a program quietly, and take its time and memory."""
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": errors}
        start, memory_B = time.perf_counter(), 0
        with _started(command, grouped=True, cwd=folder, **streams) as process:
            # A thread waits, since a wait with a timeout would notice the end too late.
            waiter = threading.Thread(target=process.wait)
            waiter.start()
            while waiter.is_alive() and time.perf_counter() - start < timeout_s:
                memory_B = max(memory_B, _peak_memory_B(process.pid))
                waiter.join(_MEMORY_PERIOD_S)
            wall_s, status = time.perf_counter() - start, process.returncode
        failure = (
            f"was stopped after {timeout_s:.3g} s" if status is None else _describe_status(status)
        )
        failure = failure and f"{Path(command[0]).name} {failure}{_tail(errors) or _tail(output)}"
        output.seek(0)
        return Measured(failure, output.read().decode(errors="replace"), wall_s, memory_B)


def _peak_memory_B(pid: int) -> int:
    """A child's `ru_maxrss` would include its parent's memory from before it started."""
    with suppress(OSError):
        found = re.search(rb"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_bytes())
        return int(found[1]) * 1024 if found else 0
    return 0


@contextmanager
def _started(
    command: Sequence[StrPath], *, grouped: bool, **options: Any
) -> Iterator[subprocess.Popen[Any]]:
    """Start a program, and stop it if the block ends before it does."""
    with cleanup_before_termination():
        try:
            process = subprocess.Popen(command, start_new_session=grouped, **options)
        except OSError as error:
            raise InputError(
                f"{command[0]}: cannot be run ({error.strerror}); check its name and path"
            ) from error
        with process:
            try:
                yield process
            finally:
                if process.poll() is None:
                    with suppress(ProcessLookupError):
                        (os.killpg if grouped else os.kill)(process.pid, signal.SIGKILL)
                    process.wait()


def _describe_status(status: int) -> str | None:
    if status < 0:
        return f"was ended by signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status}" if status else None


def _tail(output: IO[bytes]) -> str:
    output.seek(max(0, output.seek(0, os.SEEK_END) - _TAIL_BYTES))
    lines = output.read().decode(errors="replace").strip().splitlines()[-4:]
    return "".join(f"\n    {printable(line)}" for line in lines)
