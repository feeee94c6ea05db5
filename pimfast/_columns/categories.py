"""Checking the values of a category against the words that a model knows."""

import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from pimfast._columns._native import encode_words
from pimfast._errors import InputError, suggest
from pimfast._formula.expression import Apply, Expression, Name, Word, subexpressions
from pimfast._io.checks import is_number
from pimfast._io.frames import as_array, is_missing

# The sorted words of every known name. A number has none.
Categories = Mapping[str, Sequence[str]]


def checked_word(name: str, word: object, words: Sequence[str]) -> str:
    if str(word) not in words:
        raise InputError(f"the model never saw {name}={word!r}; {suggest(word, words)}")
    return str(word)


def check_words_in(expression: Expression, categories: Categories) -> None:
    """Refuse a misspelt word, which would make a comparison false without a sign."""
    for part in subexpressions(expression):
        match part:
            case Apply("==" | "!=", (Name(name), Word(word)) | (Word(word), Name(name))):
                if categories.get(name):
                    checked_word(name, word, categories[name])


@lru_cache(maxsize=256)
def codes_of_numbers(words: tuple[str, ...]) -> dict[float, int] | None:
    """Return the code that each number stands for, or None if numbers are simply codes.

    Where words spell numbers, a number is its word. If one could then be taken for the code of
    another word, as 1 among "1", "2" and "auto", no number is a code.
    """
    spelt = {float(w): code for code, w in enumerate(words) if re.fullmatch(r"-?\d+(\.\d+)?", w)}
    if not spelt:
        return None
    is_ambiguous = any(spelt.get(code, code) != code for code in range(len(words)))
    return spelt if is_ambiguous else {float(code): code for code in range(len(words))} | spelt


def category_codes(
    name: str, values: Any, words: Sequence[str], *, allow_gaps: bool = False
) -> NDArray[Any]:
    """Turn words, enums and codes into codes. A gap, if allowed, is NaN.

    The range of an integer array is left to `check_codes`, or to the evaluator, which is faster.
    """
    native = values.to_native() if hasattr(type(values), "to_native") else values
    if hasattr(native, "factorize") and native.dtype.kind == "O":
        positions, distinct = native.factorize()
        # A gap has the position -1, which is that of the last cell.
        gap = [None] if positions.min(initial=0) < 0 else []
        codes = category_codes(name, [*distinct, *gap], words, allow_gaps=allow_gaps)
        return np.asarray(codes[positions])
    array = as_array(name, values, keep_objects=True)
    are_codes = codes_of_numbers(tuple(words)) is None
    if array.dtype.kind in "iu" and are_codes:
        return array
    if array.dtype.kind == "U":
        return _codes_of_text(name, array, words)
    if array.dtype.kind == "f" and are_codes and np.isin(array, range(len(words))).all():
        return array.astype(np.int32)
    cells = list(array.flat) if array.dtype.kind in "mM" else array.ravel().tolist()
    if set(map(type, cells)) == {str}:
        known = {
            cell: words.index(checked_word(name, cell, words)) for cell in dict.fromkeys(cells)
        }
        return np.fromiter(map(known.__getitem__, cells), np.int32, len(cells)).reshape(array.shape)
    # With its type in the key, the enum whose value is 0 is not taken for the code 0.
    keys = list(zip(map(type, cells), cells, strict=True))
    try:
        code_of = {key: _code(name, key[1], words, allow_gaps) for key in dict.fromkeys(keys)}
    except TypeError:
        raise InputError(f"{name} holds something that is no word; give a flat list") from None
    codes = np.fromiter(map(code_of.__getitem__, keys), np.float64, len(keys)).reshape(array.shape)
    return codes if np.isnan(codes).any() else codes.astype(np.int32)


def category_words(name: str, values: Any, words: Sequence[str]) -> NDArray[np.str_]:
    codes = category_codes(name, values, words)
    check_codes(name, codes, words)
    return np.asarray(np.array(words)[codes.astype(np.intp)])


def check_codes(name: str, codes: NDArray[Any], words: Sequence[str]) -> None:
    if (stray := codes[(codes < 0) | (codes >= len(words))]).size:
        _refuse_code(name, stray[0], words)


def _codes_of_text(name: str, text: NDArray[np.str_], words: Sequence[str]) -> NDArray[np.int32]:
    common = np.result_type(text, known := np.array(words, dtype=str))
    codes = encode_words(np.ascontiguousarray(text, common), known.astype(common))
    if codes.size and codes.min() < 0:
        checked_word(name, str(text.flat[codes.argmin()]), words)
    return codes.reshape(text.shape)


def _code(name: str, cell: Any, words: Sequence[str], allow_gaps: bool) -> float:
    if isinstance(cell, Enum):
        return words.index(_word_of_enum(name, cell, words))
    if is_missing(cell):
        if not allow_gaps:
            raise InputError(f"{name} has missing values; fill them in, or drop their rows")
        return np.nan
    if isinstance(cell, bool | np.bool_):
        for code, word in enumerate(words):
            if word.lower() == str(cell).lower():
                return code
    if is_number(cell) or isinstance(cell, np.bool_ | Decimal):
        if (codes := codes_of_numbers(tuple(words))) is not None:
            return codes[float(cell)] if float(cell) in codes else _refuse_number(name, cell, words)
        return int(cell) if cell in range(len(words)) else _refuse_code(name, cell, words)
    word = cell.decode(errors="replace") if isinstance(cell, bytes) else cell
    return words.index(checked_word(name, word, words))


def _word_of_enum(name: str, member: Enum, words: Sequence[str]) -> str:
    """Go by a member's text or its name. Its number follows the user's order, not the model's."""
    for spelling in (member.value, member.name):
        if isinstance(spelling, str) and spelling in words:
            return spelling
    alike = [word for word in words if word.casefold() == str(member.name).casefold()]
    return checked_word(name, alike[0] if len(alike) == 1 else member.name, words)


def _refuse_code(name: str, code: object, words: Sequence[str]) -> NoReturn:
    meanings = ", ".join(f"{n} for {word}" for n, word in enumerate(words))
    raise InputError(f"{name} has no category with the code {code}; use a word, or {meanings}")


def _refuse_number(name: str, number: object, words: Sequence[str]) -> NoReturn:
    raise InputError(
        f"the model never saw {name}={number}; give one of its words, {', '.join(words)}, since a "
        "code could be mistaken for one of them"
    )
