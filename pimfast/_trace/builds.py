"""The records of how a host was compiled, and of how its process was started."""

import mmap
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path

# The line of a compiler's wrapper that makes a record, and sets $marks.
RECORD_BUILD = '. "${0%/*}/../aspects/record-build.sh"'
# The file of a toolchain with the options that make clang compile its SDK's stand-in.
STAND_IN_OPTIONS = "stand_in.options"

# With a file's suffix: the script that gives its host code, if it has device code too. Without
# one: the script that preprocesses plain C or C++ with the headers that the SDK's compiler adds.
HOST_CODE = "libexec/host-code"

_MARK = re.compile(rb"pimfast-build-\d+-\d+")
_SYSTEM = re.compile(r"/(usr/)?(lib|lib64|bin)/|.*/(site|dist)-packages/")


@dataclass(frozen=True)
class Compilation:
    """One command of a build. `time_ns` is when it made the program, at the latest."""

    folder: Path
    compiler: str
    include_path: str
    arguments: Sequence[str]
    time_ns: int


@dataclass(frozen=True)
class HostProcess:
    """A process that made SDK calls. `compilations` made its program and its own libraries."""

    program: Path
    compilations: Sequence[Compilation]
    arguments: Sequence[str]
    environment: Mapping[str, str]


def site_options(compiler: str) -> list[str]:
    """Return the options under which no call loses its frame or shares its line."""
    is_clang = "clang" in Path(compiler).resolve().name
    own = ["-Qunused-arguments"] if is_clang else ["-fno-crossjumping", "-fno-tree-tail-merge"]
    return ["-g", "-gdwarf-4", "-fno-optimize-sibling-calls", *own]


def processes_in(folder: Path, toolchain: Path) -> Iterator[HostProcess]:
    """Read what the recorder wrote of a run. Call this before the next build."""
    for file in sorted(folder.iterdir()):
        fields = iter(_fields(file))
        files, arguments, variables = ([*islice(fields, int(next(fields, 0)))] for _ in range(3))
        own = (Path(f) for f in files if not _SYSTEM.match(f))
        binaries = (path for path in own if not path.is_relative_to(toolchain))
        compilations = [each for path in binaries for each in _compilations(path, toolchain)]
        environment = dict(variable.partition("=")[::2] for variable in variables)
        if files:
            yield HostProcess(Path(files[0]), compilations, arguments, environment)


def _compilations(binary: Path, toolchain: Path) -> Iterator[Compilation]:
    with suppress(OSError):
        linked_ns = binary.stat().st_mtime_ns
        for name in _marks_in(binary, linked_ns):
            record = toolchain.parent / "builds" / name
            folder, compiler, include_path, *arguments = _fields(record)
            time_ns = min(record.stat().st_mtime_ns, linked_ns)
            yield Compilation(Path(folder), compiler, include_path, arguments, time_ns)


@lru_cache(maxsize=64)
def _marks_in(binary: Path, _changed_ns: int) -> list[str]:
    with binary.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
        return [mark.decode() for mark in dict.fromkeys(_MARK.findall(content))]


def _fields(file: Path) -> list[str]:
    return os.fsdecode(file.read_bytes()).split("\0")[:-1]
