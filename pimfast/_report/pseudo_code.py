"""A behaviour model as pseudo-code."""

import textwrap
from collections.abc import Iterable, Iterator, Mapping

from pimfast._errors import counted
from pimfast._formula.expression import UNKNOWN, Name
from pimfast._formula.formula import Formula
from pimfast._formula.syntax import format_expression
from pimfast._formula.tree import Leaf, format_tree
from pimfast._io.escaping import printable
from pimfast._io.units import format_number, format_range
from pimfast._model.behaviour import BehaviourModel
from pimfast._model.regions import Block, Branch, Call, Loop, Parameter, Region, formulas_in
from pimfast._report.loop_code import (
    INDENT,
    definition_lines,
    first_lines,
    heading_of,
    next_lines,
    taken_apart,
)
from pimfast._report.times import times_text

_NOTE_WIDTH = 96
_FITTED_DIGITS = 4


def pseudo_code(app: BehaviourModel, regions: Iterable[Region]) -> str:
    lines = []
    for region in regions:
        lines += [
            f"region {region.name}:",
            *_indented(_RegionText(region, app.derived).lines()),
            "",
        ]
    wrapper = textwrap.TextWrapper(_NOTE_WIDTH, initial_indent="- ", subsequent_indent="  ")
    lines += _section("checks", checks_text(app))
    lines += _section("notes", (line for note in app.notes for line in wrapper.wrap(note)))
    return "".join(f"{printable(line).rstrip()}\n" for line in lines).rstrip() + "\n"


def checks_text(app: BehaviourModel) -> list[str]:
    """Say whether a model is confirmed, how it was checked, and over which workloads."""
    if (evidence := app.evidence) is None:
        return []
    verdict, times = "Confirmed" if app.confirmed else "Not confirmed", list(times_text(app))
    # The verdict is on calls alone, and must not read as if it covered the times below it.
    verdict, runs = verdict + (" for its calls" if times else ""), counted(evidence.n_runs, "run")
    if not evidence.domain:
        return [f"{verdict}: learnt from {runs}, and checked on {evidence.method}.", *times]
    lines = [f"{verdict}: {runs}, of which it predicted {evidence.n_checks} after its last change."]
    if evidence.derived:
        lines = [f"{verdict}: derived from the host's code, and checked on {runs}."]
    elif evidence.obstacle:
        lines.append(f"Not all of it is derived from the host's code: {evidence.obstacle}.")
    for name, wanted in evidence.domain.items():
        reached = [r.parameters[name] for r in app.regions.values() if name in r.parameters]
        low, high = (
            min((p.low for p in reached), default=0),
            max((p.high for p in reached), default=0),
        )
        line = f"{name}: {', '.join(wanted.categories) or format_range(wanted.low, wanted.high)}"
        is_short = (low, high) != (wanted.low, wanted.high) and not evidence.derived
        lines.append(f"{line}; the runs reached {format_range(low, high)}" if is_short else line)
    return [*lines, *(f"where {format_expression(test)}" for test in evidence.conditions), *times]


def _formula_text(formula: Formula) -> str:
    """Write a formula on one line: in full if it is exact, and otherwise rounded."""
    return format_expression(formula.expression, _FITTED_DIGITS if formula.approximate else None)


def assignment(name: str, formula: Formula) -> str:
    return f"{name} {'~' if formula.approximate else '='} {_formula_text(formula)}"


class _RegionText:
    """Formulas say where they come from if the region has several kinds."""

    def __init__(self, region: Region, is_derived: bool) -> None:
        self._region = region
        self._remarks = {}
        if any(formula.origin == "derived" for formula in formulas_in(region.all_steps)):
            self._remarks = {"exact": "  # learnt", "derived": "" if is_derived else "  # derived"}

    def lines(self) -> Iterator[str]:
        region, block = self._region, self._block
        yield from _section("parameters, as seen in training", _parameters(region))
        yield from _section("definitions", definition_lines(region.definitions))
        yield from _section("set-up, once before a sequence of regions", block(region.setup))
        repeated = _section("for each repetition", block(region.repeated))[:-1]
        calls = [*block(region.before), *repeated, *block(region.after)]
        yield from _section("calls", calls or ["none"])
        yield from _section("teardown, once after a sequence of regions", block(region.teardown))
        changes = {n: f for n, f in region.next_state.items() if f.expression != Name(n)}
        yield from _section("in the next region", self._assignments(changes))
        yield from _section("microseconds on the CPU", self._assignments(region.cpu_times))

    def _block(self, block: Block) -> Iterator[str]:
        for step in block:
            match step:
                case Call():
                    yield from self._call(step)
                case Branch():
                    yield from self._branch(step)
                case Loop():
                    yield from self._loop(step)

    def _loop(self, loop: Loop) -> Iterator[str]:
        ending, carried, definitions = taken_apart(loop)
        yield from first_lines(carried)
        if ending:
            yield heading_of(ending) + self._remark(loop.count)
        else:
            yield from self._heading(f"for {loop.index} in range(", loop.count, "):", "count")
        body = [*definition_lines(definitions), *self._block(loop.body), *next_lines(carried)]
        yield from _indented(body)

    def _heading(self, start: str, formula: Formula, end: str, name: str) -> Iterator[str]:
        """Yield the first line of a loop or a branch. A tree takes several, and gets a name."""
        if isinstance(formula.tree, Leaf):
            yield f"{start}{_formula_text(formula)}{end}{self._remark(formula)}"
        else:
            yield from self._assignments({name: formula})
            yield f"{start}{name}{end}"

    def _branch(self, branch: Branch) -> Iterator[str]:
        if branch.guard.approximate:
            yield from self._heading("with probability ", branch.guard, ":", "chance")
        else:
            yield from self._heading("if ", branch.guard, ":", "condition")
        yield from _indented([*self._block(branch.then)] or ["no calls"])
        otherwise = list(self._block(branch.otherwise))
        match branch.otherwise:
            case (Branch(guard),) if not guard.approximate and isinstance(guard.tree, Leaf):
                yield from [f"el{otherwise[0]}", *otherwise[1:]]
            case (_, *_):
                yield from ["else:", *_indented(otherwise)]

    def _call(self, call: Call) -> Iterator[str]:
        yield call.where
        kernel = {"kernel time in µs": call.kernel_time} if call.kernel_time else {}
        # A transfer that begins at the start of its memory needs no line on where it ends.
        has_offset = call.end_B and not isinstance(call.end_B.expression, Name)
        end = {"end_B": call.end_B} if call.end_B and has_offset else {}
        host = {f"host code in µs, {where}": time for where, time in call.host_times.items()}
        formulas = {**call.arguments, **end, **call.counts, **kernel, **host}
        yield from _indented(self._assignments(formulas))

    def _assignments(self, formulas: Mapping[str, Formula]) -> Iterator[str]:
        for name, formula in formulas.items():
            if formula.expression == UNKNOWN:
                yield f"{name} is not determined"
            elif isinstance(formula.tree, Leaf):
                yield assignment(name, formula) + self._remark(formula)
            else:
                digits = _FITTED_DIGITS if formula.approximate else None
                yield f"{name} {'~' if formula.approximate else '='}{self._remark(formula)}"
                yield from _indented(format_tree(formula.tree, digits))

    def _remark(self, formula: Formula) -> str:
        if not formula.approximate:
            return self._remarks.get(formula.origin, "")
        error = "" if formula.error is None else f", held-out error {formula.error:.1%}"
        kind = (
            "estimated, approximate"
            if self._remarks and formula.origin == "fitted"
            else "approximate"
        )
        return f"  # {kind}: {formula.origin}{error}"


def _section(title: str, lines: Iterable[str]) -> list[str]:
    body = _indented(lines)
    return [f"{title}:", *body, ""] if body else []


def _indented(lines: Iterable[str]) -> list[str]:
    indented = [INDENT + line for line in lines]
    return indented[:-1] if indented[-1:] == [INDENT] else indented


def _parameters(region: Region) -> Iterator[str]:
    formulas = (*formulas_in(region.all_steps), *region.cpu_times.values())
    used = region.parameters_behind({name for formula in formulas for name in formula.names})
    width = max(map(len, region.parameters), default=0)
    for name, parameter in region.parameters.items():
        remark = "" if name in used else "  # no call depends on it"
        yield f"{name:{width}}  {_values(parameter)}{remark}"


def _values(parameter: Parameter) -> str:
    if parameter.categories:
        return ", ".join(parameter.categories)
    low, high = format_number(parameter.low), format_number(parameter.high)
    return f"always {low}" if parameter.low == parameter.high else f"{low} to {high}"
