"""Holding an outline against the runs, and learning what it leaves open or gets wrong.

The outline's steps stay if they make as many calls at each site as every run did. The calls of
the other steps go to the learner of loops, and so does each argument that a run contradicts.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import groupby

import numpy as np

from pimfast._formula.expression import (
    Apply,
    Expression,
    Name,
    Number,
    Word,
    names_in,
    subexpressions,
)
from pimfast._formula.formula import Formula
from pimfast._formula.tree import Leaf
from pimfast._io.types import Floats
from pimfast._learn.calls import Calls
from pimfast._learn.fits import Fit
from pimfast._learn.hints import CONTROL, HOLE, Outline
from pimfast._learn.learnt import Learnt
from pimfast._learn.replay import agrees_with_log, most_iterations
from pimfast._learn.scope import Level, Scope
from pimfast._learn.structure import BlockLearner
from pimfast._learn.workloads import Integers
from pimfast._model.calls import usual_total
from pimfast._model.regions import (
    Block,
    Branch,
    Call,
    Loop,
    Region,
    Step,
    calls_in,
    loops_among,
    nested_steps,
)
from pimfast._model.walker import Arrivals, Walker
from pimfast._parse.traces import Site

# The rows with which a walk gets to a call, and the events that the log has for them.
Matches = list[tuple[Arrivals, Integers]]


def learn_outlined(
    outline: Outline, learner: BlockLearner, calls: Calls, scope: Scope
) -> Learnt | None:
    """Return the outline, completed from the runs. A replay must still check the calls' order."""
    return _Completion(outline, learner, calls, scope).learnt()


class _Completion:
    def __init__(self, outline: Outline, learner: BlockLearner, calls: Calls, scope: Scope) -> None:
        self._outline, self._learner, self._calls, self._scope = outline, learner, calls, scope
        self._traces = traces = learner.arguments.traces
        self._numbers = traces.event_sites[calls.events]
        self._traced = {traces.sites[n]: n for n in np.unique(self._numbers).tolist()}
        self._start = scope.workloads.arrivals(scope.runs)
        self._region = Region("", {}, definitions=outline.definitions)
        self._words: dict[str, str] = {}

    def learnt(self) -> Learnt | None:
        steps = self._settled(self._outline.steps, is_sure=self._outline.is_certain)
        failed = self._failed_sites(steps)
        kept = tuple(step for step in steps if failed.isdisjoint(_sites_in((step,))))
        matches = self._matches(kept, self._calls_at(self._traced.keys() - failed))
        if not kept or matches is None:
            return None
        learnt, self._words = Learnt(), dict(self._words_for_holes(kept, matches))
        for has_failed, group in groupby(steps, lambda s: not failed.isdisjoint(_sites_in((s,)))):
            block = tuple(group)
            if has_failed:
                learnt += self._from_runs(_sites_in(block), learnt)
            else:
                learnt += self._with_arguments(block, matches)
        return learnt + self._from_runs(failed, learnt)

    def _settled(self, block: Block, *, is_sure: bool) -> Block:
        """Drop the calls that no run made, unless the code says all about them."""

        def settled(step: Step) -> Block:
            if isinstance(step, Call):
                is_stated = is_sure and all(step.site != site for site, _ in self._outline.causes)
                return (step,) if is_stated or Site.of(step) in self._traced else ()
            step = step.with_blocks(lambda inner: self._settled(inner, is_sure=is_sure))
            if isinstance(step, Branch) and step.guard.expression == Number(1):
                return step.then
            return (step,) if any(step.blocks) else ()

        return tuple(each for step in block for each in settled(step))

    def _failed_sites(self, steps: Block) -> set[Site]:
        """Return the sites with a wrong number of calls, and all that share a step with one."""
        n_runs = len(self._scope)
        made = defaultdict[Site, Floats](lambda: np.zeros(n_runs))
        for step in steps:
            walker = Walker("multiply", most_iterations(steps, self._calls.counts))
            for call, rows in walker.visits((step,), self._start):
                if isinstance(call, Call):
                    made[Site.of(call)] += np.bincount(rows.owners, rows.weights, n_runs)
        sites = {*made, *self._traced}
        failed = {s for s in sites if not np.array_equal(made[s], self._calls_at([s]).counts)}
        by_step = [_sites_in((step,)) for step in steps]
        while more := [own for own in by_step if own & failed and own - failed]:
            failed.update(*more)
        return failed

    def _calls_at(self, sites: Iterable[Site]) -> Calls:
        numbers = [self._traced[site] for site in sites if site in self._traced]
        return self._calls.select(np.isin(self._numbers, numbers))

    def _matches(self, steps: Block, calls: Calls) -> dict[int, Matches] | None:
        """Pair the steps' calls with those of the log, or return None if the order differs."""
        walker, done = Walker("expand", most_iterations(steps, calls.counts)), 0
        found = defaultdict[int, Matches](list)
        for batch in walker.calls_in_order(steps, self._start):
            for call, rows, positions in batch:
                events = calls.events[np.minimum(done + positions, len(calls) - 1)]
                if (self._traces.event_sites[events] != self._traced.get(Site.of(call))).any():
                    return None
                found[id(call)].append((rows, events))
            done += sum(len(rows) for _, rows, _ in batch)
        return found

    def _words_for_holes(
        self, steps: Block, matches: Mapping[int, Matches]
    ) -> Iterator[tuple[str, str]]:
        for call in calls_in(steps):
            for name, formula in call.arguments.items():
                column = self._traces.arguments.get(name)
                if column is not None and column.words and _holes_in(formula):
                    for rows, events in matches.get(id(call), ()):
                        logged = np.take(
                            column.words, np.nan_to_num(column.values[events]).astype(int)
                        )
                        yield from set(zip(rows.evaluate(formula.expression), logged, strict=True))

    def _with_words(self, call: Call) -> Call:
        """Fill the holes among a call's words. An argument goes if no run had one of its own."""

        def filled(part: Expression) -> Expression:
            if isinstance(part, Apply):
                return Apply(part.operator, tuple(map(filled, part.operands)))
            is_hole = isinstance(part, Word) and part.text.startswith(HOLE)
            return Word(str(self._words[part.text])) if isinstance(part, Word) and is_hole else part

        arguments = {
            name: replace(formula, tree=Leaf(filled(formula.expression)))
            for name, formula in call.arguments.items()
            if _holes_in(formula) <= self._words.keys()
        }
        return replace(call, arguments=arguments)

    def _never_made(self, call: Call) -> Call:
        """Complete a call that no run has made."""
        call, api = self._with_words(call), self._traces.api
        if (
            api.arguments.total_bytes
            and {api.arguments.units, api.arguments.unit_bytes} <= call.arguments.keys()
        ):
            total = replace(call.arguments[api.arguments.unit_bytes], tree=Leaf(usual_total(api)))
            return replace(call, arguments={**call.arguments, api.arguments.total_bytes: total})
        return call

    def _from_runs(self, sites: set[Site], earlier: Learnt) -> Learnt:
        if not len(calls := self._calls_at(sites - _sites_in(earlier.steps))):
            return Learnt()
        learnt = self._learner.learn(calls, self._scope.knowing(earlier.parts))
        assert learnt is not None
        causes = (self._outline.causes.get((site.location, CONTROL)) for site in sites)
        cause = min(filter(None, causes), default="")
        return replace(learnt, fits=tuple(self._explained(fit, cause) for fit in learnt.fits))

    def _explained(self, fit: Fit, cause_of_control: str = "") -> Fit:
        causes = self._outline.causes.items()
        own = (cause for (site, name), cause in causes if site == fit.target.site and name)
        return replace(fit, cause=next(own, "") if fit.role == "argument" else cause_of_control)

    def _with_arguments(self, block: Block, matches: Mapping[int, Matches]) -> Learnt:
        completed, fits = {}, list[Fit]()
        probes = Walker("sample").visits(block, self._probes)
        for (step, around), (_, probe_rows) in zip(nested_steps(block), probes, strict=True):
            if isinstance(step, Call) and (own := matches.get(id(step))):
                loops = loops_among(around)
                scope = self._scope_of([rows for rows, _ in own], probe_rows, loops)
                events = np.concatenate([events for _, events in own])
                stated = replace(step, arguments=dict(self._borne_out(self._with_words(step), own)))
                completed[id(step)], own_fits = self._learner.arguments.learn(
                    events, scope, self._learner.fitter, stated, self._ends(step, own)
                )
                fits += map(self._explained, own_fits)

        def filled(steps: Block) -> Block:
            return tuple(
                (completed.get(id(s)) or self._never_made(s))
                if isinstance(s, Call)
                else s.with_blocks(filled)
                for s in steps
            )

        return Learnt(filled(block), tuple(fits))

    def _borne_out(self, call: Call, matches: Matches) -> Iterator[tuple[str, Formula]]:
        for name, formula in call.arguments.items():
            if (column := self._traces.arguments.get(name)) is not None and all(
                agrees_with_log(rows.evaluate(formula.expression), column.take(events)).all()
                for rows, events in matches
            ):
                yield name, formula

    def _ends(self, call: Call, matches: Matches) -> Floats | None:
        """Return where the code says that a transfer ends, in each of its rows."""
        if call.end_B is None:
            return None
        walker = Walker("multiply")
        return np.concatenate(
            [
                rows.evaluate(call.end_B.expression, {f"call.{n}": v for n, v in own.items()})
                for rows, _ in matches
                for own in [walker.arguments(call, rows)]
            ]
        )

    @cached_property
    def _probes(self) -> Arrivals:
        probes = self._scope.probes
        n_probes = len(next(iter(probes.values()), ()))
        return Arrivals.at_start(probes, n_probes, self._start.machine, self._region)

    def _scope_of(
        self, visits: Sequence[Arrivals], probes: Arrivals, loops: Sequence[Loop]
    ) -> Scope:
        """Return the place of a call as the learner of arguments needs it."""
        scope = self._scope.select(np.concatenate([rows.owners for rows in visits]))
        levels = []
        for loop in loops:
            indices = np.concatenate([rows.indices[loop.index] for rows in visits])
            scope = scope.counting(loop.index, indices.astype(np.int32))
            count = self._region.in_parameters(loop.count.expression, loops)
            levels.append(
                Level(loop.index, count if names_in(count) <= {*scope.names} else Number(1))
            )
        drawn = {name: probes.evaluate(Name(name)) for name in scope.names}
        return replace(scope, levels=tuple(levels), probes=drawn)


def _holes_in(formula: Formula) -> set[str]:
    words = (part.text for part in subexpressions(formula.expression) if isinstance(part, Word))
    return {word for word in words if word.startswith(HOLE)}


def _sites_in(block: Block) -> set[Site]:
    return set(map(Site.of, calls_in(block)))
