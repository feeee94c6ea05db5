"""Finding the source files behind some call sites."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path
from urllib.parse import unquote

from pimfast._source.statements import Statements

C_SUFFIXES = (".c", ".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp", ".cu", ".cuh")

_MAX_LISTED, _MAX_READ, _MAX_FILE_B = 20_000, 60, 500_000
_MAX_FOLDERS_UP = 4


class Project:
    """The files in and around the folder in which a program runs."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @cached_property
    def files(self) -> list[Path]:
        """The files below the folder as they first were. Hidden ones are left out."""
        return list(islice(files_below(self._folder), _MAX_LISTED))

    def find(self, name: str, beside: Path | None = None) -> Path | None:
        relative = Path(unquote(name))
        roots = [beside.parent] if beside else []
        roots += [self._folder, *self._folder.parents[:_MAX_FOLDERS_UP]]
        near = (root / relative for root in roots)
        ending = tuple(part for part in relative.parts if part != "..")
        below = (f for f in self._by_name[relative.name] if f.parts[-len(ending) :] == ending)
        return next((file.resolve() for file in (*near, *below) if os.path.isfile(file)), None)  # noqa: PTH113

    def read(self, files: Iterable[Path]) -> Statements:
        """Read C and C++ files, and the project's files that they include."""
        found, waiting = Statements(), list(dict.fromkeys(files))
        for file in islice(waiting, _MAX_READ):
            if file.suffix in C_SUFFIXES and file.stat().st_size <= _MAX_FILE_B:
                names = found.add_file(file, file.read_text("utf-8-sig", errors="replace"))
                included = {self.find(name, beside=file) for name in names} - set(waiting)
                waiting += sorted(filter(None, included))
        return found

    def make_variables(self) -> dict[str, int]:
        """Return the Makefile's plain numbers, which tend to reach the source through -D."""
        makefile = self._folder / "Makefile"
        text = makefile.read_text("utf-8-sig", errors="replace") if makefile.is_file() else ""
        pairs = re.findall(r"^(\w+)\s*[?:]?=\s*(\d{1,15})\s*$", text, re.MULTILINE)
        return {name: int(value) for name, value in pairs}

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        by_name = defaultdict(list)
        for file in self.files:
            by_name[file.name].append(file)
        return by_name


def files_below(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in sorted(names) if not name.startswith("."))
