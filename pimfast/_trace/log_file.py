"""The log that runs are added to. Each run ends with a comment that says how it went."""

import fcntl
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from pimfast._errors import InputError, PimfastError
from pimfast._io.checks import checked_path
from pimfast._io.files import atomic_path, check_output, open_compressing, temporary_folder
from pimfast._io.programs import Failure
from pimfast._io.streams import lines_of, read_chunks
from pimfast._io.types import StrPath
from pimfast._parse.lines import pairs_in

_ENDING = re.compile(
    r"# run (?P<id>\w+) (?P<end>finished|failed|stopped)(?: in (?P<seconds>\d+\.\d+) s)?"
    r"(?: of version (?P<version>[\w.]+))?(?: \(.*\))?(?:: (?P<workload>.*))?"
)
_TRACE_LINE = re.compile(rb"\[(?:::|>>|##|==)\]|^# run \w+ ")


@dataclass(frozen=True)
class LoggedRun:
    id: str
    end: str
    # The pairs of its workload, as text.
    workload: dict[str, str]
    lines: list[str]
    seconds: float | None
    version: str


class LogFile:
    def __init__(self, path: StrPath, *, replace: bool, inputs: Iterable[Path] = ()) -> None:
        self.path = Path(checked_path("the log", path))
        self._replace = replace
        check_output(path, inputs)
        if any(map(bytes.strip, self._lines())) and not any(map(_TRACE_LINE.search, self._lines())):
            raise InputError(f"{path}: is not a log, and adding runs would spoil it; name another")

    def runs(self) -> Iterator[LoggedRun]:
        lines: list[str] = []
        for line in (os.fsdecode(raw).rstrip("\r") for raw in self._lines()):
            if ending := _ENDING.fullmatch(line):
                run_id, end, seconds, version, workload = ending.groups("")
                duration = float(seconds) if seconds else None
                yield LoggedRun(run_id, end, pairs_in(workload), lines, duration, version)
                lines = []
            else:
                lines.append(line)

    def _lines(self) -> Iterator[bytes]:
        try:
            if self.path.is_file() and not self._replace:
                yield from lines_of(read_chunks(self.path.absolute()))
        except InputError as error:
            raise InputError(f"{error}; or name another file") from error

    def add_run(
        self,
        lines: Iterable[str],
        run_id: str,
        summary: str,
        failure: Failure | None,
        seconds: float | None = None,
        version: str = "",
    ) -> None:
        """Add the whole run or nothing. Every compressed format can be added to."""
        ending = f"# run {run_id} {failure.kind if failure else 'finished'}"
        ending += "" if seconds is None else f" in {seconds:.4f} s"
        ending += f" of version {version}" if version else ""
        # A failure may quote a program, which must not get to write trace lines.
        ending += f" ({' '.join(str(failure).replace('[', '(').split())})" if failure else ""
        ending += f": {summary}" if summary else ""
        try:
            with temporary_folder() as folder:
                file = folder / f"run{self.path.suffix[:8]}"
                with open_compressing(file) as stream:
                    # The empty line ends any line that an earlier writer left unfinished.
                    for part in ([""], lines, [ending]):
                        stream.writelines(os.fsencode(f"{line}\n") for line in part)
                with file.open("rb") as block:
                    self._append(block)
        except OSError as error:
            raise PimfastError(
                f"{self.path}: writing failed ({error.strerror}); the earlier runs are unchanged"
            ) from error

    def _append(self, block: IO[bytes]) -> None:
        if self._replace:
            with atomic_path(self.path) as temporary, temporary.open("wb") as fresh:
                shutil.copyfileobj(block, fresh)
            self._replace = False
            return
        with self.path.open("ab", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            size = os.fstat(file.fileno()).st_size
            try:
                while chunk := block.read(1 << 20):
                    while chunk:
                        chunk = chunk[file.write(chunk) :]
            except BaseException:
                if self.path.is_file():
                    file.truncate(size)
                raise


def write_lines(file: Path, lines: Iterable[str]) -> Path:
    """Write one run's lines to a scratch file, so that they can be parsed."""
    file.write_bytes(os.fsencode("".join(f"{line}\n" for line in lines)))
    return file
