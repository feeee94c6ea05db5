"""The C library's getopt and getopt_long, on a command line with parameters in it."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from pimfast._derive.algebra import add
from pimfast._derive.program import Program
from pimfast._derive.state import State
from pimfast._derive.terms import ONE, ZERO, Term, constant, unknown
from pimfast._derive.texts import Texts

_POINTER_B, _LONG_OPTION_B = 8, 32
_REQUIRED = 1
_UNKNOWN_OPTION, _END = constant(ord("?")), constant(-1)


class _Unreadable(Exception):
    """An option's name is not the same for all workloads."""


class _LongOption(NamedTuple):
    name: str
    takes_value: int
    flag: Term
    value: Term


@dataclass
class Options:
    """One call of getopt. Like glibc's, it moves the operands behind the options."""

    program: Program
    texts: Texts
    state: State
    n_words: Term
    words: Term

    def next(self, letters: Term, long_options: Term = ZERO, found_at: Term = ZERO) -> Term:
        try:
            return self._next(self._text(letters), long_options, found_at)
        except _Unreadable:
            for name in ("optind", "optarg"):
                self._set(name, unknown("the program's options"))
            return unknown("the program's options")

    def _next(self, letters: str, long_options: Term, found_at: Term) -> Term:
        first, within_word = max(self._get("optind"), 1), self._get("optpos")
        at = next((n for n in range(first, self._number(self.n_words)) if self._is_option(n)), None)
        if at is None or (at > first and letters.startswith("+")):
            return _END
        start, pointer = self._start_of(at), self._word(at)
        if start == "--":
            self._take(first, at, 1)
            return _END
        if start.startswith("--") and long_options is not ZERO:
            return self._long(first, at, long_options, found_at)
        letter, end = start[within_word + 1], within_word + 2
        has_more = self.state.load(add(pointer, end), 1) is not ZERO
        if f"{letter}:" in letters:
            is_apart = not has_more and f"{letter}::" not in letters
            self._set(
                "optarg",
                self._word(at + 1) if is_apart else add(pointer, end) if has_more else ZERO,
            )
            self._take(first, at, 1 + is_apart)
        elif has_more:
            self._set("optpos", constant(within_word + 1))
        else:
            self._take(first, at, 1)
        return constant(ord(letter)) if letter in letters else _UNKNOWN_OPTION

    def _long(self, first: int, at: int, long_options: Term, found_at: Term) -> Term:
        name, equals, _ = self._start_of(at)[2:].partition("=")
        known = [
            (n, own)
            for n, own in enumerate(self._long_options(long_options))
            if own.name.startswith(name)
        ]
        if not known:
            self._take(first, at, 1)
            return _UNKNOWN_OPTION
        number, option = min(known, key=lambda entry: len(entry[1].name))
        is_apart = option.takes_value == _REQUIRED and not equals
        value = add(self._word(at), len(name) + 3) if equals else ZERO
        self._set("optarg", self._word(at + 1) if is_apart else value)
        self._take(first, at, 1 + is_apart)
        self.state.store(found_at, 4, constant(number))
        self.state.store(option.flag, 4, option.value)
        return option.value if option.flag is ZERO else ZERO

    def _long_options(self, table: Term) -> Iterator[_LongOption]:
        for entry in (add(table, n * _LONG_OPTION_B) for n in count()):
            name, takes, flag, value = (
                self.state.load(add(entry, 8 * n), size) for n, size in enumerate((8, 4, 8, 4))
            )
            if name is ZERO:
                return
            yield _LongOption(self._text(name), self._number(takes), flag, value)

    def _take(self, first: int, at: int, n_words: int) -> None:
        """Go past an option's words, which first change places with the operands before them."""
        moved = [self._word(n) for n in (*range(at, at + n_words), *range(first, at))]
        for position, word in enumerate(moved if at > first else (), first):
            self.state.store(add(self.words, position * _POINTER_B), _POINTER_B, word)
        self._set("optind", constant(first + n_words))
        self._set("optpos", ZERO)

    def _word(self, number: int) -> Term:
        return self.state.load(add(self.words, number * _POINTER_B), _POINTER_B)

    def _is_option(self, number: int) -> bool:
        texts = [text for _, text in self.texts.read(self._word(number), self.state)]
        return any(text and len(text) > 1 and text[0] == "-" for text in texts)

    def _start_of(self, number: int) -> str:
        """Return as much of a word as is the same for all workloads."""
        texts = [text or "" for _, text in self.texts.read(self._word(number), self.state)]
        start = os.path.commonprefix(texts)  # noqa: RUF071
        if len(texts) > 1 and (len(start) < 2 or (start.startswith("--") and "=" not in start)):
            raise _Unreadable
        return start

    def _text(self, pointer: Term) -> str:
        match self.texts.read(pointer, self.state):
            case [(_, str() as text)]:
                return text
        raise _Unreadable

    def _number(self, term: Term) -> int:
        if term.value is None:
            raise _Unreadable
        return int(term.value)

    def _get(self, name: str) -> int:
        return self._number(self.state.load(self.program.address_of(None, name), 4))

    def _set(self, name: str, value: Term) -> None:
        self.state.store(
            self.program.address_of(None, name), _POINTER_B if name == "optarg" else 4, value
        )


def start_options(program: Program, state: State) -> None:
    """Give getopt's variables their first values. `optpos` is its place within a word."""
    for name, value in (("optind", ONE), ("optpos", ZERO)):
        state.store(program.address_of(None, name), 4, value)
