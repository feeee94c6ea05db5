"""The model's own conditions, which keep sweeps and placements from choosing what cannot run."""

import textwrap
from collections.abc import Sequence, Set

from pimfast._formula.expression import Expression, names_in
from pimfast._formula.syntax import format_expression
from pimfast._graph.graph import Node
from pimfast._io.notes import Note, note
from pimfast._lower.nest import Nest
from pimfast._model.evidence import avoiding


def restrictions_on(nest: Nest, chosen: Set[str], known: Set[str]) -> list[Expression]:
    """Return the conditions that concern a `chosen` parameter, and need only `known` ones.

    A condition on given values alone restricts no choice. The answer carries a note instead.
    """
    if (evidence := nest.app.evidence) is None:
        return []
    widths = set(nest.api.arguments.widths)
    # One size of the set decides the other.
    chosen, known = ({*names, *widths} if names & widths else names for names in (chosen, known))
    seen = ({n: value for n, value in f.items() if n in known} for f in evidence.failures)
    tests = dict.fromkeys([*evidence.restrictions, *map(avoiding, filter(None, seen))])
    return [test for test in tests if names_in(test) <= known and names_in(test) & chosen]


def is_allowed(nest: Nest, restrictions: Sequence[Expression], known: Set[str]) -> Node:
    """Return the truth that all of these conditions hold, over the `known` inputs."""
    graph, translator = nest.graph, nest.translator
    scope = {name: translator.input(name, nest.categories.get(name, ())) for name in known}
    widths = nest.api.arguments.widths
    if len(widths) == 2 and (given := [name for name in widths if name in known]):
        other, formula = nest.api.other_width(given[0])
        scope[other] = translator.number(formula, scope)
    return graph.all_of(graph.apply("!=", translator.number(t, scope), 0) for t in restrictions)


def restriction_notes(restrictions: Sequence[Expression]) -> list[Note]:
    written = "; ".join(map(format_expression, restrictions))
    return [note("ruled out", textwrap.shorten(written, 200))] if restrictions else []
