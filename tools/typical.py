"""The default platform: one physical shape for each call, fitted to all machines together.

Each machine gets two factors of its own, for fixed costs and for bytes, so that the shape does not
follow from which machine happened to time which sizes. The typical machine has factors of 1.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.optimize import least_squares
from scipy.stats import t as student

from pimfast._api.upmem.machine import UPMEM
from pimfast._calibrate.platforms import borrowed
from pimfast._formula.expression import (
    Apply,
    Expression,
    Name,
    Number,
    added_terms,
    apply,
    names_in,
    substitute,
    sum_of,
    with_coefficient,
)
from pimfast._formula.formula import Formula
from pimfast._formula.tree import CategorySplit, Leaf, ThresholdSplit, Tree
from pimfast._io.types import Floats
from pimfast._io.units import LATENCY
from pimfast._model.calls import numeric_cost
from tools.machines import (
    ALLOC,
    BROADCAST,
    FREE,
    LAUNCH,
    LOAD,
    MACHINE,
    READ,
    SIZES,
    WRITE,
    columns_of,
)

Machines = Mapping[str, pd.DataFrame]

# A call wakes a thread for each rank.
_FIXED = ["1", "n_ranks - 1"]

# A thread serves two lines of eight DPUs, and a line costs the same for one DPU as for all.
_FIRST_THREAD = "dpu_payload_B * clamp(n_dpus, 8, 16)"
# A rank's other threads wait for the host's memory, unless they all read one buffer. Szewczyk's
# broadcasts pull ahead of his pushes from 256 KiB on, when the buffers of a rank leave the cache.
_OTHER_THREADS = (
    "(min(dpu_payload_B, 262144) if shared_buffer else dpu_payload_B)"
    " * (clamp(n_dpus, 16, 64) - 16)"
)
# Ranks on different memory channels work side by side.
_OTHER_RANKS = [
    "dpu_payload_B * (clamp(n_dpus, 64, 512) - 64)",
    "dpu_payload_B * max(n_dpus - 512, 0)",
]
# WRAM is reached through each rank's control interface: line by line, or at once in a broadcast.
_WRAM = ["dpu_payload_B * clamp(n_dpus, 8, 64)", "dpu_payload_B * (n_ranks - 1)"]

_PAGE_FAULTS = "first_touch * dpu_payload_B * n_dpus"

_USUAL_RESIDUAL = 0.2
_MACHINE_SPREAD = 0.5

_TRANSFERS = (WRITE, READ, BROADCAST)
_LEVELS = np.linspace(0, 1, 41).clip(0.005, 0.995)


def typical_costs(machines: Machines) -> dict[str, Formula]:
    """Fit every call. Its residuals are those of each machine under a fit to the others."""
    trees = typical_trees(machines)
    held_out = pd.concat(
        rows.assign(machine=name, error=np.log(rows[LATENCY] / predicted(others[call], rows)))
        for name, table in machines.items()
        for others in [typical_trees({other: t for other, t in machines.items() if other != name})]
        for call, rows in table.groupby("call")
        if call in others
    )
    # Where no other machine has timed a call's memory, there is no prediction to judge.
    held_out = held_out[np.isfinite(held_out.error)]
    costs = {call: _assessed(call, tree, held_out, machines) for call, tree in trees.items()}
    calls = pd.concat(machines.values())
    for copy in ("dpu_copy_to", "dpu_copy_from"):
        # A copy is a push to one DPU, and far less is known of those than of pushes at large.
        push = UPMEM.priced_like[copy]
        sizes_B = calls[(calls.call == push) & (calls.n_dpus == 1)].dpu_payload_B
        if len(sizes_B):
            ranges = {
                "dpu_payload_B": (costs[push].ranges["dpu_payload_B"][0], float(sizes_B.max()))
            }
            costs[copy] = replace(borrowed(costs[push], push), ranges=ranges)
    return costs


def typical_trees(machines: Machines) -> dict[str, Tree]:
    """Return a tree for each call that some machine has timed."""

    def fit(
        calls: Sequence[str], memory: str, terms: Sequence[str | Expression]
    ) -> list[Expression]:
        tables = [
            _as_one_line(t[t.call.isin(calls) & (t.memory == memory)]) for t in machines.values()
        ]
        return _pooled(tables, terms)

    # A broadcast to MRAM is a push with equal pointers, which it must set up first.
    threads = [_FIRST_THREAD, _OTHER_THREADS, *_OTHER_RANKS]
    terms = fit([WRITE, BROADCAST], "MRAM", [*_FIXED, "is_broadcast", *threads])
    extra = [term for term in terms if "is_broadcast" in names_in(term)]
    terms = [term for term in terms if term not in extra]
    own, shared = (Leaf(_given(sum_of(terms), shared=flag)) for flag in (False, True))
    # Reads go through the same lines and threads, and no set times large ones on part of a rank.
    one_rank = [_given(term, shared=False) for term in terms if _is_of_first_rank(term)]
    terms = fit([READ], "MRAM", [*_FIXED, sum_of(one_rank), *_OTHER_RANKS, _PAGE_FAULTS])
    read = sum_of([part for term in terms for part in _multiplied_out(term)])
    variables = sum_of(fit(_TRANSFERS, "WRAM", [*_FIXED, *_WRAM]))
    to_all = [_on_one_line(term) for term in added_terms(variables)]

    first, *others = added_terms(shared.expression)
    fixed_us = float(MACHINE.value_of(sum_of([first, *extra]), {"is_broadcast": 1}))
    trees: dict[str, Tree] = {
        WRITE: _by_memory(ThresholdSplit("shared_buffer", 0.5, own, shared), variables),
        READ: _by_memory(Leaf(read), variables),
        BROADCAST: _by_memory(Leaf(sum_of([Number(fixed_us), *others])), sum_of(to_all)),
    }
    for call in (ALLOC, LAUNCH, FREE):
        if terms := fit([call], "MRAM", _FIXED):
            trees[call] = Leaf(sum_of(terms))
    # A load broadcasts the kernel's image through the control interface.
    empty = [t.query("call == @LOAD and wram_image_B == 0") for t in machines.values()]
    fixed = _pooled(empty, _FIXED)
    image = {"dpu_payload_B": apply("+", Name("iram_image_B"), Name("wram_image_B"))}
    per_byte = [substitute(term, image) for term in to_all if "dpu_payload_B" in names_in(term)]
    if fixed and per_byte:
        trees[LOAD] = Leaf(sum_of([*fixed, *_as_in_loads(per_byte, fixed, machines)]))
    return trees


def _as_in_loads(
    per_byte: Sequence[Expression], fixed: Sequence[Expression], machines: Machines
) -> list[Expression]:
    """Ranks load side by side far better than they broadcast. Only large images show how well."""
    further = [term for term in per_byte if "n_ranks" in names_in(term)]
    first = [term for term in per_byte if term not in further]
    is_telling = (
        f"call == '{LOAD}' and n_ranks > 1 and wram_image_B > {UPMEM.traits['wram_image_B']}"
    )
    shares = [
        np.median((rows[LATENCY] - _values([*fixed, *first], rows).sum(axis=0)) / added_us)
        for table in machines.values()
        if further and len(rows := table.query(is_telling))
        for added_us in _values(further, rows)
    ]
    share = max(float(np.mean(shares)), 0) if shares else 1
    return [*first, *(with_coefficient(term, lambda own: share * own) for term in further)]


def predicted(tree: Tree, rows: pd.DataFrame) -> Floats:
    return numeric_cost(MACHINE, Formula(tree), columns_of(rows), "a call") * np.ones(len(rows))


def _given(expression: Expression, *, shared: bool) -> Expression:
    match expression:
        case Apply("if", (_, if_shared, otherwise)):
            return if_shared if shared else otherwise
        case Apply(operator, operands):
            return Apply(operator, tuple(_given(x, shared=shared) for x in operands))
    return expression


def _is_of_first_rank(term: Expression) -> bool:
    sizes = {"n_dpus": 64, "n_ranks": 1, "dpu_payload_B": 1, "shared_buffer": 0}
    return "dpu_payload_B" in names_in(term) and MACHINE.value_of(term, sizes) != 0


def _multiplied_out(term: Expression) -> list[Expression]:
    """Give each part of a sum its own coefficient, so that calibration can scale it alone."""
    match term:
        case Apply("*", (Number(factor), Apply("+") as parts)):
            return [
                with_coefficient(part, lambda own: float(f"{factor * own:.3g}"))
                for part in added_terms(parts)
            ]
    return [term]


def _on_one_line(term: Expression) -> Expression:
    if "n_dpus" not in names_in(term):
        return term
    per_byte = MACHINE.value_of(term, {"n_dpus": 1, "dpu_payload_B": 1})
    return apply("*", round(float(per_byte), 4), Name("dpu_payload_B"))


def _as_one_line(table: pd.DataFrame) -> pd.DataFrame:
    is_to_all = (table.call == BROADCAST) & (table.memory == "WRAM")
    return table.assign(n_dpus=table.n_dpus.mask(is_to_all, 1))


def _by_memory(mram: Tree, wram: Expression) -> Tree:
    """A call that names no memory means MRAM, so WRAM has no weight."""
    return CategorySplit("memory", {"MRAM": mram, "WRAM": Leaf(wram, n_samples=0)})


def _pooled(
    tables: Sequence[pd.DataFrame], written: Sequence[str | Expression]
) -> list[Expression]:
    """Return the terms with their coefficients, none of which is negative."""
    terms = [UPMEM.parse(term) if isinstance(term, str) else term for term in written]
    if not (tables := [table for table in tables if len(table)]):
        return []
    tables = [table.assign(is_broadcast=(table.call == BROADCAST) * 1) for table in tables]
    keys = [*SIZES, *UPMEM.traits, "is_broadcast"]
    tables = [table.groupby(keys, as_index=False)[LATENCY].median() for table in tables]
    rows = pd.concat(tables)
    owners = np.repeat(np.arange(len(tables)), [*map(len, tables)])
    # Each machine counts alike, unless it has timed next to nothing.
    weights = np.sqrt(np.minimum(30 / np.bincount(owners), 3))[owners]
    measured = rows[LATENCY].to_numpy()
    values = _values(terms, rows)
    scales = np.maximum((values / measured).max(axis=1), 1e-12)
    with_bytes = np.array(["dpu_payload_B" in names_in(term) for term in terms], dtype=int)

    def residuals(unknowns: Floats) -> Floats:
        coefficients, offsets = unknowns[: len(terms)] / scales, unknowns[len(terms) :]
        factors = np.exp(offsets.reshape(2, -1))[with_bytes][:, owners]
        errors = np.log(coefficients @ (factors * values) / measured) / _USUAL_RESIDUAL
        robust = errors / (1 + errors**2) ** 0.25
        return np.concatenate([weights * robust, offsets / _MACHINE_SPREAD])

    start = np.concatenate([np.full(len(terms), 0.5), np.zeros(2 * len(tables))])
    least = np.where(start > 0, 0, -np.inf)
    found = least_squares(residuals, start, bounds=(least, np.inf)).x[: len(terms)]
    return [
        Number(coefficient) if term == Number(1) else apply("*", coefficient, term)
        for term, share, scale in zip(terms, found, scales, strict=True)
        if share > 0.01 and (coefficient := float(f"{share / scale:.3g}"))
    ]


def _assessed(call: str, tree: Tree, held_out: pd.DataFrame, machines: Machines) -> Formula:
    """Errors are taken as log-normal on each side, with deviations known from few machines."""
    # Too few machines have timed the other calls for each to be judged alone.
    kinds = [(WRITE, BROADCAST), (READ,), (LOAD,), (*_TRANSFERS, ALLOC, LAUNCH, FREE)]
    judged = held_out[held_out.call.isin(next(kind for kind in kinds if call in kind))]
    weights = 1 / judged.groupby("machine").error.transform("size")
    faster, slower = (
        np.sqrt(np.average(judged.error[side] ** 2, weights=weights[side])) if side.any() else 0
        for side in (judged.error < 0, judged.error >= 0)
    )
    quantiles = student.ppf(_LEVELS, max(judged.machine.nunique() - 1, 2))
    quantiles *= np.where(_LEVELS < 0.5, faster, slower)
    # A broadcast is fitted together with the push.
    alike = (WRITE, BROADCAST) if call == BROADCAST else (call,)
    rows = pd.concat(table[table.call.isin(alike)] for table in machines.values())
    width = "n_dpus" if call in _TRANSFERS else "n_ranks"
    # Payloads count as far as they were timed both on one rank and on several.
    largest_B = rows.groupby(rows.n_ranks > 1).dpu_payload_B.max().min()
    ranges = {
        width: (float(rows[width].min()), float(rows[width].max())),
        "dpu_payload_B": (float(rows.dpu_payload_B.min()), float(largest_B)),
    }
    names = [name for name, table in machines.items() if (table.call == call).any()]
    own = held_out[held_out.call == call]
    errors = np.abs(np.exp(-own.error) - 1).groupby(own.machine).median()
    return Formula(
        tree,
        "fitted",
        error=float(f"{errors.median():.3g}") if len(errors) else None,
        residuals=tuple(float(f"{ratio:.3g}") for ratio in np.exp(quantiles)),
        ranges={name: span for name, span in ranges.items() if span[1]},
        source=f"the machines {', '.join(names)}",
    )


def _values(terms: Sequence[Expression], rows: pd.DataFrame) -> Floats:
    columns = columns_of(rows)
    return np.array([MACHINE.evaluate(term, columns) * np.ones(len(rows)) for term in terms])
