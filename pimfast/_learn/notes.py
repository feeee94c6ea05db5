"""Saying what training left uncertain, and which run would settle it."""

from collections.abc import Iterator, Sequence

import numpy as np

from pimfast._formula.expression import Expression, names_in
from pimfast._formula.syntax import format_expression
from pimfast._io.units import plain_number
from pimfast._learn.exact import ExactFinder
from pimfast._learn.examples import BITS_PER_COST, distinct_rows, information
from pimfast._learn.fits import Fit
from pimfast._learn.learnt import Learnt
from pimfast._learn.operations import length
from pimfast._learn.parts import constants_in
from pimfast._learn.search import Finding
from pimfast._learn.workloads import TrainingSet

_MAX_PER_KIND = 5
_MAX_LONGER = 5
_LEAST_HIDDEN_STEP = 8


def notes_on(learnt: Learnt, workloads: TrainingSet, finder: ExactFinder) -> Iterator[str]:
    yield from _unvaried(workloads)
    for subject in learnt.unordered:
        yield (
            f"{subject} come in no order that loops and guards explain, as with threads; "
            "the model counts their calls but does not keep their order"
        )
    yield from _few([_estimated(fit, finder) for fit in learnt.fits if fit.finding is None])
    # Sites share formulas, and one note on each is enough.
    found = {fit.finding.expression: (fit, fit.finding) for fit in learnt.fits[::-1] if fit.finding}
    doubts = [_rivalled(*pair) or _thinly_tested(*pair, finder) for pair in found.values()]
    yield from _few([doubt for doubt in doubts[::-1] if doubt])
    yield from _always_round(workloads, {name for used in found for name in names_in(used)})


def _few(notes: Sequence[str]) -> Iterator[str]:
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
    if not finder.examples(fit.target).conflicting:
        cause = "no exact formula fits it; if it depends on the data, log a parameter that fixes it"
    elif fit.role == "argument":
        cause = "equal workloads gave different values; log another parameter that tells them apart"
    else:
        cause = (
            "equal workloads took different paths, so the model uses expected counts; log another "
            "parameter that tells them apart"
        )
    return f"{fit.subject} is approximate ({error}): {cause}"


def _rivalled(fit: Fit, finding: Finding) -> str | None:
    scope = fit.target.scope
    own = scope.probe_values_of(finding.expression)
    for rival in finding.rivals():
        if length(rival) > length(finding.expression) + _MAX_LONGER:
            continue
        theirs = scope.probe_values_of(rival)
        differs = np.isfinite(own + theirs) & (np.maximum(own, 0) != np.maximum(theirs, 0))
        # Where a size would be zero or less, the program cannot run at all.
        differs &= (own > 0) | (fit.role != "argument")
        if differs.any() and not len(fit.target.misses(rival)):
            quantities = [c for c in scope.probes.values() if c.dtype.kind == "f"]
            size = np.nansum(np.log1p(np.abs(quantities)), axis=0)
            probe = int(np.where(differs, size, np.inf).argmin())
            return (
                f"{fit.subject} is taken to be {_shown(finding.expression)}, but "
                f"{_shown(rival)} fits too; "
                f"a run with {_workload(fit, probe)} would settle it"
            )
    return None


def _thinly_tested(fit: Fit, finding: Finding, finder: ExactFinder) -> str | None:
    names = sorted(names_in(finding.expression) & set(fit.target.scope.names))
    if all(map(fit.target.scope.is_discrete, names)) or finding.cost <= 3:
        return None
    examples = finder.examples(fit.target)
    values = examples.values[distinct_rows(examples.scope, names)]
    n_constants = len(constants_in(finding.expression))
    if len(values) > n_constants and information(values) >= BITS_PER_COST * finding.cost:
        return None
    return (
        f"{fit.subject} is taken to be {_shown(finding.expression)} from only {len(values)} "
        f"distinct samples; add runs with other values of {', '.join(_parameters(fit, names))}"
    )


def _always_round(workloads: TrainingSet, used: set[str]) -> Iterator[str]:
    for name in filter(used.__contains__, workloads.parameters):
        levels = workloads.levels[name]
        if len(levels) < 2 or workloads.is_discrete(name) or name in workloads.definitions:
            continue
        step = int(np.gcd.reduce(levels.astype(np.int64))) if levels[-1] < 2**53 else 1
        if step >= _LEAST_HIDDEN_STEP and not (levels % 1).any():
            yield (
                f"{name} was always a multiple of {step}, which hides how the program rounds it; "
                f"a run with {name}={int(levels[-1]) + 1} would show that"
            )


def _parameters(fit: Fit, names: Sequence[str]) -> list[str]:
    workloads = fit.target.scope.workloads
    return [name for name in names if name in workloads.columns] or list(workloads.parameters)


def _workload(fit: Fit, probe: int) -> str:
    scope = fit.target.scope
    names = (name for name in scope.workloads.parameters if name not in scope.workloads.definitions)
    values = {name: scope.probes[name][probe].item() for name in names}
    return " ".join(
        f"{name}={value if isinstance(value, str) else plain_number(round(value, 4))}"
        for name, value in values.items()
        if value == value and value != ""
    )


def _shown(expression: Expression) -> str:
    return f"`{format_expression(expression)}`"
