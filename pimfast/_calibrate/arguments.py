"""Telling a call's arguments from the bookkeeping that is logged beside them."""

import re
from collections.abc import Collection

import numpy as np

from pimfast._api.description import Api
from pimfast._calibrate.measurements import Rows
from pimfast._fit.samples import Indices, configuration_numbers, group_medians, is_words
from pimfast._fit.vocabulary import Grammar
from pimfast._io.types import Floats, NamedArrays
from pimfast._io.units import is_result

_BOOKKEEPING = re.compile(
    r"(n_|i_)?(iter|iteration|rep|repeat|repetition|run|sample|seed|sweep|trial|averaged|timestamp)"
    r"s?(_id)?|id"
)
_STATISTIC = re.compile(
    r"(?i)min|max|mean|avg|median|sd|std|stddev|stdev|variance|p\d\d|time|(.*_)?(bandwidth|[kmg]i?bps)"
)
# A column with up to this many values is a setting, and one with more is a quantity.
_FEW_VALUES = 8
# A column matters if it leaves at most this share of the spread between otherwise equal calls.
_SHARE_LEFT = 0.8


def relevant_columns(rows: Rows, ignore: Collection[str]) -> NamedArrays:
    """Keep sizes, words, and the other numbers that may explain something."""
    names = rows.machine.api.arguments
    unwanted = {*ignore, *names.addresses}
    offered = {
        name: column
        for name, column in rows.columns.items()
        if name not in unwanted and not _BOOKKEEPING.fullmatch(name) and not _is_outcome(name)
    }
    sizes = (*names.physical_sizes, names.held_bytes)
    kept = {n: column for n, column in offered.items() if n in sizes or is_words(column)}
    logarithms = np.log(rows.values + 1e-3 * np.mean(rows.values) * (rows.values == 0) + 1e-300)
    # A weak effect shows only once the stronger ones are accounted for.
    while doubtful := [n for n in offered if n not in kept and np.ptp(offered[n]) > 0]:
        groups = configuration_numbers(kept, len(logarithms))
        accepted = [
            name
            for name in doubtful
            if _matters(offered[name], [kept[n] for n in sizes if n in kept], groups, logarithms)
        ]
        if not accepted:
            break
        kept |= {name: offered[name] for name in accepted}
    return kept


def call_grammar(api: Api, columns: NamedArrays) -> Grammar:
    """Return the formulas that a call's tree may have."""
    # Settings stay out of leaves: a trace that lacks one can then still be predicted.
    others = {
        name: len(np.unique(c))
        for name, c in columns.items()
        if name not in (*api.arguments.physical_sizes, *api.arguments.amounts)
    }
    sizes_vary = any(np.ptp(columns[name]) > 0 for name in columns.keys() - others.keys())
    most = _FEW_VALUES if sizes_vary else 2
    return Grammar(physical=True, split_only=[name for name in others if others[name] <= most])


def _is_outcome(name: str) -> bool:
    return is_result(name) or bool(_STATISTIC.fullmatch(name))


def _matters(column: Floats, sizes: list[Floats], groups: Indices, logarithms: Floats) -> bool:
    differs = column != group_medians(groups, column)[groups]
    compared = np.bincount(groups, differs)[groups] > 0
    if compared.mean() < 0.25:
        # No two calls differ in it alone. The tree decides, unless it merely follows a size.
        return not any(_order_correlation(column, size) > 0.95 for size in sizes)
    residuals = (logarithms - group_medians(groups, logarithms)[groups])[compared]
    levels = _places(column[compared])
    levels = _places(levels * _FEW_VALUES // max(levels.max() + 1, _FEW_VALUES))
    left = np.abs(residuals - group_medians(levels, residuals)[levels]).sum()
    freedom = max(1 - levels.max() / len(levels), 0.1)
    return bool(left / freedom < _SHARE_LEFT * np.abs(residuals).sum())


def _places(column: Floats | Indices) -> Indices:
    """Return each value's place among the sorted distinct values."""
    return np.unique(column, return_inverse=True)[1]


def _order_correlation(first: Floats, second: Floats) -> float:
    return abs(float(np.corrcoef(_places(first), _places(second))[0, 1])) if np.ptp(second) else 0.0
