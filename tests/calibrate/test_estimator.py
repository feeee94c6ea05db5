import numpy as np
import pandas as pd
import pytest
from sklearn.utils.estimator_checks import check_estimator

from pimfast import InputError, RegressionModelTree
from pimfast._formula.numeric import evaluate
from pimfast._formula.tree import tree_expression


@pytest.fixture(params=["category", "str", "object"])
def frame(request):
    words = pd.Series(["read"] * 6 + ["write"] * 6, dtype=request.param)
    return pd.DataFrame({"op": words, "size (B)": [1, 2, 4, 8, 16, 32] * 2})


def latency(frame):
    return np.where(frame["op"] == "read", 3, 70) * frame["size (B)"]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learn_accepts_it():
    statuses = [result["status"] for result in check_estimator(RegressionModelTree())]
    assert statuses.count("passed") > 40
    assert "failed" not in statuses


def test_a_data_frame_brings_its_categories(frame):
    tree = RegressionModelTree().fit(frame, latency(frame))
    assert tree.categories_ == {"op": ("read", "write")}
    assert tree.predict(pd.DataFrame({"op": ["write"], "size (B)": [100]})) == pytest.approx([7000])
    assert tree.export_text().startswith('if op == "read": 3 * parameter("size (B)")')


def test_an_unseen_category_is_an_error(frame):
    tree = RegressionModelTree().fit(frame, latency(frame))
    with pytest.raises(InputError, match=r"op was never 'reed' in training; did you mean 'read'"):
        tree.predict(pd.DataFrame({"op": ["reed"], "size (B)": [1]}))


def test_negative_targets_are_fitted_and_the_evaluator_agrees_with_numpy():
    x = np.random.default_rng(0).normal(size=(60, 2))
    tree = RegressionModelTree().fit(x, 1 - 4 * x[:, 0] * x[:, 1])
    assert tree.predict([[10, 10]]) == pytest.approx([-399])
    plain = evaluate(tree_expression(tree._tree), {"x0": x[:, 0], "x1": x[:, 1]})
    assert tree.predict(x) == pytest.approx(plain, rel=1e-12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_terms": 0}, "at least 1"),
        ({"error": "relativ"}, "did you mean 'relative'"),
        ({"error": "relative"}, "a negative target"),
    ],
)
def test_bad_parameters_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        RegressionModelTree(**options).fit([[1], [2]], [-1, 1])


def noisy(shape, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(1, 100, (300, 1))
    return RegressionModelTree().fit(x, shape(x[:, 0]) * rng.normal(1, 0.02, len(x)))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "shape",
    [
        lambda x: np.where(x < 37, 20.0, 50.0),
        lambda x: 10 + x + 4 * np.maximum(x - 30, 0) - 4.5 * np.maximum(x - 70, 0),
    ],
    ids=["step", "two knees"],
)
def test_steps_and_knees_are_found_under_noise(shape, seed):
    x = np.array([5, 28, 33, 35, 39, 50, 68, 73, 95])
    assert noisy(shape, seed).predict(x[:, None]) == pytest.approx(shape(x), rel=0.03)


@pytest.mark.parametrize("seed", range(3))
def test_no_term_is_invented_for_a_noisy_line(seed):
    assert [row["term"] for row in noisy(lambda x: 40 + 3 * x, seed).pieces()] == ["1", "x0"]
