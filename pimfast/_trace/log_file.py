"""The log that runs are added to. Each run ends with a comment that says how it went."""

import bz2
import fcntl
import gzip
import lzma
import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO, Any

from pimfast._errors import InputError, PimfastError
from pimfast._files import StrPath, atomic_path

_OPENERS: dict[str, Callable[..., Any]] = {".xz": lzma.open, ".gz": gzip.open, ".bz2": bz2.open}
_FINISHED = re.compile(rb"# run (\w+) finished")


class LogFile:
    def __init__(self, path: StrPath, *, replace: bool) -> None:
        self._path = Path(path)
        self._opener = _OPENERS.get(self._path.suffix)
        self._replace = replace
        if self._path.is_dir():
            raise InputError(f"{path}: is a folder; name a file to write")
        if not os.access(self._path if self._path.exists() else self._path.parent, os.W_OK):
            raise InputError(f"{path}: cannot write there; name an existing, writable folder")

    def finished_runs(self) -> set[str]:
        if self._replace or not self._path.is_file():
            return set()
        try:
            with (self._opener or open)(self._path, "rb") as file:
                return {found[1].decode() for line in file if (found := _FINISHED.match(line))}
        except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
            raise InputError(
                f"{self._path}: cannot be read ({error}); name another file, or give --replace"
            ) from error

    def add_run(self, lines: Iterable[str], run_id: str, summary: str, failure: str | None) -> None:
        """Add the whole run or nothing. All three compressed formats can be added to."""
        # The summary may quote a program, which must not get to write trace lines.
        outcome = f"failed ({failure})" if failure else "finished"
        ending = ": ".join(filter(None, (f"# run {run_id} {outcome}", summary)))
        ending = " ".join(ending.replace("[", "(").split())
        try:
            with tempfile.TemporaryFile() as block:
                stream = self._opener(block, "wb") if self._opener else block
                # The empty line ends any line that an earlier writer left unfinished.
                for part in ([""], lines, [ending]):
                    stream.writelines(os.fsencode(f"{line}\n") for line in part)
                if self._opener:
                    stream.close()
                block.seek(0)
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
