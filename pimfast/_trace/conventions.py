"""How an SDK shows in the programs that use it."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from pimfast._io.programs import run_tool


@dataclass(frozen=True)
class SdkConventions:
    # Patterns for the sources or libraries that a call passes through, and are not its site. A stub
    # is called by a function that the compiler makes in a kernel's name, which is no site either.
    wrappers: str = ""
    stubs: str = ""
    # Whether a function costs time or does work, though it is not traced.
    is_untraced: Callable[[str], bool] | None = None
    # What to tell the user of a run without calls, and of one that failed after some.
    remedy: str = "build it under `pimfast exec` and check its arguments"
    failure_hint: str = ""

    def untraced_in(self, program: Path) -> list[str]:
        if self.is_untraced is None or not program.is_file():
            return []
        return list(filter(self.is_untraced, _imports(program, program.stat().st_mtime_ns)))


@lru_cache(maxsize=16)
def _imports(program: Path, _changed_ns: int) -> list[str]:
    listing = run_tool(["nm", "-Du", program]).stdout if shutil.which("nm") else ""
    return [line.split()[-1].partition("@")[0] for line in listing.splitlines()]
