"""The pieces of a sweep that run on their own, in this process or on a Dask worker."""

from collections.abc import Callable, Sequence

from pimfast._evaluate.runner import schedule_of
from pimfast._graph.program import Program
from pimfast._io.types import Floats
from pimfast._model.axes import Axis, count_points, values_between
from pimfast._sweep import _native
from pimfast._sweep.plan import Plan
from pimfast._sweep.reductions import MAX_RESULT_ROWS, Candidates, Reduction

# Every thread keeps a result of its own, so a large one gets fewer threads.
_MAX_ROWS_OF_ALL_THREADS = 2 * MAX_RESULT_ROWS


def search_chunk(
    plan: Plan,
    reduction: Reduction,
    threads: int,
    n_chunks: int,
    chunk: int,
    report: Callable[[float], object] | None = None,
) -> Candidates:
    schedules = [schedule_of(stage.program) if stage.program else None for stage in plan.stages]
    if reduction.kind != "pareto_front":
        threads = min(threads, _MAX_ROWS_OF_ALL_THREADS // reduction.size)
    try:
        return _native.search(
            plan, schedules, reduction.kind, reduction.size, threads, chunk, n_chunks, report
        )
    except _native.FrontTooLarge:
        raise reduction.front_too_large() from None


def evaluate_chunk(
    program: Program, axes: Sequence[Axis], threads: int, n_rows: int, chunk: int
) -> Floats:
    """Return each output for consecutive points."""
    first, stop = chunk * n_rows, min((chunk + 1) * n_rows, count_points(axes))
    values = values_between(axes, first, stop)
    columns = [values[name] for name in program.inputs]
    return schedule_of(program).run(columns, [0] * len(columns), stop - first, threads)
