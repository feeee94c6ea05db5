"""Telling a call's arguments from the bookkeeping that is logged beside them."""

import re
from collections.abc import Collection

import numpy as np

from pimfast._api.description import Api
from pimfast._calibrate.measurements import Rows
from pimfast._calibrate.results import result_columns
from pimfast._calibrate.terms import physical_grammar
from pimfast._errors import listed, warn
from pimfast._fit.samples import (
    Indices,
    configuration_numbers,
    group_medians,
    is_words,
    order_correlation,
    places_of,
)
from pimfast._fit.vocabulary import Grammar
from pimfast._io.types import Floats, NamedArrays
from pimfast._io.units import is_result

_BOOKKEEPING = re.compile(
    r"(n_|i_)?(iter|iteration|rep|repeat|repetition|run|sample|seed|sweep|trial|averaged|timestamp)"
    r"s?(_id)?|id"
)
# A column with up to this many values is a setting, and one with more is a quantity.
_FEW_VALUES = 8
# A column matters if it leaves at most this share of the spread between otherwise equal calls.
_SHARE_LEFT = 0.8
# Or else if it correlates so well with that spread, and by so many deviations beyond chance.
_LEAST_TREND, _CHANCE_DEVIATIONS = 0.3, 3


def argument_columns(rows: Rows, ignore: Collection[str]) -> NamedArrays:
    """Return the columns that are neither bookkeeping nor results."""
    api = rows.machine.api
    unwanted = {*ignore, *api.arguments.addresses, *api.arguments.orderings}
    offered = {
        name: column
        for name, column in rows.columns.items()
        if name not in unwanted and not _BOOKKEEPING.fullmatch(name) and not is_result(name)
    }
    results = result_columns(offered, rows.values, offered.keys() - unknown_to(api, offered).keys())
    if results:
        warn(
            f"{rows.where}: left out {listed(results)}, since such values look measured and not "
            "chosen; if one is an argument, time each of its values more than once"
        )
    return {name: column for name, column in offered.items() if name not in results}


def unknown_to(api: Api, columns: NamedArrays) -> NamedArrays:
    """Return the columns of which an SDK's description says nothing."""
    names = api.arguments
    known = {*names.sizes, *names.amounts, *names.settings, *names.launch_sizes, *api.traits}
    known |= {names.held_bytes, names.asynchronous, names.queue, names.order}
    return {name: column for name, column in columns.items() if name not in known}


def relevant_columns(api: Api, offered: NamedArrays, values: Floats) -> NamedArrays:
    """Keep sizes, words, and the other numbers that may explain something."""
    sizes = (*api.arguments.physical_sizes, api.arguments.held_bytes)
    kept = {n: column for n, column in offered.items() if n in sizes or is_words(column)}
    logarithms = np.log(values + 1e-3 * np.mean(values) * (values == 0) + 1e-300)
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
    settings = [name for name in others if others[name] <= most]
    return (
        physical_grammar(api, settings)
        if len(others) < len(columns)
        else Grammar(split_only=settings)
    )


def _matters(column: Floats, sizes: list[Floats], groups: Indices, logarithms: Floats) -> bool:
    differs = column != group_medians(groups, column)[groups]
    compared = np.bincount(groups, differs)[groups] > 0
    if compared.mean() < 0.25:
        # No two calls differ in it alone. The tree decides, unless it merely follows a size.
        return not any(order_correlation(column, size) > 0.95 for size in sizes)
    residuals = (logarithms - group_medians(groups, logarithms)[groups])[compared]
    levels = places_of(column[compared])
    levels = places_of(levels * _FEW_VALUES // max(levels.max() + 1, _FEW_VALUES))
    # An effect in one corner of a grid moves no median, but it shows as a trend.
    trend = order_correlation(levels, residuals)
    if trend > _LEAST_TREND and trend * np.sqrt(len(levels)) > _CHANCE_DEVIATIONS:
        return True
    left = np.abs(residuals - group_medians(levels, residuals)[levels]).sum()
    freedom = max(1 - levels.max() / len(levels), 0.1)
    return bool(left / freedom < _SHARE_LEFT * np.abs(residuals).sum())
