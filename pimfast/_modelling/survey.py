"""What a region does for many workloads at once: which formulas each meets, and its work."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from pimfast._formula.formula import Formula
from pimfast._io.types import Floats
from pimfast._model.regions import Block, Call, calls_in
from pimfast._model.walker import Arrivals, Walker

# The columns of `loads_of`.
CALLS, UNITS_SET_UP, UNITS_SERVED, BYTES, LARGEST_TRANSFER_B, LARGEST_SHARE_B = range(6)


class FormulaUse(NamedTuple):
    """A count, guard or argument, with some of the times that the workloads get to it."""

    role: Literal["count", "guard", "argument"]
    subject: str
    formula: Formula
    rows: Arrivals


def formula_uses(block: Block, start: Arrivals) -> Iterator[FormulaUse]:
    """Yield each exact formula of a block, but for arguments that follow from other arguments."""
    for step, rows in Walker("sample").visits(block, start):
        if isinstance(step, Call):
            for name, formula in step.arguments.items():
                if not formula.approximate and formula.names <= rows.names:
                    yield FormulaUse("argument", f"{name} of {step.where}", formula, rows)
        elif not step.formula.approximate:
            first = next(iter(calls_in((step,))), Call("a branch"))
            what = "the guard of" if step.role == "guard" else "the count of the loop around"
            yield FormulaUse(step.role, f"{what} {first.where}", step.formula, rows)


def loads_of(block: Block, start: Arrivals) -> Floats:
    """Estimate how much work of each kind each workload makes."""
    loads, walker = np.zeros((start.n_workloads, LARGEST_SHARE_B + 1)), Walker("sample")
    names, roles = start.machine.api.arguments, start.machine.api.calls
    for call, rows in walker.visits(block, start):
        if not isinstance(call, Call):
            continue
        sizes: dict[str, Any] = start.machine.completed(walker.arguments(call, rows))
        units = np.fmax(sizes.get(names.units, 1), 0)
        share = np.fmax(sizes.get(names.unit_bytes, 0), 0)
        is_set_up = call.name in (*roles.acquire, roles.load)
        sums = {CALLS: 1, UNITS_SET_UP if is_set_up else UNITS_SERVED: units, BYTES: units * share}
        for column, amount in sums.items():
            np.add.at(loads[:, column], rows.owners, amount * rows.weights)
        np.maximum.at(loads[:, LARGEST_TRANSFER_B], rows.owners, units * share)
        np.maximum.at(loads[:, LARGEST_SHARE_B], rows.owners, share)
    return loads
