"""Filling parameter values into commands, and running them without a shell."""

import os
import re
import shlex
import signal
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from pimfast._errors import InputError, suggest
from pimfast._escaping import printable

_PLACEHOLDER = re.compile(r"\{\{(\w+)\}\}|(?<!\$)\{([A-Za-z_]\w*)\}")
_SHELLS = {"sh", "bash", "dash", "ksh", "zsh"}
_TAIL_BYTES = 600


def mentioned(command: Sequence[str]) -> set[str]:
    return {found[2] for word in command for found in _PLACEHOLDER.finditer(word) if found[2]}


def fill_in(command: Sequence[str], values: Mapping[str, object]) -> list[str]:
    """Replace each `{name}` within its word. `{{name}}` gives the braces themselves."""
    if unknown := sorted(mentioned(command) - set(values)):
        raise InputError(
            f"the command mentions {{{unknown[0]}}}, but no -p gives it "
            f"({suggest(unknown[0], values)}); write {{{{{unknown[0]}}}}} for plain braces"
        )
    for name in mentioned(_shell_scripts(command)):
        if shlex.quote(text := str(values[name])) != text:
            raise InputError(
                f"{name}={text} would be read as shell text; pass it as an argument, "
                f"""as in sh -c 'program "$1"' sh {{{name}}}"""
            )

    def replacement(found: re.Match[str]) -> str:
        return f"{{{found[1]}}}" if found[1] else str(values[found[2]])

    return [_PLACEHOLDER.sub(replacement, word) for word in command]


def _shell_scripts(command: Sequence[str]) -> list[str]:
    return [
        script
        for index, script in enumerate(command[1:], start=1)
        if re.fullmatch(r"-\w*c", command[index - 1])
        and _SHELLS.intersection(Path(word).name for word in command[:index])
    ]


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
        # In a group of its own, all of its processes can be stopped; but it loses the terminal.
        grouped = quiet or timeout_s is not None
        try:
            process = subprocess.Popen(
                command,
                env=environment,
                cwd=folder,
                stdin=subprocess.DEVNULL if quiet else None,
                stdout=output if quiet else None,
                stderr=errors if quiet else None,
                start_new_session=grouped,
            )
        except OSError as error:
            raise unrunnable(command, error) from error
        failure = _wait_for(process, timeout_s, grouped)
        # In one file, buffered output would come last and push the cause out of sight.
        return failure and f"{Path(command[0]).name} {failure}{_tail(errors) or _tail(output)}"


def unrunnable(command: Sequence[str], error: OSError) -> InputError:
    return InputError(f"{command[0]}: cannot be run ({error.strerror}); check its name and path")


def _wait_for(
    process: subprocess.Popen[bytes], timeout_s: float | None, grouped: bool
) -> str | None:
    try:
        with _termination_as_interrupt():
            status = process.wait(timeout_s)
    except subprocess.TimeoutExpired:
        return f"was stopped after {timeout_s:g} s"
    finally:
        if process.poll() is None:
            with suppress(ProcessLookupError):
                (os.killpg if grouped else os.kill)(process.pid, signal.SIGKILL)
            process.wait()
    if status < 0:
        return f"was ended by signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status}" if status else None


@contextmanager
def _termination_as_interrupt() -> Iterator[None]:
    """A batch system's SIGTERM must stop the child too, and keep what it has recorded."""
    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
            restore.callback(signal.signal, signal.SIGTERM, previous)
        yield


def _tail(output: IO[bytes]) -> str:
    output.seek(max(0, output.seek(0, os.SEEK_END) - _TAIL_BYTES))
    lines = output.read().decode(errors="replace").strip().splitlines()[-4:]
    return "".join(f"\n    {printable(line)}" for line in lines)
