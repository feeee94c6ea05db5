"""A grid of workloads, and the questions that it answers."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, nullcontext
from copy import copy
from dataclasses import replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import numpy as np

from pimfast._columns.workloads import REGION, Columns, coded_columns
from pimfast._errors import InputError, suggest
from pimfast._evaluate.runner import Runner, thread_count
from pimfast._graph.graph import Node
from pimfast._io.checks import is_integer
from pimfast._io.coded import TableColumns, as_objects
from pimfast._io.extras import require
from pimfast._io.notes import Note, note, weightiest_first
from pimfast._io.progress import progress_bar
from pimfast._io.results import Result, Row
from pimfast._io.row_files import remarks, write_rows
from pimfast._io.types import Floats, Positions, StrPath
from pimfast._lower.conditions import restriction_notes
from pimfast._model.axes import Axis, AxisValues, as_axes, count_points, values_at, values_between
from pimfast._predict.lowered import LoweredModel
from pimfast._predict.regions import fill_other_regions
from pimfast._sweep import pruning
from pimfast._sweep.chunks import evaluate_chunk, search_chunk
from pimfast._sweep.cluster import Cluster, DaskClient, connected
from pimfast._sweep.objectives import Objectives
from pimfast._sweep.plan import make_plan
from pimfast._sweep.reductions import MAX_RESULT_ROWS, Candidates, Reduction
from pimfast._sweep.results import Configuration, Configurations

if TYPE_CHECKING:
    import pandas
    import xarray

Item = TypeVar("Item")

ROWS_PER_CHUNK = 2**18
# About a second of searching, which is all that is lost with a worker.
_POINTS_PER_CHUNK = 2**30


class Sweep(Result):
    """Made by `Predictor.sweep`. Each method searches the grid anew, and none builds it.

    Points that break a constraint or the model's own conditions, or that the machine cannot hold,
    are skipped. Of equal points
    the first one wins, in the order of the axes with the last changing fastest.
    """

    def __init__(
        self,
        model: LoweredModel,
        axes: Mapping[str, AxisValues],
        where: str | Sequence[str],
        minimise: str | None,
        threads: int | None,
        client: DaskClient | str | None,
        progress: bool,
    ) -> None:
        self._model, self._caveats, self._costs = model, model.caveats, model.costs
        self._runner_of = lru_cache(maxsize=16)(self._new_runner)
        # An open connection cannot be pickled, and changes no result.
        address = client if isinstance(client, str) else None
        self._recipe = model, axes, copy(where), minimise, threads, address, progress
        self._objectives = Objectives(model, where, axes)
        widths = self._costs.nest.api.arguments.widths if self._objectives.derived else ()
        self._categories = dict.fromkeys(widths, ()) | self._costs.nest.categories
        self._axes = as_axes(axes, self._categories)
        self._objectives.restrict(self._axes)
        self._own_notes = restriction_notes(self._objectives.restrictions)
        self._goal = self._costs.metric if minimise is None else minimise
        self._client, self._progress = client, progress
        self._threads = thread_count(threads)
        # Dask runs one chunk on each thread of a worker.
        self._chunk_threads = 1 if client is not None and threads is None else self._threads
        self._grid_for([self._objectives.constrained(self._goal)])

    def __reduce__(self) -> tuple[object, ...]:
        return Sweep, self._recipe

    def __len__(self) -> int:
        """The number of points, counting those that will be skipped."""
        return count_points(self._axes)

    @property
    def includes_kernel_time(self) -> bool:
        """Whether the costs hold the time of every kernel, and not just the SDK's."""
        return self._costs.includes_kernel_time

    @property
    def notes(self) -> tuple[Note, ...]:
        """Sentences on what the costs leave out."""
        return self._caveats.notes(None, self._own_notes)

    def best(self) -> Configuration:
        """Return the point with the least objective, which `predict` and `place` take as it is."""
        return self.best_per()[0]

    def top(self, count: int) -> Configurations:
        """Find the best points.

        Args:
            count: How many to keep.

        Returns:
            At most so many points, best first.
        """
        if not is_integer(count) or not 1 <= int(count) <= MAX_RESULT_ROWS:
            raise InputError(f"cannot keep the top {count!r}; keep 1 to {MAX_RESULT_ROWS:,}")
        return self._search(Reduction("top", int(count)), self._goal)

    def best_per(self, *names: str) -> Configurations:
        """Find the best point for each combination of some axes.

        Args:
            *names: The axes.

        Returns:
            A point for each combination that has any, in the order of the grid.
        """
        by_name = {axis.name: axis for axis in self._axes}
        for name in names:
            if not isinstance(name, str) or name not in by_name:
                raise InputError(f"the sweep has no axis {name!r}; {suggest(name, by_name)}")
        per = tuple(by_name[name] for name in dict.fromkeys(names))
        n_cells = _within_limit(count_points(per), "name fewer or shorter axes")
        found = self._search(Reduction("best_per_cell", n_cells, per), self._goal)
        if len(found) == n_cells:
            return found
        lacking = note("empty cells", count=n_cells - len(found), total=n_cells)
        return replace(found, notes=weightiest_first([*found.notes, lacking]))

    def pareto(self, against: str) -> Configurations:
        """Find the points that no other beats in both the objective and a second formula.

        Args:
            against: The second formula, which is minimised too.

        Returns:
            The front, with the best in the sweep's own objective first.
        """
        return self._search(Reduction("pareto_front", MAX_RESULT_ROWS), self._goal, against)

    def save(self, path: StrPath) -> None:
        """Write every point that counts, in the grid's order, without holding them in memory.

        Args:
            path: A .csv or .parquet file.
        """
        with closing(self._all_rows()) as chunks:
            metadata = remarks(self.includes_kernel_time, self.notes)
            write_rows(path, chunks, metadata, self._model.inputs)

    def to_dict(self) -> dict[str, Any]:
        """Return every point that counts, as `Configurations.to_dict` does."""
        return self._all_points().to_dict()

    def to_pandas(self) -> "pandas.DataFrame":
        """Return a data frame with a row for every point that counts."""
        require("pandas", "tables")
        return self._all_points().to_pandas()

    def to_xarray(self) -> "xarray.DataArray":
        """Return the objective over the axes that have several values; NaN where it is skipped."""
        library = require("xarray", "tables")
        _within_limit(len(self), "save it to a file, or reduce it")
        values = np.concatenate([chunk[0] for chunk in self._all_values([self._goal])])
        dimensions = [axis for axis in self._axes if len(axis) > 1]
        coordinates = {axis.name: axis.shown(axis.listed()) for axis in self._axes}
        return library.DataArray(
            values.reshape([len(axis) for axis in dimensions]),
            {name: shown if len(shown) > 1 else shown[0] for name, shown in coordinates.items()},
            [axis.name for axis in dimensions],
            name=self._goal,
            attrs=remarks(self.includes_kernel_time, self.notes),
        )

    def __repr__(self) -> str:
        lengths = ", ".join(f"{axis.name} {len(axis):,}" for axis in self._axes)
        return f"<Sweep of {len(self):,} points: {lengths}>"

    def __str__(self) -> str:
        return repr(self)

    def _rows(self) -> Iterable[Row]:
        """Show the axes. A notebook must not start a search by itself."""
        for axis in self._axes:
            first, last = axis.shown(axis.at(np.array([0, len(axis) - 1]))).tolist()
            yield {"axis": axis.name, "values": len(axis), "first": first, "last": last}

    def _summary(self) -> str:
        return f"A sweep of {len(self):,} points."

    def _new_runner(self, *nodes: Node) -> Runner:
        return self._model.runner_without_tables if nodes == (self._model.total,) else Runner(nodes)

    def _all_points(self) -> Configurations:
        _within_limit(len(self), "save it to a file, or reduce it")
        chunks = list(self._all_rows())
        columns = {n: np.concatenate([as_objects(chunk[n]) for chunk in chunks]) for n in chunks[0]}
        return Configurations(columns, self.includes_kernel_time, self.notes)

    def _grid_for(self, nodes: Sequence[Node]) -> tuple[Axis, ...]:
        """Return the axes, with stand-ins for the parameters of regions outside the sweep."""
        nest, given = self._costs.nest, {axis.name: axis for axis in self._axes}
        sample = dict.fromkeys(given, np.zeros(1))
        if REGION in given:
            sample[REGION] = given[REGION].listed()
        missing = set[str]()
        for node in nodes:
            columns = fill_other_regions(nest, coded_columns(sample, self._categories), node)
            columns.require(self._runner_of(node).program.inputs)
            missing |= columns.stand_ins
        return (*self._axes, *(Axis(name, np.zeros(1)) for name in sorted(missing)))

    def _search(self, reduction: Reduction, *formulas: str) -> Configurations:
        goal, *others = formulas
        nodes = [self._objectives.constrained(goal), *map(self._objectives.finite, others)]
        axes = self._grid_for(nodes)
        connection = nullcontext() if self._client is None else connected(self._client)
        with connection as cluster, self._reporting() as report:
            parts = self._candidates(nodes, axes, reduction, cluster, report)
            kept = reduction.joined([next(parts)], axes)
            for part in parts:
                kept = reduction.joined([kept, part], axes)
        if not len(kept):
            self._refuse_empty()
        return self._described(kept["point"], formulas)

    def _candidates(
        self,
        nodes: Sequence[Node],
        axes: Sequence[Axis],
        reduction: Reduction,
        cluster: Cluster | None,
        report: Callable[[float], None],
    ) -> Iterator[Candidates]:
        """Yield what pruning has kept, and then what a walk through the rest keeps."""
        spans = [(0, len(axis)) for axis in axes]
        if len(self) >= pruning.MIN_POINTS_TO_PRUNE:
            n_threads = cluster.n_threads if cluster else self._threads
            prune = pruning.plan_pruning(self._runner_of(*nodes), axes, reduction, n_threads).run
            [(kept, spans, *_)] = cluster.map(prune, 1) if cluster else [prune(0, report)]
            yield kept
        if axes and not spans:
            return
        rest = pruning.Subgrid(axes, spans)
        narrowed = rest.narrowed(reduction)
        plan = make_plan(nodes, rest.axes, narrowed.per, self._threads)
        work = partial(search_chunk, plan, narrowed, self._chunk_threads)
        if cluster is None:
            yield rest.in_whole(work(1, 0, report))
        else:
            n_chunks = max(cluster.n_chunks_at_once, count_points(rest.axes) // _POINTS_PER_CHUNK)
            parts = _counted(cluster.map(partial(work, n_chunks), n_chunks), n_chunks, report)
            yield from map(rest.in_whole, parts)

    def _described(self, points: Positions, formulas: Sequence[str]) -> Configurations:
        """Predict the points once more, so that their costs are those of `predict` to the bit."""
        names = self._value_names(formulas)
        nodes = [self._objectives.node(name) for name in names]
        columns = self._columns(points, nodes)
        values = dict(zip(names, self._runner_of(*nodes).run(columns, self._threads), strict=True))
        notes = self._caveats.notes(columns, self._own_notes)
        parameters = self._parameters(values_at(self._axes, points))
        rows = {name: as_objects(own) for name, own in parameters.items()} | values
        return Configurations(rows, self.includes_kernel_time, notes, tuple(names), len(self))

    def _value_names(self, formulas: Sequence[str]) -> list[str]:
        given = {axis.name for axis in self._axes}
        return list(dict.fromkeys([self._costs.metric, *(f for f in formulas if f not in given)]))

    def _parameters(self, values: Mapping[str, Floats]) -> TableColumns:
        shown = {axis.name: axis.column_of(values[axis.name]) for axis in self._axes}
        return shown | {n: v.astype(np.int64) for n, v in self._taken_width(values).items()}

    def _taken_width(self, values: Mapping[str, Floats]) -> dict[str, Floats]:
        """Return the size of the set that the model takes, if the axes give the other."""
        given = {axis.name for axis in self._axes}
        lacking = self._objectives.derived.keys() & set(self._model.parameters) - given
        sizes = self._costs.nest.machine.completed(values) if lacking else {}
        return {name: sizes[name] for name in lacking}

    def _columns(self, points: Positions, nodes: Sequence[Node] = ()) -> Columns:
        axes = self._grid_for([self._objectives.total, *nodes])
        taken = self._taken_width(values_at(self._axes, points))
        columns = coded_columns(values_at(axes, points) | taken, self._categories)
        return replace(columns, stand_ins=frozenset(axis.name for axis in axes[len(self._axes) :]))

    def _refuse_empty(self) -> NoReturn:
        points = np.unique(np.linspace(0, len(self) - 1, 257).astype(np.int64))
        reasons = self._caveats.refusals(self._columns(points))
        if all(reasons):
            raise InputError(f"no point of the sweep is left ({reasons[0]}); change the axes")
        own = "".join(f"\n{each}" for each in self._own_notes)
        raise InputError(
            "no point of the sweep meets the constraints and has a finite objective; "
            f"loosen them{own}"
        )

    def _all_rows(self) -> Generator[TableColumns, None, None]:
        names = self._value_names([self._goal])
        for chunk, values in enumerate(self._all_values([self._goal, *names])):
            first, is_skipped = chunk * ROWS_PER_CHUNK, np.isnan(values[0])
            kept = ~is_skipped if is_skipped.any() else slice(None)
            points = values_between(self._axes, first, first + len(is_skipped))
            parameters = self._parameters({name: own[kept] for name, own in points.items()})
            yield {**parameters, **dict(zip(names, values[1:, kept], strict=True))}

    def _all_values(self, formulas: Sequence[str]) -> Iterator[Floats]:
        """Yield the formulas' values chunk by chunk. The first is NaN where a point is skipped."""
        nodes = [
            self._objectives.constrained(formulas[0]),
            *map(self._objectives.node, formulas[1:]),
        ]
        program, axes = self._runner_of(*nodes).program, self._grid_for(nodes)
        work = partial(evaluate_chunk, program, axes, self._chunk_threads, ROWS_PER_CHUNK)
        n_chunks = math.ceil(len(self) / ROWS_PER_CHUNK)
        connection = nullcontext() if self._client is None else connected(self._client)
        with connection as cluster, self._reporting() as report:
            chunks = cluster.map(work, n_chunks) if cluster else map(work, range(n_chunks))
            yield from _counted(chunks, n_chunks, report)

    @contextmanager
    def _reporting(self) -> Iterator[Callable[[float], None]]:
        """Show a bar, and yield a function that takes the share of the work that is done."""
        done = 0
        with progress_bar("sweep", len(self), " points", enabled=self._progress) as advance:

            def report(share: float) -> None:
                nonlocal done
                advance(int(share * len(self)) - done)
                done = int(share * len(self))

            yield report


def _counted(
    results: Iterator[Item], n_chunks: int, report: Callable[[float], None]
) -> Iterator[Item]:
    for done, result in enumerate(results, start=1):
        yield result
        report(done / n_chunks)


def _within_limit(n_rows: int, remedy: str) -> int:
    if n_rows > MAX_RESULT_ROWS:
        raise InputError(
            f"the result would have {n_rows:,} rows, and the limit in memory is "
            f"{MAX_RESULT_ROWS:,}; {remedy}"
        )
    return n_rows
