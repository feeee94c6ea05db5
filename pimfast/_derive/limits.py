"""What a symbolic run shows of the domain: where the program exits, and where an integer wraps."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pimfast._derive.algebra import both, negation
from pimfast._derive.events import Findings, terms_of
from pimfast._derive.outlines import cause_of
from pimfast._derive.program import SourceLine
from pimfast._derive.samples import Samples
from pimfast._derive.state import Path
from pimfast._derive.terms import Term, within
from pimfast._derive.writing import written
from pimfast._formula.expression import Expression, Name
from pimfast._io.notes import Note, note
from pimfast._io.types import Mask, NamedArrays
from pimfast._io.units import plain_cells
from pimfast._model.axes import Axis
from pimfast._parse.lines import pairs_field

_LONGEST_CONDITION = 120
_N_TRIALS, _N_ROUNDS = 256, 5
_MOST_OVERFLOWS = 3


def conditions_of(findings: Findings, samples: Samples) -> list[Expression]:
    """Return what a workload must satisfy for the program not to exit with an error."""
    tests = dict.fromkeys(negation(both(*path)) for path in findings.rejections)
    return [
        _written_out(test)
        for test in tests
        if 1 < test.length <= _LONGEST_CONDITION and not cause_of(test)
        if (samples.values(test) == 0).any()
    ]


def _written_out(term: Term) -> Expression:
    if term.operator == "variable":
        return Name(f"value_{term.serial}")
    return written(term, _written_out)


def overflows_in(
    findings: Findings,
    samples: Samples,
    axes: Mapping[str, Axis],
    allows: Callable[[NamedArrays], Mask],
    name_line: Callable[[SourceLine], str],
) -> Iterator[Note]:
    """Name each integer that decides a call, and that wraps for some workload of the domain."""
    lines = set[SourceLine]()
    for wrap in within(terms_of(findings.events)):
        line, path = findings.overflows.get(wrap, (None, ()))
        if line is None or line in lines or len(lines) == _MOST_OVERFLOWS:
            continue

        def wraps_in(own: Samples, wrap: Term = wrap, path: Path = path) -> Mask:
            values = own.values(wrap.operands[0])
            return own.on(path) & ((values < wrap.low) | (values > wrap.high))

        def wraps_for(batch: NamedArrays, wraps_in: Callable[[Samples], Mask] = wraps_in) -> Mask:
            return allows(batch) & wraps_in(samples.of(batch))

        if (rows := np.flatnonzero(wraps_in(samples))).size:
            lines.add(line)
            sizes = sum(
                np.log1p(np.abs(samples.workloads[n][rows])) for n in axes if not axes[n].words
            )
            first = {name: samples.workloads[name][[rows[np.argmin(sizes)]]] for name in axes}
            first = first if wrap.atoms else _least(first, axes, wraps_for)
            workload = pairs_field({name: plain_cells(column)[0] for name, column in first.items()})
            yield note("overflow", name_line(line), bits=wrap.detail[0], workload=workload)


def _least(
    workload: NamedArrays, axes: Mapping[str, Axis], holds: Callable[[NamedArrays], Mask]
) -> dict[str, NDArray[Any]]:
    """Lower each parameter of a workload in turn, as far as something still holds."""
    least = dict(workload)
    for name, axis in axes.items():
        low = 0 if axis.words else axis.low
        for _ in range(0 if axis.words else _N_ROUNDS):
            trials = axis.at_least(np.linspace(low, least[name][0], _N_TRIALS))
            batch = {key: np.repeat(column, _N_TRIALS) for key, column in least.items()}
            passing = holds(batch | {name: trials})
            first = int(passing.argmax()) if passing.any() else -1
            low, least[name] = trials[max(first - 1, 0)], trials[[first]]
    return least
