"""Learning the arguments of one call."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from pimfast._api.description import ArgumentNames
from pimfast._formula.expression import Expression, Name, Word, apply
from pimfast._formula.formula import Formula, derived, exact
from pimfast._formula.rewriting import tidy
from pimfast._formula.tree import Leaf
from pimfast._io.types import Floats
from pimfast._learn.calls import Calls
from pimfast._learn.ends import EndLearner
from pimfast._learn.fits import Fit, Fitter, found
from pimfast._learn.host_state import bytes_moved
from pimfast._learn.parts import Part
from pimfast._learn.scope import Scope
from pimfast._learn.search import Finding, Wanted
from pimfast._learn.workloads import Integers
from pimfast._model.calls import usual_total
from pimfast._model.regions import Call
from pimfast._parse.traces import Column, Site, Traces

_MAX_WORDS = 8
_MAX_FIRST_CALLS = 30


def describe(site: Site) -> str:
    name = f"{site.call}.{site.kernel}" if site.kernel else site.call
    return f"{name} at {site.location}" if site.location else name


@dataclass(frozen=True)
class ArgumentLearner:
    traces: Traces
    # The sites and arguments whose value changes within some run.
    changing: frozenset[tuple[Site, str]]
    ends: EndLearner

    @classmethod
    def of(cls, traces: Traces, calls: Calls) -> "ArgumentLearner":
        order = np.argsort(calls.labels, kind="stable")
        events = calls.events[order]
        is_repeat = (np.diff(calls.labels[order]) == 0) & (np.diff(calls.rows[order]) == 0)
        changing = (
            (traces.sites[site], name)
            for name, column in traces.arguments.items()
            for changes in [is_repeat & (np.abs(np.diff(column.values[events])) > 0)]
            for site in np.unique(traces.event_sites[events[1:][changes]]).tolist()
        )
        return cls(traces, frozenset(changing), EndLearner(traces))

    def site_of(self, events: Integers) -> Site:
        return self.traces.sites[int(self.traces.event_sites[events[0]])]

    def quantities(self) -> Iterator[Floats]:
        """Yield, by event, the arguments that may follow a loop's index."""
        names = self.traces.api.arguments
        for name, column in self.traces.arguments.items():
            if name not in (
                *names.addresses,
                *self.traces.api.traits,
                names.groups,
                names.total_bytes,
            ):
                yield column.values

    def first_parts(self, calls: Calls, scope: Scope, fitter: Fitter) -> Iterator[Part]:
        """Yield the parts of the sizes that change in a loop, from the first call at each site.

        That call needs no loop index, and often shows the chunk size that the count divides by.
        """
        for label in calls.sites[:_MAX_FIRST_CALLS]:
            own = calls.select(calls.labels == label)
            for by_event in self.quantities():
                values = by_event[own.events]
                if np.isfinite(values).all() and np.diff(values)[~own.firsts[1:]].any():
                    first = Wanted(scope.select(own.present), values[own.firsts])
                    yield from fitter.finder.parts_in(first)

    def learn(
        self,
        events: Integers,
        scope: Scope,
        fitter: Fitter,
        stated: Call | None = None,
        stated_ends: Floats | None = None,
    ) -> tuple[Call, list[Fit]]:
        """Learn a call's arguments from `events`, which has the call of each row of the scope.

        `stated` has those that need no learning, and `stated_ends` the values of its `end_B`.
        """
        site = self.site_of(events)
        distinct = np.unique(events)
        logged = self._logged(site, distinct)
        arguments: dict[str, Formula] = {}
        fits: list[Fit] = []
        api, names = self.traces.api, self.traces.api.arguments
        if names.units in scope.names and logged.keys().isdisjoint(names.sizes):
            arguments[names.units] = exact(Name(names.units))
        for name, column in logged.items():
            if name == names.total_bytes and _is_product(names, logged, distinct):
                arguments[name] = _total(usual_total(api), arguments)
                continue
            if stated and name in stated.arguments:
                arguments[name] = stated.arguments[name]
                continue
            is_steady = (site, name) not in self.changing
            if is_steady and not fitter.thorough:
                continue
            values = column.values[events]
            is_length = name in (names.unit_bytes, names.single_bytes)
            target = Wanted(scope, values, site=site.location if is_length else "")
            if not (given := np.isfinite(values)).all():
                target = target.select(given)
            if _are_interchanged(api.interchangeable.get(name, ()), target, column.words):
                # `with_usual_words` replaces it, once the loops around the call are settled.
                arguments[name] = Formula(Leaf(Word(column.words[int(target.values[0])])), "fitted")
                continue
            fit = _fit(name, f"{name} of {describe(site)}", target, column.words, fitter)
            if name == names.queue and fit.formula.approximate:
                continue  # A call without a queue waits for all, which claims no overlap.
            scope = scope.knowing(fit.parts)
            arguments[name] = fit.formula
            fits.append(replace(fit, is_steady=is_steady))
        call = Call(site.call, site.location, site.kernel, arguments)
        if not fitter.thorough:
            return call, fits
        length = next((n for n in (names.unit_bytes, names.single_bytes) if n in arguments), None)
        end_B = None
        if length and stated and stated.end_B and stated_ends is not None:
            end_B = self.ends.shifted(stated.end_B, stated_ends, events, scope, length)
        end_B = end_B or (self.ends.learn(events, scope, length) if length else None)
        return replace(call, traits=self._traits(events), end_B=end_B), fits

    def _traits(self, events: Integers) -> dict[str, float]:
        api, columns, weights = (
            self.traces.api,
            self.traces.arguments,
            bytes_moved(self.traces, events),
        )
        traits = {}
        for name in api.traits:
            if name in columns and not columns[name].words:
                values = columns[name].values[events]
                if (given := np.isfinite(values)).any():
                    traits[name] = round(
                        float(np.average(values[given], weights=weights[given])), 2
                    )
        return traits

    def _logged(self, site: Site, events: Integers) -> dict[str, Column]:
        api, names = self.traces.api, self.traces.api.arguments
        columns = {
            name: column
            for name, column in self.traces.arguments.items()
            if name not in (*names.addresses, *api.traits)
            and np.isfinite(column.values[events]).any()
        }
        # The machine decides how many groups some units span, or how many units some groups have.
        if names.units in columns and names.groups in columns:
            del columns[names.units if site.call == api.calls.acquire_groups else names.groups]
        order = (names.units, names.groups, names.unit_bytes, names.total_bytes, *columns)
        return {name: columns[name] for name in order if name in columns}


def _is_product(names: ArgumentNames, logged: dict[str, Column], events: Integers) -> bool:
    if not {names.units, names.unit_bytes} <= set(logged):
        return False
    n_units, each, total = (
        logged[name].values[events] for name in (names.units, names.unit_bytes, names.total_bytes)
    )
    return bool(((n_units * each == total) | np.isnan(n_units)).all())


def _total(product: Expression, arguments: dict[str, Formula]) -> Formula:
    if errors := [factor.error or 0 for factor in arguments.values() if factor.approximate]:
        return Formula(Leaf(product), "fitted", error=max(errors))
    is_derived = all(factor.origin == "derived" for factor in arguments.values())
    return derived(product) if is_derived else exact(product)


def _fit(name: str, subject: str, target: Wanted, words: tuple[str, ...], fitter: Fitter) -> Fit:
    if words:
        return _fit_word(subject, target, words, fitter)
    namesake = target.scope.workloads.columns.get(name)
    if namesake and not namesake.words and not len(target.misses(Name(name))):
        return found("argument", subject, target, Finding(Name(name), 1))
    return fitter.fit("argument", subject, target)


def _fit_word(subject: str, target: Wanted, words: tuple[str, ...], fitter: Fitter) -> Fit:
    codes, counts = np.unique(target.values, return_counts=True)
    commonest = Word(words[int(codes[counts.argmax()])])
    if len(codes) == 1:
        return found("argument", subject, target, Finding(commonest, 1))
    wanted = np.array(words)[target.values.astype(int)]
    for name, column in target.scope.workloads.columns.items():
        if column.words and (target.scope.column(name) == wanted).all():
            return found("argument", subject, target, Finding(Name(name), 2))
    if len(codes) <= _MAX_WORDS and (finding := _choice_of_words(target, codes, words, fitter)):
        return found("argument", subject, target, finding)
    formula = Formula(Leaf(commonest), "fitted", error=float(1 - counts.max() / counts.sum()))
    return Fit("argument", subject, target, None, formula)


def _are_interchanged(alike: tuple[str, ...], target: Wanted, words: tuple[str, ...]) -> bool:
    seen = {words[int(code)] for code in np.unique(target.values)} if alike and words else set()
    return len(seen) > 1 and seen <= set(alike)


def _choice_of_words(
    target: Wanted, codes: Floats, words: tuple[str, ...], fitter: Fitter
) -> Finding | None:
    choice: Expression = Word(words[int(codes[0])])
    cost = 0
    for code in codes[1:]:
        among = target.select(target.values <= code)
        test = fitter.find(replace(among, values=(among.values == code) * 1.0, is_condition=True))
        if test is None:
            return None
        choice, cost = (
            tidy(apply("if", test.expression, Word(words[int(code)]), choice)),
            cost + test.cost,
        )
    return Finding(choice, cost)
