"""Writing the events of a symbolic run as a loop nest, under the program's own names."""

import keyword
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from itertools import chain, count, takewhile

from pimfast._api.description import Api
from pimfast._derive.algebra import add, both, extreme, negation
from pimfast._derive.errors import Underivable
from pimfast._derive.events import (
    CallEvent,
    Event,
    Findings,
    LoopEvent,
    all_events,
    terms_of,
    with_values,
)
from pimfast._derive.folds import FOLDS, at, runs_too_long
from pimfast._derive.terms import FALSE, ONE, TRUE, ZERO, Term, within
from pimfast._derive.writing import written
from pimfast._formula.expression import UNKNOWN, Expression, Name, Word, apply
from pimfast._formula.formula import Formula, derived, exact
from pimfast._formula.rewriting import length
from pimfast._learn.hints import CONTROL, Outline
from pimfast._limits import MAX_LOOP_DEPTH
from pimfast._model.regions import Block, Branch, Call, Loop, Step, calls_in, index_names

# A value gets a definition from this length on: if it is used twice, and in any case.
_SHARED_LENGTH, _LONG = 7, 40
_MOST_NODES = 20_000
# Formulas and objectives use these names for something else.
_RESERVED = ("call", "unknown", "setup", "teardown", "latency_us", "energy_uJ", "region", "repeat")


def tidied(events: Sequence[Event], implied: Collection[Term]) -> Iterator[Event]:
    """Drop the `implied` tests, what never runs, and the loop around what runs once."""
    for event in events:
        path = tuple(test for test in event.path if test is not TRUE and test not in implied)
        if FALSE in path:
            continue
        if isinstance(event, CallEvent):
            yield replace(event, path=path)
        elif event.count is ONE:
            inner = (with_values(each, {event.index: ZERO}) for each in event.body)
            yield from tidied([replace(e, path=(*path, *e.path)) for e in inner], implied)
        elif event.count is not ZERO and (body := list(tidied(event.body, implied))):
            yield replace(event, path=path, body=body)


def cause_of(term: Term, indices: Collection[Term] = ()) -> str:
    """Say why no formula over the parameters and these indices gives a term, if none does."""
    if term.atoms.difference(indices):
        return term.cause or ("an address" if term.has_address else "a loop that was not solved")
    parts = within([term])
    if any(part.operator == "packed" for part in parts):
        return "bits that are read as another type"
    is_long = any(part.operator in FOLDS and runs_too_long(part) for part in parts)
    return "a loop over all of the data" if is_long else ""


class OutlineWriter:
    """`place_of` gives a call with its site, and `taken` are the names of the parameters."""

    def __init__(
        self,
        findings: Findings,
        api: Api,
        place_of: Callable[[CallEvent], Call],
        taken: Collection[str],
    ) -> None:
        self._findings, self._api, self._place_of = findings, api, place_of
        self._is_certain = not findings.doubts
        self._taken, self._indices = {*taken, *api.arguments.widths, *_RESERVED}, set[str]()
        self._names: dict[Term, Expression] = {}
        # The definitions of the region, and of each loop around the present place by its index.
        self._scopes: dict[Term | None, dict[str, Expression]] = {None: {}}
        self._counts: dict[Term, Term] = {}
        self._carried: dict[str, str] = {}
        self._causes: dict[tuple[str, str], str] = {}
        events = all_events(findings.events)
        roots = [term for event in events for term in (*event.path[-1:], *{*event.own_terms})]
        operands = (
            operand for term in within(terms_of(findings.events)) for operand in term.operands
        )
        self._uses, self._n_nodes = Counter(chain(roots, operands)), 0

    def outline(self) -> Outline:
        steps = self._block(self._findings.events, 0)
        return Outline(steps, self._scopes[None], self._causes, self._is_certain)

    def _block(self, events: Sequence[Event], depth: int) -> Block:
        """Write events whose paths agree in so many tests."""
        steps: list[Step] = []
        while events:
            first, n_done = events[0], 1
            if len(first.path) > depth:
                then = _passing(events, first.path[depth], depth)
                otherwise = _passing(events[len(then) :], negation(first.path[depth]), depth)
                steps += self._branch(then, otherwise, depth)
                n_done = len(then) + len(otherwise)
            else:
                steps.append(
                    self._call(first) if isinstance(first, CallEvent) else self._loop(first)
                )
            events = events[n_done:]
        return tuple(steps)

    def _branch(self, then: Sequence[Event], otherwise: Sequence[Event], depth: int) -> Block:
        path, end = then[0].path, depth + 1
        if cause := self._cause(path[depth]):
            # Each side is taken to run. The learner drops one that no run takes.
            sides = self._block(then, end) + self._block(otherwise, end)
            return (Branch(exact(1), self._following(sides, cause)),)
        while (
            not otherwise
            and path[end:]
            and _passing(then, path[end], end) == then
            and not self._cause(path[end])
        ):
            end += 1
        guard = self._formula(both(*path[depth:end]))
        return (Branch(guard, self._block(then, end), self._block(otherwise, end)),)

    def _loop(self, loop: LoopEvent) -> Loop:
        if len(self._scopes) > MAX_LOOP_DEPTH:
            raise Underivable(f"its loops are nested more than {MAX_LOOP_DEPTH} deep")
        if cause := self._cause(loop.count):
            formula = exact(
                UNKNOWN if self._cause(loop.likely_count) else self._write(loop.likely_count)
            )
        else:
            formula = self._formula(loop.count)
        index = self._index_name(loop.index)
        self._names[loop.index], self._scopes[loop.index] = Name(index), {}
        self._counts[loop.index] = loop.count
        body = self._block(loop.body, 0)
        body = self._following(body, cause) if cause else body
        del self._names[loop.index]
        return Loop(index, formula, body, self._scopes.pop(loop.index))

    def _following(self, block: Block, cause: str) -> Block:
        self._causes |= {(call.site, CONTROL): cause for call in calls_in(block)}
        return block

    def _call(self, event: CallEvent) -> Call:
        call, names, arguments = self._place_of(event), self._api.arguments, {}
        for name, term in event.numbers.items():
            if cause := self._cause(term):
                if name in (*names.sizes, *names.amounts):
                    self._causes[call.site, name] = cause
            elif name not in names.addresses:
                arguments[name] = self._formula(term)
        for name, (*cases, (_, last)) in event.words.items():
            if not any(self._cause(test) for test, _ in cases):
                choice: Expression = Word(last)
                for test, word in reversed(cases):
                    choice = apply("if", self._write(test), Word(word), choice)
                arguments[name] = self._stated(choice)
        return replace(call, arguments=arguments, end_B=self._end(event, arguments))

    def _end(self, event: CallEvent, arguments: Collection[str]) -> Formula | None:
        """Return how far a transfer reaches beyond its symbol: in a loop, at one of its ends."""
        names = self._api.arguments
        size = next(
            (name for name in (names.unit_bytes, names.single_bytes) if name in arguments), ""
        )
        offset = event.numbers.get(names.offset)
        if not (size and offset) or self._cause(offset):
            return None
        if not offset.atoms:
            own = Name(f"call.{size}")
            return self._stated(own if offset is ZERO else apply("+", self._write(offset), own))
        end = add(offset, event.numbers[size])
        for index in filter(None, reversed(self._scopes)):
            end = extreme("max", at(end, index, add(self._counts[index], -1)), at(end, index, ZERO))
        is_plain = end.length <= 5 * _LONG and all(p.operator not in FOLDS for p in within([end]))
        return None if cause_of(end) or not is_plain else self._formula(end)

    def _cause(self, term: Term) -> str:
        return cause_of(term, [index for index in self._scopes if index])

    def _formula(self, term: Term) -> Formula:
        return self._stated(self._write(term))

    def _stated(self, expression: Expression) -> Formula:
        return derived(expression) if self._is_certain else exact(expression)

    def _write(self, term: Term) -> Expression:
        if term in self._names:
            return self._names[term]
        if (n_nodes := self._n_nodes + 1) > _MOST_NODES:
            raise Underivable("its formulas would be too long")
        self._n_nodes = n_nodes
        expression, own_name = self._written(term), self._findings.names.get(term, "")
        n_nodes = length(expression) if term.operator not in FOLDS else _LONG
        is_shared = self._uses[term] > 1 and n_nodes >= _SHARED_LENGTH
        carried_name = self._carried_name(term)
        is_worth = (own_name and term.operands) or is_shared or n_nodes > _LONG or carried_name
        if not (is_worth and term.atoms <= self._scopes.keys()) or isinstance(expression, Name):
            return expression
        home = next(
            index for index in reversed(self._scopes) if index is None or index in term.atoms
        )
        self._scopes[home][
            name := carried_name
            or self._new_name(own_name or self._findings.passed_as.get(term, ""))
        ] = expression
        return self._names.setdefault(term, Name(name))

    def _written(self, term: Term) -> Expression:
        """Write a term's own operator. A fold's variables have their names only within it."""
        if term.operator not in FOLDS:
            return written(term, self._write)
        index, *carried = (part for part in term.detail if isinstance(part, Term))
        self._names[index] = Name(self._index_name(index))
        for variable in carried:
            if variable.detail not in self._carried:
                self._carried[variable.detail] = self._new_name(variable.detail)
            self._names[variable] = Name(self._carried[variable.detail])
        expression = written(term, self._write)
        for variable in (index, *carried):
            del self._names[variable]
        return expression

    def _carried_name(self, term: Term) -> str:
        """Return a variable's name, if a term is its value in an iteration of a loop around."""
        if term.operator != "repeat" or term.operands[0] not in self._scopes:
            return ""
        result = term.operands[2]
        name = self._carried.get(result.detail, "") if result.operator == "variable" else ""
        return "" if any(name in scope for scope in self._scopes.values()) else name

    def _index_name(self, variable: Term) -> str:
        stem = _identifier(variable.detail)
        wanted = _numbered(stem) if stem not in ("", "i") else index_names()
        in_use = set(self._names.values())
        name = next(name for name in wanted if name not in self._taken and Name(name) not in in_use)
        self._indices.add(name)
        return name

    def _new_name(self, wanted: str) -> str:
        names = _numbered(_identifier(wanted) or "value")
        name = next(name for name in names if name not in self._taken and name not in self._indices)
        self._taken.add(name)
        return name


def _numbered(stem: str) -> Iterator[str]:
    return chain([stem], (f"{stem}_{number}" for number in count(2)))


def _passing(events: Sequence[Event], test: Term, depth: int) -> list[Event]:
    return list(takewhile(lambda event: event.path[depth : depth + 1] == (test,), events))


def _identifier(name: str) -> str:
    """Return a variable's name as a formula can have it, without that of its function."""
    plain = name.rpartition(".")[2]
    return (
        plain
        if re.fullmatch(r"[A-Za-z]\w*", plain, re.ASCII) and not keyword.iskeyword(plain)
        else ""
    )
