"""Building C for this CPU with the system's compiler, once for each distinct source."""

import ctypes
import hashlib
import platform
from functools import cache
from pathlib import Path

from pimfast._errors import InputError, PimfastError
from pimfast._io.files import atomic_path, cache_folder, temporary_folder
from pimfast._io.programs import find_compiler, run_tool

# Without contraction the code rounds as the interpreter does.
_FLAGS = (
    "-O3",
    "-ffp-contract=off",
    "-fno-math-errno",
    "-fno-trapping-math",
    "-fno-strict-aliasing",
    "-fPIC",
    "-xc",
)
_X86_FLAGS = ("-march=native", "-mprefer-vector-width=512")
_GCC_FLAGS = (
    # These passes move arithmetic into the sides of a choice. Vector code runs both, under masks.
    *("-fno-tree-pre", "-fno-tree-sink", "-fno-thread-jumps"),
    # These interleave rows, whose long chains of additions would leave the CPU waiting.
    *("-funroll-loops", "-fschedule-insns", "-fsched-pressure"),
)


class CompilerUnavailable(PimfastError):
    """There is no working C compiler."""


def build_library(source: str) -> ctypes.CDLL:
    command = _compiler_command()
    key = hashlib.sha256(f"{command}\n{_target(command)}\n{source}".encode()).hexdigest()
    try:
        library = cache_folder("compiled") / f"{key}.so"
        return _load_or_build(command, source, library)
    except CompilerUnavailable:
        raise
    except (OSError, PimfastError):
        # The cache is read-only or full. A loaded library outlives its file.
        with temporary_folder() as folder:
            return _load_or_build(command, source, folder / f"{key}.so")


def address_of(library: ctypes.CDLL, function: str) -> int:
    return ctypes.cast(library[function], ctypes.c_void_p).value or 0


def _load_or_build(command: tuple[str, ...], source: str, library: Path) -> ctypes.CDLL:
    if not _is_intact(library):
        # Each process builds under a name of its own and renames, so none needs a lock.
        with atomic_path(library) as temporary:
            _run([*command, "-shared", "-", "-o", str(temporary), "-lm"], source)
            code = temporary.read_bytes()
            temporary.write_bytes(code + hashlib.sha256(code).digest())
    return ctypes.CDLL(str(library))


def _is_intact(library: Path) -> bool:
    """Check the checksum that ends a library, since loading a damaged one would crash."""
    contents = library.read_bytes() if library.exists() else b""
    return hashlib.sha256(contents[:-32]).digest() == contents[-32:]


def _compiler_command() -> tuple[str, ...]:
    if (compiler := find_compiler("CC")) is None:
        raise CompilerUnavailable("no C compiler was found; install gcc or clang, or set CC")
    native = _X86_FLAGS if platform.machine() == "x86_64" else ("-mcpu=native",)
    command = (*compiler, *_FLAGS, *native)
    return command if "__clang__" in _target(command) else (*command, *_GCC_FLAGS)


@cache
def _target(command: tuple[str, ...]) -> str:
    """Return the macros that name the compiler and the CPU, as machines may share a cache."""
    return _run([*command, "-dM", "-E", "-"], "")


def _run(command: list[str], source: str) -> str:
    try:
        done = run_tool(command, source)
    except InputError as error:
        raise CompilerUnavailable(str(error)) from error
    if done.returncode != 0:
        raise CompilerUnavailable(f"{command[0]} failed: {done.stderr.strip()[-300:]}")
    return done.stdout
