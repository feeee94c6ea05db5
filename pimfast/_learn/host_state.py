"""Arguments that the state of the host decides, and that therefore follow no formula."""

from dataclasses import replace

import numpy as np

from pimfast._formula.expression import Expression, Name, Word, apply, sum_of
from pimfast._formula.formula import Formula
from pimfast._formula.tree import Leaf
from pimfast._io.types import Floats
from pimfast._learn.workloads import Integers
from pimfast._model.regions import Call, Region, loops_among, nested_steps, with_calls
from pimfast._model.sites import same_site
from pimfast._parse.traces import Traces


def bytes_moved(traces: Traces, events: Integers) -> Floats:
    """Weigh calls by their bytes: those of small runs may well lie in the heap's old pages."""
    names, weights = traces.api.arguments, np.ones(len(events))
    for name in filter(traces.arguments.__contains__, (*names.payloads, names.single_bytes)):
        weights = np.fmax(weights, traces.arguments[name].values[events])
    return weights


def with_usual_words(region: Region, traces: Traces) -> Region:
    """Give each estimate of an interchangeable argument the word that moved most bytes."""
    indices = {
        id(step): [loop.index for loop in loops_among(around)]
        for step, around in nested_steps(region.all_steps)
    }

    def estimated(call: Call) -> Call:
        own = {
            name: _usual_word(traces, call, name, indices[id(call)])
            for name in traces.api.interchangeable
            if name in call.arguments and call.arguments[name].approximate
        }
        return replace(call, arguments={**call.arguments, **own}) if own else call

    return with_calls(region, estimated, outside=True)


def _usual_word(traces: Traces, call: Call, name: str, indices: list[str]) -> Formula:
    """Return an argument's usual word. A loop's first pass touches pages, and gets its own."""
    column = traces.arguments[name]
    sites = [
        site.call == call.name and same_site(site.location, call.site) for site in traces.sites
    ]
    is_own = np.array(sites)[traces.event_sites]
    positions = np.flatnonzero((is_own & np.isfinite(column.values))[traces.call_events])
    events = traces.call_events[positions]
    codes, weights = column.values[events].astype(np.intp), bytes_moved(traces, events)
    runs = np.searchsorted([run.start for run in traces.runs], positions, side="right")
    is_first = (np.diff(runs, prepend=-1) != 0) | (not indices)
    first, later = (
        int(np.bincount(codes, weights * (rows if rows.any() else 1)).argmax())
        for rows in (is_first, ~is_first)
    )
    choice: Expression = Word(column.words[later])
    if first != later:
        test = apply("==", sum_of([Name(index) for index in indices]), 0)
        choice = apply("if", test, Word(column.words[first]), choice)
    error = np.average(codes != np.where(is_first, first, later), weights=weights)
    return Formula(Leaf(choice), "fitted", error=float(error))
