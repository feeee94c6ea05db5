"""What a release keeps for good. Lines may be added to `interface.txt`, but never changed."""

import dataclasses
import inspect
import re

import pimfast
from pimfast._cli.main import COMMANDS, build_parser
from pimfast._place.break_even import BreakEven
from pimfast._place.options import Option
from pimfast._place.place import Placement
from pimfast._place.sequence import SequencePlacement, Step
from pimfast._predict.breakdown import Breakdown, CallCost
from pimfast._predict.sequence import SequenceCost
from pimfast._report.validation.results import Validation
from pimfast._sweep.results import Configurations
from pimfast._sweep.sweep import Sweep
from tests.conftest import ROOT

RESULTS = (Breakdown, CallCost, SequenceCost, Sweep, Configurations, Placement, Option, BreakEven)
RESULTS += (SequencePlacement, Step, Validation)
# Callers get these from functions. Their other fields hold private types.
KEPT_FIELDS = {"BehaviourModel": ["notes"], "Platform": ["name", "description"], "Traces": []}
MANUAL = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))


def signature(function):
    bare = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    return re.sub(r"\((64, )+64\)", "(64, ...)", str(inspect.Signature(bare)))


def members(kind):
    name = kind.__name__
    if issubclass(kind, BaseException):
        yield f"{name} < {', '.join(base.__name__ for base in kind.__bases__)}"
    elif kind in RESULTS or name in KEPT_FIELDS:
        yield name
    else:
        yield name + signature(kind)
    fields = [f.name for f in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    yield from (f"{name}.{field}" for field in KEPT_FIELDS.get(name, fields) if field[0] != "_")
    own = (base for base in kind.__mro__ if base.__module__.startswith("pimfast"))
    for key, member in (pair for base in own for pair in vars(base).items()):
        if key[0] != "_" and key not in fields and not key.endswith("_request"):
            yield f"{name}.{key}{signature(member) if inspect.isfunction(member) else ''}"


def python_interface():
    for public in [*(getattr(pimfast, name) for name in pimfast.__all__), *RESULTS]:
        if inspect.isclass(public):
            yield from members(public)
        else:
            yield public.__name__ + signature(public)


def command_line():
    (commands,) = build_parser(list(COMMANDS))._subparsers._group_actions
    for name, parser in commands.choices.items():
        yield f"pimfast {name}"
        for action in parser._actions[1:]:
            choices = f" {'|'.join(action.choices)}" if action.choices else ""
            yield from (f"pimfast {name} {flag}{choices}" for flag in action.option_strings)


def test_the_interface_is_the_pinned_one():
    pinned = (ROOT / "tests/interface.txt").read_text().splitlines()
    assert sorted([*python_interface(), *command_line()]) == sorted(pinned)


def test_the_manual_mentions_every_name_and_flag():
    names = {re.match(r"(\w+\.)?(\w+)", line)[2] for line in python_interface()}
    flags = {flag for line in command_line() for flag in re.findall(r"--[\w-]+", line)}
    assert not {word for word in names | flags if not re.search(rf"{word}\b(?!-)", MANUAL)}


def test_everything_else_is_private():
    modules = {path.name.partition(".")[0] for path in (ROOT / "pimfast").iterdir()}
    assert {name for name in modules if name[0] != "_"} == {"fastpath", "py"}
    assert dir(pimfast) == sorted(pimfast.__all__)
