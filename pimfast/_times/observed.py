"""What some runs measured at the calls of a behaviour model, laid out for a fit."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pimfast._api.hardware import Hardware
from pimfast._fit.samples import is_words, numbers_of
from pimfast._formula.expression import (
    Apply,
    Expression,
    Name,
    Number,
    apply,
    names_in,
    subexpressions,
    substitute,
)
from pimfast._formula.rewriting import tidy
from pimfast._formula.tree import Leaf
from pimfast._io.types import Floats, NamedArrays, Positions
from pimfast._model.behaviour import BehaviourModel
from pimfast._model.regions import (
    Call,
    Control,
    Loop,
    Region,
    Step,
    loops_among,
    nested_steps,
    only_calls,
)
from pimfast._model.sites import same_site
from pimfast._model.walker import Arrivals, Walker
from pimfast._parse.spelling import spelt_as_in
from pimfast._parse.traces import Run, Traces, sites_of_calls
from pimfast._times.factors import LARGEST_SETTING

_MOST_ITERATIONS = 2_000_000
_MOST_SHARES = 8

# A time of a call in each of some rows.
CallTime = Callable[[Walker, Call, Arrivals], Floats]


@dataclass(frozen=True, eq=False)
class ObservedRegion:
    """The runs of one region, and the traces that hold them."""

    region: Region
    runs: Sequence[Run]
    traces: Traces
    machine: Hardware

    @cached_property
    def workloads(self) -> dict[str, NDArray[Any]]:
        """A column for each parameter and each size of the set that all runs have."""
        scopes = [self.region.defined(run.workload, self.machine) for run in self.runs]
        names = {*self.region.parameters, *self.machine.api.arguments.widths}.intersection(*scopes)
        columns = {name: np.array([scope[name] for scope in scopes]) for name in sorted(names)}
        return {n: c if is_words(c) else c.astype(np.float64) for n, c in columns.items()}

    @cached_property
    def sites(self) -> list["ObservedSite"]:
        """Each site of the model's that a run reached."""
        numbers, found = sites_of_calls(self.traces), []
        places = defaultdict(list)
        for step, around in nested_steps(self.region.body):
            if isinstance(step, Call):
                places[step.name, step.kernel, step.site].append((step, around))
        for (name, kernel, location), own in places.items():
            is_here = np.array(
                [
                    (site.call, site.kernel) == (name, kernel)
                    and same_site(site.location, location)
                    for site in self.traces.sites
                ]
            )
            calls = [
                r.start + np.flatnonzero(is_here[numbers[r.start : r.stop]]) for r in self.runs
            ]
            if any(map(len, calls)):
                call, around = own[0]
                loops = loops_among(around)
                found.append(ObservedSite(self, call, loops if len(own) == 1 else (), calls))
        return found

    def start(self) -> Arrivals:
        others = {n: e for n, e in self.region.definitions.items() if n not in self.workloads}
        region = replace(self.region, definitions=others)
        return Arrivals.at_start(self.workloads, len(self.runs), self.machine, region)

    def written_out(self, expression: Expression, loops: Sequence[Loop]) -> Expression:
        """Return a formula over the columns and the indices of loops alone."""
        return self.region.in_parameters(expression, loops, keeping=self.workloads)

    def predicted(self, time_of: CallTime) -> Floats:
        """Return the model's total of a time for each run, over the calls that the run made."""
        n_runs = len(self.runs)
        sums: dict[str, Floats] = defaultdict(lambda: np.zeros((2, n_runs)))
        walker = Walker("multiply", np.full(n_runs, _MOST_ITERATIONS))
        for call, rows in walker.visits(self.region.body, self.start()):
            if isinstance(call, Call):
                amounts = rows.weights * time_of(walker, call, rows), rows.weights
                sums[call.where] += [np.bincount(rows.owners, each, n_runs) for each in amounts]
        totals = np.zeros(n_runs)
        for site in self.sites:
            time_us, n_calls = sums[site.call.where]
            totals += time_us / np.maximum(n_calls, 1e-300) * site.n_calls
        return totals


@dataclass(frozen=True, eq=False)
class ObservedSite:
    """The calls that runs made at one site."""

    observed: ObservedRegion
    call: Call
    # The loops around it. A site that stands in the model several times is taken to have none.
    loops: tuple[Loop, ...]
    # For each run, the positions of its calls in the traces.
    positions: Sequence[Positions]

    @property
    def n_calls(self) -> Positions:
        return np.array([len(own) for own in self.positions])

    @cached_property
    def plain_loops(self) -> list[Loop]:
        """The loops around it, with the definitions in their counts written out."""
        counts = (
            self.observed.written_out(loop.count.expression, self.loops) for loop in self.loops
        )
        return [
            replace(loop, count=replace(loop.count, tree=Leaf(count)))
            for loop, count in zip(self.loops, counts, strict=True)
        ]

    def means(self, values: Floats) -> Floats:
        """Return each run's mean of a measurement, or NaN for a run that has none here."""
        return np.array([values[own].mean() if len(own) else np.nan for own in self.positions])

    def indices(self) -> list[dict[str, Floats]] | None:
        """Return the loop indices of each run's calls, if the model makes just those calls."""
        start = self.observed.start()
        walker = Walker("expand", np.full(len(start), _MOST_ITERATIONS))
        block = only_calls(self.observed.region.body, lambda call: call is self.call)
        visits = [rows for step, rows in walker.visits(block, start) if step is self.call]
        if not visits or not self.loops or walker.gave_up.any():
            return None
        owners = np.concatenate([rows.owners for rows in visits])
        n_made = np.bincount(owners, minlength=len(start))
        # A run may repeat its work, as the model does once.
        if np.where(n_made, self.n_calls % np.maximum(n_made, 1), self.n_calls).any():
            return None
        columns = {
            loop.index: np.concatenate([rows.indices[loop.index] for rows in visits]).astype(float)
            for loop in self.loops
        }
        return [
            {name: np.resize(column[owners == run], n) for name, column in columns.items()}
            for run, n in enumerate(self.n_calls)
        ]

    @property
    def units(self) -> Expression:
        """The number of units that the call goes to."""
        name = self.observed.machine.api.arguments.units
        own = self.call.arguments.get(name)
        if own and not own.approximate:
            units = self.observed.written_out(own.expression, self.loops)
            if names_in(units) <= self.observed.workloads.keys():
                return units
        return Name(name) if name in self.observed.workloads else Number(1)

    def shares(self, columns: NamedArrays) -> dict[Expression, Floats]:
        """Return the amounts that one unit gets, with their values. No two are proportional."""
        machine, found = self.observed.machine, dict[Expression, Floats]()
        n_rows = len(next(iter(columns.values()), ()))
        for share in dict.fromkeys(self._share_candidates(columns)):
            if names_in(share) <= columns.keys() and len(found) < _MOST_SHARES:
                values = np.broadcast_to(machine.evaluate(share, columns), n_rows)
                is_size = np.isfinite(values).all() and values.min() >= 0 and np.ptp(values)
                if is_size and not any(are_proportional(values, v) for v in found.values()):
                    found[share] = values
        return found

    def _share_candidates(self, columns: NamedArrays) -> Iterator[Expression]:
        """Yield the transfers' sizes that are shared out, plain quotients, and other sizes."""
        region, api = self.observed.region, self.observed.machine.api
        sizes = [self._size_of(*place) for place in nested_steps(region.all_steps)]
        dividers = {*api.arguments.widths, *names_in(self.units)}
        known = [size for size in sizes if size]
        shared = [size for size in known if names_in(size) & dividers]
        yield from shared
        for part in (part for size in shared for part in subexpressions(size)):
            if isinstance(part, Apply) and part.operator in ("ceil", "//", "align_up"):
                yield from [part] if names_in(part) & dividers else []
        # Each unit may get all data and work on its own part, which no transfer shows.
        for name in sorted(region.parameters.keys() & numbers_of(columns).keys() - dividers):
            is_size = columns[name].max() > LARGEST_SETTING or not shared
            if is_size and names_in(self.units):
                yield apply("ceil", apply("/", Name(name), self.units))
        yield from (size for size in known if size not in shared)

    def _size_of(self, step: Step, around: tuple[Control, ...]) -> Expression | None:
        """Return what a call gives one unit: in the first iteration, if its loop is another."""
        if not isinstance(step, Call):
            return None
        names = self.observed.machine.api.arguments
        loops = loops_among(around)
        foreign = (loop for loop in loops if not any(loop is own for own in self.loops))
        known: dict[str, Expression] = {loop.index: Number(0) for loop in foreign}
        for name, formula in step.arguments.items():
            if not formula.approximate:
                plain = self.observed.written_out(formula.expression, loops)
                known[f"call.{name}"] = substitute(plain, known)
        size = known.get(f"call.{names.unit_bytes}") or known.get(f"call.{names.single_bytes}")
        return size and tidy(size)


def are_proportional(first: Floats, second: Floats) -> bool:
    return bool(np.allclose(first * second.sum(), second * first.sum(), rtol=1e-9, atol=0))


def observed_regions(
    app: BehaviourModel, traces: Traces, machine: Hardware
) -> list[ObservedRegion]:
    """Return each region of a model that the traces have runs of."""
    traces, runs = spelt_as_in(app, traces), defaultdict(list)
    # `pimfast trace --name` may have renamed a program's only region.
    is_renamed = len(app.regions) == len({run.name for run in traces.runs}) == 1
    for run in traces.runs:
        runs[next(iter(app.regions)) if is_renamed else run.name].append(run)
    return [
        ObservedRegion(region, runs[name], traces, machine)
        for name, region in app.regions.items()
        if runs[name]
    ]


def with_regions(app: BehaviourModel, regions: Iterable[Region]) -> BehaviourModel:
    return replace(app, regions={**app.regions, **{region.name: region for region in regions}})


def kernel_us(walker: Walker, call: Call, rows: Arrivals) -> Floats:
    return walker.kernel_us(call, rows)


def host_us(walker: Walker, call: Call, rows: Arrivals) -> Floats:
    times = (rows.evaluate(formula.expression) for formula in call.host_times.values())
    return np.asarray(sum(times, np.zeros(len(rows))))


def measured_totals(observed: ObservedRegion, values: Floats) -> Floats:
    """Return each run's total of a measurement."""
    return np.array([np.nansum(values[run.start : run.stop]) for run in observed.runs])
