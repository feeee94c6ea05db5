"""Making the recording of one run a trace that `learn` reads."""

import re
import time
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import starmap
from pathlib import Path
from urllib.parse import unquote

from pimfast._io.units import HOST_AFTER_US
from pimfast._parse.lines import as_word, marker_line, pairs_in, short_kernel
from pimfast._parse.omissions import lack_line
from pimfast._trace.conventions import SdkConventions
from pimfast._trace.endings import lacks_of_processes
from pimfast._trace.ordering import ordered_lines
from pimfast._trace.sensors import combined_readings
from pimfast._trace.sites import tidy_sites

_MARKERS = ("[>>]", "[--]", "[<<]")
_BACKEND = re.compile(r"\[##\] pimfast \| (?!host_|lacks=|device=)")
_LACK = "[##] pimfast | lacks="
_SITE = re.compile(r"(?<= @ )\S+|(?<= at )\S+(?= failed: )|(?<= site=)\S+$")
_LONG_KERNEL = re.compile(r"^(\[::\] \w+\.)(\S{80,})")
# The suffix of the file beside a recording that says how its processes ended.
ENDINGS = ".endings"


class Recording:
    """What the recorder wrote during one run in `folder`, which has only just ended."""

    def __init__(
        self, file: Path, folder: Path, toolchain: Path, conventions: SdkConventions
    ) -> None:
        self._file = file
        after_us = max(time.time_ns() - file.stat().st_mtime_ns, 0) / 1000
        self._time_after = f"[##] pimfast | {HOST_AFTER_US}={after_us:.3f}"
        self._backend: str | None = None
        self._has_regions, self._n_closed = False, 0
        self.n_calls, self.has_skipped_kernel = 0, False
        launch, lacks = f"[::] {conventions.skipped_launch}", dict[str, None]()
        sites: set[str] = set()
        for line in ordered_lines(file):
            self.n_calls += line.startswith("[::]")
            self._has_regions |= line.startswith("[>>]")
            self._n_closed += line.startswith("[<<]")
            self.has_skipped_kernel |= bool(conventions.skipped_launch) and line.startswith(launch)
            if line.startswith(_LACK):
                lacks[line] = None
            if self._backend is None and _BACKEND.match(line):
                self._backend = line
            if site := _SITE.search(line):
                sites.add(site[0])
        self._sites = tidy_sites(sites, folder, toolchain, conventions)
        of_processes = lacks_of_processes(file.with_suffix(ENDINGS), toolchain, conventions)
        self._lack_lines = [*map(self._tidy, lacks), *starmap(lack_line, of_processes)]
        # The pairs of each line that says what the run lacks.
        self.lacks = list(map(pairs_in, self._lack_lines))

    def lines(self, name: str, parameters: Mapping[str, object], *, closed: bool) -> Iterator[str]:
        """Add `parameters` to the program's regions. If it has none, put one round the run."""
        pairs = {key: str(value) for key, value in parameters.items()}
        if self._backend:
            yield self._backend
        if self._has_regions:
            n_open = self._n_closed
            for line in self._body():
                n_open -= (closes := line.startswith("[<<]"))
                if closes and not n_open:
                    yield from (*self._lack_lines, self._time_after)
                yield _with_pairs(line, pairs)
        elif self.n_calls:
            yield from self._in_one_region(name, pairs, closed)

    def _body(self) -> Iterator[str]:
        backend = self._backend
        for line in ordered_lines(self._file):
            if line.startswith(_LACK):
                continue
            if not _BACKEND.match(line):
                yield self._tidy(line)
            elif line != backend:
                yield (backend := line)

    def _tidy(self, line: str) -> str:
        line = _LONG_KERNEL.sub(lambda found: _short_launch(found[1], found[2]), line)
        return _SITE.sub(lambda site: self._sites[site[0]], line, count=1)

    def _in_one_region(self, name: str, pairs: dict[str, str], closed: bool) -> Iterator[str]:
        processes: list[dict[str, float]] = []
        yield marker_line("[>>]", name, pairs)
        for line in self._body():
            if line.startswith("# parameters"):
                pairs = pairs_in(line) | pairs
            elif line.startswith("# repetition"):
                yield marker_line("[--]", name, pairs)
            elif line.startswith("# readings"):
                processes.append({key: float(text) for key, text in pairs_in(line).items()})
            else:
                yield line
        yield from self._lack_lines
        if closed:
            readings = combined_readings(processes)
            measured = " ".join(f"{key}={value:.15g}" for key, value in readings.items())
            yield self._time_after
            yield marker_line("[<<]", name, pairs) + (f" | {measured}" if measured else "")


@lru_cache(maxsize=1024)
def _short_launch(call: str, kernel: str) -> str:
    return call + as_word(short_kernel(unquote(kernel)))


def _with_pairs(line: str, pairs: dict[str, str]) -> str:
    if not line.startswith(_MARKERS):
        return line
    head, own_text, *measured = (field.strip() for field in line.split("|"))
    own = pairs_in(own_text)
    mark, name = head.split()
    return " | ".join(
        [
            marker_line(
                mark, unquote(name), own | {key: pairs[key] for key in pairs if key not in own}
            ),
            *measured,
        ]
    )
