"""What some runs show of a host: its arguments, its environment and its build, as templates."""

import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from pimfast._derive.compiling import (
    FIRST_PLACEHOLDER,
    PARAMETER,
    Compiler,
    NeedsValues,
    sources_of,
)
from pimfast._derive.errors import Underivable
from pimfast._derive.templates import Template, TemplateFinder, filled
from pimfast._io.units import plain_cells
from pimfast._model.axes import Axis
from pimfast._trace.builds import Compilation, HostProcess
from pimfast._trace.grids import Point, mentioned_in_builds
from pimfast._trace.kept_runs import source_files
from pimfast._trace.runs import TracedProgram

# A host is compiled for each value of the parameters that must be constants, up to so many times.
_MOST_VARIANTS = 8
_MOST_FILES = 60


@dataclass(frozen=True)
class ObservedRun:
    point: Point
    processes: Sequence[HostProcess]
    # A digest of the project's sources after the build for this run.
    sources: str


@dataclass(frozen=True)
class Variant:
    """The IR of each of a host's files, for the workloads that have these values."""

    values: Point
    modules: Sequence[str]


class Host:
    """`files` are those with traced calls, which serve if the build was not recorded."""

    def __init__(
        self,
        application: TracedProgram,
        axes: Mapping[str, Axis],
        runs: Sequence[ObservedRun],
        files: Sequence[Path],
    ) -> None:
        if not runs or any(len(run.processes) != 1 for run in runs):
            raise Underivable("its calls are not those of one process")
        self._application, self._axes, self._runs, self._files = application, axes, runs, files
        self._processes = [run.processes[0] for run in runs]
        self._finder = finder_for(application, runs)
        self.compiler = Compiler(
            application.toolchain, [0 if a.words else a.high for a in axes.values()]
        )
        self.program = self._processes[-1].program
        # Why the code that is followed may differ from that of some workload's run.
        self.doubts: list[str] = []
        if not are_telling(application, axes, runs):
            self.doubts.append("too few runs showed how it gets its parameters")
        if len({run.sources for run in runs}) > 1:
            self.doubts.append("its build changes its source files")

    def arguments(self) -> Sequence[Template | None]:
        lines = [process.arguments for process in self._processes]
        if len(set(map(len, lines))) > 1:
            raise Underivable("the number of its arguments changes")
        found = [self._finder.template(texts) for texts in zip(*lines, strict=True)]
        return [found[0], *given] if (given := self._finder.as_given(lines)) is not None else found

    def has_variable(self, name: str) -> bool:
        return any(name in process.environment for process in self._processes)

    def variable(self, name: str) -> Template | None:
        return self._finder.template([p.environment.get(name, "") for p in self._processes])

    def variants(self) -> list[Variant]:
        """Compile the host with names for its build's parameters, or else for their values."""
        builds = self._builds()
        used = [n for n in self._axes if any(n in w[1::2] for _, words in builds for w in words)]
        plain = {w[1] for _, words in builds for w in words if _sets_a_macro(w)}
        odd = {n for _, words in builds for w in words if not _sets_a_macro(w) for n in w[1::2]}
        named = [n for n in used if n in plain - odd and isinstance(self._axes[n].values, range)]
        try:
            return list(self._variants(builds, [name for name in used if name not in named]))
        except NeedsValues as error:
            return list(self._variants(builds, used, str(error)))

    def _variants(
        self,
        builds: Sequence[tuple[Compilation, Sequence[Template]]],
        fixed: Sequence[str],
        cause: str = "its build has too many variants",
    ) -> Iterator[Variant]:
        names = {name: f"{PARAMETER}{number}" for number, name in enumerate(self._axes)}
        axes = [self._axes[name] for name in fixed]
        if math.prod(map(len, axes)) > _MOST_VARIANTS:
            self.doubts.append(cause)
            yield Variant({}, self._modules(builds, self._runs[-1].point))
            return
        for values in product(*(axis.words or plain_cells(np.array(axis.values)) for axis in axes)):
            point: Point = dict(zip(fixed, values, strict=True))
            yield Variant(point, self._modules(builds, {**names, **point}))

    def _modules(
        self, builds: Sequence[tuple[Compilation, Sequence[Template]]], point: Point
    ) -> list[str]:
        commands = [
            replace(b, arguments=[filled(word, point) for word in words]) for b, words in builds
        ]
        files = {b.folder / source: (b, source) for b in commands for source in sources_of(b)}
        if not 0 < len(files) <= _MOST_FILES:
            raise Underivable(
                f"it has more than {_MOST_FILES} files"
                if files
                else "none of its source files was found"
            )
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            futures = [
                pool.submit(copy_context().run, partial(self.compiler.compiled, *f))
                for f in files.values()
            ]
            compiled = [future.result() for future in futures]
        if any(is_edited for _, is_edited in compiled):
            self.doubts.append("its source has changed since it was built")
        return [_with_parameters(text, len(self._axes)) for text, _ in compiled]

    def _builds(self) -> list[tuple[Compilation, Sequence[Template]]]:
        by_run = [
            sorted(p.compilations, key=lambda c: (c.folder, sources_of(c))) for p in self._processes
        ]
        latest = [
            build
            for build in by_run[-1]
            if all((build.folder / s).exists() for s in sources_of(build))
        ]
        if not latest:
            self.doubts.append("it was not built under `pimfast exec` or with --build")
            return [self._guessed_build()]
        if any(
            [len(c.arguments) for c in own] != [len(c.arguments) for c in latest] for own in by_run
        ):
            self.doubts.append("its build's commands change with the workload")
            return [(build, [(word,) for word in build.arguments]) for build in latest]
        return [
            (
                alike[-1],
                [self._option(texts) for texts in zip(*(c.arguments for c in alike), strict=True)],
            )
            for alike in zip(*by_run, strict=True)
        ]

    def _option(self, texts: Sequence[str]) -> Template:
        if template := self._finder.template(texts):
            return template
        if re.match(r"-D\w+=", texts[-1]):
            return (f"{texts[-1].partition('=')[0]}={PARAMETER}unknown",)
        self.doubts.append(f"its build's option {texts[-1]} follows no parameter")
        return (texts[-1],)

    def _guessed_build(self) -> tuple[Compilation, Sequence[Template]]:
        folder = self._application.folder
        headers = {file.parent for file in source_files(folder) if file.suffix.startswith(".h")}
        words = [*(f"-I{place}" for place in sorted(headers)), *map(str, self._files)]
        include_path = self._application.environment.get("CPATH", "")
        return Compilation(folder, "cc", include_path, words, 2**63), [(word,) for word in words]


def finder_for(application: TracedProgram, runs: Sequence[ObservedRun]) -> TemplateFinder:
    return TemplateFinder([run.point for run in runs], [application.command, *application.builds])


def are_telling(
    application: TracedProgram, axes: Mapping[str, Axis], runs: Sequence[ObservedRun]
) -> bool:
    """Tell whether these runs show where each parameter goes."""
    if not runs or any(len(run.processes) != 1 for run in runs):
        return bool(runs)
    finder = finder_for(application, runs)
    is_direct = finder.as_given([run.processes[0].arguments for run in runs]) is not None
    open_names = mentioned_in_builds(application.builds) if is_direct else axes
    return finder.tells_apart([name for name in open_names if len(axes[name]) > 1])


def _sets_a_macro(word: Template) -> bool:
    return len(word) == 3 and bool(re.fullmatch(r"(-D)?\w+=", word[0])) and not word[2]


def _with_parameters(ir: str, n_parameters: int) -> str:
    """Let the global variables that start as a parameter name that again."""
    for number in range(n_parameters):
        ir = re.sub(rf"(?<=\d ){FIRST_PLACEHOLDER + number}\b", f"@{PARAMETER}value_{number}", ir)
    return ir
