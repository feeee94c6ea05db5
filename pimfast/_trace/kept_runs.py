"""Whether the runs that a log holds are still those of the program.

No list of files can tell, since libraries, included makefiles and the environment change too.
So a few of the runs are made again. A digest of the files adds what those few might miss.
"""

import hashlib
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice, product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pimfast._io.programs import Failure
from pimfast._io.types import Value
from pimfast._parse.lines import pairs_field, pairs_in
from pimfast._trace.grids import Point
from pimfast._trace.log_file import LogFile, LoggedRun

_SOURCE_SUFFIXES = (".c", ".h", ".cc", ".cpp", ".cxx", ".hh", ".hpp", ".cu", ".cuh", ".py", ".mk")
_MAX_LISTED, _MAX_FILES, _MAX_DIGESTED_B = 20_000, 5000, 2**26
# A difference counts once so many new runs agree with each other, and not with the log.
_N_ATTEMPTS = 3

# Makes one workload's run without logging it.
Rerun = Callable[[Point], list[str] | Failure]


class KeptRun(NamedTuple):
    point: Point
    logged: LoggedRun


def source_files(folder: Path) -> list[Path]:
    """Return the sources and makefiles below a folder."""
    listed = islice(files_below(folder), _MAX_LISTED)
    files = (file for file in listed if file.suffix in _SOURCE_SUFFIXES or file.name == "Makefile")
    return list(islice(files, _MAX_FILES))


def files_below(folder: Path) -> Iterator[Path]:
    """Yield the files below a folder, but for hidden ones."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in sorted(names) if not name.startswith("."))


def digest_of(files: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for file in filter(os.path.isfile, files):
        with suppress(OSError), file.open("rb") as content:
            digest.update(f"{file.stat().st_size} ".encode() + content.read(_MAX_DIGESTED_B))
    return digest.hexdigest()[:12]


def kept_runs(log: LogFile, id_of: Callable[[Point], str | None]) -> list[KeptRun]:
    """Return the runs that the present commands made. `id_of` gives their id for a workload."""
    kept = []
    for logged in log.runs():
        # The log does not say whether 8 was a number or a word, but the id does.
        readings = (dict.fromkeys([_number(text), text]) for text in logged.workload.values())
        points = (dict(zip(logged.workload, values, strict=True)) for values in product(*readings))
        point = next((p for p in islice(points, 16) if id_of(p) == logged.id), None)
        if point is not None:
            kept.append(KeptRun(point, logged))
    return kept


def first_change(
    kept: Sequence[KeptRun], n_runs: int, rerun: Rerun, unsteady: Container[str]
) -> str | None:
    """Make some finished runs again, and say how the first one that differs does so.

    `unsteady` names the arguments that the host's state decides. Whatever else varies between new
    runs follows the data, and is not compared either.
    """
    for point, logged in _varied_choice(kept, n_runs):
        before, attempts = _facts(logged.lines, unsteady), []
        for _ in range(_N_ATTEMPTS):
            if isinstance(lines := rerun(point), Failure):
                return f"{pairs_field(point)} no longer runs: {lines}"
            attempts.append(now := _facts(lines, unsteady))
            steady = (k for k in before | now if all(a.get(k) == now.get(k) for a in attempts))
            changed = next((key for key in steady if before.get(key) != now.get(key)), None)
            if changed is None:
                break
        else:
            return f"{pairs_field(point)} now differs in {changed}"
    return None


def _varied_choice(kept: Sequence[KeptRun], n_runs: int) -> list[KeptRun]:
    """Choose a run of each set of call sites, and then runs from the shortest to the longest."""
    finished = [run for run in kept if run.logged.end == "finished"]
    finished.sort(key=lambda run: (len(run.logged.lines), run.logged.seconds or 0))
    by_sites: dict[frozenset[str], int] = {}
    for number, run in enumerate(finished):
        by_sites[frozenset(line.partition("|")[0] for line in run.logged.lines)] = number
    spread = np.linspace(0, len(finished) - 1, min(n_runs, len(finished))).round().astype(int)
    return [finished[n] for n in sorted({*list(by_sites.values())[:n_runs], *spread.tolist()})]


def _facts(lines: Iterable[str], unsteady: Container[str]) -> dict[str, Counter[str]]:
    """Count the calls at each site, and the values of each of their arguments."""
    facts: dict[str, Counter[str]] = defaultdict(Counter)
    for line in lines:
        if line.startswith(("[::]", "[>>]", "[--]")):
            head, arguments, *_ = f"{line[4:]}|".split("|")
            facts[f"the count of {head.strip()}"][line[:4]] += 1
            for name, value in pairs_in(arguments).items():
                if name not in unsteady:
                    facts[f"{name} of {head.strip()}"][value] += 1
    return dict(facts)


def _number(text: str) -> Value:
    with suppress(ValueError):
        return int(text) if text.lstrip("-").isdigit() else float(text)
    return text
