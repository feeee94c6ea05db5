"""Guessing how many seconds a run will take, from the runs so far."""

from collections.abc import Sequence

import numpy as np

from pimfast._io.types import Floats, NamedArrays
from pimfast._modelling.domain import Domain, n_rows
from pimfast._modelling.runner import Outcome
from pimfast._modelling.survey import LARGEST_TRANSFER_B

# The least seconds for a run, and for each of its loads. A call's include learning from it.
_LEAST_SECONDS = np.array([0.01, 1e-4, 2e-5, 5e-6, 5e-10])
# The host holds a transfer's data, and the simulator a copy.
_MAX_TRANSFER_B = 2**30
# A run goes at most this factor beyond the others in one parameter: its cost may hide in a kernel.
_MAX_LEAP = 64
_STOPPED_FACTOR = 3
_N_NEIGHBOURS = 3
# Before any run: the size of a parameter that is taken to cost nothing.
_SMALL = 8
# Before there is a model, time is taken to grow with this power of each parameter.
_GROWTH = 1.3


def run_seconds(
    domain: Domain,
    batch: NamedArrays,
    outcomes: Sequence[Outcome],
    loads: tuple[Floats, Floats] | None,
) -> Floats:
    """Estimate how many seconds each candidate run takes.

    `loads` are what a model predicts for the batch and for the outcomes, if there is a model.
    """
    kept = np.array([not outcome.was_rejected for outcome in outcomes], dtype=bool)
    wanted, done = (
        _log_sizes(domain, rows) for rows in (batch, domain.batch_of([o.point for o in outcomes]))
    )
    if not kept.any():
        # The smallest workloads come first. Each rejection lets larger ones in.
        sizes = np.maximum(wanted - np.log(_SMALL), 0).sum(axis=1)
        return np.asarray(0.02 * np.exp((sizes - sizes.min()) / (1 + len(outcomes) / 4)))
    done, stopped = done[kept], np.array([outcome.was_stopped for outcome in outcomes])[kept]
    taken = np.array([outcome.seconds or np.nan for outcome in outcomes])[kept]
    taken *= np.where(stopped, _STOPPED_FACTOR, 1)
    beyond = wanted[:, None, :] - done[None, :, :]
    if loads is None:
        growth = np.exp(_GROWTH * np.maximum(beyond, 0).sum(axis=2))
        seconds = (np.nan_to_num(taken, nan=_LEAST_SECONDS[0]) * growth).min(axis=1)
    else:
        seconds = _from_loads(loads[0], loads[1][kept], taken, np.abs(beyond).sum(axis=2))
    is_larger = (beyond[:, stopped] >= 0).all(axis=2)
    seconds = np.maximum(seconds, (is_larger * taken[stopped]).max(axis=1, initial=0))
    leaps = (wanted - done.max(axis=0)).max(axis=1, initial=0)
    return np.asarray(np.where(leaps > np.log(_MAX_LEAP), np.inf, seconds))


def _log_sizes(domain: Domain, batch: NamedArrays) -> Floats:
    columns = [np.log1p(np.abs(batch[name])) for name in domain.quantities]
    return np.array(columns).reshape(len(columns), n_rows(batch)).T


def _from_loads(wanted: Floats, done: Floats, taken: Floats, distances: Floats) -> Floats:
    """Fit the seconds to the loads, and correct that by the runs nearby."""
    from scipy.optimize import nnls  # Slow to import.

    def terms(loads: Floats) -> Floats:
        amounts = np.column_stack([np.ones(len(loads)), loads[:, :LARGEST_TRANSFER_B]])
        return np.asarray(amounts * _LEAST_SECONDS)

    seconds, timed = terms(wanted).sum(axis=1), np.isfinite(taken + done.sum(axis=1))
    if timed.any():
        known, taken = terms(done[timed]), taken[timed]
        factors = np.maximum(nnls(known / taken[:, None], np.ones(len(taken)), maxiter=1000)[0], 1)
        misses = np.log(taken / (known @ factors))
        nearest = np.argsort(distances[:, timed], axis=1)[:, :_N_NEIGHBOURS]
        seconds = terms(wanted) @ factors * np.exp(np.maximum(misses[nearest].mean(axis=1), 0))
    return np.asarray(np.where(wanted[:, LARGEST_TRANSFER_B] <= _MAX_TRANSFER_B, seconds, np.inf))
