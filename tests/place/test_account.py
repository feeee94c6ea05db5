"""Every way of asking must give what one plain account of the state gives."""

import itertools
import math
import random

import numpy as np
import pytest
from pytest import approx

from pimfast import InputError, Placer, Predictor, list_calls, place, place_sequence
from tests.models import app_of, call, database, formula, push, synthetic_platform
from tests.place.applications import changing_database, vector_add, vector_add_us
from tests.place.stateful import RANKS, TIMES, random_application, random_start

SEEDS = range(40)
COLD = {"n_elements": 10**6, "e_op": "count", "b_data_on_dpus": 0, "b_changed": 0}


def drawn(seed):
    chance = random.Random(seed)
    app = random_application(chance)
    return chance, app, random_start(chance, app)


def least(totals):
    return min(total for total in totals if not math.isnan(total))


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_all_entry_points_agree_on_alike_operations(seed):
    chance, app, start = drawn(seed)
    count, predictor = chance.choice([1, 2, 3, 40]), app.predictor

    def totals(side, **options):
        runs = (start | {"n_ranks": n_ranks} for n_ranks in RANKS)
        return [app.total_us([{}] * count, run, [side] * count, **options) for run in runs]

    pim_us, cpu_us = least(totals("pim")), least(totals("cpu"))
    n_ranks = RANKS[totals("pim").index(pim_us)]

    one = place(predictor, start, operations=count, **TIMES)
    assert (one.pim.time_us, one.cpu[0].time_us) == approx((pim_us, cpu_us))
    assert one.pim.configuration["n_ranks"] == n_ranks
    assert one.side == ("pim" if pim_us < cpu_us else "cpu")

    many = place_sequence(predictor, [{}] * count, start, **TIMES)
    assert (many.all_pim.time_us, many.all_cpu.time_us) == approx((pim_us, cpu_us))
    assert (*many.all_pim.interval, *many.all_cpu.interval) == approx(
        (*one.pim.interval, *one.cpu[0].interval)
    )

    row = Placer(predictor, operations=count, **TIMES).decide_one(start)
    assert (row.pim_us, row.cpu_us) == (one.pim.time_us, one.cpu[0].time_us)
    assert row.configuration == one.pim.configuration

    sequence = predictor.predict_sequence([{}] * count, start | {"n_ranks": n_ranks})
    assert sequence.total == approx(totals("pim", sdk_only=True)[n_ranks - 1])

    sweep = predictor.sweep(start | {"n_ranks": RANKS}, minimise="setup + latency_us + teardown")
    alone = [app.total_us([{}], start | {"n_ranks": n}, ["pim"], sdk_only=True) for n in RANKS]
    np.testing.assert_allclose(sweep.to_xarray().values, alone)


def random_operations(chance, app, count):
    operations = [{"e_op": chance.choice(["count", "select", "insert"])} for _ in range(count)]
    for operation in operations[1:]:
        operation |= chance.choice([{}, {}, {}, app.cold, {"n": chance.randrange(1, 10**7)}])
    return operations


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_a_placed_sequence_is_the_cheapest_of_all_assignments(seed):
    chance, app, start = drawn(seed)
    operations = random_operations(chance, app, 6)
    allowed = [("cpu",) if o["e_op"] == "insert" else ("cpu", "pim") for o in operations]
    found = place_sequence(app.predictor, operations, start, **TIMES)
    assert found.best.time_us == approx(
        least(
            app.total_us(operations, start | {"n_ranks": n_ranks}, sides)
            for sides in itertools.product(*allowed)
            for n_ranks in RANKS
        )
    )
    sides, run = [step.side for step in found.steps], start | found.best.workload
    assert found.best.time_us == approx(app.total_us(operations, run, sides))
    assert found.best.time_us == approx(sum(step.time_us for step in found.steps))


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_a_change_of_ranks_pays_for_its_allocation_and_its_transfers(seed):
    chance, app, start = drawn(seed)
    start |= {"n_ranks": 3}
    operations = random_operations(chance, app, 8)
    for operation in chance.sample(operations[1:], 3):
        operation["n_ranks"] = chance.choice([3, 4])
    expected_us = app.total_us(operations, start, ["pim"] * 8, sdk_only=True)
    assert app.predictor.predict_sequence(operations, start).total == approx(expected_us)


def test_new_dpus_cannot_hold_data_already():
    operations = [{}, {"n_ranks": 2, "b_data_on_dpus": 1}]
    with pytest.raises(InputError, match=r"operation 2 needs other DPUs.*give b_data_on_dpus=0"):
        changing_database().predict_sequence(operations, COLD | {"n_ranks": 1})


def test_repetitions_share_what_stands_around_them_while_it_stays_the_same():
    opening = call("dpu_alloc", 1, n_dpus="n_dpus"), push(5, "n")
    predictor, start = vector_add(before=opening), {"n_dpus": 64, "n": 640}
    operations = [{}, {}, {"n": 64}, {"n_dpus": 128}]
    found = predictor.predict_sequence(operations, start)
    assert found.costs[0] == predictor.predict_one(start)
    assert found.costs[1] == approx(vector_add_us(64, 640, 0, allocated=True))
    assert found.costs[2] == approx(predictor.predict_one(start | {"n": 64}) - 1011)
    assert found.costs[3] == predictor.predict_one({"n_dpus": 128, "n": 64})
    assert "The DPUs are freed and allocated anew 1 time." in found.notes

    lines = list_calls(predictor._model.nest.app, found, platform=synthetic_platform())
    calls = [line for line in lines if line.startswith("[::]")]
    assert [line.split()[1] for line in calls].count("dpu_alloc") == 2
    assert sum(float(line.rpartition("=")[2]) for line in calls) == approx(found.total, abs=0.01)


def test_programs_that_take_turns_are_loaded_for_each_operation():
    platform = synthetic_platform()
    platform.costs["latency_us"]["dpu_load"] = formula(300)
    turn = [call("dpu_load", 2, n_dpus="64"), call("dpu_launch", 3, n_dpus="64")]
    for n_turns, each_us in ((1, 52), (2, 704)):
        app = app_of(call("dpu_alloc", 1, n_dpus="64"), *turn * n_turns, parameters=())
        assert Predictor(app, platform).predict_sequence([{}] * 2).costs[1] == each_us


def test_a_set_that_grows_with_the_state_is_allocated_anew():
    width = "ceil(n / 100)"
    app = app_of(
        call("dpu_launch", 2, n_dpus=width),
        parameters=("n",),
        setup=(call("dpu_alloc", 1, n_dpus=width),),
        next_state={"n": formula("n + 40")},
    )
    predictor, times = Predictor(app, synthetic_platform()), {"cpu": 1e6, "kernel": 0}
    expected_us = 3 * 1000 + 7 * 52  # n goes from 50 to 290.
    assert predictor.predict_sequence([{}] * 7, {"n": 50}).total == expected_us
    assert place(predictor, {"n": 50}, operations=7, **times).pim.time_us == expected_us
    assert place_sequence(predictor, [{}] * 7, {"n": 50}, **times).best.time_us == expected_us


def test_state_that_never_settles_is_said_to_be_held():
    app = app_of(call("dpu_launch", 1, n_dpus="64"), next_state={"n": formula("n + 1")})
    predictor = Predictor(app, synthetic_platform())
    exact, held = (
        place(predictor, {"n": 0}, cpu="n", kernel=0, operations=n) for n in (10**4, 10**5)
    )
    assert exact.cpu[0].time_us == sum(range(10**4))
    assert not any("held" in note for note in exact.notes)
    assert "Approximate: state that still changes is held after 10,000 operations." in held.notes


@pytest.mark.parametrize("value", [2, -1, 0.5])
def test_a_flag_is_0_or_1_everywhere(value):
    predictor, times = Predictor(database(), synthetic_platform()), {"cpu": 1, "kernel": 1}
    query = {"n_elements": 1000, "e_op": "count", "b_data_on_dpus": value, "n_ranks": 1}
    assert predictor.refusals(query).item() == "b_data_on_dpus must be 0 or 1"
    for ask in (
        lambda: place(predictor, query, **times),
        lambda: place_sequence(predictor, [{}], query, **times),
        lambda: place_sequence(
            predictor, [{}, {"b_data_on_dpus": value}], query | {"b_data_on_dpus": 0}, **times
        ),
        lambda: Placer(predictor, **times).decide_one(query),
        lambda: predictor.predict_sequence([{}], query),
    ):
        with pytest.raises(InputError, match=f"b_data_on_dpus is {value}; give 0 or 1"):
            ask()
