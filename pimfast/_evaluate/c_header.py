"""The header in which users get a program's function.

Only numbers and cleaned identifiers reach the code; other text stays in comments, escaped.
"""

import hashlib
import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence

from pimfast._errors import InputError
from pimfast._evaluate.c_function import Identifiers, c_function, c_prelude
from pimfast._graph.program import Program
from pimfast._io.checks import checked_text

_NO_FAST_MATH = """\
#if defined(__FAST_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "NaN marks what cannot run: compile without -ffast-math, -Ofast and -ffinite-math-only"
#endif
"""
_EXACTNESS = "With -ffp-contract=off, results equal pimfast's to the bit."


def c_header(
    program: Program,
    name: str,
    categories: Mapping[str, Sequence[str]],
    summary: Iterable[str],
    *,
    function: str = "predict",
    appendix: str = "",
) -> str:
    """Return a header with the function `NAME_FUNCTION` and a constant for each category."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", checked_text("name", name)):
        raise InputError(f"{name!r} cannot name C functions; use letters, digits and underscores")
    comment = "\n *\n".join(
        textwrap.fill(_comment_safe(text), 96, initial_indent=" * ", subsequent_indent=" * ")
        for text in (*summary, _EXACTNESS)
    )
    names = Identifiers()
    wanted = {(p, word): f"{name}_{p}_{word}" for p, words in categories.items() for word in words}
    # A constant that is spelt like one word must not stand for another, so such words choose first.
    by_likeness = sorted(wanted, key=lambda key: not re.fullmatch(r"(?a)\w+", wanted[key]))
    constants = {key: names.new(wanted[key].upper()) for key in by_likeness}
    enums = [
        "enum {\n"
        + "".join(
            f"  {constants[parameter, word]} = {code},"
            f" /* {_comment_safe(f'{parameter}={word}')} */\n"
            for code, word in enumerate(categories[parameter])
        )
        + "};\n\n"
        for parameter in sorted(categories)
        if categories[parameter]
    ]
    code = f"{''.join(map(_once, enums))}{c_function(program, f'{name}_{function}')}{appendix}"
    return f"/*\n{comment}\n */\n{_NO_FAST_MATH}{c_prelude(program)}\n{_once(code)}"


def _once(code: str) -> str:
    """Guard code by its content, so that headers may share it, and none hides another."""
    guard = f"PIMFAST_{hashlib.sha256(code.encode()).hexdigest()[:16].upper()}"
    return f"#ifndef {guard}\n#define {guard}\n{code.rstrip()}\n#endif\n\n"


def _comment_safe(text: str) -> str:
    """Keep only characters that cannot end a comment, splice lines or form a trigraph."""
    return re.sub(r"[^A-Za-z0-9 _.,:;=@()'+%^-]", "_", text)
