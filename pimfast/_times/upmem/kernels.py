"""A launch's kernel time, from what the kernel does on its slowest DPU.

Each count, such as that of instructions, is a formula of one DPU's share and of the loop's index:

    instructions = 529 + 1799 * ceil(n / n_dpus / 256)

The time is then the longest of what the pipeline, the slowest tasklet, the DMA engine and the
busiest mutex need. Scheduled runs add what waiting for one another costs beyond that.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from pimfast._api.hardware import Hardware
from pimfast._errors import counted
from pimfast._fit.fitting import checked_samples, fit_tree, ranges_of
from pimfast._fit.samples import is_words, numbers_of
from pimfast._fit.vocabulary import Factor
from pimfast._formula.expression import Expression, Name, Number, apply, names_in
from pimfast._formula.formula import USUAL_SPREAD, Formula
from pimfast._formula.rewriting import tidy
from pimfast._formula.tree import Leaf, map_leaves, tree_names
from pimfast._io.types import Floats, Mask, NamedArrays, Positions
from pimfast._io.units import KERNEL_US
from pimfast._kernel.upmem.target import DpuTarget
from pimfast._model.behaviour import BehaviourModel
from pimfast._model.regions import Call, counts_of_steps, with_calls
from pimfast._model.walker import Arrivals, Walker
from pimfast._parse.traces import Traces
from pimfast._times.factors import (
    LARGEST_SETTING,
    LIKELY,
    PLAUSIBLE,
    RARE,
    UNLIKELY,
    Stage,
    grammar_of,
    index_factors,
    knee_shapes,
    logarithms,
    parameter_factors,
    plainest_grammar,
    steep_stage,
)
from pimfast._times.modelled import with_hardware_ratio
from pimfast._times.observed import (
    ObservedSite,
    are_proportional,
    kernel_us,
    observed_regions,
    with_regions,
)

_COUNTS = ("instructions", "tasklet_cycles", "dma_cycles", "mutex_cycles")
_TASKLETS, _BLOCK_B = "tasklets", "block_B"
# A launch's overhead is several times as long as so many cycles.
_NEGLIGIBLE_CYCLES = 10_000
_POWERS_OF_TWO = tuple(2**n for n in range(1, 12))
# Counts have hardly any noise. A formula that is off by less than this is left as plain as it is.
_NOISINESS, _GOOD_ENOUGH = 0.1, 0.015
# The launches of a run differ if some lie so far apart.
_LEAST_VARIATION = 0.03
_LAUNCHES_PER_RUN, _N_FOLDS = 7, 3
# Counts that a formula meets to within this share have their true shape, and keep it further out.
_LEAST_SPREAD, _SPREAD_PER_ERROR = 0.02, 3


@dataclass(frozen=True)
class _Launches:
    """Rows that each stand for one launch of a site, or for the mean of a run's launches."""

    # The parameters and any loop indices; the counts and the time; and the number of the run.
    columns: NamedArrays
    measured: NamedArrays
    runs: Positions

    def take(self, rows: Mask) -> "_Launches":
        columns, measured = (
            {n: c[rows] for n, c in x.items()} for x in (self.columns, self.measured)
        )
        return _Launches(columns, measured, self.runs[rows])


def with_counted_kernels(
    app: BehaviourModel,
    traces: Traces,
    target: DpuTarget,
    machine: Hardware,
    *,
    assess: bool = True,
) -> BehaviourModel:
    """Give each launch its counts and its time. `assess` adds errors, which takes longer."""
    regions = []
    for observed in observed_regions(app, traces, machine):
        fitted = {
            site.call.where: _fit_site(site, target, assess)
            for site in observed.sites
            if site.call.name == app.api.calls.launch
        }
        regions.append(with_calls(observed.region, partial(_with_kernel, fitted)))
    return with_regions(app, regions)


def _with_kernel(fitted: Mapping[str, Call], call: Call) -> Call:
    own = fitted.get(call.where, call)
    return replace(call, counts=own.counts, kernel_time=own.kernel_time)


def _fit_site(site: ObservedSite, target: DpuTarget, assess: bool) -> Call:
    # The loop's index is used if launches follow it, at least as well as their mean follows a run.
    fits = []
    for launches in filter(None, (_by_index(site), _by_run(site))):
        call = _KernelFit(site, target, launches).call()
        fits.append((_error(site, call, launches), call, launches))
        if fits[0][0] < 2 * _GOOD_ENOUGH:
            break
    _, call, launches = min(fits, key=lambda fit: fit[0])
    assert call.kernel_time
    ratios = _held_out_ratios(site, target, launches) if assess else np.zeros(0)
    error = float(np.median(np.abs(1 / ratios - 1))) if len(ratios) else None
    # The fit errs against the analysis, and the analysis against hardware.
    residuals = with_hardware_ratio(np.sort(ratios), target.measured_ratio)
    spread = USUAL_SPREAD if error is None else max(_SPREAD_PER_ERROR * error, _LEAST_SPREAD)
    time = replace(
        call.kernel_time,
        error=error,
        residuals=residuals,
        spread=round(min(spread, USUAL_SPREAD), 3),
        source=f"{counted(len(np.unique(launches.runs)), 'run')} counted on {target.name}",
    )
    return replace(call, kernel_time=time)


def _measurements(site: ObservedSite) -> dict[str, Floats]:
    logged = site.observed.traces.measurements
    counts = {name: logged[f"counted_{name}"] for name in (*_COUNTS, _TASKLETS, _BLOCK_B)}
    return {**counts, KERNEL_US: logged[KERNEL_US]}


def _by_run(site: ObservedSite) -> _Launches:
    means = {name: site.means(values) for name, values in _measurements(site).items()}
    runs = np.arange(len(site.positions))
    return _Launches(site.observed.workloads, means, runs).take(site.n_calls > 0)


def _by_index(site: ObservedSite) -> _Launches | None:
    """Return some launches of each run, if they differ and the model knows their iterations."""
    logged = _measurements(site)
    if not _launches_differ(site) or (indices := site.indices()) is None:
        return None
    chosen = [_spread_over(n_calls) for n_calls in site.n_calls]
    runs = np.repeat(np.arange(len(chosen)), [*map(len, chosen)])
    columns = {name: column[runs] for name, column in site.observed.workloads.items()}
    for loop in site.loops:
        pairs = zip(indices, chosen, strict=True)
        columns[loop.index] = np.concatenate([own[loop.index][rows] for own, rows in pairs])
    calls = np.concatenate([own[rows] for own, rows in zip(site.positions, chosen, strict=True)])
    return _Launches(columns, {name: values[calls] for name, values in logged.items()}, runs)


def _launches_differ(site: ObservedSite) -> bool:
    times_us = site.observed.traces.measurements[KERNEL_US]
    runs = (times_us[own] for own in site.positions if len(own))
    return any(np.ptp(own) > _LEAST_VARIATION * own.mean() for own in runs)


def _spread_over(n_calls: int) -> Positions:
    """Choose the first launches, the last, and some between."""
    spread = np.linspace(2, n_calls - 1, _LAUNCHES_PER_RUN - 2).round().astype(np.intp)
    return np.intersect1d([0, 1, *spread], np.arange(n_calls))


def _predicted_us(site: ObservedSite, call: Call, launches: _Launches) -> Floats:
    rows = Arrivals.at_start(launches.columns, len(launches.runs), site.observed.machine)
    return kernel_us(Walker("multiply"), replace(call, arguments={}), rows)


def _error(site: ObservedSite, call: Call, launches: _Launches) -> float:
    times_us = launches.measured[KERNEL_US]
    errors = (_predicted_us(site, call, launches) - times_us) / (times_us + times_us.max() / 1000)
    return float(np.sqrt(np.mean(errors**2)))


def _held_out_ratios(site: ObservedSite, target: DpuTarget, launches: _Launches) -> Floats:
    """Return measured over predicted time for each run, by a fit that has not seen that run."""
    runs = np.unique(launches.runs, return_inverse=True)[1]
    if runs.max() < 2:
        return np.zeros(0)
    predicted_us = np.zeros(len(runs))
    for fold in range(_N_FOLDS):
        is_held = runs % _N_FOLDS == fold
        call = _KernelFit(site, target, launches.take(~is_held)).call()
        predicted_us[is_held] = _predicted_us(site, call, launches.take(is_held))
    floor_us = _NEGLIGIBLE_CYCLES / target.frequency_mhz
    totals = (np.bincount(runs, t) + floor_us for t in (launches.measured[KERNEL_US], predicted_us))
    ratios = np.divide(*totals)
    return np.asarray(ratios[np.isfinite(ratios)])


class _KernelFit:
    def __init__(self, site: ObservedSite, target: DpuTarget, launches: _Launches) -> None:
        self._site, self._target, self._machine = site, target, site.observed.machine
        self._columns, self._measured = launches.columns, launches.measured
        self._n_runs = len(np.unique(launches.runs))
        # The mean of launches that differ may well follow the number of steps.
        self._by_index = len(launches.runs) > self._n_runs or not _launches_differ(site)
        self._shares = self._likely_shares(site.shares(self._columns))
        self._tasklets = self._simple_formula(_TASKLETS)
        widths = self._machine.api.arguments.widths
        self._parameters = [
            name
            for name in site.observed.region.parameters
            if name in self._columns and name not in widths and not is_words(self._columns[name])
        ]

    def call(self) -> Call:
        """Return the site's call with its counts and its time."""
        factors = [
            Stage([*self._plain_factors()], 0),
            Stage([*self._steeper_factors()], _GOOD_ENOUGH),
            Stage([*self._skew_factors()], _GOOD_ENOUGH),
            steep_stage(self._whole_set_factors()),
        ]
        names = [name for name in _COUNTS if self._measured[name].any() or name in _COUNTS[:2]]
        counts = {name: self._count(name, factors) for name in names}
        if self._tasklets is None:
            counts[_TASKLETS] = self._count(_TASKLETS, factors)
        return replace(self._site.call, counts=counts, kernel_time=self._time(counts))

    def _likely_shares(self, shares: Mapping[Expression, Floats]) -> dict[Expression, Floats]:
        """Drop a size over the number of DPUs, if the work follows that size itself far better."""
        work = np.log1p(self._measured["instructions"])

        def misfit(values: Floats) -> float:
            return float(np.polyfit(np.log1p(values), work, 1, full=True)[1].sum())

        whole = [share for share in shares if not self._is_shared_out(share)]
        return {
            share: values
            for share, values in shares.items()
            if share in whole
            or not any(
                names_in(other) < names_in(share) and 2 * misfit(shares[other]) < misfit(values)
                for other in whole
            )
        }

    def _count(self, name: str, stages: Sequence[Stage]) -> Formula:
        values = self._measured[name]
        samples = checked_samples(self._columns, values, (), self._machine.evaluate)
        floor = 0 if name == _TASKLETS else _NEGLIGIBLE_CYCLES
        grammar = grammar_of(stages[0].factors, len(samples), floor, _NOISINESS)
        tree = plainest_grammar(samples, grammar, stages[1:])[1]
        is_exact = np.allclose(samples.predict(tree), samples.values, rtol=1e-7, atol=0.5)
        return Formula(tree, "exact" if is_exact and self._n_runs > len(_COUNTS) else "fitted")

    def _plain_factors(self) -> Iterator[Factor]:
        """Yield those of work that is linear in a share, for each setting and iteration."""
        for place, share in enumerate(self._shares):
            price = LIKELY + 0.02 * place + (0 if self._is_shared_out(share) else 0.2)
            yield Factor(share, "share", price)
            for block, own in self._blocks(place).items():
                turn = [tidy(apply("*", block, self._tasklets))] if self._tasklets else []
                for step in (step for step in (block, *turn) if step != Number(1)):
                    yield Factor(apply("ceil", apply("/", share, step)), "share", price + own)
        for name in self._parameters:
            if not (self._is_remote(name) or self._is_size_of_a_share(name)):
                yield from parameter_factors(name, self._columns[name])
        yield from index_factors(self._site.plain_loops, self._columns)

    def _steeper_factors(self) -> Iterator[Factor]:
        """Yield those of sorting a share, or of pairing its elements."""
        for place, (share, values) in enumerate(self._shares.items()):
            yield Factor(share, "second share", RARE + 0.02 * place)
            if place < 2:
                yield Factor(apply("sqrt", share), "second share", UNLIKELY)
                yield from logarithms(share, values, "second share")

    def _skew_factors(self) -> Iterator[Factor]:
        """Yield those by which the slowest of many DPUs has more to do than one alone."""
        if self._units_vary:
            units = self._site.units
            shapes = apply("log2", units), apply("-", 1, apply("/", 1, units))
            yield from (Factor(shape, "units", RARE) for shape in shapes)

    def _whole_set_factors(self) -> Iterator[Factor]:
        """Yield those by which equal shares cost more on more DPUs, without a bound."""
        for name in filter(self._is_remote, self._parameters):
            yield from parameter_factors(name, self._columns[name], RARE)
        if self._units_vary:
            yield Factor(self._site.units, "units", RARE)

    @property
    def _units_vary(self) -> bool:
        return bool(np.ptp(self._machine.evaluate(self._site.units, self._columns)))

    def _is_shared_out(self, share: Expression) -> bool:
        dividers = {*self._machine.api.arguments.widths, *names_in(self._site.units)}
        return bool(names_in(share) & dividers)

    def _is_size_of_a_share(self, name: str) -> bool:
        is_in_share = any(name in names_in(share) for share in self._shares)
        return is_in_share and bool(self._columns[name].max() > LARGEST_SETTING)

    def _is_remote(self, name: str) -> bool:
        """Tell whether a kernel hardly sees a parameter: a total size, or a count of steps."""
        is_in_share = any(name in names_in(s) and self._is_shared_out(s) for s in self._shares)
        is_size = is_in_share and bool(self._columns[name].max() > LARGEST_SETTING)
        return is_size or (name in counts_of_steps(self._site.observed.region) and self._by_index)

    def _blocks(self, place: int) -> dict[Expression, float]:
        """Return the pieces in which tasklets may take turns at a share, each with its price."""
        blocks: dict[Expression, float] = {}
        if place == 0:
            blocks |= {Number(size): RARE for size in _POWERS_OF_TWO}
        if (block_B := self._simple_formula(_BLOCK_B)) not in (None, Number(0)):
            assert block_B
            # The share may count bytes, or elements of four or eight.
            blocks |= {tidy(apply("/", block_B, size)): PLAUSIBLE for size in (1, 4, 8)}
        return blocks | {Number(1): PLAUSIBLE}

    def _simple_formula(self, name: str) -> Expression | None:
        """Return a logged figure as a constant, a multiple of a parameter or a power of two."""
        # The smallest launches may not get to a whole block.
        work = self._measured["instructions"]
        rows = work >= (np.median(work) if name == _BLOCK_B else 0)
        values = self._measured[name][rows]
        if not np.ptp(values):
            return Number(float(values[0]))
        for key, column in numbers_of(self._columns).items():
            shapes: list[Expression] = [Name(key)]
            if column.max() < 64:
                shapes.append(apply("**", 2, Name(key)))
            for shape in shapes:
                own = self._machine.evaluate(shape, self._columns)[rows]
                if own.any() and are_proportional(own, values):
                    return tidy(apply("*", float(values.sum() / own.sum()), shape))
        return None

    def _time(self, counts: Mapping[str, Formula]) -> Formula:
        """Return the time that the counts bound, with what the schedules took beyond that."""
        own = {name: Name(f"call.{name}") for name in counts if name in _COUNTS}
        tasklets = self._tasklets or apply("max", Name(f"call.{_TASKLETS}"), 1)
        columns = {**self._columns, **{f"call.{name}": self._measured[name] for name in counts}}
        bound = reduce(partial(apply, "max"), list[Expression](own.values()))
        factors = [*self._waiting_factors(own, bound, tasklets)]
        n_tasklets = np.unique(self._measured[_TASKLETS])
        if len(n_tasklets) > 2:
            shapes = [tasklets, *knee_shapes(tasklets, n_tasklets)]
            factors += [Factor(shape, _TASKLETS, RARE) for shape in shapes]
        times_us, mhz = self._measured[KERNEL_US], self._target.frequency_mhz
        samples = checked_samples(columns, times_us, (), self._machine.evaluate)
        grammar = grammar_of(factors, len(samples), _NEGLIGIBLE_CYCLES / mhz)
        tree = map_leaves(
            fit_tree(samples, replace(grammar, max_terms=min(grammar.max_terms, 4))),
            lambda leaf: Leaf(
                apply("max", apply("/", bound, mhz), leaf.expression), leaf.n_samples
            ),
        )
        # How far it reaches is a matter of one DPU's work, and of the settings that change it.
        used = {name for formula in counts.values() for name in formula.names} | tree_names(tree)
        settings = {
            name: self._columns[name]
            for name in self._parameters
            if name in used and self._columns[name].max() <= LARGEST_SETTING
        }
        reach = {"call.instructions": (0.0, float(self._measured["instructions"].max()))}
        return Formula(tree, "modelled", ranges={**reach, **ranges_of(settings)})

    def _waiting_factors(
        self, counts: Mapping[str, Name], bound: Expression, tasklets: Expression
    ) -> Iterator[Factor]:
        """Yield cycles that grow as the bound does, so that they hold at any size."""
        instructions, slowest, *others = counts.values()
        yield Factor(bound, "cycles", LIKELY)
        yield from (Factor(count, "cycles", 0.5) for count in counts.values())
        # While the slowest tasklet does what it has more than the others, they wait for it.
        own = apply("*", self._target.tasklet_interval, instructions)
        mean = apply("/", apply("+", own, counts.get("dma_cycles", Number(0))), tasklets)
        even = reduce(partial(apply, "max"), others, apply("max", instructions, mean))
        excess = apply("max", apply("-", slowest, mean), 0)
        yield Factor(apply("+", even, excess), "cycles", 0.3)
        # A resource holds the others up the more often, the busier it is.
        for count in (slowest, *others):
            queueing = apply("/", apply("*", count, count), apply("max", bound, 1))
            yield Factor(queueing, "cycles", PLAUSIBLE)
