"""Recognising the columns that were measured with a time, by how they behave.

An argument is chosen: its values come again, or are round. A result is neither. It follows the
time or the arguments, as the least time of a row, a deviation or a bandwidth does, or it only
counts the rows, as an id or a start time does.
"""

from collections.abc import Container

import numpy as np

from pimfast._fit.samples import is_words, order_correlation
from pimfast._io.types import Floats, NamedArrays

_FEWEST_ROWS = 5
# The values of a round column have at most so many decimal digits, or so many binary ones.
_ROUND_DIGITS, _ROUND_BITS = 2, 3
# A correlation of their orders above which one column follows another.
_FOLLOWS = 0.8
# A statistic of some times lies within this factor of them, in one of the usual units.
_NEAR_THE_TIME = 3
# What the arguments leave of a rate, and of the time, correlates at least so well.
_MADE_OF_THE_TIME = 0.95
_CHANCE_DEVIATIONS = 2.5
# Clocks count from 1970, and have moved by less than this share when the measuring ends.
_EPOCH_S, _CLOCK_SPAN = 1e9, 0.01


def result_columns(columns: NamedArrays, times: Floats, settled: Container[str]) -> list[str]:
    """Return the columns that are no arguments. Those that are `settled` are known to be."""
    if len(times) < _FEWEST_ROWS or not np.ptp(times):
        return []
    varying = {n: c for n, c in columns.items() if not is_words(c) and np.ptp(c) > 0}
    arguments = [column for name, column in varying.items() if name in settled]
    others = [name for name in varying if name not in settled]
    results, accepted = list[str](), list[str]()
    # The likelier arguments come first, since the others are judged beside them.
    for name in sorted(others, key=lambda name: _unlikeliness(varying[name], times)):
        is_result = _is_result(varying[name], times, [*arguments, *(varying[n] for n in accepted)])
        (results if is_result else accepted).append(name)
    # The first of them had nothing to be judged beside.
    first, *later = [varying[name] for name in accepted] or [times]
    if later and not _is_near(first, times) and _is_result(first, times, [*arguments, *later]):
        results.append(accepted[0])
    return results


def _unlikeliness(column: Floats, times: Floats) -> tuple[float, ...]:
    signs = (
        not _is_chosen(column),
        not _is_whole(column),
        _counts_rows(column),
        not _is_round(column),
    )
    spread = float(np.std(_logarithms(column) - _logarithms(times)))
    return *signs, -spread if _is_near(column, times) else -np.inf


def _is_result(column: Floats, times: Floats, arguments: list[Floats]) -> bool:
    if column.min() > _EPOCH_S and np.ptp(column) < _CLOCK_SPAN * column.min():
        return _is_ascending(column) or not _is_whole(column)
    follows = any(order_correlation(column, other) > _FOLLOWS for other in arguments)
    is_plain = _is_whole(column) or _is_round(column)
    if _is_near(column, times) and (follows or not is_plain):
        return True
    if _is_chosen(column) or not arguments:
        return False
    own, left = (_left_by(arguments, _logarithms(each)) for each in (column, times))
    if _counts_rows(column):
        # A size may count up too, but then the other arguments cannot explain the time.
        return bool(left.var() < _logarithms(times).var() / 2 or follows)
    if follows and not is_plain:
        return True
    shared = abs(own @ left) / (np.linalg.norm(own) * np.linalg.norm(left) + 1e-12)
    # A rate is the work over the time, so it repeats the time's noise, at the same size.
    is_rate = shared > _MADE_OF_THE_TIME and own @ left < 0 and 0.8 < own.std() / left.std() < 1.25
    is_id = _is_whole(column) and shared * np.sqrt(len(times)) < _CHANCE_DEVIATIONS
    return bool(is_rate or is_id)


def _is_chosen(column: Floats) -> bool:
    """Tell whether values come again, are round, or grow by one factor or step."""
    distinct = np.unique(column)
    if _counts_rows(column):
        return False
    is_regular = any(
        np.std(d) < 0.05 * np.mean(d) for d in map(np.diff, (distinct, _logarithms(distinct)))
    )
    return 2 * len(distinct) <= len(column) or _is_round(column) or is_regular


def _is_round(column: Floats) -> bool:
    distinct = np.unique(column)[:1000]
    is_decimal = [float(f"{value:.{_ROUND_DIGITS}g}") == value for value in distinct]
    return bool(np.mean(is_decimal | (np.frexp(distinct)[0] * 2**_ROUND_BITS % 1 == 0)) > 0.9)


def _is_whole(column: Floats) -> bool:
    return not (column % 1).any()


def _is_ascending(column: Floats) -> bool:
    return bool((np.diff(column) >= 0).all())


def _counts_rows(column: Floats) -> bool:
    """Tell whether a column numbers the rows, or rises from each to the next by odd amounts."""
    if _is_whole(column):
        return bool((np.diff(np.sort(column)) == 1).all())
    return bool((np.diff(column) > 0).all()) and not _is_round(column)


def _is_near(column: Floats, times: Floats) -> bool:
    """Tell whether a column rises and falls with the time, and is about as long in some unit."""
    ratios = _logarithms(column) - _logarithms(times)
    unit = np.log(1000) * round(float(np.median(ratios) / np.log(1000)))
    is_close = np.mean(np.abs(ratios - unit) < np.log(_NEAR_THE_TIME)) > 0.9
    return bool(is_close) and order_correlation(column, times) > _FOLLOWS / 2


def _left_by(arguments: list[Floats], values: Floats) -> Floats:
    """Return what smooth curves of the arguments leave unexplained of some values."""
    logs = [*map(_logarithms, arguments)]
    design = np.array([np.ones(len(values)), *logs, *np.square(logs)]).T
    return np.asarray(values - design @ np.linalg.lstsq(design, values, rcond=None)[0])


def _logarithms(column: Floats) -> Floats:
    sizes = np.abs(column)
    return np.asarray(np.log(np.maximum(sizes, sizes[sizes > 0].min() / 2)))
