"""What a placement rests on, where it extrapolates, and whether it holds on other machines."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from pimfast._columns.workloads import Columns
from pimfast._errors import InputError, listed, warn
from pimfast._evaluate.runner import Runner
from pimfast._graph.graph import Node
from pimfast._io.notes import HOST_TIME, KERNEL_TIME, Note, note
from pimfast._io.types import Mask
from pimfast._lower.paths import total
from pimfast._model.loading import bundled_platform, bundled_platforms
from pimfast._model.platform import Platform
from pimfast._place.decision_program import OPERATIONS, DecisionProgram
from pimfast._place.problem import Problem
from pimfast._place.repetition import MAX_EVOLVING_OPERATIONS
from pimfast._predict.breakdown import break_down
from pimfast._predict.caveats import extrapolation_notes, host_decides_note, model_notes

# A check on less than this share of a workload's time is no check of that workload.
_LEAST_REACH = 0.01


def check_kernel_time(problem: Problem, columns: Columns | None = None) -> None:
    """Refuse a kernel time that is undefined for these operations, and warn of a missing one."""
    if columns and lacks_kernel_time(problem, columns).any():
        raise InputError(
            "the kernel time is negative or undefined for this workload; correct its formula, "
            "or add measurements of this category"
        )
    if not problem.costs.includes_kernel_time:
        is_timed = problem.api.has_streams
        remedy = "make the model on the device" if is_timed else "give `model` --kernel-time"
        warn(
            f"kernel time is missing and counts as zero, so {problem.device} looks better than "
            f"it is; give kernel a formula or measurements, or {remedy}"
        )


def lacks_kernel_time(problem: Problem, columns: Columns) -> Mask:
    """Tell for each operation whether a kernel's formula is negative or undefined."""
    terms = ((call.context.path, problem.costs.of_kernel(call)) for call in problem.nest.body)
    runner = problem.runner("kernels", lambda: [total(problem.graph, terms)])
    return np.asarray(np.isnan(runner.run(columns)[0]))


def placement_notes(
    problem: Problem, columns: Columns, ways: Iterable[str], others: Iterable[Note] = ()
) -> tuple[Note, ...]:
    """Return all notes on these operations, given the ways to use the CPU that count."""
    regions = [context.region for context in problem.nest.regions.values()]
    origins = {formula.origin for region in regions for formula in region.cpu_times.values()}
    notes = [note("CPU time", origins=", ".join(sorted(origins))), *problem.goal.notes(), *others]
    if not problem.nest.has_host_times:
        notes.append(note("without host time"))
    if problem.costs.allocated:
        notes.append(note("allocated"))
    for way in ways:
        notes += _cpu_doubts(problem, way, columns)
    return problem.model.caveats.notes(columns, notes)


def _cpu_doubts(problem: Problem, way: str, columns: Columns) -> Iterator[Note]:
    graph = problem.graph
    for context in problem.nest.regions.values():
        if not (time := context.region.cpu_times.get(way)):
            continue
        if time.origin == "measured":
            yield from model_notes(problem.nest, f"CPU {way}")
        for beyond, *amounts in problem.costs.beyond_ranges(
            "the CPU time", time, context.scope, graph.one
        ):
            runner = Runner([total(graph, [(context.path, amount)]) for amount in amounts])
            if columns.arrays.keys() >= set(runner.program.inputs):
                is_beyond, doubt = runner.run(columns)
                if is_beyond.any():
                    yield from extrapolation_notes({beyond: float(np.nan_to_num(doubt).max())})


def undetermined_state(problem: Problem, columns: Columns) -> list[str]:
    """Return the state that the traces leave open after some of these operations."""
    following = problem.state_after(assuming=False)
    if not following:
        return []
    after = Runner(list(following.values())).run(columns)
    return [name for name, values in zip(following, after, strict=True) if np.isnan(values).any()]


def repetition_notes(problem: Problem, columns: Columns, operations: int) -> Iterator[Note]:
    """Say what is assumed of the state while one operation is made again and again."""
    if operations == 1 or not problem.following:
        return
    names, step = list(problem.following), Runner(list(problem.following.values()))
    after = step.run(columns).reshape(len(names), -1)
    second = columns.extended(dict(zip(names, after, strict=True)))
    for name in undetermined_state(problem, columns) + undetermined_state(problem, second):
        assumed = "the costlier value is assumed" if name in problem.state.flags else "it stays"
        yield note("undetermined state", f"{name} after an operation", assumed=assumed)
    still_changes = (step.run(second).reshape(after.shape) != after).any()
    if operations > MAX_EVOLVING_OPERATIONS and still_changes:
        limit = f"{MAX_EVOLVING_OPERATIONS:,} operations"
        yield note("approximate", f"state that still changes is held after {limit}")


def hand_back_notes(problem: Problem) -> list[Note]:
    """Say what it costs to switch to the CPU, if the device keeps data."""
    if not problem.state.cold:
        return []
    if problem.state.host_operation is None:
        return [note("no read-back")]
    name, code = problem.state.host_operation
    return [note("hand-back", f"{name}={problem.categories[name][code]}")]


def flipping_platforms(
    problem: Problem, operations: int, row: Columns, pim_wins: bool
) -> tuple[str, ...] | None:
    """Return the bundled platforms on which the other side wins, or None for the user's own."""
    others = problem.kept("other platforms", partial(_other_platforms, problem.costs.platform))
    if not others:
        return None

    def wins_on_each() -> list[Node]:
        # PIM may choose another configuration on each.
        problems = (problem.on(bundled_platform(name)) for name in others)
        return [DecisionProgram(own, operations, given, "winner only").pim_wins for own in problems]

    # With the count as an input, one program serves for every count but 1, which is far simpler.
    given = {OPERATIONS} - problem.categories.keys() if operations > 1 else set()
    runner = problem.runner(("wins elsewhere", 0 if given else operations), wins_on_each)
    wins = runner.run(row.extended(dict.fromkeys(given, np.array([float(operations)])))).ravel()
    return tuple(name for name, own in zip(others, wins, strict=True) if bool(own) != pim_wins)


def _other_platforms(own: Platform) -> list[str]:
    names = bundled_platforms(own.api.name)
    is_bundled = own.name in names and own == bundled_platform(own.name)
    return [name for name in names if name != own.name] if is_bundled else []


def machines_note(flips_on: Sequence[str], pim_wins: bool, device: str) -> Note:
    winner, loser = (device, "The CPU") if pim_wins else ("The CPU", device)
    if flips_on:
        return note("depends on the machine", listed(flips_on), side=loser)
    return note("every machine", side=winner)


def host_time_notes(problem: Problem, row: Columns, operations: int, lead_us: float) -> list[Note]:
    """Say if the CPU's lead is less than what the device's side spends in its host code."""
    if not problem.nest.has_host_times:
        return []
    gaps_us: dict[str, float] = defaultdict(float)
    for call in break_down(problem.model, row).calls:
        gaps_us[call.site] += call.critical_host_cost * operations
    host_us = sum(gaps_us.values())
    return [host_decides_note(problem.device, host_us, gaps_us)] if host_us > lead_us > 0 else []


def checked_notes(problem: Problem, row: Columns, ways: Sequence[str]) -> list[Note]:
    """Say which times of an answer were checked on this very workload, when the model was made."""
    evidence, given = problem.nest.app.evidence, row.row(0)
    kernels = {p.call.kernel_time.origin for p in problem.nest.launches if p.call.kernel_time}
    regions = [context.region for context in problem.nest.regions.values()]
    own_ways = [
        w
        for w in ways
        if all(r.cpu_times[w].origin == "measured" for r in regions if w in r.cpu_times)
    ]
    places = {
        HOST_TIME,
        *(f"CPU {way}" for way in own_ways),
        *([] if "given" in kernels else [KERNEL_TIME]),
    }
    parts = []
    for check in evidence.time_checks if evidence else ():
        # The CPU's time is the same for every configuration.
        is_cpu = check.place not in (HOST_TIME, KERNEL_TIME)
        names = check.asked.keys() & (check.workload.keys() if is_cpu else check.asked.keys())
        is_here = check.asked and all(given.get(n, check.asked[n]) == check.asked[n] for n in names)
        was_run = is_cpu and check.workload.items() <= check.asked.items()
        has_held = was_run or (check.passed and check.reach >= _LEAST_REACH)
        if is_here and check.place in places and has_held:
            part = f" on {check.reach:.0%} of the work" if check.reach < 0.95 else ""
            parts.append(
                f"{check.place} was run"
                if was_run
                else f"{check.place} was within {abs(check.error):.0%}{part}"
            )
    return [note("checked answer", listed(parts))] if parts else []
