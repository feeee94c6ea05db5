"""What a release keeps for good. Lines may be added to `interface.txt`, but never changed."""

import dataclasses
import inspect
import re
from typing import get_args

from numpy.typing import ArrayLike

import pimfast
from pimfast._cli.main import COMMANDS, build_parser
from tests.conftest import ROOT
from tools.reference import signature

# Callers get these from functions. Their other fields hold private types.
KEPT_FIELDS = {"BehaviourModel": ["notes"], "Platform": ["name", "description"], "Traces": []}
MADE_BY_FUNCTIONS = (pimfast.Result, pimfast.Picture, pimfast.Roof, pimfast.RegionEnergy)
PUBLIC = [getattr(pimfast, name) for name in pimfast.__all__]
MANUAL = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))


def own_members(kind):
    own = (base for base in reversed(kind.__mro__) if base.__module__.startswith("pimfast"))
    pairs = (pair for base in own for pair in vars(base).items())
    return {key: m for key, m in pairs if key[0] != "_" and not key.endswith("_request")}


def callables():
    """Yield the name, the function and the docstring of everything that takes arguments."""
    for public in PUBLIC:
        if not inspect.isclass(public):
            yield public.__name__, public, public.__doc__
            continue
        is_made = (
            issubclass(public, (BaseException, *MADE_BY_FUNCTIONS))
            or public.__name__ in KEPT_FIELDS
        )
        if not is_made:
            yield public.__name__, public.__init__, public.__doc__
        for key, member in own_members(public).items():
            if inspect.isfunction(member):
                yield f"{public.__name__}.{key}", member, inspect.getdoc(getattr(public, key))


def members(kind):
    name = kind.__name__
    if issubclass(kind, BaseException):
        yield f"{name} < {', '.join(base.__name__ for base in kind.__bases__)}"
    elif issubclass(kind, MADE_BY_FUNCTIONS) or name in KEPT_FIELDS:
        yield name
    else:
        yield name + signature(kind)
    fields = [f.name for f in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    yield from (f"{name}.{field}" for field in KEPT_FIELDS.get(name, fields) if field[0] != "_")
    yield from (
        f"{name}.{key}{signature(m) if inspect.isfunction(m) else ''}"
        for key, m in own_members(kind).items()
        if key not in fields
    )


def python_interface():
    for public in PUBLIC:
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


def test_the_manual_has_every_name_and_flag_as_code():
    names = {re.match(r"(\w+\.)?(\w+)", line)[2] for line in python_interface()}
    flags = {flag for line in command_line() for flag in re.findall(r"--[\w-]+", line)}
    code = " ".join(re.findall(r"```.*?```|`[^`]*`", MANUAL, re.S))
    assert not {word for word in names | flags if not re.search(rf"(?<![\w-]){word}\b(?!-)", code)}


def test_docstrings_give_each_parameter_and_the_result():
    for name, function, text in callables():
        parameters = [key for key in inspect.signature(function).parameters if key != "self"]
        assert text, name
        assert [key for key in parameters if not re.search(rf"^ +\*?{key}: ", text, re.M)] == [], (
            name
        )
        if inspect.signature(function).return_annotation is not None:
            assert "Returns:" in text or text.startswith("Return "), name


def test_docstrings_give_each_field_of_a_result():
    for kind in filter(dataclasses.is_dataclass, PUBLIC):
        fields = KEPT_FIELDS.get(kind.__name__, [f.name for f in dataclasses.fields(kind)])
        assert [f for f in fields if f[0] != "_" and f" {f}: " not in kind.__doc__] == [], kind


def test_no_public_input_is_typed_any():
    for name, function, _ in callables():
        for key, parameter in inspect.signature(function).parameters.items():
            # NumPy's own ArrayLike mentions Any, for the shape.
            kinds = set(get_args(parameter.annotation)) - set(get_args(ArrayLike))
            written = (
                " ".join(map(str, kinds))
                if get_args(parameter.annotation)
                else str(parameter.annotation)
            )
            is_typed = parameter.annotation is not parameter.empty
            assert key == "self" or (is_typed and not re.search(r"(^|[ \[])typing.Any", written)), (
                name,
                key,
            )


def test_everything_else_is_private():
    modules = {path.name.partition(".")[0] for path in (ROOT / "pimfast").iterdir()}
    assert {name for name in modules if name[0] != "_"} == {"fastpath", "py"}
    assert dir(pimfast) == sorted(pimfast.__all__)
