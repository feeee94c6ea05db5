"""Turning preprocessed DPU code into C that means the same to the native compiler."""

import re

from pimfast._trace.upmem.compiler.built_ins import with_built_ins_as_calls
from pimfast._trace.upmem.compiler.preprocessed import LITERAL, place_of
from pimfast._trace.upmem.compiler.tools import unsupported

_TYPE_WORD = r"(?:long|int|signed|unsigned|const|volatile|double|static|extern)\b"
# The preprocessor may put a line marker between two words of a type.
_TYPE_WORDS = re.compile(rf"{LITERAL}|\b{_TYPE_WORD}(?:(?:\s|^\# \d.*)+{_TYPE_WORD})*", re.M)
_LONG_CONSTANT = re.compile(
    rf"{LITERAL}|(?<![\w.])(?:0[xX][\da-fA-F]+|0[bB][01]+|\d+)[uU]?(?P<long>[lL])(?=[uU]?\b)", re.M
)
_LONG_BUILT_IN = re.compile(
    r"\b(__builtin_(?:clz|ctz|clrsb|ffs|parity|popcount|[su](?:add|sub|mul)))l(?=(?:_overflow)?\b)"
)
_HOST_SECTION = re.compile(
    r'(\bextern\b[^;{}=]*?)__attribute__\(\(section\("\.pimfast\.host[^)]*\)\)\)'
)
_UNSUPPORTED = {
    "DPU assembly": r'\b(?:asm|__asm|__asm__)\b\s*(?:\w+\s*)*\(\s*(?!\s|""\s*[:)])',
    "thread-local variables": r"\b(?:__thread|_Thread_local)\b",
}


def as_native_source(preprocessed: str) -> str:
    for what, pattern in _UNSUPPORTED.items():
        for found in re.finditer(f"{LITERAL}|{pattern}", preprocessed, re.M):
            if not found["literal"]:
                raise unsupported(place_of(preprocessed, found.start()), what)
    # Each `__host` names a section of its own, which only the definition may do.
    text = _HOST_SECTION.sub(r"\1", preprocessed)
    return _with_wide_longs(with_built_ins_as_calls(text))


def _with_wide_longs(text: str) -> str:
    """Give `long` a DPU's 8 bytes, which no compiler offers beside 4-byte pointers."""

    def widened_type(words: re.Match[str]) -> str:
        kinds = re.findall(r"\b(?:long|double)\b", words[0])
        is_long = kinds == ["long"] and not words["literal"]
        return re.sub(r"\blong\b", "long long", words[0]) if is_long else words[0]

    text = _TYPE_WORDS.sub(widened_type, text)
    text = _LONG_CONSTANT.sub(lambda number: number[0] + (number["long"] or ""), text)
    return _LONG_BUILT_IN.sub(r"\1ll", text)
