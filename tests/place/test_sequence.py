import itertools
import random
from dataclasses import replace
from functools import cache

import pytest
from pytest import approx

from pimfast import InputError, Platform, Predictor, place_sequence
from pimfast._model.behaviour import BehaviourModel
from tests.models import formula, synthetic_platform
from tests.place.applications import changing_database, vector_add, vector_add_us

TIMED = Platform("timed", {"latency_us": synthetic_platform().costs["latency_us"]})
DATABASE = Predictor(changing_database()._model.nest.app, TIMED)
START = {"n_elements": 10**6, "b_data_on_dpus": 0, "b_changed": 0}
WATTS = {"cpu": 30, "pim": 60, "rank": 25}
SCORES = {"time": lambda t, e: t, "energy": lambda t, e: e, "product": lambda t, e: t * e}


@cache
def sdk_us(n_ranks, n_elements, e_op, on_dpus, changed):
    state = {"n_elements": n_elements, "b_data_on_dpus": on_dpus, "b_changed": changed}
    return DATABASE.predict(state | {"n_ranks": n_ranks, "e_op": e_op}).item()


def simulate(operations, sides, n_ranks):
    """Return time and energy, with the database's rules for its data written out."""
    n_elements, on_dpus, changed, cpu_us = START["n_elements"], 0, 0, 0
    pim_us = 1000 * n_ranks + 10 + n_ranks if "pim" in sides else 0
    for operation, side in zip(operations, sides, strict=True):
        e_op = operation["e_op"]
        if side == "pim":
            pim_us += sdk_us(n_ranks, n_elements, e_op, on_dpus, changed)
            pim_us += operation["on_pim"] / n_ranks
            on_dpus, changed = 1, int(changed or e_op == "select")
        else:
            pim_us += sdk_us(n_ranks, n_elements, "insert", on_dpus, changed)
            cpu_us += operation["on_cpu"]
            on_dpus, changed = int(on_dpus and not changed and e_op == "count"), 0
        n_elements += 1000 * (e_op == "insert")
    return pim_us + cpu_us, pim_us * (60 + 25 * n_ranks) + cpu_us * 30


@pytest.mark.parametrize("minimise", SCORES)
@pytest.mark.parametrize("seed", range(8))
def test_equals_brute_force(seed, minimise):
    chance = random.Random(seed)
    operations = [
        {
            "e_op": chance.choice(["count", "count", "select", "insert"]),
            "on_cpu": 10 ** chance.uniform(2, 5),
            "on_pim": 10 ** chance.uniform(2, 4.3),
        }
        for _ in range(8)
    ]
    options = {"cpu": "on_cpu", "kernel": "on_pim / n_ranks", "minimise": minimise, "watts": WATTS}
    found = place_sequence(DATABASE, operations, START | {"n_ranks": [1, 2, 4]}, **options)

    allowed = [("cpu",) if o["e_op"] == "insert" else ("cpu", "pim") for o in operations]
    score, sides = min(
        (SCORES[minimise](*simulate(operations, sides, n_ranks)), sides)
        for sides in itertools.product(*allowed)
        for n_ranks in (1, 2, 4)
    )
    assert found.best.score == approx(score)
    assert tuple(step.side for step in found.steps) == sides
    assert sum(step.time_us for step in found.steps) == approx(found.best.time_us)
    assert found.all_cpu.time_us == approx(sum(o["on_cpu"] for o in operations))


@pytest.mark.parametrize("seed", range(10))
def test_the_least_product_equals_brute_force(seed):
    chance, ways = random.Random(seed), ("a", "b", "c")
    watts = {way: chance.uniform(1, 30) for way in ways}
    operations = [{w: chance.uniform(1, 9) / watts[w] ** 0.6 for w in ways} for _ in range(6)]
    options = {"cpu": {way: way for way in ways}, "kernel": 1e9, "watts": watts | {"pim": 1}}
    found = place_sequence(vector_add(), operations, {"n": 1}, minimise="product", **options)
    moves = [[(o[way], o[way] * watts[way]) for way in ways] for o in operations]
    assert found.best.score == approx(
        min(sum(m[0] for m in path) * sum(m[1] for m in path) for path in itertools.product(*moves))
    )


def test_reports_what_each_switch_costs():
    operations = {"e_op": ["select", "insert"]}
    found = place_sequence(DATABASE, operations, START | {"n_ranks": 1}, cpu=10**5, kernel=0)
    assert [(step.name, step.switch_us) for step in found.steps] == [("PIM", 1011), ("CPU", 2060)]
    assert [step.workload["b_changed"] for step in found.steps] == [0, 1]
    assert found.verdict.startswith("Cheapest: 1 of 2 operations on PIM on 1 rank (64 DPUs), ")


def test_an_undetermined_flag_takes_the_costlier_value():
    region = DATABASE._model.nest.app.regions["DB"]
    unsure = formula('unknown if e_op == "select" else 0 if e_op == "insert" else b_changed')
    region = replace(region, next_state={**region.next_state, "b_changed": unsure})
    predictor = Predictor(BehaviourModel({"DB": region}), TIMED)
    operations = {"e_op": ["select", "insert"]}
    found = place_sequence(predictor, operations, START | {"n_ranks": 1}, cpu=10**5, kernel=0)
    assert found.steps[1].switch_us == 2060
    assert "b_changed after every operation; the costlier value" in " ".join(found.notes)


def test_operations_share_the_allocation_that_their_regions_make():
    sizes = [100, 10**7, 200]
    found = place_sequence(vector_add(), {"n": sizes}, {"n_dpus": 64}, cpu="n / 100", kernel=0)
    assert [step.time_us for step in found.steps] == approx([1, vector_add_us(64, 10**7, 0), 2])
    assert found.all_pim.time_us == approx(
        1011 + sum(vector_add_us(64, n, 0, allocated=True) for n in sizes)
    )


@pytest.mark.parametrize(
    ("operations", "start", "message"),
    [
        ([], START, "the sequence has 0 operations"),
        ([{"e_op": "count", "n_ranks": 2}], START, "n_ranks holds for the whole sequence"),
        ([{"e_op": "count"}], {"n_elements": 5}, "operation 1: the workload lacks b_changed"),
        ([{"e_op": "cuont"}], START, "did you mean 'count'"),
    ],
)
def test_refuses(operations, start, message):
    with pytest.raises(InputError, match=message):
        place_sequence(DATABASE, operations, start, cpu=1, kernel=1)
