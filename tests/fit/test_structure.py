"""What a fit finds inside its data. All values are synthetic."""

import numpy as np
import pytest
from sklearn.metrics import r2_score

from pimfast import RegressionModelTree
from pimfast._fit import _native

N_COLUMNS = 4


def random_tree(random, low, high, n_pieces, depth=4):
    """Return a function of up to `n_pieces` sloping pieces over a box."""
    if n_pieces == 1 or not depth:
        slopes = random.uniform(0, 3, N_COLUMNS) * (random.random(N_COLUMNS) < 0.5)
        constant = 10 ** random.uniform(1, 3.5)
        return lambda x: constant + x @ slopes
    column = random.integers(N_COLUMNS)
    threshold = low[column] + random.uniform(0.3, 0.7) * (high[column] - low[column])
    is_split, n_below = np.arange(N_COLUMNS) == column, random.integers(1, n_pieces)
    below = random_tree(random, low, np.where(is_split, threshold, high), n_below, depth - 1)
    above = random_tree(
        random, np.where(is_split, threshold, low), high, n_pieces - n_below, depth - 1
    )
    return lambda x: np.where(x[:, column] <= threshold, below(x), above(x))


def n_pieces_of(tree):
    return len({row["piece"] for row in tree.pieces() if row["n_samples"]})


def fitted(truth, seed, n_rows=3000, noise=0.02):
    random = np.random.default_rng(seed)
    x, new = random.uniform(1, 1000, (2, n_rows, N_COLUMNS))
    return RegressionModelTree().fit(x, truth(x) * random.normal(1, noise, n_rows)), new


@pytest.mark.slow
def test_nearly_all_random_trees_are_recovered():
    """Recovered is right within the noise on 98 % of new points, with at most two pieces more."""
    missed = []
    for seed in range(40):
        n_pieces, ends = 1 + seed % 8, np.array([[1.0], [1000.0]]).repeat(N_COLUMNS, axis=1)
        truth = random_tree(np.random.default_rng(seed), *ends, n_pieces)
        tree, new = fitted(truth, 1000 + seed)
        is_right = np.abs(tree.predict(new) / truth(new) - 1) < 0.02
        if is_right.mean() < 0.98 or n_pieces_of(tree) > n_pieces + 2:
            missed.append(seed)
    assert len(missed) <= 2


def test_splits_that_pay_only_together_are_found():
    def truth(x):
        return np.where((x[:, 0] > 500) ^ (x[:, 1] > 500), 200.0, 100.0)

    tree, new = fitted(truth, 0)
    assert r2_score(truth(new), tree.predict(new)) > 0.99


def test_a_product_is_not_cut_into_planes():
    tree, _ = fitted(lambda x: 40 + x[:, 0] * x[:, 1] / x[:, 2], 0)
    assert [row["term"] for row in tree.pieces()] == ["1", "x0 * x1 / x2"]


def test_outliers_get_no_pieces():
    random = np.random.default_rng(0)
    x = random.uniform(1, 1000, (2000, 2))
    times = (
        (50 + x[:, 0])
        * random.normal(1, 0.01, 2000)
        * random.choice([1, 0.05, 20], 2000, p=[0.98, 0.01, 0.01])
    )
    tree = RegressionModelTree().fit(x, times)
    assert n_pieces_of(tree) == 1
    assert tree.predict([[500, 500]]) == pytest.approx(550, rel=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_a_knee_with_few_points_beyond_it_is_found(seed):
    random = np.random.default_rng(seed)
    x = random.normal(0, 10, 8000)
    values = np.interp(x, [-60, -15, 10, 60], [124, 34, 59, -141]) + random.normal(0, 8, len(x))
    assert RegressionModelTree().fit(x[:, None], values).predict([[-28]]) == pytest.approx(
        60, abs=8
    )


@pytest.mark.parametrize("n_above", [1, 2, 5])
def test_a_step_that_repeats_confirm_is_kept(n_above):
    sizes = np.repeat(2.0 ** np.arange(10, 22), 5)
    times = (20 + sizes / 500) * np.where(sizes > 2 ** (21 - n_above), 3, 1)
    noise = np.random.default_rng(0).normal(1, 0.01, len(sizes))
    tree = RegressionModelTree().fit(sizes[:, None], times * noise)
    assert tree.predict(sizes[:, None]) == pytest.approx(times, rel=0.05)


def test_a_size_may_be_given_as_its_logarithm():
    exponents = np.arange(8.0, 30)
    tree = RegressionModelTree().fit(exponents[:, None], 9 + 2**exponents / 8192)
    assert tree.predict([[32]]) == pytest.approx(9 + 2**19, rel=0.01)


def test_the_native_search_cuts_where_plain_least_squares_would():
    random = np.random.default_rng(0)
    x, weights = random.uniform(0, 1, (2, 40)), random.uniform(0.5, 2, 40)
    values = 5 * np.abs(x[1] - 0.4) + x[0] + random.normal(0, 0.05, 40)

    def error(rows):
        design = np.array([np.ones(40), *x])[:, rows].T * np.sqrt(weights[rows, None])
        return np.linalg.lstsq(design, values[rows] * np.sqrt(weights[rows]), rcond=None)[1][0]

    cuts = [(column, value) for column in (0, 1) for value in np.sort(x[column])[6:-7]]
    best = min(cuts, key=lambda cut: error(x[cut[0]] <= cut[1]) + error(x[cut[0]] > cut[1]))
    assert _native.partition(x, values, weights, 1) == [best, (-1, 0), (-1, 0)]
