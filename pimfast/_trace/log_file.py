"""The log that runs are added to. Each run ends with a comment that says how it went."""

import fcntl
import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import IO

from pimfast._errors import InputError, PimfastError
from pimfast._io.checks import checked_path
from pimfast._io.files import atomic_path, open_compressing, temporary_folder
from pimfast._io.streams import lines_of, read_chunks
from pimfast._io.types import StrPath

_FINISHED = re.compile(rb"# run (\w+) finished")


class LogFile:
    def __init__(self, path: StrPath, *, replace: bool) -> None:
        self._path = Path(checked_path("the log", path))
        self._replace = replace
        if os.path.isdir(self._path):  # noqa: PTH112
            raise InputError(f"{path}: is a folder; name a file to write")
        if not os.access(self._path if self._path.exists() else self._path.parent, os.W_OK):
            raise InputError(f"{path}: cannot write there; name an existing, writable folder")

    def finished_runs(self) -> set[str]:
        if self._replace or not self._path.is_file():
            return set()
        try:
            lines = lines_of(read_chunks(self._path.absolute()))
            return {found[1].decode() for line in lines if (found := _FINISHED.match(line))}
        except InputError as error:
            raise InputError(f"{error}; or name another file, or give --replace") from error

    def add_run(self, lines: Iterable[str], run_id: str, summary: str, failure: str | None) -> None:
        """Add the whole run or nothing. Every compressed format can be added to."""
        # The summary may quote a program, which must not get to write trace lines.
        outcome = f"failed ({failure})" if failure else "finished"
        ending = ": ".join(filter(None, (f"# run {run_id} {outcome}", summary)))
        ending = " ".join(ending.replace("[", "(").split())
        try:
            with temporary_folder() as folder:
                file = folder / f"run{self._path.suffix[:8]}"
                with open_compressing(file) as stream:
                    # The empty line ends any line that an earlier writer left unfinished.
                    for part in ([""], lines, [ending]):
                        stream.writelines(os.fsencode(f"{line}\n") for line in part)
                with file.open("rb") as block:
                    self._append(block)
        except OSError as error:
            raise PimfastError(
                f"{self._path}: writing failed ({error.strerror}); the earlier runs are unchanged"
            ) from error

    def _append(self, block: IO[bytes]) -> None:
        if self._replace:
            with atomic_path(self._path) as temporary, temporary.open("wb") as fresh:
                shutil.copyfileobj(block, fresh)
            self._replace = False
            return
        with self._path.open("ab", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            size = os.fstat(file.fileno()).st_size
            try:
                while chunk := block.read(1 << 20):
                    while chunk:
                        chunk = chunk[file.write(chunk) :]
            except BaseException:
                if self._path.is_file():
                    file.truncate(size)
                raise
