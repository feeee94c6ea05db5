"""Reading an SDK's description. docs/formats.md explains its keys."""

import re
import tomllib
from dataclasses import replace
from typing import Any

from pimfast._api.description import (
    Api,
    ArgumentNames,
    CallNames,
    Implication,
    MachineFacts,
    Nouns,
    QueueRule,
)
from pimfast._errors import InputError, suggest
from pimfast._formula.expression import Expression, names_in
from pimfast._formula.syntax import parse_expression
from pimfast._io.document import Field
from pimfast._io.types import Value

# A function with this role is watched by the tracer, and is no call of the model.
UNLOGGED = "unlogged"
# These keys of a function hold C. Models do without them.
TRACING_KEYS = ("signature", "log", "kernel", "instead", "succeeds", "counts", "awaits", "then")

_ROLES = ("acquire", "load", "transfer", "launch", "wait", "release", "other", UNLOGGED)
_TOP_KEYS = (
    *(key for key in Api.__annotations__ if key not in ("queue_rules", "document")),
    "functions",
    "tracing",
)
_REMEDY = 'the manual\'s section "SDK descriptions" lists what a description may say'
_MAX_QUEUES = 128
# What a description that lists its functions need not say.
_STREAM_ARGUMENTS = ArgumentNames(
    unit_bytes="payload_B",
    held_bytes="size_B",
    asynchronous="b_async",
    queue="queue",
    after_queue="after_queue",
    independent="b_independent",
    records="b_records",
    later_records="n_later_records",
    second_queue="second_queue",
    second_later_records="n_second_later_records",
    replayed="b_replayed",
    concurrent="b_concurrent",
    direction="direction",
    kinds=("direction",),
)
_STREAM_NOUNS, _STREAM_MACHINE = Nouns("device", "queue"), MachineFacts(n_groups=64)


def read_api(text: str, file: str) -> Api:
    try:
        return api_of(Field(tomllib.loads(text), file, remedy=_REMEDY))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{file}: {error}; a description is written in TOML") from None


def api_of(document: Field) -> Api:
    document.allow(*_TOP_KEYS)
    if not re.fullmatch(r"(?a)[A-Za-z][\w-]*", document["name"].text()):
        document["name"].fail("expected one word of letters, digits, - and _")
    has_functions = "functions" in document
    machine = _table(document, "machine", _STREAM_MACHINE if has_functions else MachineFacts())
    names = _table(document, "arguments", _STREAM_ARGUMENTS if has_functions else ArgumentNames())
    if names.queue and machine.n_groups > _MAX_QUEUES:
        document["machine"]["n_groups"].fail(f"a timeline has at most {_MAX_QUEUES} queues")
    if machine.two_way_percent > 100:
        document["machine"]["two_way_percent"].fail("at 100, two copies take turns; give no more")
    calls, queue_rules = _functions(document, _table(document, "calls", CallNames()))
    capacities = document.get("capacities_B", {}).entries()
    return Api(
        name=document["name"].text(),
        call_prefix=document.get("call_prefix", "").text(),
        calls=calls,
        arguments=names,
        nouns=_table(document, "nouns", _STREAM_NOUNS if has_functions else Nouns()),
        machine=machine,
        capacities_B={memory: int(size.number(least=1)) for memory, size in capacities},
        implied=tuple(_implication(e, machine) for e in document.get("implied", []).elements()),
        traits={name: value.number() for name, value in document.get("traits", {}).entries()},
        priced_like={call: like.text() for call, like in document.get("priced_like", {}).entries()},
        interchangeable={n: _words(e) for n, e in document.get("interchangeable", {}).entries()},
        queue_rules=queue_rules,
        default_platform=document.get("default_platform", "").text(),
        uncounted_setup=document.get("uncounted_setup", "").text(),
        document=document,
    )


def _functions(document: Field, calls: CallNames) -> tuple[CallNames, dict[str, QueueRule]]:
    """Add the roles of the described functions to `calls`."""
    functions, queue_rules = document.get("functions", {}), {}
    for name, entry in functions.entries():
        entry.allow("role", "logged_as", *QueueRule.__annotations__, *TRACING_KEYS)
        if "logged_as" in entry:
            other = entry["logged_as"].text()
            if other not in functions or "logged_as" in functions[other]:
                known = [key for key, _ in functions.entries() if key != name]
                entry["logged_as"].fail(f"{other!r} has no role here; {suggest(other, known)}")
            continue
        if (role := entry["role"].text()) not in _ROLES:
            entry["role"].fail(f"unknown role {role!r}; {suggest(role, _ROLES)}")
        if role != UNLOGGED:
            calls, queue_rules[name] = _with_role(calls, name, entry["role"]), _queue_rule(entry)
    return calls, queue_rules


def _with_role(calls: CallNames, name: str, field: Field) -> CallNames:
    role = field.text()
    if role == "transfer":
        return replace(calls, example=calls.example or name)
    if role == "other":
        return calls
    known = getattr(calls, role)
    if isinstance(known, str) and known not in ("", name):
        field.fail(f'{known} has this role already; write logged_as = "{known}" in its place')
    added: dict[str, Any] = {role: name if isinstance(known, str) else (*known, name)}
    return replace(calls, **added)


def _queue_rule(entry: Field) -> QueueRule:
    queued = None
    if "queued" in entry:
        written = entry["queued"]
        is_fixed = isinstance(written.value, bool)
        queued = _formula(
            replace(written, value=str(int(written.truth()))) if is_fixed else written
        )
    assumes: dict[str, Value] = {
        name: value.value if isinstance(value.value, str) else value.number()
        for name, value in entry.get("assumes", {}).entries()
    }
    if queued is not None and "log" in entry:
        logged = {*assumes, *(name for name, _ in entry["log"].entries())}
        if unknown := sorted(names_in(queued) - logged):
            entry["queued"].fail(f"{unknown[0]!r} is not logged; {suggest(unknown[0], logged)}")
    on_host, holds_memory = (entry.get(key, False).truth() for key in ("on_host", "holds_memory"))
    return QueueRule(queued, assumes, on_host, holds_memory, entry.get("pooled", "").text())


def _table(document: Field, key: str, defaults: Any) -> Any:
    """Read each entry as the kind of value that is its default."""
    table = document.get(key, {})
    table.allow(*type(defaults).__annotations__)
    values: dict[str, Any] = {}
    for name, entry in table.entries():
        match getattr(defaults, name):
            case tuple():
                values[name] = _words(entry)
            case str():
                values[name] = entry.text()
            case bool():
                values[name] = entry.truth()
            case _:
                values[name] = int(
                    entry.number(least=0 if name.endswith(("_us", "_percent")) else 1)
                )
    return replace(defaults, **values)


def _words(entry: Field) -> tuple[str, ...]:
    elements = [entry] if isinstance(entry.value, str) else entry.elements()
    return tuple(element.text() for element in elements)


def _formula(entry: Field, functions: dict[str, int] | None = None) -> Expression:
    text = entry.text()
    try:
        return parse_expression(text, functions or {})
    except InputError as error:
        entry.fail(str(error))


def _implication(entry: Field, machine: MachineFacts) -> Implication:
    entry.allow("name", "value", "given")
    value = _formula(entry["value"], machine.functions)
    given = _words(entry.get("given", []))
    return Implication(entry["name"].text(), value, frozenset(names_in(value).union(given)))
