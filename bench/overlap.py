"""Check the timeline on real traces, and time it: `python -m bench.overlap DATA_FOLDER`.

A round is replayed from each rank's own job times, and from the host's time outside the SDK. What
is left to the timeline is who waits for whom, and what handing over a call costs.
"""

import argparse
import timeit
from pathlib import Path

import numpy as np
import pandas as pd

import pimfast
from pimfast._api.upmem.machine import UPMEM
from pimfast._formula.expression import Name, Word
from pimfast._formula.formula import exact
from pimfast._model.regions import Call, Loop, Parameter, Region

JOB_OF = {
    "dpu_push_to_dpu": "dpu_copy_to_mrams",
    "dpu_push_from_dpu": "dpu_copy_from_mrams",
    "dpu_launch": "dpu_boot_rank",
}
GIVEN_TIMES = pimfast.Platform(
    "given", {"latency_us": dict.fromkeys(["dpu_job", "dpu_launch"], exact(Name("time_us")))}
)


def job(time_us, first_rank=0, n_ranks=1, order="fifo", queued=False, kernel_us=None):
    numbers = {"time_us": time_us, "first_rank": first_rank, "n_ranks": n_ranks, "b_async": queued}
    arguments = {name: exact(float(value)) for name, value in numbers.items()}
    kernel_time = None if kernel_us is None else exact(kernel_us)
    name = "dpu_job" if kernel_us is None else "dpu_launch"
    return Call(name, "", "", {**arguments, "order": exact(Word(order))}, kernel_time)


def predictor_of(*steps, **parameters):
    region = Region("round", parameters, before=steps)
    return pimfast.Predictor(pimfast.BehaviourModel({"round": region}), GIVEN_TIMES)


def replayed_us(events):
    """Predict one round, from its first push to the end of its dpu_sync."""
    calls = events[events.thread == "host"]
    n_ranks, facts = int(calls.n_ranks.iloc[0]), UPMEM.machine
    hand_over = job(facts.submit_us + facts.submit_per_group_us * n_ranks, order="bypass")
    times = {key: iter(own) for key, own in events.groupby(["thread", "call"]).latency_us}
    steps, returned_us = [], calls.start_us.iloc[0]
    for call in calls.itertuples():
        steps += [job(call.start_us - returned_us, order="bypass"), hand_over]
        for rank in range(n_ranks if call.call in JOB_OF else 0):
            is_launch = call.call == "dpu_launch"
            kernel_us = next(times[str(rank), "dpu_sync_rank"]) if is_launch else None
            time_us = next(times[str(rank), JOB_OF[call.call]])
            steps.append(job(time_us, rank, order="inline", kernel_us=kernel_us))
        if not call.asynchronous:
            # A blocking call hands over a second job, which wakes the host.
            steps += [job(0, n_ranks=n_ranks), hand_over]
        returned_us = call.start_us + call.latency_us
    return predictor_of(*steps).predict({}).item()


def rounds_of(table):
    """Yield the events from a push to the next dpu_sync, where each rank made each call."""
    calls = table[(table.thread == "host") & table.call.isin([*JOB_OF, "dpu_sync"])]
    for _, own in calls.groupby((calls.call.shift() == "dpu_sync").cumsum()):
        start_us, end_us = own.start_us.iloc[0], own.start_us.iloc[-1] + own.latency_us.iloc[-1]
        events = table[table.start_us.between(start_us, end_us)]
        n_jobs = own.call.isin(JOB_OF).sum() * own.n_ranks.iloc[0]
        if own.call.iloc[-1] == "dpu_sync" and events.call.isin(JOB_OF.values()).sum() == n_jobs:
            yield events, end_us - start_us


def round_errors(data, name):
    table = pd.read_csv(data / "hardware" / name / "timeline.csv", dtype={"thread": str})
    runs = [own for _, own in table.groupby("run")] if "run" in table else [table]
    rounds = [found for run in runs for found in rounds_of(run.sort_values("start_us"))]
    return np.array([replayed_us(events) / measured_us - 1 for events, measured_us in rounds])


def pipeline():
    """Two halves of a machine take turns at a push, a launch and a read."""
    halves = [{"first_rank": first, "n_ranks": 20, "queued": True} for first in (0, 20)]
    body = [
        step
        for half in halves
        for step in (job(900, **half), job(100, kernel_us=2000, **half), job(400, **half))
    ]
    rounds = Loop("i", exact(Name("n_rounds")), tuple(body))
    return predictor_of(rounds, n_rounds=Parameter(low=1, high=10**9))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    for name in ("parakh-async", "ubc-embedding-trace"):
        errors = np.abs(round_errors(data, name))
        median, worst = np.median(errors), errors.max()
        print(f"{name}: {len(errors)} rounds, median {median:.1%}, worst {worst:.1%}")
    predictor = pipeline()
    for n_rounds in (10, 10**9):
        workloads = {"n_rounds": n_rounds + np.arange(1000) % 2}
        seconds = min(timeit.repeat(lambda w=workloads: predictor.predict(w, threads=1), number=1))
        print(f"A pipeline of {n_rounds:,} rounds on 40 ranks: {1000 * seconds:.1f} µs each")


if __name__ == "__main__":
    main()
