"""The C++ and AspectC++ that trace a described SDK.

Each function gets a tracer, which is handed the means to make the real call. The preloaded library
hands it the next library's function. For a static SDK, an aspect hands it the join point.
"""

from pimfast._io.document import Field
from pimfast._trace.described.functions import DescribedFunction

# `#line` names a description's entry like this, so that a compiler's error points there.
PLACE_MARK = "@description"
_PROCEED = "void (*pimfast_proceed)(void*), void* pimfast_state, const void* pimfast_result"


def declarations(functions: list[DescribedFunction], tracing: Field) -> str:
    """Return sdk.hpp. It is plain enough for AspectC++ to read."""
    includes = [_placed(h, f'#include "{h.text()}"') for h in tracing.get("headers", []).elements()]
    return "\n".join(
        [
            "#pragma once\n#include <stddef.h>\n#include <stdint.h>",
            'extern "C" {',
            *includes,
            "}",
            "#ifdef PIMFAST_HOOKS\n#include PIMFAST_HOOKS\n#endif",
            *(_placed(function.signature, f"{_tracer_head(function)};") for function in functions),
            "",
        ]
    )


def library(functions: list[DescribedFunction], tracing: Field) -> str:
    parts = ['#include "described/watching.hpp"\n#include "sdk.hpp"']
    suffixes = ["", *(entry.text() for entry in tracing.get("suffixes", []).elements())]
    found_in = f'"{tracing["library"].text()}"' if "library" in tracing else "nullptr"
    for function in functions:
        parts.append(_tracer(function, tracing))
        if not tracing.get("static", False).truth():
            parts += [_interposer(function, suffix, found_in) for suffix in suffixes]
    for entry in tracing.get("watched", []).elements():
        parts.append(_placed(entry, f"PIMFAST_WATCH({entry.text()}, {found_in})"))
    return "\n".join([*parts, ""])


def aspect(functions: list[DescribedFunction]) -> str:
    """Return tracing.ah, which suits the bridge or a C++ application."""
    advice = []
    for function in functions:
        result = "0" if function.result_type == "void" else "tjp->result()"
        arguments = [f"*tjp->arg<{index}>()" for index in range(len(function.parameters))]
        proceed = "[](void* point) { static_cast<JoinPoint*>(point)->proceed(); }"
        advice.append(
            f'  advice call("% {function.name}(...)" || "% __real_{function.name}(...)")'
            " : around() {\n"
            # AspectC++ provides only what the advice itself names, outside any lambda.
            "    if (false) tjp->proceed();\n"
            f"    pimfast_trace_{function.name}({', '.join([proceed, 'tjp', result, *arguments])});"
            "\n  }\n"
        )
    return (
        '#ifndef PIMFAST_TRACING_AH\n#define PIMFAST_TRACING_AH\n#include "sdk.hpp"\n'
        f"aspect Tracing {{\n{''.join(advice)}}};\n#endif\n"
    )


def bridge(functions: list[DescribedFunction]) -> str:
    """Return the functions to which the linker's --wrap leads the application's calls."""
    parts = ['#include "sdk.hpp"']
    for function in functions:
        parts += [
            f"{_head(function, '__real_')};",
            f"{_head(function, '__wrap_')} {{",
            f"  return __real_{function.name}({', '.join(function.parameters)});\n}}",
        ]
    return "\n".join([*parts, ""])


def stand_in(functions: list[DescribedFunction]) -> str:
    """Return the SDK as a derivation runs it: each function reports its call, and succeeds."""
    parts = [
        '#include "derivation/described.hpp"\n#include "described/call.hpp"\n#include "sdk.hpp"'
    ]
    for function in functions:
        result, logged = function.result_type, function.log.items() if function.logged_as else ()
        is_status = str(function.succeeds is not None).lower()
        parts += [
            f"{_head(function)} {{",
            f'pimfast_call("{function.logged_as}");' if function.logged_as else "",
            *(_code(f'pimfast::report("{key}", (', value, "));") for key, value in logged),
            *(f"pimfast::fill_in({name});" for name in function.parameters),
            f"auto result = pimfast::success<{result}>({is_status});" if result != "void" else "",
            _code("{ ", function.then, "; }"),
            "return result;\n}" if result != "void" else "}",
        ]
    return "\n".join([*filter(None, parts), ""])


def _head(function: DescribedFunction, prefix: str = "", suffix: str = "") -> str:
    parameters = ", ".join(function.parameters.values())
    return f'extern "C" {function.result_type} {prefix}{function.name}{suffix}({parameters})'


def _tracer_head(function: DescribedFunction) -> str:
    parameters = ", ".join([_PROCEED, *function.parameters.values()])
    return f"void pimfast_trace_{function.name}({parameters})"


def _tracer(function: DescribedFunction, tracing: Field) -> str:
    proceed = "pimfast_proceed(pimfast_state);"
    after, place = [], f"*static_cast<{function.result_type}*>(const_cast<void*>(pimfast_result))"
    make_call = _code(f"{place} = (", function.instead, ");") or proceed
    if function.result_type != "void":
        pointer = f"std::add_const_t<{function.result_type}>*"
        after.append(f"const auto result = *static_cast<{pointer}>(pimfast_result);")
    after.append(_code("const bool pimfast_ok(", function.succeeds, ");") or "bool pimfast_ok = 1;")
    then = _code("if (pimfast_ok) { ", function.then, "; }")
    if function.logged_as is None:
        body = [make_call, *after, then]
    else:
        site = "pimfast::Site::returning_to(__builtin_return_address(0))"
        body = [
            f'pimfast::TracedCall pimfast_call("{function.logged_as}", {site});',
            f"if (!pimfast_call.is_recorded()) return {proceed}",
            _code("", dict(tracing.entries()).get("prepare"), ";"),
            "pimfast::CallLine& pimfast_line = pimfast_call.line();",
            _code("pimfast_line.kernel = (", function.kernel, ");"),
            *(_code(f'pimfast_line.log("{k}", (', v, "));") for k, v in function.log.items()),
            "pimfast_call.start();",
            make_call,
            *after,
            _code("if (pimfast_ok && !(", function.counts, ")) return;"),
            _code("if (pimfast_ok && pimfast::is_awaiting()) { ", function.awaits, "; }"),
            "pimfast_call.stop();",
            then,
            "pimfast_call.write(pimfast_ok);",
        ]
    head = _placed(function.signature, f"{_tracer_head(function)} {{")
    return "\n".join([head, *filter(None, body), "}"])


def _interposer(function: DescribedFunction, suffix: str, found_in: str) -> str:
    name, arguments = function.name, list(function.parameters)
    returns = function.result_type != "void"
    proceed = "[](void* real) { (*static_cast<decltype(pimfast_run)*>(real))(); }"
    handed = [proceed, "&pimfast_run", "&pimfast_result" if returns else "nullptr", *arguments]
    body = [
        f'static void* const pimfast_real = pimfast::real_function("{name}{suffix}", {found_in});',
        f"pimfast::has_suffix = {str(bool(suffix)).lower()};",
        f"{function.result_type} pimfast_result{{}};" if returns else "",
        f"auto pimfast_run = [&] {{ {'pimfast_result = ' if returns else ''}"
        f"reinterpret_cast<decltype(&{name})>(pimfast_real)({', '.join(arguments)}); }};",
        f"pimfast_trace_{name}({', '.join(handed)});",
        "return pimfast_result;" if returns else "",
    ]
    head = _placed(function.signature, f"{_head(function, suffix=suffix)} {{")
    return "\n".join([head, *filter(None, body), "}"])


def _code(before: str, expression: Field | None, after: str) -> str:
    return _placed(expression, f"{before}{expression.text()}\n{after}") if expression else ""


def _placed(entry: Field, code: str) -> str:
    return f'#line 1 "{PLACE_MARK}{entry.where}"\n{code}'
