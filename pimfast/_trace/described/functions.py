"""What a description says of its SDK's C functions."""

import re
from dataclasses import dataclass

from pimfast._api.description import Api
from pimfast._api.reading import UNLOGGED
from pimfast._io.document import Field

_TRACING_KEYS = (
    *("headers", "hooks", "sources", "library", "static", "prepare", "succeeds", "suffixes"),
    *("watched", "untraced", "device_code_section", "wrappers", "stubs"),
    *("null_device", "unanswered", "device_files", "compiler", "packages", "host_code"),
    *("variables", "library_variables", "microbenchmark", "remedy"),
)
_NAME = r"[A-Za-z_]\w*"
_SIGNATURE = re.compile(rf"(?as)\s*([^()]*?[\s*&])({_NAME})\s*\((.*)\)\s*;?\s*")
# The name in `void (*name)(int)`, or else the last word but for `[3]`.
_PARAMETER = re.compile(rf"(?as)[^(]*\(\s*\*\s*({_NAME})\s*\).*|.*\w[\s*&]+({_NAME})\s*(?:\[.*\])?")


@dataclass(frozen=True)
class DescribedFunction:
    name: str
    # Its name in logs. It has none if the tracer only watches it.
    logged_as: str | None
    signature: Field
    result_type: str
    # Each declaration, by the parameter's name.
    parameters: dict[str, str]
    # These hold C expressions.
    log: dict[str, Field]
    kernel: Field | None
    instead: Field | None
    succeeds: Field | None
    counts: Field | None
    awaits: Field | None
    then: Field | None


def tracing_of(api: Api) -> Field:
    tracing = api.document.get("tracing", {})
    tracing.allow(*_TRACING_KEYS)
    return tracing


def traced_functions(api: Api) -> list[DescribedFunction]:
    """Return those that need generated code. A description's own `sources` may trace others."""
    entries, tracing = api.document["functions"], tracing_of(api)
    functions = []
    for name, entry in entries.entries():
        like = entry.get("logged_as", name).text()
        keys = dict(entries[like].entries()) | dict(entry.entries())
        if "signature" not in keys and "sources" in tracing:
            continue
        signature = keys.get("signature") or entry["signature"]
        result_type, parameters = _parsed(signature, name if "signature" in entry else like)
        log = dict(keys["log"].entries()) if "log" in keys else {}
        if odd := [key for key in log if not re.fullmatch(_NAME, key, re.ASCII)]:
            log[odd[0]].fail("an argument's name is one word of letters, digits and _")
        usual = tracing["succeeds"] if "succeeds" in tracing and result_type != "void" else None
        functions.append(
            DescribedFunction(
                name,
                None if keys["role"].text() == UNLOGGED else like,
                signature,
                result_type,
                parameters,
                log,
                keys.get("kernel"),
                keys.get("instead"),
                keys.get("succeeds", usual),
                keys.get("counts"),
                keys.get("awaits"),
                keys.get("then"),
            )
        )
    return functions


def _parsed(signature: Field, name: str) -> tuple[str, dict[str, str]]:
    found = _SIGNATURE.fullmatch(signature.text())
    if not found or found[2] != name:
        signature.fail(f'expected its declaration, as in "int {name}(void* buffer, size_t size)"')
    parameters = {}
    # Commas part parameters, unless they are within those of a callback.
    for declaration in map(str.strip, re.split(r",(?![^()]*\))", found[3])):
        if named := _PARAMETER.fullmatch(declaration):
            parameters[named[1] or named[2]] = declaration
        elif declaration == "...":
            signature.fail("a function with ... cannot be traced; leave it out")
        elif declaration not in ("", "void"):
            signature.fail(f"the parameter {declaration!r} has no name; give it one")
    return found[1].strip(), parameters
