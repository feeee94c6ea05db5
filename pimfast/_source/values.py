"""What an expression of the source may be worth, in terms of the workload's parameters.

A variable may have several meanings, such as its default and its option. It stays a symbol until
`meanings` tries each. What cannot be followed becomes a hole, which the learner fills from runs.
"""

import heapq
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count, islice

import numpy as np

from pimfast._formula.expression import (
    Apply,
    Expression,
    Name,
    Number,
    Word,
    apply,
    names_in,
    subexpressions,
    substitute,
)
from pimfast._formula.numeric import evaluate
from pimfast._formula.operators import COMPARISONS
from pimfast._formula.rewriting import tidy_c
from pimfast._model.regions import Parameter
from pimfast._source.statements import Place, Stated, Statements
from pimfast._source.syntax import FLOAT_TYPES

# The first character of a name: any quantity, a loop's index, and a variable not yet followed.
HOLE, INDEX, _SYMBOL = "?", "#", "$"

_ITSELF = Name("?itself")
_AS_THEY_ARE = {"+": "+", "-": "-", "*": "*", "%": "%", "&": "&", "&&": "and", "||": "or"}
_AS_THEY_ARE |= {"?": "if", "unary !": "not"} | {relation: relation for relation in COMPARISONS}
_LIBRARY = {"min": 2, "max": 2, "abs": 1, "ceil": 1, "floor": 1, "sqrt": 1, "log2": 1, "pow": 2}
_READS_A_NUMBER = re.compile(r"ato(i|l+)|(str|s)to(i|u?l+|umax)")
_TYPE_BYTES = {"char": 1, "bool": 1, "short": 2, "double": 8, "long": 8, "size_t": 8}
_TYPE_BYTES |= {"int": 4, "unsigned": 4, "float": 4}
_MAX_TABLE, _MAX_OPTIONS, _MAX_CALL_DEPTH = 256, 12, 12
# Nodes: of one formula, of all that are looked at for one expression, and for the whole program.
_MAX_NODES, _WORK_PER_EXPRESSION, _TOTAL_WORK = 500, 8000, 1_000_000


@dataclass(frozen=True)
class _FunctionState:
    place: Place
    # The arguments of the function that is being followed.
    bound: tuple[tuple[str, Expression], ...] = ()
    depth: int = 0


class Values:
    def __init__(
        self,
        found: Statements,
        given: Mapping[str, Expression],
        parameters: Mapping[str, Parameter],
    ) -> None:
        """Start from `given`, which has what comes from outside: `-D` names, `argv[1]` and `-n`."""
        self._found, self._given = found, given
        self._words = {name: parameter.categories for name, parameter in parameters.items()}
        self._work = 0
        self._symbols: dict[object, Name] = {}
        self._makers: dict[str, Callable[[], Iterator[Expression]]] = {}
        self._options: dict[str, list[Expression]] = {}

    def meanings(self, stated: Stated) -> Iterator[Expression]:
        """Yield the formulas that an expression may stand for, the likeliest first."""
        return self._followed(self._lower(stated.expression, _FunctionState(stated.place)))

    def meanings_from(
        self, callers: Sequence[Sequence[Stated]], stated: Stated
    ) -> Iterator[Expression]:
        """Yield the `meanings` in a function that is reached through calls with these arguments."""
        bound: tuple[tuple[str, Expression], ...] = ()
        callees = [*(arguments[0].place for arguments in callers[1:]), stated.place]
        for arguments, callee in zip(callers, callees, strict=False):
            lowered = [
                self._lower(value, _FunctionState(place, bound)) for value, place in arguments
            ]
            function = self._found.functions.get(callee.function)
            bound = tuple(zip(function.parameters if function else (), lowered, strict=False))
        return self._followed(self._lower(stated.expression, _FunctionState(stated.place, bound)))

    def _followed(self, start: Expression) -> Iterator[Expression]:
        order = count()
        waiting: list[tuple[int, int, Expression, dict[str, Expression]]] = [(0, 0, start, {})]
        work = 0
        while waiting and work < _WORK_PER_EXPRESSION and self._work < _TOTAL_WORK:
            penalty, _, expression, chosen = heapq.heappop(waiting)
            expression = substitute(expression, chosen)
            parts = list(islice(subexpressions(expression), _MAX_NODES))
            names = (part.name for part in parts if isinstance(part, Name))
            symbol = next((name for name in names if name.startswith(_SYMBOL)), None)
            work, self._work = work + len(parts), self._work + len(parts)
            if len(parts) == _MAX_NODES:
                continue
            if symbol is None:
                if self._keeps_words_apart(parts):
                    yield tidy_c(expression)
                continue
            options = [chosen[symbol]] if symbol in chosen else self._options_of(symbol)
            for place, option in enumerate(options):
                entry = (penalty + place, -next(order), expression, chosen | {symbol: option})
                heapq.heappush(waiting, entry)

    def _keeps_words_apart(self, parts: Sequence[Expression]) -> bool:
        """Tell whether words stand only where a category is compared with one of its own."""
        n_words = 0
        for part in parts:
            match part:
                case Apply("==" | "!=", (Name(name), Word(word))) if word in self._words.get(
                    name, ()
                ):
                    n_words -= 2
                case Word():
                    n_words += 1
                case Name(name):
                    n_words += bool(self._words.get(name))
        return n_words == 0

    def _options_of(self, symbol: str) -> list[Expression]:
        if symbol not in self._options:
            self._options[symbol] = [Name(HOLE + symbol)]  # For a definition that uses itself.
            options = list(dict.fromkeys(islice(self._makers[symbol](), _MAX_OPTIONS)))
            self._options[symbol] = options or self._options[symbol]
        return self._options[symbol]

    def _symbol(self, key: object, options: Callable[[], Iterator[Expression]]) -> Name:
        if key not in self._symbols:
            self._symbols[key] = Name(f"{_SYMBOL}{len(self._symbols)}")
            self._makers[self._symbols[key].name] = options
        return self._symbols[key]

    def _lower(self, expression: Expression, context: _FunctionState) -> Expression:
        match expression:
            case Number():
                return expression
            case Name(name) | Apply("member", (Name(name),)):
                return self._variable(name, context, is_member=isinstance(expression, Apply))
            case Apply("sizeof", (operand,)):
                return self._symbol(expression, lambda: self._sizes(operand))
            case Apply("cast", (Word(kind), operand)):
                value = self._lower(operand, context)
                is_cut = kind not in FLOAT_TYPES and self._is_float(operand)
                return apply("floor", value) if is_cut else value
            case Apply("call", (Word("strcmp"), a, b)) if _is_text(a) or _is_text(b):
                return apply("!=", *(self._lower(x, context) for x in sorted((a, b), key=_is_text)))
            case Apply("text", (word,)):
                return word
            case Apply("index", (array, index)):
                return self._entry(array, self._lower(index, context), context)
            case Apply("call", (Word(name), *arguments)) if name in self._found.macros:
                if context.depth < _MAX_CALL_DEPTH:
                    inner = replace(context, depth=context.depth + 1)
                    return self._lower(self._found.macros[name].used_with(arguments), inner)
            case Apply("call", (Word(name), *arguments)):
                return self._call(name, [self._lower(x, context) for x in arguments], context)
            case Apply(operator, operands):
                operator = "//" if operator == "/" and not self._is_float(expression) else operator
                if lowered := _operation(operator, [self._lower(x, context) for x in operands]):
                    return lowered
        return self._symbol((expression, context), lambda: iter(()))

    def _is_float(self, expression: Expression) -> bool:
        match expression:
            case Apply("cast", (Word(kind), _)):
                return kind in FLOAT_TYPES
            case Apply("call", (Word(name), *_)):
                return name.removesuffix("f") in ("sqrt", "log2", "pow")
            case Apply("+" | "-" | "*" | "/", operands):
                return any(map(self._is_float, operands))
            case Name(name):
                stored = (stated.expression for stated in self._found.assignments.get(name, ()))
                return any(_is_float_cast(value) for value in stored)
        return False

    def _sizes(self, operand: Expression) -> Iterator[Expression]:
        text = operand.text if isinstance(operand, Word) else ""
        sizes = [_size_of(words) for words in (text, *self._found.aliases.get(text, ()))]
        return (Number(size) for size in [size for size in sizes if size] or (8, 4, 2, 1))

    def _entry(self, array: Expression, index: Expression, context: _FunctionState) -> Expression:
        if array == Name("argv"):
            words = (f"argv[{n.value:g}]" for n in self._followed(index) if isinstance(n, Number))
            return self._symbol(
                (array, index), lambda: (self._given[w] for w in words if w in self._given)
            )
        entries = self._found.tables.get(array.name, []) if isinstance(array, Name) else []
        if not 0 < len(entries) <= _MAX_TABLE:
            return self._lower(array, context)
        return looked_up([self._lower(e, _FunctionState(place)) for e, place in entries], index)

    def _call(self, name: str, arguments: list[Expression], context: _FunctionState) -> Expression:
        function = self._found.functions.get(name)
        plain = re.sub(r"^f(?=min|max|abs)|(?<=ceil|loor|sqrt|log2)f$", "", name.lower())
        if _READS_A_NUMBER.fullmatch(name) and arguments:
            return arguments[0]
        if not function and _LIBRARY.get(plain) == len(arguments):
            return apply("**" if plain == "pow" else plain, *arguments)
        results = function.results if function and context.depth < _MAX_CALL_DEPTH else []
        bound = tuple(zip(function.parameters if function else (), arguments, strict=False))

        def options() -> Iterator[Expression]:
            inner = _FunctionState(context.place, bound, context.depth + 1)
            values = [self._lower(result, replace(inner, place=at)) for result, at in results]
            # An early return under a condition wins over all that follow it.
            chosen = values[-1:]
            for value, (_, at) in list(zip(values, results, strict=True))[-2::-1]:
                chosen = [self._guarded(at.guards, value, chosen[0], inner)]
            yield from (*chosen, *reversed(values))

        return self._symbol((name, tuple(arguments), context), options)

    def _variable(self, name: str, context: _FunctionState, *, is_member: bool) -> Expression:
        place = context.place
        if name == "optarg" and f"-{place.option}" in self._given:
            return self._given[f"-{place.option}"]
        everywhere = self._found.assignments.get(name, [])
        own = [s for s in everywhere if s.place.function == place.function and not is_member]
        earlier = [s for s in own if s.place.number < place.number]
        # Changes in the loops that are under way, the innermost last.
        updates = [s for s in own if s.place.loops and s.place.loops[-1] in place.loops]
        updates.sort(key=lambda update: len(update.place.loops))
        is_carried = updates and not (
            earlier and set(earlier[-1].place.loops) >= set(updates[-1].place.loops)
        )
        bound = dict(context.bound)
        if bound.get(name) == _ITSELF and not is_carried:
            del bound[name]
        if name in bound and not is_member and (not earlier or bound[name] == _ITSELF):
            return bound[name]

        def start() -> Iterator[Expression]:
            if name in self._given and not earlier[1:]:
                yield self._given[name]
            if earlier:
                yield from self._assigned(name, earlier, context)
            else:
                yield from self._from_elsewhere(
                    name, [s for s in everywhere if s not in own], place
                )

        def options() -> Iterator[Expression]:
            first = self._symbol((*key, "start"), start)
            yield from self._carried(name, first, updates[-1], context) if is_carried else ()
            yield first
            yield Name(HOLE + name)

        last = earlier[-1].place.number if earlier else 0
        key = (name, is_member, place.function, last, context.bound, bool(is_carried))
        return self._symbol(key, options if is_carried else start)

    def _assigned(
        self, name: str, earlier: list[Stated], context: _FunctionState
    ) -> Iterator[Expression]:
        value, place = earlier[-1]
        there = replace(context, place=place)
        if place.loops and place.loops[-1] not in context.place.loops:
            yield from self._doubled_until(name, earlier[-1], there)
        new = self._lower(value, there)
        guards = [guard for guard in place.guards if guard not in context.place.guards]
        if not guards or len(earlier) == 1:
            yield new
            return
        old = self._variable(name, there, is_member=False)
        chosen = self._guarded(guards, new, old, context)
        yield from (new, old, chosen) if place.option else (chosen, new, old)

    def _guarded(
        self,
        guards: Sequence[Stated],
        then: Expression,
        otherwise: Expression,
        context: _FunctionState,
    ) -> Expression:
        for test, at in reversed(guards):
            then = apply("if", self._lower(test, replace(context, place=at)), then, otherwise)
        return then

    def _doubled_until(
        self, name: str, update: Stated, context: _FunctionState
    ) -> Iterator[Expression]:
        """Yield the value after `while (x < bound) x *= 2`."""
        loop = update.place.loops[-1]
        test, place = self._found.loop_conditions[loop]
        doublings = (Apply("*", (Name(name), Number(2))), Apply("<<", (Name(name), Number(1))))
        match test, update.expression:
            case Apply("<", (tested, bound)), Apply("cast", (_, step)) if (
                tested == Name(name) and step in doublings
            ):
                before = replace(context, place=replace(place, loops=place.loops[:-1]))
                first = self._variable(name, before, is_member=False)
                steps = apply("ceil", apply("/", self._lower(bound, before), first))
                yield apply("*", first, apply("next_pow2", steps))

    def _from_elsewhere(self, name: str, others: list[Stated], at: Place) -> Iterator[Expression]:
        """Yield a parameter's values from its callers, or another name's from any assignment."""
        function = self._found.functions.get(at.function)
        if function and name in function.parameters:
            position = function.parameters.index(name)
            calls = self._found.calls.get(at.function, [])
            others = [arguments[position] for arguments in calls if position < len(arguments)]
        # An option overrides its default.
        for value, place in sorted(others, key=lambda s: f"-{s.place.option}" not in self._given):
            yield self._lower(value, _FunctionState(place))
        if not name.isupper() or not others:
            yield Name(HOLE + name)

    def _carried(
        self, name: str, first: Expression, update: Stated, context: _FunctionState
    ) -> Iterator[Expression]:
        """Yield the value in any iteration of a variable that each iteration changes alike."""
        index = Name(f"{INDEX}{update.place.loops[-1]}")
        inner = _FunctionState(update.place, (*context.bound, (name, _ITSELF)))
        if len(inner.bound) > _MAX_CALL_DEPTH:
            return
        for step in islice(self._followed(self._lower(update.expression, inner)), 2):
            yield from _iterated(step, first, index)


def _iterated(step: Expression, first: Expression, index: Name) -> Iterator[Expression]:
    """Solve `x = step(x)` where it adds a fixed amount, or at most one, or scales by a constant."""
    for sign, change in (("+", apply("-", step, _ITSELF)), ("-", apply("-", _ITSELF, step))):
        amount = tidy_c(change)
        is_chunk = isinstance(amount, Apply) and amount.operator == "min"
        for size in amount.operands if isinstance(amount, Apply) and is_chunk else [amount]:
            if _ITSELF.name not in names_in(size):
                yield apply(sign, first, apply("*", index, size))
                return
    if names_in(step) != {_ITSELF.name}:
        return
    trials = {_ITSELF.name: np.arange(1000.0, 1100.0)}
    for factor in range(2, 17):
        for scaled in _SCALINGS:
            if (evaluate(scaled(_ITSELF, Number(factor)), trials) == evaluate(step, trials)).all():
                yield scaled(first, apply("**", factor, index))


_SCALINGS: tuple[Callable[[Expression, Expression], Expression], ...] = (
    lambda x, by: apply("*", x, by),
    lambda x, by: apply("//", x, by),
    lambda x, by: apply("ceil", apply("/", x, by)),
)


def _operation(operator: str, operands: list[Expression]) -> Expression | None:
    match operator, operands:
        case "unary -", [x]:
            return apply("-", 0, x)
        case "unary ~", [x]:
            return apply("-", -1, x)
        case "<<" | ">>", [x, bits]:
            return apply("*" if operator == "<<" else "//", x, apply("**", 2, bits))
        case "/" | "//", _:
            return apply(operator, *operands)
    return Apply(_AS_THEY_ARE[operator], tuple(operands)) if operator in _AS_THEY_ARE else None


def _is_text(value: Expression) -> bool:
    return isinstance(value, Apply) and value.operator == "text"


def _is_float_cast(value: Expression) -> bool:
    return isinstance(value, Apply) and value.operands[0] in [Word(kind) for kind in FLOAT_TYPES]


def _size_of(type_name: str) -> float | None:
    if bits := re.search(r"int(\d+)_t", type_name):
        return int(bits[1]) / 8
    return next((n for name, n in _TYPE_BYTES.items() if name in type_name.split()), None)


def looked_up(entries: Sequence[Expression], index: Expression, first: int = 0) -> Expression:
    """Choose an entry of a table, by halves so that a long table makes no deep formula."""
    if len(entries) == 1:
        return entries[0]
    half = len(entries) // 2 if len(entries) > 6 else 1
    test = apply("<", index, first + half) if half > 1 else apply("==", index, first)
    later = looked_up(entries[half:], index, first + half)
    return apply("if", test, looked_up(entries[:half], index, first), later)
