"""Laying the predicted calls of each run beside its traced ones."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from pimfast._api.hardware import Hardware
from pimfast._columns.categories import checked_word
from pimfast._errors import InputError
from pimfast._formula.formula import Formula
from pimfast._io.types import Value
from pimfast._model.behaviour import BehaviourModel, select_region
from pimfast._model.made_calls import MadeCall, unroll
from pimfast._model.regions import Block, Call, Region, nested_steps
from pimfast._parse.traces import Run, Site, Traces
from pimfast._report.validation.arguments import ArgumentTallies
from pimfast._report.validation.results import Divergence


def one_repetition(run: Run) -> NDArray[np.int64]:
    """Return the positions of the calls before the first repetition, and from the last one on."""
    starts = run.repetition_starts or (run.start,)
    return np.concatenate([np.arange(run.start, starts[0]), np.arange(starts[-1], run.stop)])


def is_at(call: Call, site: Site) -> bool:
    """Tell whether a call is made at a site. One without a location matches any location."""
    same_place = call.site == site.location or not call.site or not site.location
    return same_place and call.name == site.call and call.kernel == site.kernel


def workload_for(region: Region, run: Run) -> dict[str, Value]:
    """Return the parameters that the region's calls need, or raise if the run cannot give them."""
    workload: dict[str, Value] = {}
    for name in sorted(region.parameters_of(region.all_steps)):
        if name not in run.workload:
            raise InputError(f"the run does not log {name}, which the model needs")
        value, words = run.workload[name], region.parameters[name].categories
        if not words and isinstance(value, str):
            raise InputError(f"{name} is {value!r}, but the model expects a number")
        workload[name] = checked_word(name, value, words) if words else value
    return workload


class SequenceCheck:
    """Counts the exact runs, and feeds every call that lines up to `arguments`."""

    def __init__(self, app: BehaviourModel, traces: Traces, machine: Hardware) -> None:
        self._app, self._traces, self._machine = app, traces, machine
        self._estimated = {n: dict(_estimated_calls(r.body)) for n, r in app.regions.items()}
        self.arguments = ArgumentTallies(traces, machine)
        self.divergences: list[Divergence] = []
        self.n_exact = self.n_approximate = 0

    def add_run(self, run: Run, *, is_first: bool, is_last: bool) -> None:
        """Compare one run. Only the first and last of a file must show set-up and teardown."""
        try:
            region = select_region(self._app, run.name)
            workload = workload_for(region, run)
            setup, body, teardown = (
                list(unroll(region, workload, self._machine, block))
                for block in (region.setup, region.body, region.teardown)
            )
        except InputError as error:
            nothing = _divergence(run, "region", 0, None, None)
            self.divergences.append(replace(nothing, reason=str(error)))
            return
        events = self._traces.call_events
        before = events[max(run.gap_start, run.start - len(setup)) : run.start].tolist()
        after = events[run.stop : min(run.gap_stop, run.stop + len(teardown))].tolist()
        inside = events[one_repetition(run)].tolist()

        # Between two runs a program need not tear down and set up again, so only the ends of a
        # file must show those calls.
        must_set_up = is_first and _is_exact(region.setup)
        must_tear_down = is_last and _is_exact(region.teardown)
        in_setup = self._compare_outside(run, "set-up", setup, before, must_set_up)
        is_exact = self._first_difference(body, inside) is None
        in_region = self._compare_region(run, body, inside, is_exact)
        in_teardown = self._compare_outside(run, "teardown", teardown, after, must_tear_down)
        if divergence := in_setup or in_region or in_teardown:
            self.divergences.append(divergence)
        else:
            self.n_exact += is_exact
            self.n_approximate += not is_exact

    def _compare_outside(
        self, run: Run, part: str, made: list[MadeCall], events: list[int], must_match: bool
    ) -> Divergence | None:
        if events and (must_match or self._first_difference(made, events) is None):
            return self._compare(run, part, made, events)
        return None

    def _compare_region(
        self, run: Run, made: list[MadeCall], events: list[int], is_exact: bool
    ) -> Divergence | None:
        estimated = self._estimated[run.name]
        if estimated:
            self._add_estimated(run, made, events, is_exact)
        if is_exact:
            return self._compare(run, "region", made, events)
        numbers = [n for n, event in enumerate(events) if self._site(event) not in estimated]
        certain = [call for call in made if _site_of(call.call) not in estimated]
        found = self._compare(run, "region", certain, [events[n] for n in numbers])
        return found and replace(found, position=[*numbers, len(events)][found.position - 1] + 1)

    def _add_estimated(
        self, run: Run, made: list[MadeCall], events: list[int], is_exact: bool
    ) -> None:
        made_at, events_at = defaultdict(list), defaultdict(list)
        for each in made:
            made_at[_site_of(each.call)].append(each)
        for event in events:
            events_at[self._site(event)].append(event)
        for site, (call, estimates) in self._estimated[run.name].items():
            predicted, traced = made_at[site], events_at[site]
            if predicted or traced:
                self.arguments.add_count(call, estimates, len(predicted), len(traced), run)
            # Calls that do not line up can still be compared, if the model predicts them all alike.
            if not is_exact and all(each.arguments == predicted[0].arguments for each in predicted):
                self._add_calls(run, itertools.product(predicted[:1], traced))

    def _compare(
        self, run: Run, part: str, made: Sequence[MadeCall], events: Sequence[int]
    ) -> Divergence | None:
        at = self._first_difference(made, events)
        self._add_calls(run, zip(made[:at], events[:at], strict=True))
        if at is None:
            return None
        predicted = _site_of(made[at].call) if at < len(made) else None
        traced = self._site(events[at]) if at < len(events) else None
        return _divergence(run, part, at + 1, predicted, traced)

    def _first_difference(self, made: Sequence[MadeCall], events: Sequence[int]) -> int | None:
        for position, (call, event) in enumerate(zip(made, events, strict=False)):
            if not is_at(call.call, self._site(event)):
                return position
        return None if len(made) == len(events) else min(len(made), len(events))

    def _add_calls(self, run: Run, pairs: Iterable[tuple[MadeCall, int]]) -> None:
        examples, counts = {}, Counter[object]()
        for made, event in pairs:
            key = (id(made.call), event, *made.arguments.values())
            examples[key] = made, event
            counts[key] += 1
        for key, (made, event) in examples.items():
            self.arguments.add_call(made, event, run, counts[key])

    def _site(self, event: int) -> Site:
        return self._traces.sites[self._traces.event_sites.item(event)]


def _estimated_calls(block: Block) -> Iterator[tuple[Site, tuple[Call, tuple[Formula, ...]]]]:
    """Yield the calls under an approximate guard or count, with those formulas."""
    for step, around in nested_steps(block):
        # A probability promises nothing about one run, so it states no error.
        estimates = tuple(
            replace(outer.formula, error=None) if outer.role == "guard" else outer.formula
            for outer in around
            if outer.formula.approximate
        )
        if isinstance(step, Call) and estimates:
            yield _site_of(step), (step, estimates)


def _is_exact(block: Block) -> bool:
    return not any(_estimated_calls(block))


def _site_of(call: Call) -> Site:
    return Site(call.name, call.kernel, call.site)


def _divergence(
    run: Run, part: str, position: int, predicted: Site | None, traced: Site | None
) -> Divergence:
    def text(site: Site | None) -> str | None:
        if site is None:
            return None
        return Call(site.call, site.location, site.kernel).where

    workload: Mapping[str, Value] = dict(run.workload)
    return Divergence(
        run.file, run.line, run.name, workload, part, position, text(predicted), text(traced)
    )
