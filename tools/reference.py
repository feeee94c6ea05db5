"""Write the manual's two references from the docstrings and the parsers.

Run `python -m tools.reference` after changing either. A test checks that the pages are up to date.
"""

import argparse
import inspect
import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pimfast
from pimfast._cli.main import COMMANDS, CONVENTIONS, build_parser

MANUAL = Path(__file__).resolve().parent.parent / "docs"
_NOTICE = "<!-- `python -m tools.reference` writes this page. Change the {}, and run it again. -->"
# Each command's guide, and what does the same in Python.
COUNTERPARTS = {
    "demo": ("index.md", "demo"),
    "doctor": ("index.md", "doctor"),
    "estimate": ("modelling.md#the-price-of-one-run", "estimate"),
    "exec": ("tracing.md", "execute"),
    "model": ("modelling.md", "model"),
    "trace": ("tracing.md", "trace"),
    "learn": ("tracing.md#learning", "learn"),
    "calibrate": ("platforms.md#calibrating", "calibrate measure_calls calibrate_kernels"),
    "explain": ("tracing.md#reading-a-model", "explain plot_platform"),
    "validate": ("tracing.md#validating", "validate"),
    "predict": ("predicting.md", "Predictor list_calls"),
    "sweep": ("predicting.md#sweeps", "Predictor.sweep"),
    "place": ("placement.md", "place place_sequence Placer"),
    "diff": ("platforms.md#bundled-platforms", "diff"),
    "export": ("predicting.md#from-a-placement-tool", "Predictor.export"),
    "kernel": ("kernels.md", "analyse_kernels analyse_function"),
    "roofline": ("kernels.md#the-whole-offload", "analyse_offload"),
    "energy": ("energy.md", "read_energy"),
}
# A flag that so many commands have, with the same help, is described once.
_LEAST_SHARING = 3

# An argument as it is written, and its help.
Row = tuple[str, str]


def python_reference() -> str:
    """Return the page with each public name."""
    public = [getattr(pimfast, name) for name in sorted(dir(pimfast), key=str.lower)]
    lines = ["# Python reference", _NOTICE.format("docstrings"), _markdown(pimfast.__doc__)]
    for title in ("Functions", "Classes", "Results", "Errors"):
        lines.append(f"## {title}")
        for own in (each for each in public if _section_of(each) == title):
            is_called = title == "Functions" or "Args:" in own.__doc__
            lines.append(f"### `{own.__name__}`")
            if is_called:
                lines.append(f"`{own.__name__}{signature(own)}`")
            lines += [_markdown(own.__doc__), *(_members(own) if inspect.isclass(own) else ())]
    return "\n\n".join(lines) + "\n"


def _section_of(public: Any) -> str:
    if not inspect.isclass(public):
        return "Functions"
    if issubclass(public, BaseException):
        return "Errors"
    records = (pimfast.Result, pimfast.Picture, pimfast.Roof, pimfast.RegionEnergy)
    return "Results" if issubclass(public, records) else "Classes"


def _members(kind: type) -> Iterator[str]:
    """Yield the methods and properties of a class, apart from those that every result has."""
    bases = [base for base in reversed(kind.__mro__) if base.__module__.startswith("pimfast")]
    own = (base for base in bases if base is not pimfast.Result or kind is pimfast.Result)
    for name in dict.fromkeys(name for base in own for name in vars(base)):
        member = getattr(kind, name, None)
        if name.startswith("_") or name.endswith("_request"):
            continue
        if inspect.isfunction(member) or type(member).__name__ == "cython_function_or_method":
            yield f"**`{name}{signature(member)}`**: {_markdown(inspect.getdoc(member))}"
        elif isinstance(member, property) or type(member).__name__ == "cached_property":
            yield f"**`{name}`**: {_markdown(inspect.getdoc(member))}"


def signature(function: Any) -> str:
    """Return the parameters with their defaults. The types stand in the source."""
    parameters = inspect.signature(function).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return re.sub(r"\((64, )+64\)", "(64, ...)", str(inspect.Signature(bare)))


def _markdown(docstring: str | None) -> str:
    """Convert a docstring with sections in Google's style."""
    summary, *parts = re.split(
        r"^(Args|Attributes|Returns|Examples):\n", inspect.cleandoc(docstring or ""), flags=re.M
    )
    blocks = [summary.strip()]
    for title, indented in zip(parts[::2], parts[1::2], strict=True):
        text = textwrap.dedent(indented).strip()
        if title == "Examples":
            blocks.append(f"```pycon\n{text}\n```")
        elif title == "Returns":
            blocks.append(f"Returns: {text}")
        else:
            entries = re.sub(r"\n +", " ", text)
            blocks.append(re.sub(r"^(\*?\w+):", r"- `\1`:", entries, flags=re.M))
    return "\n\n".join(blocks)


def command_reference() -> str:
    """Return the page with each command and each flag."""
    root = build_parser(list(COMMANDS))
    (commands,) = (action for action in _actions(root) if action.dest == "subcommand")
    assert isinstance(commands.choices, dict)
    rows = {name: dict(map(_row, _actions(parser))) for name, parser in commands.choices.items()}
    shared = _shared_flags(row for own in rows.values() for row in own.items())
    lines = ["# Command reference", _NOTICE.format("parsers"), CONVENTIONS]
    lines += ["## Shared flags", _table(list(shared.values()))]
    for name, parser in commands.choices.items():
        guide, functions = COUNTERPARTS[name]
        in_python = ", ".join(
            f"[`{f}`](api.md#{f.partition('.')[0].lower()})" for f in functions.split()
        )
        lines.append(f"## pimfast {name}")
        lines.append(f"{parser.description} See [the guide]({guide}), or {in_python} in Python.")
        if parser.usage:
            lines.append(f"```text\n{inspect.cleandoc(parser.usage)}\n```")
        if own := [row for row in rows[name].items() if row not in shared.values()]:
            lines.append(_table(own))
        if common := [flag for flag, row in shared.items() if row in rows[name].items()]:
            lines.append(f"Shared flags: {', '.join(f'`{flag}`' for flag in common)}.")
    return "\n\n".join(lines) + "\n"


def _shared_flags(rows: Iterable[Row]) -> dict[str, Row]:
    """Return the usual row of each flag that several commands describe alike."""
    shared: dict[str, Row] = {}
    for row, n_commands in Counter(rows).most_common():
        if n_commands >= _LEAST_SHARING and (flag := re.match(r"`(--[\w-]+)", row[0])):
            shared.setdefault(flag[1], row)
    return dict(sorted(shared.items()))


def _actions(parser: argparse.ArgumentParser) -> list[argparse.Action]:
    actions = parser._actions  # noqa: SLF001
    return [a for a in actions if a.dest != "help" and a.help != argparse.SUPPRESS]


def _row(action: argparse.Action) -> Row:
    names = action.metavar or ",".join(action.choices or ()) or action.dest.upper()
    value = "" if action.nargs == 0 else names if isinstance(names, str) else " ".join(names)
    more = "..." if action.nargs in ("*", "+") and not value.endswith("...") else ""
    written = f"{', '.join(action.option_strings)} {value}{more}".strip()
    # A bar would end the table's cell.
    return f"`{written.replace('|', ' or ')}`", (action.help or "") % vars(action)


def _table(rows: list[Row]) -> str:
    return "\n".join(["| Argument | Meaning |", "|---|---|", *(f"| {a} | {b} |" for a, b in rows)])


PAGES = {"api.md": python_reference, "commands.md": command_reference}

if __name__ == "__main__":
    for file, make in PAGES.items():
        (MANUAL / file).write_text(make())
