"""Deriving a host's calls: from the runs that show how it is built and started, to an outline."""

import math
import re
import subprocess
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, product, starmap
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from pimfast._api.hardware import Hardware
from pimfast._derive.algebra import add, both, equal, negation
from pimfast._derive.compiling import PARAMETER
from pimfast._derive.errors import Underivable
from pimfast._derive.events import CallEvent, Findings, all_events, terms_of
from pimfast._derive.execution import Execution
from pimfast._derive.hints import hints_from
from pimfast._derive.hosts import Host, ObservedRun, Variant
from pimfast._derive.library import Library, end
from pimfast._derive.limits import conditions_of, overflows_in
from pimfast._derive.memory import Place
from pimfast._derive.options import start_options
from pimfast._derive.outlines import OutlineWriter, tidied
from pimfast._derive.program import Function, Program, SourceLine
from pimfast._derive.samples import Samples
from pimfast._derive.stand_ins import StandIns
from pimfast._derive.state import State
from pimfast._derive.templates import Template, filled
from pimfast._derive.terms import (
    TRUE,
    ZERO,
    Term,
    constant,
    forget_results,
    has_word,
    parameter,
    unknown,
)
from pimfast._derive.texts import Texts
from pimfast._derive.trees import A_RECURSION
from pimfast._errors import InputError
from pimfast._formula.expression import Expression, names_in
from pimfast._formula.syntax import format_expression
from pimfast._io.notes import Note
from pimfast._io.types import Mask, NamedArrays, Value
from pimfast._io.work import TooMuchWork, check_work, limited_work
from pimfast._learn.hints import Hints, Outline
from pimfast._model.axes import Axis
from pimfast._model.regions import Call, Region, formulas_in
from pimfast._model.sites import file_and_line, frames_of
from pimfast._model.walker import Arrivals, Walker
from pimfast._parse.traces import Site
from pimfast._trace.grids import Point
from pimfast._trace.runs import TracedProgram
from pimfast._trace.sites import site_from

# A call that spans lines is logged with any of them.
_LINES_OF_A_CALL = 4
# For following the code, and for computing its formulas on all samples.
_MOST_SECONDS, _MOST_TRIAL_SECONDS = 10, 5
_MOST_SECONDS_OF_A_FUNCTION = 0.5
A_CALLER = "a caller in another language"
# IR that pimfast does not expect can fail in many ways, none of which should cost the model.
_FAILURES = (ArithmeticError, AssertionError, AttributeError, LookupError, TypeError, ValueError)


@dataclass(frozen=True)
class WorkloadSpace:
    """The workloads to derive for. `allows` tests any, and `samples` come from all over them."""

    axes: Mapping[str, Axis]
    machine: Hardware
    samples: NamedArrays
    allows: Callable[[NamedArrays], Mask]


class Derivation:
    """What following a host's code gave. If that failed, `obstacle` says why, and all is empty."""

    def __init__(
        self,
        application: TracedProgram,
        domain: WorkloadSpace,
        runs: Sequence[ObservedRun],
        sites: Collection[Site],
    ) -> None:
        self._application, self._domain = application, domain
        self._findings, self._program = Findings(), Path()
        self._is_affordable: bool | None = None
        self.conditions: list[Expression] = []
        self.notes: list[Note] = []
        frames = (frame for site in sites for frame in frames_of(site.location))
        files = {application.folder / unquote(file_and_line(frame)[0]) for frame in frames}
        self.obstacle = _attempt(partial(self._derive, runs, sorted(filter(Path.is_file, files))))

    def hints(self, sites: Collection[Site], taken: Collection[str]) -> Hints:
        """Return what the learner can use, with the sites that the runs have for the calls."""
        found, sites = [Hints()], sorted(sites, key=str)

        def write() -> None:
            place_of, api = self._places(sites), self._domain.machine.api
            found.append(hints_from(self._findings, place_of))
            outline = OutlineWriter(self._findings, api, place_of, taken).outline()
            for formula in (
                *outline.definitions.values(),
                *(f.expression for f in formulas_in(outline.steps)),
            ):
                api.parse(format_expression(formula))  # A saved model must open again.
            if self._is_affordable is None:
                self._is_affordable = _is_affordable(outline, self._domain)
            if not self._is_affordable:
                raise Underivable("its sizes come from loops that take too long to compute")
            found.append(replace(found[-1], outline=outline))

        if self._findings.events:
            self.obstacle = _attempt(write) or next(iter(self._findings.doubts), "")
        return found[-1]

    def _derive(self, runs: Sequence[ObservedRun], files: Sequence[Path]) -> None:
        host = Host(self._application, self._domain.axes, runs, files)
        self._program, variants = host.program, list(host.variants())
        self._follow_all(host, variants, unrolls=False)
        if any(term.cause == A_RECURSION for term in terms_of(self._findings.events)):
            # What a tree of calls leaves behind is known only if each is followed.
            with suppress(Underivable, TooMuchWork):
                self._follow_all(host, variants, unrolls=True)

    def _follow_all(self, host: Host, variants: Sequence[Variant], *, unrolls: bool) -> None:
        domain = self._domain
        samples, findings = Samples(domain.samples, domain.machine), Findings()
        for variant in variants:
            _follow(host, variant, domain, samples, findings, unrolls=unrolls)
        implied = {negation(path[-1]) for path in findings.dead_ends if path and path[-1].cause}
        findings.events = list(tidied(findings.events, implied))
        findings.doubts[:0] = host.doubts
        if not findings.events:
            raise Underivable("its code was not seen to make any call")
        if not host.doubts:
            self.conditions = conditions_of(findings, samples)
            self.notes = [*overflows_in(findings, samples, domain.axes, domain.allows, self._line)]
        self._findings = findings

    def _site(self, lines: Sequence[tuple[SourceLine, str]]) -> str:
        application = self._application
        folder = application.folder.resolve()
        return site_from(
            lines, self._program, folder, application.toolchain, application.conventions
        )

    def _line(self, line: SourceLine) -> str:
        return self._site([(line, "")])

    def _places(self, traced: Collection[Site]) -> Callable[[CallEvent], Call]:
        """Give each call the site that a run has for it. Compilers differ on a long call's line."""
        events = [e for e in all_events(self._findings.events) if isinstance(e, CallEvent)]
        own = {(e.name, *e.lines): self._site(e.lines) for e in events}
        stated = {(key[0], location) for key, location in own.items()}
        spare = [site for site in traced if (site.call, site.location) not in stated]

        def place_of(event: CallEvent) -> Call:
            location = own[event.name, *event.lines]
            near = [
                ((distance > 0, -len(frames_of(site.location)), distance), site)
                for site in traced
                if site.call == event.name
                for distance in [_distance(site.location, location)]
                if distance == 0 or (distance < math.inf and site in spare)
            ]
            if not near:
                return Call(event.name, location)
            _, site = min(near, key=lambda entry: entry[0])
            return Call(event.name, site.location, site.kernel)

        return place_of


def _is_affordable(outline: Outline, domain: WorkloadSpace) -> bool:
    """Tell whether the formulas can be computed as often as choosing runs needs them."""
    region = Region("", {}, definitions=outline.definitions)
    n_samples = len(next(iter(domain.samples.values())))
    try:
        with limited_work(_MOST_TRIAL_SECONDS):
            start = Arrivals.at_start(domain.samples, n_samples, domain.machine, region)
            for step, rows in Walker("sample").visits(outline.steps, start):
                for formula in step.arguments.values() if isinstance(step, Call) else ():
                    if names_in(formula.expression) <= rows.names:
                        rows.evaluate(formula.expression)
    except TooMuchWork:
        return False
    return True


def _distance(traced: str, stated: str) -> float:
    """Return by how many lines two sites differ, if they may be one.

    A trace may lack callers: those of tail calls, and those in files without debug information.
    """
    total, remaining = 0, map(file_and_line, frames_of(stated))
    for number, (file, line) in enumerate(map(file_and_line, frames_of(traced))):
        gaps = (
            abs(line - own_line) if Path(own).name == Path(file).name else math.inf
            for own, own_line in islice(remaining, None if number else 1)
        )
        if (gap := next((gap for gap in gaps if gap <= _LINES_OF_A_CALL), None)) is None:
            return math.inf
        total += int(gap)
    return total


def _attempt(work: Callable[[], None]) -> str:
    """Do some work, and return what kept it from its end."""
    try:
        with limited_work(_MOST_SECONDS):
            work()
    except (Underivable, InputError) as error:
        return str(error)
    except (TooMuchWork, RecursionError, subprocess.TimeoutExpired):
        return "following its code would take too long"
    except _FAILURES as error:
        return f"its code has a form that pimfast cannot follow ({type(error).__name__})"
    finally:
        forget_results()
    return ""


def _follow(
    host: Host,
    variant: Variant,
    domain: WorkloadSpace,
    samples: Samples,
    findings: Findings,
    *,
    unrolls: bool,
) -> None:
    """Run one build of the host from its start, and add to the findings."""
    program, texts = Program(), Texts()
    for module in variant.modules:
        program.add(module)
    program.add(host.compiler.stand_in(), is_own=False)
    numbers = {name: _number(name, axis) for name, axis in domain.axes.items() if not axis.words}

    def has_value(name: str, value: Value) -> Term:
        return (
            has_word(name, value)
            if isinstance(value, str)
            else equal(numbers[name], constant(value))
        )

    def stored(template: Template | None) -> Term:
        if template is None:
            return texts.stored([(TRUE, None)])
        marks: Point = {
            name: texts.mark_for(numbers[name]) for name in template[1::2] if name in numbers
        }
        choices = {name: domain.axes[name].words for name in template[1::2] if name not in numbers}
        words = (dict(zip(choices, own, strict=True)) for own in product(*choices.values()))
        return texts.stored(
            [
                (both(*starmap(has_value, w.items())), filled(template, {**marks, **w}))
                for w in words
            ]
        )

    stand_ins, api = StandIns(texts, domain.machine, numbers), domain.machine.api
    functions = " ".join(name for name, _ in api.document.get("functions", {}).entries())
    prefixes = (
        (api.call_prefix,) if api.call_prefix else (*{*re.findall(r"\b_*[a-z]+_?", functions)},)
    )
    library = Library(
        texts,
        lambda name: stored(host.variable(name)) if host.has_variable(name) else ZERO,
        stand_ins.functions,
        prefixes,
    )
    execution = Execution(program, samples, findings, library, unrolls=unrolls)
    library.execution = stand_ins.execution = execution
    state: State | None = State((), {}).passing(*starmap(has_value, variant.values.items()))
    assert state
    for position, name in enumerate(domain.axes):
        if name in numbers:
            state.store(program.address_of(None, f"{PARAMETER}{position}"), 4, numbers[name])
            program.values[f"{PARAMETER}value_{position}"] = numbers[name]
    start_options(program, state)
    words, vector = host.arguments(), Place("argv").address
    for position, word in enumerate([*map(stored, words), ZERO]):
        state.store(add(vector, 8 * position), 8, word)
    for constructor in program.constructors:
        if state and isinstance(constructor.function, Function):
            _, state = execution.call(constructor.function, (), state)
    if state and (main := program.main()):
        status, state = execution.call(main, [constant(len(words)), vector, ZERO], state)
        if state:
            end(execution, state, status)
    elif state:
        _follow_a_library(execution, state)


def _follow_a_library(execution: Execution, state: State) -> None:
    """Run each function by itself, as an interpreter may call any. That still gives hints."""
    execution.findings.doubts.append("none of its files defines main")
    for place in execution.program.variables():
        state.forget_all(place.address, A_CALLER)
    for function in execution.program.exported():
        if execution.may_make_calls(function):
            arguments = [unknown(A_CALLER) for _ in function.ir.parameters]
            with suppress(Underivable, TooMuchWork), limited_work(_MOST_SECONDS_OF_A_FUNCTION):
                execution.call(function, arguments, state.passing())
            check_work()


def _number(name: str, axis: Axis) -> Term:
    is_whole = isinstance(axis.values, range) or not (np.asarray(axis.values) % 1).any()
    bounds = (int(axis.low), int(axis.high)) if is_whole else (float(axis.low), float(axis.high))
    return parameter(name, bounds, is_whole=is_whole)
