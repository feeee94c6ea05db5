"""C's tokens and expressions, as far as sizes need them. The rest is `UNREAD`.

A parsed expression has C's operators, and these: "call" with the function's name first, "index",
"cast" and "sizeof" with a type's name first, "text" for a string, and "member" for
 the last name of `a.b` or `a->b`.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pimfast._formula.expression import Apply, Expression, Name, Number, Word

UNREAD = Word("")
FLOAT_TYPES = ("float", "double")

_TOKEN = re.compile(
    r"""(?P<skipped>//[^\n]*|/\*.*?\*/|\\\r?\n|[^\S\n]+)|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])+'"""
    r"|\d[\w.']*(?:(?<=[eE])[-+]\d+)?|\w+|<<=|>>=|->|::|\+\+|--|<<|>>|&&|\|\||[-+*/%&|^<>=!]=|.",
    re.DOTALL,
)
_LEVELS = ("||", "&&", "|", "^", "&", "== !=", "< <= > >=", "<< >>", "+ -", "* / %")
_BINDING = {
    operator: strength for strength, level in enumerate(_LEVELS) for operator in level.split()
}
# No size is longer, and following it would overflow the stack.
_MAX_WORDS = 200
_CLOSING = {"(": ")", "[": "]", "{": "}"}
_TYPE_WORD = re.compile(r"\w+_t|T|unsigned|signed|const|int|long|short|char|bool|float|double")


class Token(NamedTuple):
    text: str
    line: int


def tokens_of(text: str) -> Iterator[Token]:
    """Yield the tokens, and the ends of lines, at which directives end."""
    line = 1
    for match in _TOKEN.finditer(text):
        if not match["skipped"]:
            yield Token(match[0], line)
        line += match[0].count("\n")


def end_of_group(words: Sequence[str], start: int) -> int:
    """Return the place after the bracket that closes the one at `start`."""
    depth = 0
    for place in range(start, len(words)):
        depth += (words[place] in _CLOSING) - (words[place] in _CLOSING.values())
        if depth <= 0:
            return place + 1
    return len(words)


def split_at(separator: str, words: Sequence[str]) -> list[list[str]]:
    """Split at a separator wherever it stands outside brackets."""
    pieces: list[list[str]] = [[]]
    place = 0
    while place < len(words):
        stop = end_of_group(words, place)
        if words[place] == separator:
            pieces.append([])
        else:
            pieces[-1] += words[place:stop]
        place = stop
    return pieces


def parse(words: Sequence[str]) -> Expression:
    if len(words) > _MAX_WORDS:
        return UNREAD
    parser = _Parser(words)
    try:
        expression = parser.choice()
    except (ValueError, RecursionError):
        return UNREAD
    return UNREAD if parser.next else expression


class _Parser:
    def __init__(self, words: Sequence[str]) -> None:
        self._words, self._place = words, 0

    @property
    def next(self) -> str:
        return self._words[self._place] if self._place < len(self._words) else ""

    def choice(self) -> Expression:
        test = self._binary(0)
        if not self._skip("?"):
            return test
        then = self.choice()
        self._skip(":")
        return Apply("?", (test, then, self.choice()))

    def _binary(self, least: int) -> Expression:
        left = self._unary()
        while _BINDING.get(self.next, -1) >= least:
            operator = self._take()
            left = Apply(operator, (left, self._binary(_BINDING[operator] + 1)))
        return left

    def _unary(self) -> Expression:
        if self.next in ("-", "!", "~"):
            return Apply(f"unary {self._take()}", (self._unary(),))
        if self._skip("+") or self._skip("*") or self._skip("&"):
            return self._unary()
        if self._skip("sizeof"):
            is_type = self.next == "("
            return Apply("sizeof", (Word(" ".join(self._group())) if is_type else self._unary(),))
        if self.next != "(":
            return self._postfix(self._primary())
        inside = self._group()
        if inside and all(map(_TYPE_WORD.fullmatch, inside)) and self.next not in ("", *_BINDING):
            return Apply("cast", (Word(inside[-1]), self._unary()))
        return self._postfix(parse(inside))

    def _primary(self) -> Expression:
        word = self._take()
        while self._skip("::"):
            word = self._take()
        if word.startswith('"'):
            return Apply("text", (Word(word[1:-1]),))
        if word.isidentifier():
            return self._after_name(word)
        digits = word.replace("'", "")
        if whole := re.fullmatch(r"(0[xX][\da-fA-F]+|\d+)[uUlLzZ]*", digits):
            return Number(float(int(whole[1], 16 if "x" in digits.lower() else 10)))
        return Apply("cast", (Word("double"), Number(float(digits.rstrip("fFlL")))))

    def _after_name(self, name: str) -> Expression:
        rest = self._words[self._place :]
        if name in ("static_cast", "min", "max") and self.next == "<":
            self._place += rest.index(">") + 1
            name = rest[rest.index(">") - 1] if name == "static_cast" else name
        if self.next != "(":
            return Name(name)
        inside = self._group()
        if _TYPE_WORD.fullmatch(name):
            return Apply("cast", (Word(name), parse(inside)))
        return Apply("call", (Word(name), *map(parse, split_at(",", inside) if inside else ())))

    def _postfix(self, value: Expression) -> Expression:
        while self.next in ("[", ".", "->"):
            if self.next == "[":
                value = Apply("index", (value, parse(self._group())))
            else:
                self._take()
                value = self._after_name(self._take())
                value = Apply("member", (value,)) if isinstance(value, Name) else value
        return value

    def _group(self) -> Sequence[str]:
        start, self._place = self._place, end_of_group(self._words, self._place)
        return self._words[start + 1 : self._place - 1]

    def _take(self) -> str:
        word = self.next
        self._place += 1
        return word

    def _skip(self, word: str) -> bool:
        return self.next == word and bool(self._take())
