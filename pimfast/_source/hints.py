"""The formulas that a program's source suggests for its sizes, counts and guards."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import combinations, islice, pairwise

from pimfast._formula.expression import (
    Apply,
    Expression,
    Name,
    Number,
    apply,
    names_in,
    subexpressions,
    substitute,
)
from pimfast._formula.operators import COMPARISONS
from pimfast._model.sites import file_and_line, frames_of
from pimfast._source.files import Project
from pimfast._source.idioms import readable
from pimfast._source.statements import Place, Stated
from pimfast._source.values import HOLE, INDEX, Values

_MAX_EXPRESSIONS, _MAX_MEANINGS, _MAX_HINTS = 250, 16, 400
_MAX_HOLES, _MAX_NODES = 4, 400
# A call that spans lines is logged with any of them.
_LINES_OF_A_CALL = 4


@dataclass(frozen=True)
class Hints:
    """Formulas over parameters and holes. A hint is a guess until it gives what the runs show."""

    numbers: tuple[Expression, ...] = ()
    conditions: tuple[Expression, ...] = ()


def holes_in(hint: Expression) -> list[str]:
    """List the holes in the order in which they appear."""
    names = (part.name for part in subexpressions(hint) if isinstance(part, Name))
    return list(dict.fromkeys(name for name in names if name.startswith((HOLE, INDEX))))


def read_hints(
    project: Project,
    sites: Iterable[str],
    parameters: Collection[str],
    commands: Sequence[Sequence[str]],
) -> Hints:
    """Read the functions that hold these sites. `commands` are the program's, then its builds'."""
    places = {file_and_line(frame) for site in sites for frame in frames_of(site)}
    lines = {(file, line) for name, line in places if (file := project.find(name))}
    found = project.read(sorted({file for file, _ in lines}))
    given: dict[str, Expression] = {k: Number(v) for k, v in project.make_variables().items()}
    values = Values(found, given | _given_by(commands, parameters))

    def is_site(place: Place) -> bool:
        return any((place.file, place.line + n) in lines for n in range(_LINES_OF_A_CALL))

    calls = (call for calls in found.calls.values() for call in calls)
    arguments = [argument for call in calls for argument in call if is_site(argument.place)]
    functions = {argument.place.function for argument in arguments}

    def meanings(stated: Iterable[Stated]) -> Iterator[Expression]:
        near = (each for each in stated if each.place.function in functions)
        for each in islice(near, _MAX_EXPRESSIONS):
            yield from islice(values.meanings(each), _MAX_MEANINGS)

    guards = [guard for argument in arguments for guard in argument.place.guards]
    conditions = list(meanings(dict.fromkeys([*guards, *found.conditions])))
    counts = (
        count
        for number, test in found.loop_conditions.items()
        for meaning in meanings([test])
        for count in _iterations(meaning, f"{INDEX}{number}")
    )
    variables = (stated for own in found.assignments.values() for stated in own)
    compared = (side for test in conditions for side in _compared(test))
    numbers = [*meanings(arguments), *counts, *compared, *meanings(variables)]
    nests = dict.fromkeys(argument.place.guards for argument in arguments)
    likeliest = ([next(meanings([guard]), Number(1)) for guard in nest] for nest in nests)
    joined = [test for nest in likeliest for test in _conjunctions(nest)]
    return Hints(_usable(numbers), _usable([*conditions, *joined]))


def _given_by(commands: Sequence[Sequence[str]], names: Collection[str]) -> dict[str, Expression]:
    """Return what the commands say of `argv[1]`, of an option such as `-n`, and of `NAME=value`."""

    def value(text: str) -> Expression | None:
        if text[1:-1] in names and text == f"{{{text[1:-1]}}}":
            return Name(text[1:-1])
        return Number(float(text)) if re.fullmatch(r"\d{1,15}", text, re.ASCII) else None

    texts = {f"argv[{place}]": word for place, word in enumerate(commands[0])}
    texts |= {flag: word for flag, word in pairwise(commands[0]) if re.fullmatch(r"-\w", flag)}
    texts |= dict(re.findall(r"(?:-D)?(\w+)=(\S+)", " ".join(w for c in commands for w in c)))
    given = {key: found for key, text in texts.items() if (found := value(text))}
    return {name: Name(name) for name in names} | given


def _iterations(test: Expression, index: str) -> Iterator[Expression]:
    """Yield the count of a loop whose condition closes a gap by the same amount each time."""
    if not (isinstance(test, Apply) and test.operator in COMPARISONS and index in names_in(test)):
        return
    low, high = test.operands[::-1] if test.operator.startswith(">") else test.operands
    first, second = (substitute(apply("-", high, low), {index: Number(n)}) for n in (0, 1))
    step = readable(apply("-", first, second))
    if test.operator in ("<=", ">="):
        first = apply("+", first, 1)
    yield readable(first if step == Number(1) else apply("ceil", apply("/", first, step)))


def _conjunctions(guards: Sequence[Expression]) -> Iterator[Expression]:
    """Runs cannot tell nested branches from one whose condition joins theirs."""
    for start, stop in combinations(range(len(guards) + 1), 2):
        yield reduce(partial(apply, "and"), guards[start:stop])


def _compared(test: Expression) -> Iterator[Expression]:
    """A bound on an index is the number of units that take part."""
    for part in subexpressions(test):
        if isinstance(part, Apply) and part.operator in COMPARISONS:
            yield from part.operands


def _usable(hints: Iterable[Expression]) -> tuple[Expression, ...]:
    """Keep the hints that compute something, once each whatever their holes are called."""
    kept: dict[Expression, None] = {}
    for hint in hints:
        holes, n_nodes = holes_in(hint), sum(1 for _ in subexpressions(hint))
        if isinstance(hint, Apply) and len(holes) <= _MAX_HOLES and n_nodes <= _MAX_NODES:
            renamed = {hole: Name(f"{hole[0]}{number}") for number, hole in enumerate(holes)}
            kept[substitute(hint, renamed)] = None
    return tuple(islice(kept, _MAX_HINTS))
