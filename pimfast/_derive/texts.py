"""C strings in a symbolic run. A parameter's digits are one letter, which holds its value."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

from pimfast._derive.algebra import add, both, choose, decided, negation
from pimfast._derive.folds import rebuilt
from pimfast._derive.memory import UNWRITTEN, Cells, Place
from pimfast._derive.state import State
from pimfast._derive.terms import TRUE, UNDEFINED, ZERO, Term, constant, unknown, within

# A text, or None for one that is not known, with the test under which a string is that.
Case = tuple[Term, str | None]

# Letters from here on stand for numbers. Unicode leaves them to private use.
_FIRST_MARK = 0xE000
_LONGEST, _MOST_CASES = 4096, 64
_DIGITS = "a parameter's digits, which the program reads one by one"


@dataclass
class Texts:
    # What each letter that stands for a number has in memory, and that number.
    _marks: list[tuple[Term, Term]] = field(default_factory=list)

    def mark_for(self, number: Term) -> str:
        self._marks.append((unknown(_DIGITS, (ord("0"), ord("9"))), number))
        return chr(_FIRST_MARK + len(self._marks) - 1)

    def number_in(self, text: str) -> Term | None:
        """Return the number that a text begins with, if that is a parameter's."""
        is_alone = not text[1:2].isdigit() and not text[1:2] >= chr(_FIRST_MARK)
        return (
            self._marks[ord(text[0]) - _FIRST_MARK][1]
            if text >= chr(_FIRST_MARK) and is_alone
            else None
        )

    def has_number(self, text: str) -> bool:
        return max(text, default="") >= chr(_FIRST_MARK)

    def stored(self, cases: Sequence[Case]) -> Term:
        """Return the address of a new string."""
        cells = {}
        for position in range(max(len(text or "") for _, text in cases) + 1):
            letters = ((test, self._letter(text, position)) for test, text in reversed(cases))
            value = UNDEFINED
            for test, letter in letters:
                value = choose(test, letter, value)
            cells[position] = 1, value
        return Place("", lambda: Cells(cells, UNWRITTEN)).address

    def _letter(self, text: str | None, position: int) -> Term:
        if text is None:
            return unknown("an argument that follows no parameter")
        code = ord(text[position]) if position < len(text) else 0
        return self._marks[code - _FIRST_MARK][0] if code >= _FIRST_MARK else constant(code)

    def read(self, pointer: Term, state: State) -> list[Case]:
        """Return each text that a string may hold."""
        cases = list(islice(self._cases(pointer, state, "", []), _MOST_CASES + 1))
        return cases if len(cases) <= _MOST_CASES else [(TRUE, None)]

    def _cases(self, pointer: Term, state: State, text: str, facts: list[Term]) -> Iterator[Case]:
        marks = {letter: chr(_FIRST_MARK + n) for n, (letter, _) in enumerate(self._marks)}
        while len(text) < _LONGEST:
            letter = _settled(state.load(add(pointer, len(text)), 1), [*state.path, *facts])
            if letter is ZERO:
                yield both(*facts), text
                return
            if isinstance(letter.value, int) or letter in marks:
                text += marks.get(letter) or chr(letter.value % 256)
            elif (
                letter.operator == "if"
                and not letter.operands[0].cause
                and len(facts) < _MOST_CASES
            ):
                for test in (letter.operands[0], negation(letter.operands[0])):
                    yield from self._cases(pointer, state, text, [*facts, test])
                return
            else:
                break
        yield both(*facts), None

    def computed(self, function: Callable[..., Term], state: State, *pointers: Term) -> Term:
        """Apply a function of texts to each combination of those that some strings may hold."""

        def value_of(texts: tuple[str, ...], rest: Sequence[Term]) -> Term:
            if not rest:
                return function(*texts)
            value = UNDEFINED
            for test, text in reversed(self.read(rest[0], state)):
                own = (
                    unknown(_cause(rest[0], state))
                    if text is None
                    else value_of((*texts, text), rest[1:])
                )
                value = choose(test, own, value)
            return value

        return value_of((), pointers)


def _cause(pointer: Term, state: State) -> str:
    return state.load(pointer, 1).cause or "a text that is not known"


def _settled(term: Term, facts: Sequence[Term]) -> Term:
    """Simplify a term with the tests in it that some facts decide."""
    new: dict[Term, Term] = {}
    for part in within([term]) if term.operands else ():
        holds = decided(part, facts) if part.is_test else None
        operands = [new[operand] for operand in part.operands]
        is_same = tuple(operands) == part.operands
        new[part] = (
            constant(holds) if holds is not None else part if is_same else rebuilt(part, operands)
        )
    return new.get(term, term)
