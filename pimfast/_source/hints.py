"""The formulas that a program's source suggests for its sizes, counts and guards."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial, reduce
from itertools import combinations, islice, pairwise
from pathlib import Path

from pimfast._api.description import Api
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
from pimfast._model.regions import Block, Parameter
from pimfast._model.sites import file_and_line, frames_of
from pimfast._source.files import Project
from pimfast._source.outline import iterations, outline_of
from pimfast._source.statements import Stated, Statements
from pimfast._source.values import HOLE, INDEX, Values

_MAX_EXPRESSIONS, _MAX_MEANINGS, _MAX_HINTS = 250, 16, 400
_MAX_OWN_MEANINGS = 6
_MAX_HOLES, _MAX_NODES = 4, 400
# A call that spans lines is logged with any of them.
_LINES_OF_A_CALL = 4


@dataclass(frozen=True)
class Hints:
    """Formulas over parameters and holes. A hint is a guess until it gives what the runs show."""

    numbers: tuple[Expression, ...] = ()
    conditions: tuple[Expression, ...] = ()
    # What the arguments of the call at each site may be.
    arguments: Mapping[str, tuple[Expression, ...]] = field(default_factory=dict)
    # The nest around the sites, if all of it could be read.
    outline: Block | None = None
    # Whether those functions have calls under a condition that no run has reached.
    has_unseen_calls: bool = False


def holes_in(hint: Expression) -> list[str]:
    """List the holes in the order in which they appear."""
    names = (part.name for part in subexpressions(hint) if isinstance(part, Name))
    return list(dict.fromkeys(name for name in names if name.startswith((HOLE, INDEX))))


def read_hints(
    project: Project,
    sites: Iterable[str],
    parameters: Mapping[str, Parameter],
    commands: Sequence[Sequence[str]],
    api: Api,
) -> Hints:
    """Read the functions that hold these sites. `commands` are the program's, then its builds'."""
    frames = {site: [file_and_line(frame) for frame in frames_of(site)] for site in sites}
    files = {name: project.find(name) for own in frames.values() for name, _ in own}
    found = project.read(sorted(set(filter(None, files.values()))))
    given: dict[str, Expression] = {k: Number(v) for k, v in project.make_variables().items()}
    given |= _set_sizes(found, api, parameters)
    values = Values(found, given | _given_by(commands, parameters), parameters)
    chains = {
        site: _calls_behind(found, [(files[name], line) for name, line in own], api.call_prefix)
        for site, own in frames.items()
    }
    places = {site: [call[0].place for call in chain] for site, chain in chains.items() if chain}
    at_sites = {place for chain in places.values() for place in chain}
    calls = (call for calls in found.calls.values() for call in calls)
    arguments = [argument for call in calls for argument in call if argument.place in at_sites]
    functions = {place.function for place in at_sites}
    likely = cache(lambda stated: list(islice(values.meanings(stated), _MAX_MEANINGS)))

    # What matters most is read first, as the work is bounded.
    own = {
        site: _usable(
            meaning
            for argument in chain[-1]
            for meaning in islice(values.meanings_from(chain[:-1], argument), _MAX_OWN_MEANINGS)
        )
        for site, chain in chains.items()
        if chain
    }
    outline = outline_of(found, likely, places, parameters)

    def meanings(stated: Iterable[Stated]) -> Iterator[Expression]:
        near = (each for each in stated if each.place.function in functions)
        for each in islice(near, _MAX_EXPRESSIONS):
            yield from likely(each)

    guards = [guard for argument in arguments for guard in argument.place.guards]
    conditions = list(meanings(dict.fromkeys([*guards, *found.conditions])))
    counts = (
        count
        for number, test in found.loop_conditions.items()
        for meaning in meanings([test])
        for count in iterations(meaning, f"{INDEX}{number}")
    )
    variables = (stated for own in found.assignments.values() for stated in own)
    compared = (side for test in conditions for side in _compared(test))
    numbers = [*meanings(arguments), *counts, *compared, *meanings(variables)]
    nests = dict.fromkeys(argument.place.guards for argument in arguments)
    likeliest = ([next(meanings([guard]), Number(1)) for guard in nest] for nest in nests)
    joined = [test for nest in likeliest for test in _conjunctions(nest)]
    callees = {
        name
        for name, calls in found.calls.items()
        if name in functions or any(c[0].place in at_sites for c in calls)
    }
    traced = (name for name in callees if name in functions or name.startswith(api.call_prefix))
    guarded = (
        call[0].place for name in traced for call in found.calls[name] if call[0].place.guards
    )
    has_unseen_calls = any(p.function in functions and p not in at_sites for p in guarded)
    return Hints(_usable(numbers), _usable([*conditions, *joined]), own, outline, has_unseen_calls)


def _calls_behind(
    found: Statements, frames: Sequence[tuple[Path | None, int]], callee: str
) -> list[list[Stated]]:
    """Return the arguments of each frame's call, the outermost first, as far as any are found."""
    chain: list[list[Stated]] = []
    for file, line in frames:
        near = [
            # The nearest line decides, and on it the call that is looked for.
            ((call[0].place.line, name.startswith(callee), call[0].place.number), call)
            for name, calls in found.calls.items()
            for call in calls
            if call[0].place.file == file and 0 <= line - call[0].place.line < _LINES_OF_A_CALL
        ]
        if not near:
            break
        chain.insert(0, max(near, key=lambda entry: entry[0])[1])
        callee = chain[0][0].place.function
    return chain


def _set_sizes(found: Statements, api: Api, parameters: Collection[str]) -> dict[str, Expression]:
    """Return the variables into which the program reads the size of its set."""
    sizes = {
        api.calls.count_units: api.arguments.units,
        api.calls.count_groups: api.arguments.groups,
    }
    return {
        variable: Name(size)
        for query, size in sizes.items()
        for arguments in (found.calls.get(query, []) if size in parameters else [])
        for variable in names_in(arguments[-1].expression)
    }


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


def _conjunctions(guards: Sequence[Expression]) -> Iterator[Expression]:
    """Yield nested guards joined into one, since runs cannot tell the two forms apart."""
    for start, stop in combinations(range(len(guards) + 1), 2):
        yield reduce(partial(apply, "and"), guards[start:stop])


def _compared(test: Expression) -> Iterator[Expression]:
    """Yield what a test compares, as a bound on an index is the number of units that take part."""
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
