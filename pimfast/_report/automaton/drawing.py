"""Automata as DOT, and as SVG through Graphviz."""

import html
import shutil
import subprocess
import textwrap
from collections.abc import Iterable, Iterator, Mapping

from pimfast._api.description import Api
from pimfast._errors import PimfastError
from pimfast._formula.expression import Apply, Expression, Name
from pimfast._formula.syntax import format_expression
from pimfast._io.escaping import printable
from pimfast._io.programs import run_tool
from pimfast._model.calls import usual_total
from pimfast._model.regions import controls_in
from pimfast._report.automaton.flatten import Automaton, State, Transition
from pimfast._report.pseudo_code import assignment

_LABEL_WIDTH, _LEGEND_WIDTH = 60, 110
_LAYOUT_SECONDS = 120
_STYLE = """\
  graph [fontname="Helvetica", fontsize=12, labelloc=t, labeljust=l, color="#cccccc", ranksep=0.35];
  node [fontname="Helvetica", fontsize=11, shape=box, style="rounded,filled", fillcolor="#eaf3fa"];
  edge [fontname="Helvetica", fontsize=10, color="#555555", fontcolor="#a04400"];"""


def to_dot(automata: Iterable[Automaton]) -> str:
    lines = ["digraph automaton {", _STYLE]
    for number, automaton in enumerate(automata):
        chances = _named_chances(automaton)
        title = _label(_legend(automaton, chances), width=_LEGEND_WIDTH)
        lines += [f"  subgraph cluster_{number} {{", f"    label={title};"]
        lines += [f"    {line};" for line in _statements(automaton, f"r{number}s", chances)]
        lines.append("  }")
    return "\n".join([*lines, "}\n"])


def to_svg(dot: str) -> str:
    if (program := shutil.which("dot")) is None:
        raise PimfastError("SVG needs Graphviz; install its `dot` program, or ask for DOT instead")
    try:
        done = run_tool([program, "-Tsvg"], dot, timeout_s=_LAYOUT_SECONDS)
    except subprocess.TimeoutExpired:
        raise PimfastError("Graphviz takes too long on this model; print it as text") from None
    if done.returncode:
        raise PimfastError(f"Graphviz failed: {done.stderr.strip()}")
    return done.stdout


def _named_chances(automaton: Automaton) -> dict[Expression, Name]:
    """Name each fitted probability for the legend, since it would swamp its edges."""
    guards = (s.formula for s in controls_in(automaton.region.all_steps) if s.role == "guard")
    long = (g.expression for g in guards if g.approximate and isinstance(g.expression, Apply))
    return {chance: Name(f"p{n}") for n, chance in enumerate(dict.fromkeys(long), start=1)}


def _legend(automaton: Automaton, chances: Mapping[Expression, Name]) -> Iterator[str]:
    yield automaton.region.name
    for name, value in automaton.region.definitions.items():
        yield f"{name} = {format_expression(value)}"
    for chance, short in chances.items():
        yield f"{short.name} ~ {format_expression(chance, digits=3)}"


def _statements(
    automaton: Automaton, prefix: str, chances: Mapping[Expression, Name]
) -> Iterator[str]:
    for number, state in enumerate(automaton.states):
        yield f"{prefix}{number} [{_node(automaton.api, state)}]"
    for transition in automaton.transitions:
        edge = f"{prefix}{transition.source} -> {prefix}{transition.target}"
        yield f"{edge} [label={_label(_transition_lines(transition, chances), margin=' ')}]"


def _node(api: Api, state: State) -> str:
    if state.call is None:
        return f'label="{_escaped(state.name)}", shape=ellipse, fillcolor=white'
    arguments = (
        assignment(name, formula)
        for name, formula in state.call.arguments.items()
        if formula.approximate or formula.expression not in (Name(name), usual_total(api))
    )
    heading = f"{state.name} @ {state.call.site}" if state.call.site else state.name
    outside = ', style="rounded,dashed"' if state.outside_region else ""
    return f"label={_label([heading, *(f'  {line}' for line in arguments)])}{outside}"


def _transition_lines(transition: Transition, chances: Mapping[Expression, Name]) -> Iterator[str]:
    for position, test in enumerate(transition.guard):
        text = format_expression(test)
        is_weak = isinstance(test, Apply) and test.operator in ("or", "if")
        if is_weak and transition.guard[1:]:
            text = f"({text})"
        yield f"and {text}" if position else text
    for chance in transition.chances:
        if isinstance(chance, Apply) and chance not in chances:
            chance = Apply(chance.operator, tuple(chances.get(x, x) for x in chance.operands))
        yield f"with probability {format_expression(chances.get(chance, chance), digits=3)}"
    if transition.indices:
        yield ", ".join(f"{i} := {format_expression(e)}" for i, e in transition.indices.items())


def _label(lines: Iterable[str], margin: str = "", width: int = _LABEL_WIDTH) -> str:
    """Return quoted, left-aligned lines."""
    wrapped = (
        part
        for line in lines
        for part in textwrap.wrap(printable(line), width, subsequent_indent=" " * 6)
    )
    return '"' + "".join(f"{margin}{_escaped(part)}{margin}\\l" for part in wrapped) + '"'


def _escaped(text: str) -> str:
    """Escape backslashes and entities, which Graphviz reads even between quotes."""
    return html.escape(printable(text), quote=False).replace("\\", "\\\\").replace('"', '\\"')
