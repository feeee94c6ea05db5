"""The documents follow dfatool's export format; the expected values follow its rules."""

import json
import math

import pytest

import pimfast
from pimfast import InputError, PimfastWarning


def static(value, **more):
    return {"type": "static", "value": value, **more}


def analytic(text, *coefficients):
    return {"type": "analytic", "functionStr": text, "regressionModel": coefficients}


def split(name, children):
    return {"type": "split", "paramName": name, "child": children}


def scalar_split(name, threshold, left, right, **more):
    return {
        "type": "scalarSplit",
        "paramName": name,
        "threshold": threshold,
        "left": left,
        "right": right,
        **more,
    }


@pytest.fixture
def load(tmp_path):
    def run(models, attribute="latency_us", seen=()):
        names = {name: {attribute: {"modelFunction": node}} for name, node in models.items()}
        document = {"parameters": [], "name": names, "paramValuesbyName": dict(seen)}
        (tmp_path / "export.json").write_text(json.dumps(document))
        pimfast.load(tmp_path / "export.json").save(tmp_path / "saved.json")
        return pimfast.load(tmp_path / "saved.json")

    return run


@pytest.mark.parametrize(
    ("node", "arguments", "expected"),
    [
        (
            analytic("0 + regression_arg(0) + regression_arg(1) * (parameter(#))**2", 1, -2),
            {"#": [3]},
            [-17],
        ),
        (analytic("analytic._roofline(parameter(x), regression_arg(0))", 5), {"x": [2, 9]}, [2, 5]),
        (analytic("np.log(function_arg(0) + 1)"), {"arg0": [1]}, [math.log(2)]),
        (analytic("analytic._safe_inv(parameter(x))"), {"x": [0, 4]}, [1, 0.25]),
        (analytic("analytic._safe_log(parameter(x))"), {"x": [0, -1]}, [1, 0]),
        (analytic("analytic._safe_sqrt(parameter(x))"), {"x": [-9]}, [3]),
        (split("b", {"0": static(10), "1": static(30)}), {"b": [0, 1]}, [10, 30]),
        (split("b", {"0": static(10, n_samples=3), "1": static(30, n_samples=1)}), {}, [15]),
        (split("x", {"2": static(10), "4": static(30)}), {"x": [2, 3, 6]}, [10, 20, 50]),
        (
            split("x", {"1": static(10), "11": static(30), "3": static(50)}),
            {"x": [-4, 2, 3, 7, 21]},
            [0, 30, 50, 40, 50],
        ),
        (split("x", {"0.5": static(10), "2.5": static(30)}), {"x": [0.5, 1, 2.5]}, [10, 20, 30]),
        (
            split("x", {"2": split("w", {"a": static(1), "b": static(5)}), "4": static(9)}),
            {"x": 3, "w": ["a", "b"]},
            [5, 7],
        ),
        (scalar_split("x", 2, static(1), static(5)), {"x": [2, 3]}, [1, 5]),
        (scalar_split("x", 2, static(1), static(5), condition="<"), {"x": [1, 2]}, [1, 5]),
        (
            scalar_split("w", 0.5, static(1), static(5), paramValueToIndex={"w": {"b": 0, "a": 1}}),
            {"w": ["a", "b"]},
            [5, 1],
        ),
        (
            {
                "type": "ensemble",
                "aggregate": "mean",
                "intercept": 1,
                "models": [static(2), static(6)],
            },
            {},
            [5],
        ),
    ],
)
def test_nodes_predict_as_in_dfatool(load, node, arguments, expected):
    assert load({"load": node}).latency_us("dpu_load", arguments) == pytest.approx(expected)


def test_nanoseconds_become_microseconds(load):
    assert load({"dpu_free": static(1500)}, "latency_ns").latency_us("dpu_free", {}) == [1.5]


def test_the_rows_of_a_csv_file_become_their_calls(load):
    node = split("call", {"dpu_load": static(3), "dpu_free": static(4)})
    seen = {"CSVFile": {"call": ["dpu_load", "dpu_free"], "n_dpus": [1, None, 64]}}
    platform = load({"CSVFile": node}, seen=seen)
    assert platform.latency_us("dpu_free", {}) == [4]
    assert platform.extrapolates("dpu_free", {"n_dpus": [64, 65]}).tolist() == [False, True]


def test_kernels_are_kept_apart(load):
    with pytest.warns(PimfastWarning, match="includes kernel time"):
        platform = load({"dpu_launch.a @ x.c:1": static(3), "dpu_launch.b @ x.c:2": static(5)})
    assert platform.latency_us("dpu_launch", {"e_kernel": ["a", "b"]}).tolist() == [3, 5]


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (analytic("__import__('os').getcwd()"), "functionStr"),
        (analytic("x + 1"), "'x' is neither a parameter nor a coefficient"),
        (analytic("regression_arg(1)", 2), "there is no coefficient 1"),
        ({"type": "substate"}, "cannot import a 'substate' node"),
        (split("x", {}), "a split needs children"),
        (static("fast"), "expected a number"),
    ],
)
def test_damaged_exports_are_refused(load, node, message):
    with pytest.raises(InputError, match=message):
        load({"load": node})


def test_a_bottomless_tree_is_refused(load):
    node = static(1)
    for _ in range(70):
        node = scalar_split("x", 1, node, static(2))
    with pytest.raises(InputError, match="deeper than 64"):
        load({"load": node})
