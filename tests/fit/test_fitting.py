from itertools import product

import numpy as np
import pytest

from pimfast import InputError
from pimfast._calibrate.terms import physical_grammar
from pimfast._fit.fitting import checked_samples, fit_time, fit_tree
from pimfast._fit.regression import predict_held_out
from pimfast._fit.vocabulary import Grammar
from pimfast._formula.numeric import evaluate
from pimfast._formula.syntax import parse_expression
from pimfast._formula.tree import CategorySplit, Leaf, ThresholdSplit, format_tree, tree_expression
from tests.models import MACHINE


def grid(**axes):
    return dict(zip(axes, map(np.array, zip(*product(*axes.values()), strict=True)), strict=True))


def fit(columns, values, **grammar):
    return fit_tree(checked_samples(columns, values), Grammar(**grammar))


def fit_transfer(columns, values):
    return fit_tree(checked_samples(columns, values), physical_grammar(MACHINE.api, ()))


def at(tree, **columns):
    return evaluate(tree_expression(tree), columns)


def test_a_kernel_formula_comes_back_with_its_tasklet_knee():
    columns = grid(rows=(64, 512, 4096), cols=(16, 256), n_dpus=(1, 8, 64), t=(1, 2, 4, 8, 16))
    rows, cols, n_dpus, t = columns.values()
    tree = fit(columns, 40 + 3 * rows * cols / n_dpus / np.minimum(t, 11))
    assert format_tree(tree) == ["40 + 3 * rows * cols / n_dpus / min(t, 11)"]


def test_categories_split_many_ways():
    columns = grid(op=("a", "b", "c"), x=(1, 2, 4, 8, 16, 32))
    slopes = np.select([columns["op"] == "a", columns["op"] == "b"], [2, 30], 500)
    assert format_tree(fit(columns, slopes * columns["x"])) == [
        'if op == "a": 2 * x',
        'if op == "b": 30 * x',
        'if op == "c": 500 * x',
    ]


def test_a_threshold_parts_numbers_that_float32_cannot():
    x = 2**30 + 8 * np.arange(40)
    tree = fit({"x": x}, np.where(x <= 2**30 + 8 * 22, 10.0, 90.0))
    assert isinstance(tree, ThresholdSplit)
    assert at(tree, x=x[22:24]) == pytest.approx([10, 90])


def test_noise_grows_no_tree():
    rng = np.random.default_rng(1)
    x, words = rng.uniform(1, 100, 120), rng.choice(["a", "b", "c"], 120)
    tree = fit({"x": x, "word": words}, (20 + 2 * x) * rng.lognormal(0, 0.05, 120))
    assert isinstance(tree, Leaf)
    assert at(tree, x=1000) == pytest.approx(2020, rel=0.05)


def test_a_category_with_one_configuration_gets_its_median():
    tree = fit({"op": ["a"] * 3 + ["b"] * 3}, [10, 11, 60, 200, 201, 202])
    assert isinstance(tree, CategorySplit)
    assert at(tree, op=["a", "b"]) == pytest.approx([11, 201])


def test_outliers_move_no_coefficient():
    x = 2.0 ** np.arange(20)
    values = 100 + 0.5 * x
    values[[3, 11]] *= 6
    assert at(fit({"x": x}, values), x=[1, 2**22]) == pytest.approx([100.5, 2097252], rel=0.01)


@pytest.mark.parametrize("seed", range(8))
def test_a_size_that_its_repeats_confirm_is_no_outlier(seed):
    """The smallest size fits a cache, so it is faster than the others would have one expect."""
    x = np.repeat([250, 30_000, 60_000, 120_000, 250_000, 500_000], 20)
    noise = np.random.default_rng(seed).lognormal(0, 0.02, len(x))
    tree = fit({"x": x}, np.where(x < 1000, 7, 18) * x * noise)
    assert at(tree, x=[250, 250_000]) == pytest.approx([1750, 4.5e6], rel=0.1)


def test_an_edge_that_was_measured_often_does_not_widen_the_interval_inside():
    x = np.repeat([250, 30_000, 60_000, 120_000, 250_000, 500_000], 20)
    times = np.where(x < 1000, 7, 18) * x * np.random.default_rng(0).lognormal(0, 0.02, len(x))
    assert fit_time(checked_samples({"x": x}, times), Grammar()).residual_factor(0.05) > 0.9


def test_a_falling_cost_never_becomes_free():
    x = np.arange(1, 21)
    assert at(fit({"x": x}, 210 - 10 * x), x=[5, 1000]) == pytest.approx([160, 5])


def test_a_size_of_zero_that_took_time_is_not_predicted_as_free():
    x = np.arange(45)
    assert at(fit({"x": x}, np.where(x > 0, 8 * x, 3000)), x=0) > 0


def test_zeros_can_be_fitted():
    x = np.arange(12)
    assert at(fit({"x": x}, 8 * x), x=[0, 100]) == pytest.approx([0, 800])


def test_a_transfer_goes_on_along_its_last_slope():
    size = 2.0 ** np.arange(6, 18)
    columns = {"dpu_payload_B": size, "total_payload_B": size}
    tree = fit_transfer(columns, 30 + 0.1 * size + 0.4 * np.minimum(size, 2048))
    assert at(tree, total_payload_B=2**24) == pytest.approx(30 + 0.1 * 2**24 + 819.2, rel=0.01)


def test_a_transfer_never_levels_off():
    size = 2.0 ** np.arange(3, 15)
    columns = {"dpu_payload_B": size, "total_payload_B": size}
    tree = fit_transfer(columns, 30 + np.minimum(size, 2048))
    assert at(tree, total_payload_B=2**24) > at(tree, total_payload_B=2**14)


def test_a_lone_large_transfer_is_no_outlier():
    size = np.array([8, 16, 32, 64, 2**20])
    columns = {"dpu_payload_B": size, "total_payload_B": size}
    tree = fit_transfer(columns, np.array([41, 39, 40, 40, 4500]))
    assert at(tree, total_payload_B=2**20) == pytest.approx(4500, rel=0.05)


def test_given_terms_are_used():
    x = np.arange(1, 40)
    term = parse_expression("align_up(x, 7)")
    assert format_tree(fit({"x": x}, 5 * evaluate(term, {"x": x}), likely_terms=[term])) == [
        "5 * align_up(x, 7)"
    ]


def test_error_noise_and_interval_match_the_spread():
    rng = np.random.default_rng(2)
    x = np.repeat(np.arange(1, 21), 20)
    formula = fit_time(checked_samples({"x": x}, 7 * x * rng.lognormal(0, 0.1, len(x))), Grammar())
    assert formula.error == pytest.approx(0.0674, rel=0.2)
    assert formula.noise == pytest.approx(0.0674, rel=0.25)
    assert formula.residual_factor(0.95) == pytest.approx(np.exp(0.1645), rel=0.04)
    assert formula.ranges == {"x": (1, 20)}


def test_batched_folds_equal_plain_refits():
    rng = np.random.default_rng(3)
    designs, values = rng.normal(size=(2, 3, 20)), rng.normal(size=20)
    weights, folds = rng.uniform(0.5, 2, (2, 20)), np.arange(20) % 4
    predicted = predict_held_out(designs, values, weights, folds)
    for index, fold in product(range(2), range(4)):
        rows, roots = designs[index].T, np.sqrt(weights[index]) * (folds != fold)
        coefficients = np.linalg.lstsq(rows * roots[:, None], values * roots, rcond=None)[0]
        assert predicted[index, folds == fold] == pytest.approx(rows[folds == fold] @ coefficients)


@pytest.mark.parametrize(
    ("columns", "values", "message"),
    [
        ({"x": [1, 2]}, [1, np.nan], "finite numbers"),
        ({"x": [1, np.inf]}, [1, 2], "column x has missing or infinite values"),
        ({"x": [1]}, [1, 2], "one value for each of 2 rows"),
    ],
)
def test_bad_columns_are_refused(columns, values, message):
    with pytest.raises(InputError, match=message):
        checked_samples(columns, values)
