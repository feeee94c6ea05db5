"""How an SDK shows in the programs that use it."""

import re
import shutil
from collections.abc import Callable, Collection, Iterator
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
    # A file with this section has kernels. Without a traced import, it has its own runtime.
    device_code_section: str = ""
    traced: Collection[str] = ()
    # What to tell the user of a run without calls.
    remedy: str = "build it under `pimfast exec` and check its arguments"
    # The launch, if the device skips kernels. A check of their results may then fail.
    skipped_launch: str = ""

    def lacks_in(self, file: Path) -> Iterator[tuple[str, str]]:
        """Yield the kind and the place of whatever a loaded file does out of the tracer's sight."""
        is_sdk = self.wrappers and re.search(self.wrappers, str(file))
        if self.is_untraced is None or is_sdk or not file.is_file():
            return
        imports = symbols(file, "--undefined-only")
        yield from (("imported", name) for name in imports if self.is_untraced(name))
        if self.device_code_section and imports.isdisjoint(self.traced):
            sections = _listing(file, file.stat().st_mtime_ns, "objdump", "--section-headers")
            if self.device_code_section in sections.split():
                yield "runtime", file.name


def symbols(file: Path, which: str) -> set[str]:
    """Return the names that a program or library imports or exports, as an option of nm says."""
    listing = _listing(file, file.stat().st_mtime_ns, "nm", "--dynamic", which)
    return {line.split()[-1].partition("@")[0] for line in listing.splitlines()}


@lru_cache(maxsize=1024)
def _listing(file: Path, _changed_ns: int, *command: str) -> str:
    return run_tool([*command, file]).stdout if shutil.which(command[0]) else ""
