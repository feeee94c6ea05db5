"""The workload that each operation of a sequence meets, as its state evolves."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from pimfast._columns.workloads import REGION, Columns
from pimfast._errors import InputError
from pimfast._evaluate.runner import Runner
from pimfast._io.types import Floats, Mask
from pimfast._lower.account import Account, Kept
from pimfast._lower.nest import Nest
from pimfast._model.regions import is_flag

# Whether the named parameter matters to an operation with these categories.
Relevance = Callable[[str, Mapping[str, int]], bool]


def of_next(name: str) -> str:
    """Return the name of the input that has a parameter's value in the following operation."""
    return f"next {name}"


def stated_values(stated: Columns, start: Mapping[str, Floats]) -> dict[str, Floats]:
    """Return what each operation states, with NaN in the gaps. The first takes in the start."""
    stated.check_codes(stated.arrays)
    values = {}
    for name in dict.fromkeys([*start, *stated.arrays]):
        values[name] = column = np.full(stated.n_rows, np.nan)
        column[:] = stated.arrays.get(name, np.nan)
        if name in start and np.isnan(column[0]):
            column[0] = start[name].item()
    return values


def evolve(
    nest: Nest,
    account: Account,
    stated: Mapping[str, Floats],
    n_operations: int,
    *,
    assuming_flags: bool = False,
) -> dict[str, Floats]:
    """Return the values that each operation meets; NaN where they are not determined."""
    graph, state, gaps = nest.graph, account.state, np.full(n_operations, np.nan)
    check_flags(nest, stated, lambda row: f"operation {row + 1}: ")
    met = {name: _held(column) for name, column in stated.items() if name not in state.names}
    if not state.names:
        return met
    may_lack = {name for name in nest.categories if np.isnan(met.get(name, gaps)).any()}
    following = state.following(may_lack)
    if assuming_flags:
        assumed = state.following(may_lack, assuming=True)
        following |= {name: assumed[name] for name in state.flags}
    anew = {name: graph.input(of_next(name)) for name in nest.categories}
    stepped = {name: graph.or_else(anew[name], value) for name, value in following.items()}
    moved = account.leading_to({name: anew[name] for name in met} | stepped)
    runner = Runner([graph.or_else(anew[name], moved[name]) for name in state.names])
    known = dict.fromkeys(nest.categories, gaps) | dict(stated) | met
    columns = {name: column[:-1] for name, column in known.items()}
    columns |= {of_next(name): column[1:] for name, column in known.items()}
    later = runner.run_in_turn(columns, state.names, n_operations - 1)
    for name, values in zip(state.names, later, strict=True):
        met[name] = np.concatenate([known[name][:1], values])
    return {name: met[name] for name in (*stated, *met) if not np.isnan(met[name]).all()}


def kept_between(nest: Nest, account: Account, columns: Columns) -> Floats:
    """Return what each operation leaves to the next."""
    following = {name: nest.graph.input(of_next(name)) for name in columns.arrays}
    kept = Runner([account.kept(following)]).run(with_next(columns))[0]
    kept[-1] = Kept.END
    return np.asarray(kept)


def with_next(columns: Columns) -> Columns:
    """Add the values of each following operation. The last has its own again."""
    return columns.extended(
        {of_next(name): np.append(c[1:], c[-1]) for name, c in columns.arrays.items()}
    )


def check_flags(
    nest: Nest, values: Mapping[str, Floats], place_of: Callable[[int], str] = lambda row: ""
) -> None:
    for context in nest.regions.values():
        for name, parameter in context.region.parameters.items():
            if name in values and is_flag(name, parameter) and not parameter.categories:
                column = values[name]
                if (stray := (column != 0) & (column != 1) & (column == column)).any():
                    row = int(stray.argmax())
                    raise InputError(f"{place_of(row)}{name} is {column[row]:g}; give 0 or 1")


def require_determined(
    nest: Nest,
    met: Mapping[str, Floats],
    n_operations: int,
    needed: Sequence[str],
    matters: Relevance = lambda name, codes: True,
) -> None:
    """Refuse the first operation to which undetermined state matters."""
    gaps, faults = np.full(n_operations, np.nan), []
    if len(nest.regions) > 1 and np.isnan(met.get(REGION, gaps)[0]):
        nest.region_of({})
    for name in needed:
        is_unknown = np.isnan(met.get(name, gaps))
        rows = is_unknown & _needing(nest, name, met)
        if (lacking := rows & np.logical_and.accumulate(is_unknown)).any():
            number = int(lacking.argmax()) + 1
            remedy = "give it there, or in the starting state"
            faults.append((number, f"operation {number} lacks {name}; {remedy}"))
        elif rows.any() and (row := _first_that_matters(nest, name, met, rows, matters)) >= 0:
            fault = (
                f"operation {row + 1}: the traces do not determine {name} after the operations "
                "before it; give it with this one (on the command line, in a CSV file)"
            )
            faults.append((row + 1, fault))
    if faults:
        raise InputError(min(faults, key=lambda fault: fault[0])[1])


def as_batch(
    nest: Nest, met: Mapping[str, Floats], n_operations: int, needed: Sequence[str]
) -> Columns:
    """Return operations as columns, with stand-ins for parameters that do not matter to them."""
    whole = {name: column for name, column in met.items() if not np.isnan(column).any()}
    stand_ins = {n: np.nan_to_num(met.get(n, np.zeros(1))) for n in needed if n not in whole}
    batch = Columns(whole | stand_ins, (n_operations,), nest.categories)
    return replace(batch, stand_ins=frozenset(stand_ins))


def _held(column: Floats) -> Floats:
    """Fill each gap with the last value before it."""
    rows = np.arange(len(column))
    return np.asarray(column[np.maximum.accumulate(np.where(np.isnan(column), 0, rows))])


def _needing(nest: Nest, name: str, met: Mapping[str, Floats]) -> Mask:
    """Return the operations whose own region uses a parameter."""
    codes = [
        nest.categories[REGION].index(region.name)
        for region in (context.region for context in nest.regions.values())
        if name in region.parameters_of((*region.setup, *region.body))
        or name in region.parameters_behind({n for f in region.cpu_times.values() for n in f.names})
    ]
    return np.isin(met[REGION], codes) if len(nest.regions) > 1 else np.array(bool(codes))


def _first_that_matters(
    nest: Nest, name: str, met: Mapping[str, Floats], rows: Mask, matters: Relevance
) -> int:
    """Return the first of these rows to which a parameter matters, or -1."""
    words, numbers = [other for other in met if nest.categories[other]], np.flatnonzero(rows)
    codes = np.nan_to_num([np.zeros(len(numbers)), *(met[w][numbers] for w in words)], nan=-1)
    for first in np.sort(np.unique(codes, axis=1, return_index=True)[1]):
        known = {w: int(code) for w, code in zip(words, codes[1:, first], strict=True) if code >= 0}
        if matters(name, known):
            return int(numbers[first])
    return -1
