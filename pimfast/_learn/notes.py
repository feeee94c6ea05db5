"""Saying what training left uncertain, and which run would settle it."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from pimfast._formula.expression import Apply, Expression, apply, names_in, subexpressions
from pimfast._formula.operators import DIVISIONS
from pimfast._formula.rewriting import length
from pimfast._formula.syntax import format_expression
from pimfast._io.notes import Note, note, with_remedy
from pimfast._io.types import Floats, Mask
from pimfast._io.units import plain_number
from pimfast._learn.exact import ExactFinder
from pimfast._learn.fits import Fit, Role
from pimfast._learn.hints import DATA
from pimfast._learn.holding_out import failed_checks
from pimfast._learn.learnt import Learnt
from pimfast._learn.scope import Scope
from pimfast._learn.search import Budget, Finding
from pimfast._learn.workloads import TrainingSet
from pimfast._limits import MAX_EXACT_INTEGER

_MAX_PER_KIND = 5
_MAX_LONGER = 5
_LEAST_VALUES = 3
_N_SHIFTS = 2**16
# The length of `8 * min(ceil(n / k) - 64 * i, 64)` and a little more.
_LONGEST_OVER_INDEX = 14


def faults_in(learnt: Learnt, finder: ExactFinder) -> Iterator[Note]:
    """Say what is not exact, and why. Estimated counts and guards spoil the most, so they lead."""
    yield from (note("unordered calls", subject) for subject in learnt.unordered)
    estimates = [fit for fit in learnt.fits if fit.finding is None]
    estimates.sort(key=lambda fit: fit.role == "argument")
    yield from few([_estimated(fit, finder) for fit in estimates])


def doubts_on(learnt: Learnt, workloads: TrainingSet, budget: Budget) -> Iterator[Note]:
    """Say which formulas the runs have not borne out, and what the runs lack."""
    yield from _unvaried(workloads)
    # Sites share formulas, and one note on each is enough.
    found = {fit.finding.expression: (fit, fit.finding) for fit in learnt.fits[::-1] if fit.finding}
    unchecked = failed_checks(learnt.fits, budget)
    doubts = [
        _rivalled(fit, finding)
        or _unchecked(fit, finding, unchecked)
        or _never_even(fit, finding)
        or long_guess(fit)
        for fit, finding in found.values()
    ]
    yield from few([doubt for doubt in doubts[::-1] if doubt])
    yield from _alike_values(workloads, {name for used in found for name in names_in(used)})


def few(notes: Sequence[Note]) -> Iterator[Note]:
    """Yield the first notes, and one that names the places of the others."""
    distinct = list(dict.fromkeys(notes))
    yield from distinct[:_MAX_PER_KIND]
    if more := [each.place for each in distinct[_MAX_PER_KIND:]]:
        places = "; ".join(more[:_MAX_PER_KIND]) + ("; ..." if more[_MAX_PER_KIND:] else "")
        yield note("more doubts", places, count=len(more))


def _unvaried(workloads: TrainingSet) -> Iterator[Note]:
    pairs = [
        f"{name}={parameter.categories[0] if parameter.categories else plain_number(parameter.low)}"
        for name, parameter in workloads.parameters.items()
        if len(workloads.levels[name]) == 1
        and name not in workloads.definitions
        and not (name in workloads.api.arguments.widths and parameter.high == 0)
    ]
    if pairs:
        doubt = note("never varied", ", ".join(pairs), them="them" if pairs[1:] else "it")
        runs = "runs that change each" if pairs[1:] else "a run that changes it"
        yield with_remedy(doubt, f"add {runs}")
    if not workloads.parameters:
        yield with_remedy(note("no parameter"), "log some")


def _estimated(fit: Fit, finder: ExactFinder) -> Note:
    examples = finder.examples(fit.target)
    workloads = fit.target.scope.workloads
    labels = [n for n in examples.relevant if n in workloads.columns and workloads.is_discrete(n)]
    if fit.cause in DATA:
        cause = f"it follows the data, as the host gets it from {fit.cause}"
    elif examples.conflicting:
        shown = "gave different values" if fit.role == "argument" else "took different paths"
        cause = (
            f"it depends on data, as equal workloads {shown}; "
            "log another parameter that tells them apart"
        )
    elif fit.is_noise:
        cause = "it seems to depend on data, as it jumps about from one iteration to the next"
    elif name := next((name for name in labels if not workloads.is_category(name)), None):
        cause = f"it may follow {name}, whose words have too few runs each; add runs with each word"
    elif fit.gave_up:
        cause = "the search gave up before it had tried everything; an exact formula may exist"
    else:
        cause = (
            "no formula that pimfast can express fits, or it follows something that is not logged, "
            "such as the data; if the program computes it in steps, log one of those as a parameter"
        )
    return note("estimate", fit.subject, error=100 * (fit.formula.error or 0), cause=cause)


def _rivalled(fit: Fit, finding: Finding) -> Note | None:
    scope = fit.target.scope
    own = scope.probe_values_of(finding.expression)
    for rival in close_rivals(finding):
        theirs = scope.probe_values_of(rival)
        differs = dispute(fit.role, own, theirs)
        if differs.any() and not len(fit.target.misses(rival)):
            formula = shown(finding.expression)
            doubt = note("rivalled", fit.subject, formula=formula, rival=shown(rival))
            return with_remedy(doubt, f"a run with {_smallest_probe(fit, differs)} would settle it")
    return None


def dispute(role: Role, own: Floats, theirs: Floats) -> Mask:
    """Tell where two formulas would make different calls."""
    differs = np.isfinite(own + theirs) & (np.maximum(own, 0) != np.maximum(theirs, 0))
    # Where a size would be zero or less, the program cannot run at all.
    return np.asarray(differs & ((own > 0) | (role != "argument")))


def close_rivals(finding: Finding) -> Iterator[Expression]:
    longest = length(finding.expression) + _MAX_LONGER
    return (r for r in finding.rivals() if finding.is_from_source or length(r) <= longest)


def _unchecked(fit: Fit, finding: Finding, unchecked: Mapping[Expression, str]) -> Note | None:
    if finding.expression not in unchecked:
        return None
    names = sorted(names_in(finding.expression) & set(fit.target.scope.names))
    formula, cause = shown(finding.expression), unchecked[finding.expression]
    return with_remedy(
        note("not found again", fit.subject, formula=formula, cause=cause),
        f"add runs with other values of {', '.join(_parameters(fit, names)) or 'the workload'}",
    )


def long_guess(fit: Fit) -> Note | None:
    """Doubt a long formula that the search found over a loop's index.

    The runs reach few of its iterations, and so many such formulas fit those.
    """
    if not (finding := fit.finding) or finding.is_from_source:
        return None
    indices = {level.index for level in fit.target.scope.levels}
    if indices.isdisjoint(names_in(finding.expression)) or finding.cost <= _LONGEST_OVER_INDEX:
        return None
    doubt = note("long guess", fit.subject, formula=shown(finding.expression))
    return with_remedy(doubt, "check it with `pimfast validate` on a run of the size that you need")


def _never_even(fit: Fit, finding: Finding) -> Note | None:
    """Find a division that never came out even, where `ceil(n / k)` and `n // k + 1` differ."""
    scope = fit.target.scope
    for part in subexpressions(finding.expression):
        if not (isinstance(part, Apply) and part.operator in DIVISIONS):
            continue
        remainder = apply("%", *part.operands)
        if not scope.values_of(remainder).all():
            continue
        could = scope.probe_values_of(remainder) == 0
        if could.any() or _could_be_zero(remainder, scope):
            dividend, divisor = map(shown, part.operands)
            # Only a probe is known to get to this place.
            remedy = (
                f"a run with {_smallest_probe(fit, could)} would settle it"
                if could.any()
                else "add a run in which it is"
            )
            facts = {"formula": shown(finding.expression), "dividend": dividend, "divisor": divisor}
            return with_remedy(note("never even", fit.subject, size=None, **facts), remedy)
    return None


def _could_be_zero(remainder: Expression, scope: Scope) -> bool:
    """Tell whether a remainder is 0 for some greater value of a parameter than the first run's."""
    first = {name: scope.column(name)[:1] for name in names_in(remainder)}
    quantities = (n for n in first if n in scope.workloads.columns and not scope.is_discrete(n))
    shifted = (first | {name: first[name] + np.arange(_N_SHIFTS)} for name in quantities)
    return any((scope.evaluate(remainder, columns) == 0).any() for columns in shifted)


def _alike_values(workloads: TrainingSet, used: set[str]) -> Iterator[Note]:
    for name in filter(used.__contains__, workloads.parameters):
        levels = workloads.levels[name]
        if len(levels) < 2 or workloads.is_discrete(name) or name in workloads.definitions:
            continue
        is_whole = levels[-1] < MAX_EXACT_INTEGER and not (levels % 1).any()
        step = int(np.gcd.reduce(levels.astype(np.int64))) if is_whole else 1
        if step > 1 or (is_whole and (levels % 2).all()):
            kind = f"a multiple of {step}" if step > 2 else "even" if step == 2 else "odd"
            remedy = f"a run with {name}={int(levels[-1]) + 1} would show that"
            yield with_remedy(note("round values", name, what=kind), remedy)
        elif len(levels) < _LEAST_VALUES:
            doubt = note("few values", name, values=f"{len(levels)} distinct values")
            yield with_remedy(doubt, "add runs with another")


def _parameters(fit: Fit, names: Sequence[str]) -> list[str]:
    workloads = fit.target.scope.workloads
    return [name for name in names if name in workloads.columns] or list(workloads.parameters)


def _smallest_probe(fit: Fit, among: Mask) -> str:
    scope = fit.target.scope
    quantities = [column for column in scope.probes.values() if column.dtype.kind == "f"]
    size = np.nansum(np.log1p(np.abs(quantities)), axis=0)
    probe = int(np.where(among, size, np.inf).argmin())
    names = (name for name in scope.workloads.parameters if name not in scope.workloads.definitions)
    values = {name: scope.probes[name][probe].item() for name in names}
    return " ".join(
        f"{name}={value if isinstance(value, str) else plain_number(round(value, 4))}"
        for name, value in values.items()
        if value == value and value != ""
    )


def shown(expression: Expression) -> str:
    return f"`{format_expression(expression)}`"
