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
from pimfast._io.files import atomic_path, check_writable, open_compressing, temporary_folder
from pimfast._io.streams import lines_of, read_chunks
from pimfast._io.types import StrPath

_ENDING = re.compile(r"# run (\w+) (finished|failed)(?: in (\d+\.\d+) s)?:?(.*)")


@dataclass(frozen=True)
class FinishedRun:
    id: str
    # As it is written.
    workload: dict[str, str]
    lines: list[str]
    seconds: float | None


class LogFile:
    def __init__(self, path: StrPath, *, replace: bool) -> None:
        self.path = Path(checked_path("the log", path))
        self._replace = replace
        check_writable(path)

    def finished_runs(self) -> set[str]:
        return {run.id for run in self.runs()}

    def runs(self) -> Iterator[FinishedRun]:
        if self._replace or not self.path.is_file():
            return
        lines: list[str] = []
        try:
            for line in map(os.fsdecode, lines_of(read_chunks(self.path.absolute()))):
                if not (ending := _ENDING.match(line)):
                    lines.append(line.rstrip("\r\n"))
                    continue
                if ending[2] == "finished":
                    workload = dict(re.findall(r"(\w+)=(\S+)", ending[4]))
                    seconds = float(ending[3]) if ending[3] else None
                    yield FinishedRun(ending[1], workload, lines, seconds)
                lines = []
        except InputError as error:
            raise InputError(f"{error}; or name another file, or give --replace") from error

    def add_run(
        self,
        lines: Iterable[str],
        run_id: str,
        summary: str,
        failure: str | None,
        seconds: float | None = None,
    ) -> None:
        """Add the whole run or nothing. Every compressed format can be added to."""
        # The summary may quote a program, which must not get to write trace lines.
        duration = "" if seconds is None else f" in {seconds:.4f} s"
        outcome = f"failed ({failure})" if failure else f"finished{duration}"
        ending = ": ".join(filter(None, (f"# run {run_id} {outcome}", summary)))
        ending = " ".join(ending.replace("[", "(").split())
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
