"""Branch and bound must give what the exhaustive walk gives, to the bit."""

import math
import random

import numpy as np
import pytest

from pimfast import InputError, Machine, Predictor
from pimfast._sweep import pruning
from tests.models import app_of, loop, push, synthetic_platform
from tests.place.applications import vector_add
from tests.strategies import WORDS, RandomProgram
from tests.sweep.grids import DATABASE, UNPRUNABLE
from tests.timeline.events import GIVEN
from tests.timeline.test_rules import random_app

# With the first the bounds do all the work. The second gives up after a few leaves.
TO_THE_END, GIVING_UP = pruning.PruningCosts(1, 1, 1e9), pruning.PruningCosts(4, 1e-3, 0.1)
FORMS = [
    *(f"({{}}) {sign} ({{}})" for sign in ("+", "-", "*", "/", "%", "<", ">=", "==", "!=", "or")),
    *(f"{name}({{}}) + ({{}})" for name in ("sqrt", "log", "log2", "abs", "floor", "next_pow2")),
    *(f"{name}({{}}, {{}})" for name in ("min", "max")),
    "exp(({}) / 50) - ({})",
    "({}) ** 2 - ({}) ** 3",
    "({}) ** (({}) / 9)",
    "({0}) if ({0}) < ({1}) else 7",
]
HUGE = {"n_ranks": range(1, 41), "n_elements": range(1, 6_250_000_001)}
HUGE |= {"e_op": ["count", "select"], "b_data_on_dpus": [0, 1]}


@pytest.fixture
def searches(monkeypatch):
    """What each pruning has returned."""
    found, run = [], pruning.Pruning.run
    monkeypatch.setattr(
        pruning.Pruning, "run", lambda *given: found.append(run(*given)) or found[-1]
    )
    return found


def random_formula(chance, names, depth=2):
    if depth == 0:
        name = chance.choice(names)
        return chance.choice([name, name, f"{name} - {chance.randrange(40)}", "0", "2.5"])
    return chance.choice(FORMS).format(*(random_formula(chance, names, depth - 1) for _ in "ab"))


def answers(sweep, per, against):
    try:
        found = sweep.top(1), sweep.top(9), sweep.best_per(), sweep.best_per(per)
        return [repr(list(rows)) for rows in (*found, sweep.pareto(against))]
    except InputError as error:
        return str(error)


def check_against_walk(monkeypatch, effort, *question):
    monkeypatch.setattr(pruning, "MIN_POINTS_TO_PRUNE", math.inf)
    expected = answers(*question)
    monkeypatch.setattr(pruning, "MIN_POINTS_TO_PRUNE", 0)
    monkeypatch.setattr(pruning, "_STRAIGHT", effort)
    monkeypatch.setattr(pruning, "_WITH_LOOPS", effort)
    assert answers(*question) == expected


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(120))
def test_random_models_and_objectives(seed, monkeypatch):
    chance = random.Random(seed)
    machine = chance.choice([None, Machine([64, 57, 61])])
    predictor = Predictor(RandomProgram(chance).app(), synthetic_platform(), machine=machine)
    grid = {"n_dpus": chance.sample(range(1, 220), 5), "n": range(90, -3, -3), "m": range(9)}
    grid |= {"e_op": WORDS}
    names = ["latency_us", "n", "m", "n_dpus"]
    objective = chance.choice([None, "-latency_us", *[random_formula(chance, names)] * 4])
    where = [random_formula(chance, names) for _ in range(chance.randrange(2))]
    sweep = predictor.sweep(grid, where=where, minimise=objective, threads=1)
    effort = TO_THE_END if seed % 3 else GIVING_UP
    check_against_walk(monkeypatch, effort, sweep, "m", random_formula(chance, names, 1))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(20))
def test_models_whose_calls_overlap(seed, monkeypatch):
    sweep = Predictor(random_app(seed), GIVEN).sweep(
        {"n": range(60, 0, -1), "m": range(6)}, minimise="latency_us + 30000 / n", threads=1
    )
    check_against_walk(monkeypatch, TO_THE_END, sweep, "m", "-n")


def test_a_trillion_points_take_few_boxes(searches):
    objective = "latency_us + 4e12 / n_elements + 500 * (n_ranks - 17) ** 2"
    where = "n_ranks % 2 == 0 and not b_data_on_dpus"
    best = DATABASE.sweep(HUGE, where=where, minimise=objective).best()
    assert searches[0].n_boxes < 20_000 and searches[0].n_points < 10**6
    assert not searches[0].remaining and 1 < best["n_ranks"] < 40
    near = HUGE | {"n_elements": range(best["n_elements"] - 2000, best["n_elements"] + 2000)}
    values = DATABASE.sweep(near, where=where, minimise=objective).to_xarray()
    assert best[objective] == np.nanmin(values)


def test_loops_are_pruned_too(searches):
    app = app_of(
        loop("i", "n // 100", push(1, "8 * (i + m)", "from")), parameters=("n_dpus", "n", "m")
    )
    grid = {"n_dpus": range(1, 2561), "n": range(1, 10**6), "m": range(100)}
    best = Predictor(app, synthetic_platform()).sweep(grid, minimise="latency_us + 1e9 / n").best()
    assert (best["n_dpus"], best["m"], best["n"] % 100) == (1, 0, 99)
    assert not searches[0].remaining and searches[0].n_points < 10**5


def test_what_bounds_cannot_prune_is_walked(searches, monkeypatch):
    grid = HUGE | {"n_elements": range(1, 200_001)}
    sweep = DATABASE.sweep(grid, where="n_ranks >= 21", minimise=UNPRUNABLE)
    found = list(sweep.top(20))
    assert searches[0].remaining[0] == (20, 40) and searches[0].n_boxes < 5000
    monkeypatch.setattr(pruning, "MIN_POINTS_TO_PRUNE", math.inf)
    assert found == list(sweep.top(20))


@pytest.mark.parametrize(
    ("options", "n_ranks"),
    [
        ({"where": "sqrt(n_ranks - 5)"}, 6),
        ({"where": "not sqrt(n_ranks - 5) > 9"}, 5),
        ({"where": "log(n_ranks - 5) != 1"}, 5),
        ({"where": "n_ranks == 2 or sqrt(n_ranks - 5) < 9"}, 2),
        ({"minimise": "min(sqrt(n_ranks - 5), 0) + n_ranks"}, 5),
        ({"minimise": "99 if sqrt(n_ranks - 5) >= 0 else 0"}, 5),
    ],
)
def test_what_is_undefined_never_wins(options, n_ranks):
    grid = {"n_ranks": range(1, 41), "n_elements": 64, "e_op": "count", "b_data_on_dpus": 1}
    assert DATABASE.sweep(grid, **options).best()["n_ranks"] == n_ranks


def test_one_size_of_the_set_decides_the_other():
    predictor, dpus = vector_add(), {"n": 10**6, "n_dpus": range(64, 2561, 64)}
    widest = {"minimise": "-n_dpus", "where": "n_ranks <= 4"}
    ranks = {"n_ranks": range(1, 41)}
    assert predictor.sweep(dpus, **widest).best()["n_dpus"] == 256
    assert len(predictor.sweep(dpus | ranks).to_pandas()) == 40
    best = predictor.sweep({"n": 10**6} | ranks, **widest).best()
    assert (best["n_ranks"], best["n_dpus"]) == (4, 256)
    assert predictor.predict(best).item() == best["latency_us"]
