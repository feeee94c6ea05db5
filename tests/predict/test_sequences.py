import pytest

import pimfast
from pimfast import InputError
from tests.models import database, synthetic_platform

START = {"n_ranks": 2, "n_elements": 100_000, "b_data_on_dpus": 0}


@pytest.fixture(scope="module")
def predictor():
    return pimfast.Predictor(database(), synthetic_platform())


def test_state_evolves_and_set_up_is_paid_once(predictor):
    operations = [{"e_op": op} for op in ("count", "select", "insert", "count")]
    operations[3]["n_elements"] = 200_000
    found = predictor.predict_sequence(operations, START)
    assert [workload["b_data_on_dpus"] for workload in found.workloads] == [0, 1, 1, 0]
    assert found.costs.tolist() == [predictor.predict_one(w) for w in found.workloads]
    assert (found.setup, found.teardown) == (2000, 12)
    assert found.total == pytest.approx(2012 + found.costs.sum())


def test_operations_may_be_columns(predictor):
    found = predictor.predict_sequence({"e_op": [0, 2]}, START)
    assert [workload["e_op"] for workload in found.workloads] == ["count", "select"]


@pytest.mark.parametrize(
    ("operations", "start", "message"),
    [
        (
            {"e_op": ["insert", "count"]},
            START,
            "operation 2: the traces do not determine n_elements",
        ),
        ({"e_op": ["count"]}, {"n_ranks": 2}, "operation 1 lacks b_data_on_dpus"),
        ({"e_op": "count", "n_ranks": [2, 99]}, START, "operation 2 cannot run"),
        ([], START, "the sequence is empty"),
    ],
)
def test_what_is_not_determined_is_asked_for(predictor, operations, start, message):
    with pytest.raises(InputError, match=message):
        predictor.predict_sequence(operations, start)
