"""Saying what training left uncertain, and which run would settle it."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from pimfast._formula.expression import Apply, Expression, apply, names_in, subexpressions
from pimfast._formula.operators import DIVISIONS
from pimfast._formula.syntax import format_expression
from pimfast._formula.tidying import length
from pimfast._io.types import Floats, Mask
from pimfast._io.units import plain_number
from pimfast._learn.exact import ExactFinder
from pimfast._learn.fits import Fit, Role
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


def faults_in(learnt: Learnt, finder: ExactFinder) -> Iterator[str]:
    """Say what is not exact, and why. Estimated counts and guards spoil the most, so they lead."""
    for subject in learnt.unordered:
        yield (
            f"{subject} come in no order that loops and guards explain, as with threads; "
            "the model counts their calls but does not keep their order"
        )
    estimates = [fit for fit in learnt.fits if fit.finding is None]
    estimates.sort(key=lambda fit: fit.role == "argument")
    yield from few([_estimated(fit, finder) for fit in estimates])


def doubts_on(learnt: Learnt, workloads: TrainingSet, budget: Budget) -> Iterator[str]:
    """Say which formulas the runs have not borne out, and what the runs lack."""
    yield from _unvaried(workloads)
    # Sites share formulas, and one note on each is enough.
    found = {fit.finding.expression: (fit, fit.finding) for fit in learnt.fits[::-1] if fit.finding}
    unchecked = failed_checks(learnt.fits, budget)
    doubts = [
        _rivalled(fit, finding) or _unchecked(fit, finding, unchecked) or _never_even(fit, finding)
        for fit, finding in found.values()
    ]
    yield from few([doubt for doubt in doubts[::-1] if doubt])
    yield from _alike_values(workloads, {name for used in found for name in names_in(used)})


def few(notes: Sequence[str]) -> Iterator[str]:
    distinct = list(dict.fromkeys(notes))
    yield from distinct[:_MAX_PER_KIND]
    if more := [note.partition(" is ")[0] for note in distinct[_MAX_PER_KIND:]]:
        listed = "; ".join(more[:_MAX_PER_KIND]) + ("; ..." if more[_MAX_PER_KIND:] else "")
        yield f"likewise uncertain are {len(more)} more formulas: {listed}"


def _unvaried(workloads: TrainingSet) -> Iterator[str]:
    pairs = [
        f"{name}={parameter.categories[0] if parameter.categories else plain_number(parameter.low)}"
        for name, parameter in workloads.parameters.items()
        if len(workloads.levels[name]) == 1
        and name not in workloads.definitions
        and not (name in workloads.api.arguments.widths and parameter.high == 0)
    ]
    if pairs:
        yield (
            f"training never varied {', '.join(pairs)}, so the model may miss what depends on "
            f"{'them; add runs that change each' if pairs[1:] else 'it; add a run that changes it'}"
        )
    if not workloads.parameters:
        yield "no workload parameter was logged, so the model holds for these runs only; log some"


def _estimated(fit: Fit, finder: ExactFinder) -> str:
    error = f"held-out error {100 * (fit.formula.error or 0):.0f} %"
    examples = finder.examples(fit.target)
    workloads = fit.target.scope.workloads
    labels = [n for n in examples.relevant if n in workloads.columns and workloads.is_discrete(n)]
    if examples.conflicting:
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
            "it lies outside the grammar, or follows something that is not logged, such as the "
            "data; if the program computes it in steps, log one of those as a parameter"
        )
    return f"{fit.subject} is approximate ({error}): {cause}"


def _rivalled(fit: Fit, finding: Finding) -> str | None:
    scope = fit.target.scope
    own = scope.probe_values_of(finding.expression)
    for rival in close_rivals(finding):
        theirs = scope.probe_values_of(rival)
        differs = dispute(fit.role, own, theirs)
        if differs.any() and not len(fit.target.misses(rival)):
            return (
                f"{fit.subject} is taken to be {shown(finding.expression)}, but "
                f"{shown(rival)} fits too; "
                f"a run with {_smallest_probe(fit, differs)} would settle it"
            )
    return None


def dispute(role: Role, own: Floats, theirs: Floats) -> Mask:
    """Tell where two formulas would make different calls."""
    differs = np.isfinite(own + theirs) & (np.maximum(own, 0) != np.maximum(theirs, 0))
    # Where a size would be zero or less, the program cannot run at all.
    return np.asarray(differs & ((own > 0) | (role != "argument")))


def close_rivals(finding: Finding) -> Iterator[Expression]:
    longest = length(finding.expression) + _MAX_LONGER
    return (r for r in finding.rivals() if finding.is_from_source or length(r) <= longest)


def _unchecked(fit: Fit, finding: Finding, unchecked: Mapping[Expression, str]) -> str | None:
    if finding.expression not in unchecked:
        return None
    names = sorted(names_in(finding.expression) & set(fit.target.scope.names))
    return (
        f"{fit.subject} is taken to be {shown(finding.expression)}, but "
        f"{unchecked[finding.expression]}; "
        f"add runs with other values of {', '.join(_parameters(fit, names)) or 'the workload'}"
    )


def _never_even(fit: Fit, finding: Finding) -> str | None:
    """`ceil(n / k)` and `n // k + 1` differ only where the division comes out even."""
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
            return (
                f"{fit.subject} is taken to be {shown(finding.expression)}, but {dividend} was "
                f"never a multiple of {divisor}; {remedy}"
            )
    return None


def _could_be_zero(remainder: Expression, scope: Scope) -> bool:
    """Whether it is, for some greater value of one parameter than in the first run."""
    first = {name: scope.column(name)[:1] for name in names_in(remainder)}
    quantities = (n for n in first if n in scope.workloads.columns and not scope.is_discrete(n))
    shifted = (first | {name: first[name] + np.arange(_N_SHIFTS)} for name in quantities)
    return any((scope.evaluate(remainder, columns) == 0).any() for columns in shifted)


def _alike_values(workloads: TrainingSet, used: set[str]) -> Iterator[str]:
    for name in filter(used.__contains__, workloads.parameters):
        levels = workloads.levels[name]
        if len(levels) < 2 or workloads.is_discrete(name) or name in workloads.definitions:
            continue
        is_whole = levels[-1] < MAX_EXACT_INTEGER and not (levels % 1).any()
        step = int(np.gcd.reduce(levels.astype(np.int64))) if is_whole else 1
        if step > 1 or (is_whole and (levels % 2).all()):
            kind = f"a multiple of {step}" if step > 2 else "even" if step == 2 else "odd"
            yield (
                f"{name} was always {kind}, which hides how the program rounds it; "
                f"a run with {name}={int(levels[-1]) + 1} would show that"
            )
        elif len(levels) < _LEAST_VALUES:
            yield f"{name} had only {len(levels)} distinct values; add runs with another"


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
