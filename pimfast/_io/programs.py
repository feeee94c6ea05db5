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
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple

from pimfast._errors import InputError
from pimfast._io.escaping import printable
from pimfast._io.signals import cleanup_before_termination
from pimfast._io.types import StrPath

# For each variable that may name a compiler: what to look for if it does not.
COMPILERS = {"CC": ("cc", "gcc", "clang", "c++"), "CXX": ("c++", "g++", "clang++")}
_TAIL_BYTES, _SEARCHED_BYTES = 600, 2**16
_MEMORY_PERIOD_S = 0.02


@dataclass(frozen=True)
class Failure:
    """How a program failed. One that was "stopped" took too long, and might have succeeded."""

    kind: Literal["stopped", "failed"]
    text: str
    in_build: bool = False
    # Whether a launch had failed by then.
    in_kernel: bool = False

    def __str__(self) -> str:
        return f"the build failed: {self.text}" if self.in_build else self.text


class StartedPrograms:
    """The programs of an `own_programs` block. A variable marks those that leave their group."""

    def __init__(self) -> None:
        self.marker = f"PIMFAST_STARTED_{uuid.uuid4().hex}"
        self.groups: set[int] = set()
        self.have_ended = False

    def end(self) -> None:
        """Kill them all, whichever thread waits for them, and let no further one start."""
        self.have_ended = True
        for group in list(self.groups):
            with suppress(OSError):
                os.killpg(group, signal.SIGKILL)
        # One may fork while the others are killed.
        while [pid for pid in Path("/proc").glob("[0-9]*") if self._kill_if_marked(pid)]:
            time.sleep(0.01)

    def _kill_if_marked(self, process: Path) -> bool:
        with suppress(OSError):
            if self.marker.encode() in (process / "environ").read_bytes():
                os.kill(int(process.name), signal.SIGKILL)
                return True
        return False


_STARTED = ContextVar[StartedPrograms | None]("started_programs", default=None)


@contextmanager
def own_programs() -> Iterator[StartedPrograms]:
    """End, together with the block, each program that it started and all that those started."""
    started = StartedPrograms()
    token = _STARTED.set(started)
    with cleanup_before_termination():
        try:
            yield started
        finally:
            _STARTED.reset(token)
            started.end()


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
) -> Failure | None:
    """Run a command, and return how it failed, or None. If `quiet`, that quotes its last output."""
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": errors} if quiet else {}
        # In a group of its own, all of its processes can be stopped; but it loses the terminal.
        grouped = quiet or timeout_s is not None
        with _started(command, grouped=grouped, env=environment, cwd=folder, **streams) as process:
            _waiter_for(process).join(timeout_s)
            status = process.returncode
        return _failure(command, status, timeout_s, errors, output)


class Measured(NamedTuple):
    failure: Failure | None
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
            waiter = _waiter_for(process)
            while waiter.is_alive() and time.perf_counter() - start < timeout_s:
                memory_B = max(memory_B, _peak_memory_B(process.pid))
                waiter.join(_MEMORY_PERIOD_S)
            wall_s, status = time.perf_counter() - start, process.returncode
        failure = _failure(command, status, timeout_s, errors, output)
        output.seek(0)
        return Measured(failure, output.read().decode(errors="replace"), wall_s, memory_B)


def _waiter_for(process: subprocess.Popen[Any]) -> threading.Thread:
    """Start a thread that ends with a process. A wait with a timeout would notice that too late."""
    waiter = threading.Thread(target=process.wait)
    waiter.start()
    return waiter


def _peak_memory_B(pid: int) -> int:
    """Return the most memory that a process has held. `ru_maxrss` would count its parent's."""
    with suppress(OSError):
        found = re.search(rb"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_bytes())
        return int(found[1]) * 1024 if found else 0
    return 0


@contextmanager
def _started(
    command: Sequence[StrPath], *, grouped: bool, **options: Any
) -> Iterator[subprocess.Popen[Any]]:
    """Start a program, and stop it when the block ends. If it is `grouped`, so are its children."""
    started = _STARTED.get() or StartedPrograms()
    if _STARTED.get():
        options["env"] = {**(options.get("env") or os.environ), started.marker: "1"}
    with cleanup_before_termination():
        try:
            process = subprocess.Popen(command, start_new_session=grouped, **options)
        except OSError as error:
            raise InputError(
                f"{command[0]}: cannot be run ({error.strerror}); check its name and path"
            ) from error
        with process:
            try:
                if grouped:
                    started.groups.add(process.pid)
                if not started.have_ended:
                    yield process
            finally:
                started.groups.discard(process.pid)
                if grouped or process.poll() is None:
                    with suppress(OSError):
                        (os.killpg if grouped else os.kill)(process.pid, signal.SIGKILL)
                    process.wait()
    if started.have_ended:
        raise KeyboardInterrupt  # Another thread was interrupted, and so this run means nothing.


def _failure(
    command: Sequence[str], status: int | None, timeout_s: float | None, *outputs: IO[bytes]
) -> Failure | None:
    """Describe an exit status, or None for a timeout, with the end of the first output."""
    if status == 0:
        return None
    if status is None:
        how = f"was stopped after {timeout_s:.3g} s"
    elif status < 0:
        how = f"was ended by signal {-status} ({signal.strsignal(-status)})"
    else:
        how = f"exited with status {status}"
    # The outputs are kept apart, or buffered output would come last and hide the cause.
    text = f"{Path(command[0]).name} {how}{next(filter(None, map(_tail, outputs)), '')}"
    return Failure("stopped" if status is None else "failed", text)


def _tail(output: IO[bytes]) -> str:
    """Quote the last lines of some output, after a compiler's first error if that came earlier."""
    output.seek(max(0, output.seek(0, os.SEEK_END) - _SEARCHED_BYTES))
    text = output.read().decode(errors="replace").strip()
    lines = text[-_TAIL_BYTES:].splitlines()[-4:]
    errors = (line[:200] for line in text.splitlines() if re.search(r": (fatal )?error: ", line))
    if (first := next(errors, None)) and not any(line.startswith(first) for line in lines):
        lines = [first, *lines[-2:]]
    return "".join(f"\n    {printable(line)}" for line in lines)
