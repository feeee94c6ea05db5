from dataclasses import replace

import pytest

import pimfast
from pimfast import InputError
from tests.models import call, database, formula, synthetic_platform, when
from tests.place.applications import changing_database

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


def test_state_may_stay_undetermined_until_it_matters():
    (region,) = changing_database()._model.nest.app.regions.values()
    changed = formula('unknown if e_op == "select" else 0 if e_op == "insert" else b_changed')
    region = replace(
        region,
        next_state={**region.next_state, "b_changed": changed},
        teardown=(when("b_changed", call("dpu_free", 9, n_dpus=64)),),
    )
    predictor = pimfast.Predictor(pimfast.BehaviourModel({"DB": region}), synthetic_platform())
    operations = [{"e_op": op} for op in ("select", "count", "insert", "insert")]
    with pytest.raises(InputError, match="operation 3: the traces do not determine b_changed"):
        predictor.predict_sequence(operations, START | {"b_changed": 0})
    operations[2]["b_changed"] = 1
    found = predictor.predict_sequence(operations, START | {"b_changed": 0})
    assert [workload.get("b_changed") for workload in found.workloads] == [0, None, 1, 0]
    assert found.costs[1] == predictor.predict_one({**found.workloads[1], "b_changed": 1})

    unsettled = predictor.predict_sequence(operations[:2], START | {"b_changed": 0})
    assert (found.teardown, unsettled.teardown) == (0, 11)
    assert "teardown takes its costlier value" in unsettled.notes[-2]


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
