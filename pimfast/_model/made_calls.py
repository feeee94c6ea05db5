"""The calls that one workload makes: listed one by one, or counted."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pimfast._api.hardware import Hardware
from pimfast._errors import InputError
from pimfast._io.types import Floats, NamedArrays, Value
from pimfast._io.units import plain_cells
from pimfast._limits import MAX_LISTED_STEPS, MAX_TALLIED_ITERATIONS
from pimfast._model.calls import call_arguments
from pimfast._model.regions import Block, Call, Region
from pimfast._model.walker import Arrivals, Walker


class MadeCall(NamedTuple):
    call: Call
    # What the tracer would log: the call's own arguments, and both sizes of its set.
    arguments: Mapping[str, Value]


class CallCounts(NamedTuple):
    """The calls of one place: a row of completed arguments for each, and how often it is made."""

    call: Call
    arguments: NamedArrays
    counts: Floats
    # The time of each row's kernel, or 0 if the model has none.
    kernel_us: Floats


def unroll(
    region: Region, workload: Mapping[str, Value], machine: Hardware, block: Block | None = None
) -> Iterator[MadeCall]:
    """Yield the calls of one repetition of a region, or of one of its blocks, in order."""
    walker, start = Walker("expand", MAX_LISTED_STEPS), _start(region, workload, machine)
    for batch in walker.calls_in_order(region.body if block is None else block, start):
        if walker.gave_up.any():
            break
        made: dict[int, MadeCall] = {}
        for call, rows, positions in batch:
            columns = logged_arguments(walker, call, rows)
            cells = zip(positions.tolist(), *map(plain_cells, columns.values()), strict=True)
            made |= {n: MadeCall(call, dict(zip(columns, row, strict=True))) for n, *row in cells}
        yield from map(made.__getitem__, range(len(made)))
    if walker.gave_up.any():
        raise too_many_to_list()


def logged_arguments(walker: Walker, call: Call, rows: Arrivals) -> dict[str, NDArray[Any]]:
    """Return what the tracer would log: the call's own arguments, and both sizes of its set."""
    columns, machine = walker.arguments(call, rows), rows.machine
    widths = {name: columns[name] for name in machine.api.arguments.widths if name in columns}
    return columns | machine.completed(widths)


def too_many_to_list() -> InputError:
    return InputError(
        f"this workload has more than {MAX_LISTED_STEPS:,} loop iterations, too many to "
        "list one by one; ask for its totals instead"
    )


def tally(
    region: Region, block: Block, workload: Mapping[str, Value], machine: Hardware
) -> Iterator[CallCounts]:
    """Count the calls of a block as predictions do, without listing equal ones one by one."""
    walker, start = Walker("multiply", MAX_TALLIED_ITERATIONS), _start(region, workload, machine)
    for call, rows in walker.visits(block, start):
        if isinstance(call, Call):
            logged = walker.arguments(call, rows)
            known = call_arguments(machine.api, region, start.workloads, logged, machine.evaluate)
            known |= {
                name: np.array(value) for name, value in call.traits.items() if name not in known
            }
            columns = {name: np.broadcast_to(values, len(rows)) for name, values in known.items()}
            yield CallCounts(call, columns, rows.weights, walker.kernel_us(call, rows))
    if walker.gave_up.any():
        raise InputError(
            f"loops that use their index run more than {MAX_TALLIED_ITERATIONS:,} times in this "
            "workload, or their count is undefined; time a smaller one"
        )


def _start(region: Region, workload: Mapping[str, Value], machine: Hardware) -> Arrivals:
    batch = {name: np.array([value]) for name, value in workload.items()}
    return Arrivals.at_start(batch, 1, machine, region)
