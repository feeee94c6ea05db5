"""Finding the calls that a model may lack: those that no run reached, or that follow results.

The null device gives no results, so a loop that ends on one has a count of no meaning there. Both
the host's code and a run with made-up results can show such a loop. The user can give its count.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pimfast._errors import InputError, listed, option
from pimfast._formula.expression import Expression, names_in
from pimfast._formula.formula import Formula
from pimfast._formula.syntax import format_expression
from pimfast._formula.tree import Leaf
from pimfast._io.notes import Note, note
from pimfast._learn.hints import CONTROL, THE_DEVICE, Outline
from pimfast._limits import MAX_EXACT_INTEGER
from pimfast._model.behaviour import BehaviourModel
from pimfast._model.regions import (
    Block,
    Call,
    Loop,
    Parameter,
    Region,
    calls_in,
    index_names,
    nested_steps,
)
from pimfast._model.sites import is_at_or_from
from pimfast._modelling.domain import Domain
from pimfast._modelling.runner import ApplicationRunner, Outcome
from pimfast._parse.logs import as_traces
from pimfast._parse.omissions import some_of
from pimfast._parse.traces import Site, Traces, sites_of_calls

_N_PROBES, _QUICK_S = 2, 0.5


@dataclass
class ResultFindings:
    # For each loop that ends on a result, the sites within it in their order.
    loops: list[list[Site]] = field(default_factory=list)
    # The other calls that a result decides, and the kernels that the program has.
    decided: list[Site] = field(default_factory=list)
    kernels: list[str] = field(default_factory=list)

    def add_loop(self, sites: Sequence[Site]) -> None:
        if sites and all(set(sites).isdisjoint(known) for known in self.loops):
            self.loops.append(list(sites))

    def read_code(self, outline: Outline) -> None:
        """Add what the host's code says."""
        decided = {site for (site, _), cause in outline.causes.items() if cause == THE_DEVICE}
        for step, _ in nested_steps(outline.steps):
            if isinstance(step, Loop) and step.count.origin != "derived":
                calls = calls_in(step.body)
                if all(outline.causes.get((call.site, CONTROL)) == THE_DEVICE for call in calls):
                    self.add_loop([Site.of(call) for call in calls])
        self.decided += [Site.of(c) for c in calls_in(outline.steps) if c.site in decided]

    def compare(self, plain: Traces, made_up: Traces) -> None:
        """Add what differs between two runs of one workload, of which one had made-up results."""
        self.kernels += [r["place"] for r in made_up.remarks if r.get("lacks") == "kernel"]
        first, second = _calls_of(plain), _calls_of(made_up)
        # Made-up results may crash a program, which says nothing of its later calls.
        is_cut = any(remark.get("lacks") == "ending" for remark in made_up.remarks)
        if first == second or (is_cut and first[: len(second)] == second):
            return
        usual, other = (Counter(site for site, _ in calls) for calls in (first, second))
        changed = [
            site
            for site in {**usual, **other}
            if other[site] > usual[site] or (other[site] < usual[site] and not is_cut)
        ]
        self.add_loop([site for site in changed if max(usual[site], other[site]) > 1])
        differing = (a[0] for a, b in zip(first, second, strict=False) if a != b)
        self.decided += changed or list(differing)[:1]


def probe_results(
    runner: ApplicationRunner, domain: Domain, outcomes: Sequence[Outcome], outline: Outline | None
) -> ResultFindings:
    """Read the host's code, and repeat a few quick runs with made-up results."""
    findings, api = ResultFindings(), domain.machine.api
    if outline and outline.is_certain:
        findings.read_code(outline)

    def merit(outcome: Outcome) -> tuple[bool, bool, float]:
        # A loop whose limit is 1 could not run on.
        values = (abs(float(outcome.point[name])) for name in domain.quantities)
        is_built = runner.build_of(outcome.point) == runner.build_of(runner.built or outcome.point)
        return is_built, (outcome.seconds or 0) < _QUICK_S, min(values, default=0)

    for outcome in sorted((o for o in outcomes if o.log), key=merit, reverse=True)[:_N_PROBES]:
        assert outcome.log
        plain = as_traces(outcome.log, api=api, measurements=())
        most_launches = {"PIMFAST_MADE_UP_RESULTS": str(3 * len(plain.call_events) + 100)}
        timeout_s = _QUICK_S + 5 * (outcome.seconds or _QUICK_S)
        if log := runner.run_aside(outcome.point, most_launches, timeout_s):
            findings.compare(plain, as_traces(log, api=api, measurements=()))
    return findings


def with_findings(
    app: BehaviourModel,
    outline: Outline | None,
    findings: ResultFindings | None,
    iterations: Mapping[str, Expression],
) -> BehaviourModel:
    """Add the notes on what a model may lack. `findings` are None if the kernels really ran."""
    assert app.evidence
    made = {Site.of(c) for region in app.regions.values() for c in calls_in(region.all_steps)}
    unreached = list(_unreached(made, outline, findings))
    loops = [[s for s in sites if s in made] for sites in (findings.loops if findings else ())]
    counts = _counts_of(list(filter(None, loops)), iterations)
    if findings is None:
        named = [note("unreached on device", some_of(unreached))] if unreached else []
        return replace(app, notes=(*app.notes, *named))
    doubts, facts = list[Note](), list[Note]()
    for sites, count in counts:
        place = _where(sites[0])
        if count is None:
            doubts.append(note("loop on results", place, iterations=option("iterations")))
            continue
        regions = {name: _with_count(r, sites, count) for name, r in app.regions.items()}
        app = replace(app, regions=regions)
        facts.append(note("given count", place, formula=format_expression(count)))
    in_loops = {site for sites, _ in counts for site in sites}
    # Whether a program tidies up after a check of its results is no matter.
    working = {site for site in made - in_loops if site.call not in app.api.calls.release}
    if decided := [site for site in findings.decided if site in working]:
        doubts.append(note("follows results", some_of(map(_where, decided))))
    if unreached:
        doubts.append(note("unreached calls", some_of(unreached)))
    assert app.evidence
    evidence = replace(
        app.evidence,
        confirmed=app.confirmed and not doubts,
        derived=app.derived and not (doubts or counts),
    )
    return replace(app, notes=(*doubts, *app.notes, *facts), evidence=evidence)


def _where(site: Site) -> str:
    return f"{Call(site.call, kernel=site.kernel).label} at {site.location}"


def _calls_of(traces: Traces) -> list[tuple[Site, tuple[float, ...]]]:
    """List each call's site with its sizes."""
    names = traces.api.arguments
    columns = [
        np.nan_to_num(traces.arguments[name].values)[traces.call_events].tolist()
        if name in traces.arguments
        else [0] * len(traces.call_events)
        for name in (*names.sizes, *names.amounts)
    ]
    sites = (traces.sites[number] for number in sites_of_calls(traces))
    return list(zip(sites, zip(*columns, strict=True), strict=True))


def _unreached(
    made: Collection[Site], outline: Outline | None, findings: ResultFindings | None
) -> Iterator[str]:
    """Yield the calls of the host's code that a model lacks, or else the kernels that it lacks."""
    if outline and outline.is_certain:
        locations = {site.location for site in made}
        yield from (_where(Site.of(c)) for c in calls_in(outline.steps) if c.site not in locations)
        return
    launched = {site.kernel.partition("<")[0] for site in made}
    for kernel in findings.kernels if findings else ():
        if kernel.partition("<")[0] not in launched:
            yield f"the kernel {kernel}"


def _counts_of(
    loops: Sequence[list[Site]], iterations: Mapping[str, Expression]
) -> list[tuple[list[Site], Expression | None]]:
    """Pair each loop with its count, which is given for a line within it or for all loops."""

    def is_meant(line: str, sites: list[Site]) -> bool:
        return not line or any(is_at_or_from(site.location, line) for site in sites)

    for line in iterations:
        if not any(is_meant(line, sites) for sites in loops):
            known = [_where(sites[0]) for sites in loops]
            raise InputError(
                f"{option('iterations')}: no loop{line and f' around {line}'} was seen to end on a "
                "result that the null device lacks; "
                + (f"name the line of {listed(known)}" if known else "leave it out")
            )
    ordered = sorted(iterations, key=len, reverse=True)
    return [
        (sites, next((iterations[line] for line in ordered if is_meant(line, sites)), None))
        for sites in loops
    ]


def _with_count(region: Region, sites: Collection[Site], count: Expression) -> Region:
    """Repeat the steps that hold some sites so often. The count's new names become parameters."""
    taken = {step.index for step, _ in nested_steps(region.all_steps) if isinstance(step, Loop)}
    index = next(
        n for n in index_names() if n not in {*taken, *region.parameters, *names_in(count)}
    )
    formula = Formula(Leaf(count))

    def changed(block: Block) -> Block:
        holding = [n for n, step in enumerate(block) if _holds_any((step,), sites)]
        if not holding:
            return block
        start, stop = holding[0], holding[-1] + 1
        only = block[start] if len(holding) == 1 else None
        if isinstance(only, Loop) and is_the_loop(only):
            only = replace(only, count=formula)
        elif only is not None and not isinstance(only, Call):
            only = only.with_blocks(changed)
        else:
            only = Loop(index, formula, block[start:stop])
        return (*block[:start], only, *block[stop:])

    def is_the_loop(loop: Loop) -> bool:
        """Tell the loop on results from one around it."""
        if not all(Site.of(call) in sites for call in calls_in(loop.body)):
            return False
        return not (len(loop.body) == 1 and isinstance(loop.body[0], Loop))

    new = sorted(names_in(count) - region.parameters.keys() - region.definitions.keys())
    parameters = dict.fromkeys(new, Parameter(low=0, high=MAX_EXACT_INTEGER))
    return replace(
        region,
        parameters={**region.parameters, **parameters},
        before=changed(region.before),
        repeated=changed(region.repeated),
        after=changed(region.after),
    )


def _holds_any(block: Block, sites: Collection[Site]) -> bool:
    return any(Site.of(call) in sites for call in calls_in(block))
