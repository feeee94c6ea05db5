"""What a program's statements say: assignments, calls and conditions, each with its place.

No preprocessor runs, so both sides of an `#if` are read.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import count, groupby
from pathlib import Path
from typing import NamedTuple

from pimfast._formula.expression import Apply, Expression, Name, Number, Word, substitute
from pimfast._source.syntax import (
    FLOAT_TYPES,
    UNREAD,
    Token,
    end_of_group,
    parse,
    split_at,
    tokens_of,
)

_UPDATES = ("+=", "-=", "*=", "/=", "%=", ">>=", "<<=", "&=")
_KEYWORDS = ("if", "for", "while", "do", "else", "case")
_MAX_NESTING = 60


@dataclass(frozen=True)
class Place:
    file: Path
    line: int = 0
    # Statements are numbered in the order in which they are written.
    number: int = 0
    function: str = ""
    # The conditions of the enclosing branches, and the numbers of the enclosing loops.
    guards: tuple["Stated", ...] = field(default=(), compare=False)
    loops: tuple[int, ...] = ()
    # The letter of the last `case`, by which `optarg` has its meaning.
    option: str = ""
    # Of a guard: whether it is the opposite of the one that is written.
    is_else: bool = False


class Stated(NamedTuple):
    expression: Expression
    place: Place


class Macro(NamedTuple):
    parameters: tuple[str, ...]
    body: Expression

    def used_with(self, arguments: Sequence[Expression]) -> Expression:
        return substitute(self.body, dict(zip(self.parameters, arguments, strict=False)))


class Function(NamedTuple):
    parameters: tuple[str, ...]
    results: list[Stated]


class Statements:
    def __init__(self) -> None:
        self.assignments: dict[str, list[Stated]] = defaultdict(list)
        self.tables: dict[str, list[Stated]] = {}
        self.functions: dict[str, Function] = {}
        self.macros: dict[str, Macro] = {}
        self.calls: dict[str, list[list[Stated]]] = defaultdict(list)
        self.conditions: list[Stated] = []
        # By the loop's number.
        self.loop_conditions: dict[int, Stated] = {}
        # The words that a macro or a typedef stands for, which may name a type.
        self.aliases: dict[str, list[str]] = defaultdict(list)
        self.numbers = count(1)

    def add_file(self, file: Path, text: str) -> list[str]:
        """Read one file, and return the names of those that it includes."""
        code: list[Token] = []
        included = []
        for is_end, tokens in groupby(tokens_of(text), lambda token: token.text == "\n"):
            line = [] if is_end else list(tokens)
            words = [token.text for token in line]
            if words[:1] != ["#"]:
                code += line
            elif words[1:2] == ["include"]:
                included.append("".join(words[2:])[1:-1])
            elif words[1:2] == ["define"] and words[3:]:
                self._define(words[2], words[3:], Place(file, line[0].line))
        _Reader(self, code, file).read_all()
        return included

    def _define(self, name: str, body: list[str], place: Place) -> None:
        stop = end_of_group(body, 0)
        names = [word for word in body[1 : stop - 1] if word != ","]
        is_list = body[0] == "(" and all(map(str.isidentifier, names))
        if is_list and not set(names).isdisjoint(body[stop:]):
            self.macros[name] = Macro(tuple(names), parse(body[stop:]))
            return
        self.aliases[name].append(" ".join(body))
        self.assignments[name].append(Stated(parse(body), place))


class _Reader:
    def __init__(self, found: Statements, tokens: Sequence[Token], file: Path) -> None:
        self._found, self._tokens, self._file = found, tokens, file
        self._words = [token.text for token in tokens]
        self._at, self._depth, self._option = 0, 0, ""

    def read_all(self) -> None:
        while self._next:
            self._statement(Place(self._file))

    @property
    def _next(self) -> str:
        return self._words[self._at] if self._at < len(self._words) else ""

    def _statement(self, outer: Place) -> None:
        if not self._next:
            return
        word, place = self._next, self._here(outer)
        self._depth += 1
        if word not in (*_KEYWORDS, "{", "}") or self._depth > _MAX_NESTING:
            self._plain(place)
        else:
            self._at += 1
            if word == "{":
                self._block(place)
            elif word == "if":
                self._branch(place)
            elif word in ("for", "while"):
                self._loop(place)
            elif word == "do":
                self._found.loop_conditions[place.number] = Stated(UNREAD, place)
                self._statement(replace(place, loops=(*place.loops, place.number)))
            elif word == "case":
                self._option, self._at = self._next.strip("'"), self._at + 2
        self._depth -= 1

    def _here(self, outer: Place) -> Place:
        line = self._tokens[min(self._at, len(self._tokens) - 1)].line
        return replace(outer, line=line, number=next(self._found.numbers), option=self._option)

    def _block(self, place: Place) -> None:
        while self._next not in ("}", ""):
            self._statement(place)
        self._at += 1

    def _branch(self, place: Place) -> None:
        words = self._group()
        test = Stated(parse(words), place)
        self._found.conditions.append(test)
        self._note_calls(words, place)
        self._statement(replace(place, guards=(*place.guards, test)))
        if self._next == "else":
            self._at += 1
            opposite = Stated(Apply("unary !", (test.expression,)), replace(place, is_else=True))
            self._statement(replace(place, guards=(*place.guards, opposite)))

    def _loop(self, place: Place) -> None:
        header = split_at(";", self._group())
        start, test, step = header if len(header) == 3 else ([], header[0], [])
        self._note(start, place)
        inside = replace(self._here(place), loops=(*place.loops, place.number))
        self._found.loop_conditions[place.number] = Stated(parse(test), inside)
        self._statement(inside)
        self._note(step, self._here(inside))

    def _group(self) -> list[str]:
        start, self._at = self._at, end_of_group(self._words, self._at)
        return self._words[start + 1 : self._at - 1]

    def _plain(self, place: Place) -> None:
        start = self._at
        self._at = end_of_group(self._words, start)
        while self._next not in ("", ";", "}", *_KEYWORDS):
            if self._next == "{" and self._words[self._at - 1] != "=":
                break
            self._at = end_of_group(self._words, self._at)
        words = self._words[start : self._at]
        if self._next == "{" and not place.function and "(" in words[1:]:
            self._function(words, place)
        elif words != [";"]:
            self._note(words, place)
            self._at += self._next == ";"

    def _function(self, header: list[str], place: Place) -> None:
        openings = (at for at, word in enumerate(header) if word == "(" and at)
        opening = next((at for at in openings if header[at - 1] != "__attribute__"), 1)
        declared = split_at(",", header[opening + 1 : end_of_group(header, opening) - 1])
        names = tuple(_last_name(split_at("=", words)[0]) for words in declared)
        self._found.functions[header[opening - 1]] = Function(names, [])
        self._statement(replace(place, function=header[opening - 1]))

    def _note(self, words: list[str], place: Place) -> None:
        self._note_calls(words, place)
        if words[:1] == ["return"] and place.function in self._found.functions:
            self._found.functions[place.function].results.append(Stated(parse(words[1:]), place))
        elif words[:1] == ["typedef"]:
            self._found.aliases[words[-1]].append(" ".join(words[1:-1]))
        else:
            is_float = not set(FLOAT_TYPES).isdisjoint(split_at("=", words)[0])
            for piece in split_at(",", words):
                self._note_assignment(piece, self._here(place), is_float)

    def _note_assignment(self, words: list[str], place: Place, is_float: bool) -> None:
        if "++" in (*words[:1], *words[-1:]) or "--" in (*words[:1], *words[-1:]):
            words = [_last_name(words), "+=" if "++" in words else "-=", "1"]
        for sign in ("=", *_UPDATES):
            left, *rights = split_at(sign, words)
            if not rights:
                continue
            name, right = _last_name(left), rights[-1]
            if right[:1] == ["{"]:
                self._note_entries(name, split_at(",", right[1:-1]), place)
                return
            value = parse(right) if sign == "=" else Apply(sign[:-1], (Name(name), parse(right)))
            stored = Apply("cast", (Word("double" if is_float else "int"), value))
            is_plain = isinstance(value, Number) and not is_float
            self._found.assignments[name].append(Stated(value if is_plain else stored, place))
            return

    def _note_entries(self, name: str, entries: list[list[str]], place: Place) -> None:
        self._found.tables[name] = [Stated(parse(entry), place) for entry in entries if entry]
        for entry in entries:
            self._note_assignment(entry, place, is_float=False)

    def _note_calls(self, words: list[str], place: Place) -> None:
        for at in range(1, len(words)):
            if words[at] == "(" and words[at - 1].isidentifier() and place.function:
                arguments = split_at(",", words[at + 1 : end_of_group(words, at) - 1])
                stated = [Stated(parse(argument), place) for argument in arguments]
                self._found.calls[words[at - 1]].append(stated)
                if words[at - 1] == "assert":
                    self._found.conditions += stated[:1]


def _last_name(words: Iterable[str]) -> str:
    """Return the name that is declared or assigned: `size` in `p->size[i]`."""
    name, depth = "", 0
    for word in words:
        depth += (word == "[") - (word == "]")
        name = word if word.isidentifier() and not depth else name
    return name
