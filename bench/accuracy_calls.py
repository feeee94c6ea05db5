"""Judging a platform by a table of timed calls."""

import numpy as np

from pimfast._io.units import LATENCY
from pimfast._model.calls import bound_factor
from tools.machines import MACHINE, columns_of


def judge(platform, table):
    """Return each row's relative error, and whether the 90 % interval holds it."""
    found = []
    for call, rows in table.groupby("call"):
        arguments = columns_of(rows.drop(columns=["call", LATENCY]))
        ratios = rows[LATENCY].to_numpy() / platform.latency_us(call, arguments)
        low, high = (
            MACHINE.evaluate(bound_factor(platform.costs[LATENCY][call], q, arguments), arguments)
            for q in (0.05, 0.95)
        )
        found += zip(abs(1 / ratios - 1), (low <= ratios) & (ratios <= high), strict=True)
    return found


def report(title, found):
    errors, inside = np.array(found).T
    print(
        f"  {title:58} median {np.median(errors):6.1%}  mean {errors.mean():6.1%}  "
        f"covered {inside.mean():6.1%}  of {len(errors)}",
        flush=True,
    )
