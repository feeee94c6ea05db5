"""The formulas of a symbolic run as hints, with holes for whatever is not known."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from pimfast._derive.algebra import both
from pimfast._derive.events import CallEvent, Findings, LoopEvent, all_events
from pimfast._derive.folds import FOLDS
from pimfast._derive.terms import Term, within
from pimfast._derive.writing import written
from pimfast._formula.expression import Expression, Name
from pimfast._learn.hints import HOLE, INDEX, Hints
from pimfast._model.regions import Call

_MOST_HINTS, _MOST_HOLES, _LONGEST = 400, 4, 200


def hints_from(findings: Findings, place_of: Callable[[CallEvent], Call]) -> Hints:
    events = list(all_events(findings.events))
    by_site = defaultdict[str, list[Term]](list)
    for event in events:
        if isinstance(event, CallEvent):
            by_site[place_of(event).site] += event.numbers.values()
    counts = [term for event in events if isinstance(event, LoopEvent) for term in event.own_terms]
    sizes = [term for own in by_site.values() for term in own]
    paths = [*(event.path for event in events), *findings.rejections]
    tests = [*(t for path in paths for t in path), *(both(*e.path) for e in events if e.path[1:])]
    named = [term for term in within([*sizes, *counts, *tests]) if term in findings.names]
    compared = [side for test in tests if test.operator == "positive" for side in test.operands]
    return Hints(
        _usable([*sizes, *counts, *named, *compared]),
        _usable([*tests, *(term for term in within(sizes) if term.is_test)]),
        {site: _usable(own) for site, own in by_site.items()},
    )


def _usable(terms: Iterable[Term]) -> tuple[Expression, ...]:
    return tuple(islice(dict.fromkeys(_hints(terms)), _MOST_HINTS))


def _hints(terms: Iterable[Term]) -> Iterator[Expression]:
    for term in dict.fromkeys(terms):
        is_short = 1 < term.length <= _LONGEST and len(term.atoms) <= _MOST_HOLES
        is_plain = is_short and all(p.operator not in (*FOLDS, "packed") for p in within([term]))
        if is_plain and not term.has_address:
            yield _with_holes(term)


def _with_holes(whole: Term) -> Expression:
    holes: dict[Term, Expression] = {}

    def write(term: Term) -> Expression:
        if term.atoms != {term}:
            return written(term, write)
        kind = INDEX if term.operator == "variable" else HOLE
        return holes.setdefault(term, Name(f"{kind}{len(holes)}"))

    return write(whole)
