"""Grids, and a reference that builds them and predicts every point."""

import itertools

import numpy as np
import pandas as pd

from pimfast import Predictor
from tests.models import database, synthetic_platform

DATABASE = Predictor(database(), synthetic_platform())
# The largest columns do not fit one rank, and the machine has no 41st.
GRID = {
    "b_data_on_dpus": [1, 0],
    "n_ranks": [*range(1, 9), 41],
    "e_op": ["select", "count"],
    "n_elements": range(10**9, 0, -3_333_337),
}
# A box of any size may hold its least value.
UNPRUNABLE = "(0.618034 * n_elements + latency_us) % 1"


def every_point(predictor, grid):
    axes = {name: np.atleast_1d(values).tolist() for name, values in grid.items()}
    frame = pd.DataFrame(itertools.product(*axes.values()), columns=list(axes))
    frame[predictor.metric] = predictor.predict(frame)
    return frame.dropna()


def ranked(frame, *objectives):
    return frame.sort_values(list(objectives), kind="stable")


def front(frame, first, second):
    kept, least = [], np.inf
    for row in records(ranked(frame, first, second)):
        if row[second] < least:
            kept.append(row)
            least = row[second]
    return kept


def records(frame):
    return frame.to_dict("records")
