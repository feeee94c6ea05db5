"""The workloads that a program is run with."""

from collections.abc import Mapping, Sequence

from pimfast._columns.workloads import Cells
from pimfast._errors import InputError
from pimfast._io.checks import checked_mapping
from pimfast._io.types import StrPath, Value
from pimfast._io.units import plain_cells
from pimfast._model.axes import all_values, axis_of, count_points
from pimfast._trace.commands import mentioned

MAX_RUNS = 100_000
Point = Mapping[str, Value]
Grid = Mapping[str, Cells | StrPath | range]


def grid_points(grid: Grid | None, builds: Sequence[Sequence[str]] = ()) -> list[Point]:
    """List every combination, with the parameters of the builds changing least often."""
    given = checked_mapping("parameters", grid, '{"n": [1000, 2001]}')
    axes = [axis_of(name, values) for name, values in given.items()]
    for axis in axes:
        if len(axis) > MAX_RUNS:
            raise InputError(f"{axis.name} has {len(axis):,} values; give at most {MAX_RUNS:,}")
    if (n_runs := count_points(axes)) > MAX_RUNS:
        raise InputError(f"the grid has {n_runs:,} runs; give at most {MAX_RUNS:,}")
    in_builds = mentioned_in_builds(builds)
    values = all_values(sorted(axes, key=lambda axis: axis.name not in in_builds))
    columns = {axis.name: plain_cells(axis.shown(values[axis.name])) for axis in axes}
    return [{name: column[run] for name, column in columns.items()} for run in range(n_runs)]


def mentioned_in_builds(builds: Sequence[Sequence[str]]) -> set[str]:
    return mentioned([word for build in builds for word in build])
