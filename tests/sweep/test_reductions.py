import random
from functools import partial

import numpy as np
import pytest

from pimfast import InputError, Predictor, log_range
from pimfast._evaluate._native import instruction_sets
from pimfast._model.behaviour import BehaviourModel
from pimfast._sweep import _native, loops, plan, pruning, sweep
from tests.models import app_of, call, formula, loop, push, synthetic_platform, when
from tests.sweep.grids import DATABASE, GRID, every_point, front, ranked, records

# Each makes small grids take the paths of large ones.
TUNINGS = {
    "default": {},
    "folded": {"MIN_POINTS_TO_FOLD": 0, "MIN_LANES": 16},
    "counted": {"MAX_TABLE_VALUES": 2, "MIN_LANES": 1},
    "tabled": {"MIN_TABLE_READS": 1, "MIN_POINTS_TO_FOLD": 0},
}


@pytest.fixture(autouse=True)
def walking(monkeypatch):
    """test_pruning.py holds the bounds to the walk, which this file holds to brute force."""
    monkeypatch.setattr(pruning, "MIN_POINTS_TO_PRUNE", np.inf)


@pytest.fixture(params=TUNINGS)
def tuned(request, monkeypatch):
    for name, value in TUNINGS[request.param].items():
        monkeypatch.setattr(loops, name, value)


def check_reductions(predictor, grid, per, against, threads, where=None, minimise=None):
    frame, goal = every_point(predictor, grid), minimise or predictor.metric
    frame = frame.query(where) if where else frame
    frame = frame.assign(**{goal: frame.eval(goal)})
    found = predictor.sweep(grid, where=where or (), minimise=minimise, threads=threads)
    in_order = ranked(frame, goal)
    assert found.best() == records(in_order.head(1))[0]
    assert list(found.top(70)) == records(in_order.head(70))
    best = in_order.groupby(per).head(1)
    places = {name: np.atleast_1d(grid[name]).tolist().index for name in per}
    expected = sorted(records(best), key=lambda row: [places[name](row[name]) for name in per])
    assert list(found.best_per(*per)) == expected
    assert list(found.pareto(against)) == front(frame, goal, against)


@pytest.mark.slow
@pytest.mark.usefixtures("tuned")
@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    ("per", "options"),
    [
        (["n_ranks", "e_op"], {}),
        (["n_elements"], {"where": "b_data_on_dpus == 0 and latency_us > 9e4"}),
        (["e_op", "n_elements"], {"minimise": "latency_us / n_elements"}),
    ],
)
def test_the_database_equals_brute_force(per, options, threads):
    check_reductions(DATABASE, GRID, per, "n_ranks", threads, **options)


@pytest.mark.slow
@pytest.mark.usefixtures("tuned")
@pytest.mark.parametrize("seed", range(10))
def test_any_shape_equals_brute_force(seed):
    model = app_of(
        when("a % 3 == 1", push(1, "8 * ceil(b * c / n_dpus)"), otherwise=[push(2, "d", "from")]),
        loop("i", "d % 5", when("i * i < a", push(3, "abs(500 - b) * (i + 1) % 97", "from"))),
        when("c < d", call("dpu_launch", 4, n_dpus="n_dpus")),
        parameters=("a", "b", "c", "d", "unused", "n_dpus"),
    )
    chance, names = random.Random(seed), list(model.regions["APP"].parameters)
    lengths = chance.choice([(1, 1, 1, 1, 1, 700), (2, 3, 4, 4, 5, 6), (1, 1, 2, 3, 5, 270)])
    grid = {
        name: chance.choice([range(3, 3 + 4 * n, 4), chance.sample(range(1, 2500), n)])
        for name, n in zip(chance.sample(names, 6), chance.sample(lengths, 6), strict=True)
    }
    predictor = Predictor(model, synthetic_platform())
    check_reductions(predictor, grid, chance.sample(names, 2), chance.choice(names), 1 + seed % 4)


@pytest.mark.parametrize("number", range(len(instruction_sets())))
def test_every_instruction_set(number, monkeypatch):
    monkeypatch.setattr(_native, "search", partial(_native.search, instruction_set=number))
    check_reductions(DATABASE, GRID, ["n_ranks"], "n_elements", 1, minimise="-latency_us")


def test_terms_wait_in_the_outermost_loop_that_can_compute_them(monkeypatch):
    plans = []
    monkeypatch.setattr(sweep, "make_plan", lambda *a: plans.append(plan.make_plan(*a)) or plans[0])
    grid = {"n_ranks": range(1, 41), "n_elements": range(1, 10**5), "b_data_on_dpus": [0, 1]}
    DATABASE.sweep(grid | {"e_op": "count"}, minimise="latency_us + sqrt(n_ranks)").best()
    steps = [{op for op, _ in s.program.instructions} for s in plans[0].stages if s.program]
    assert not any("sqrt" in operations for operations in steps)
    assert "divide" in steps[-2] and "divide" not in steps[-1]
    assert max(len(table.values) for stage in plans[0].stages for table in stage.tables) <= 80


def test_ties_go_to_the_first_point_of_a_large_grid():
    grid = {"n_elements": range(1, 10**6), "n_ranks": range(40, 0, -1), "b_data_on_dpus": [0, 1]}
    for threads in (1, 2, 7):
        found = DATABASE.sweep(grid | {"e_op": "count"}, threads=threads).top(2)
        rows = [(row["n_elements"], row["n_ranks"], row["b_data_on_dpus"]) for row in found]
        assert rows == [(1, 1, 1), (2, 1, 1)]


def test_another_metric_and_a_front_against_it():
    grid = {"n_ranks": range(1, 41), "n_elements": 10**7, "e_op": "count", "b_data_on_dpus": 0}
    timed = DATABASE.sweep(grid).pareto("energy_uJ")
    frame = every_point(DATABASE, grid).assign(energy_uJ=lambda rows: 4 * 3 * 64 * rows.n_ranks)
    assert list(timed) == front(frame, "latency_us", "energy_uJ") and len(timed) > 5
    metered = Predictor(DATABASE._model.nest.app, synthetic_platform(), metric="energy_uJ")
    assert metered.sweep(grid).best() == grid | {"n_ranks": 1, "energy_uJ": 768}


def test_formulas_see_definitions_and_the_set_up():
    grid = {"n_ranks": range(1, 41), "n_elements": 10**7, "e_op": "count", "b_data_on_dpus": 1}
    best = DATABASE.sweep(grid, where=["n_dpus > 128", "n_ranks != 3"], minimise="setup").best()
    assert (best["n_ranks"], best["setup"]) == (4, 4000)


def test_regions_need_only_their_own_parameters():
    first = app_of(call("dpu_copy_to", 1, payload_B="n"), name="A", parameters=("n",))
    other = app_of(call("dpu_copy_to", 1, payload_B="2 * m"), name="B", parameters=("m",))
    predictor = Predictor(BehaviourModel(first.regions | other.regions), synthetic_platform())
    best = predictor.sweep({"region": "B", "m": [300, 100]}).best()
    assert best == {"region": "B", "m": 100, "latency_us": 9}
    with pytest.raises(InputError, match="lacks n"):
        predictor.sweep({"region": ["A", "B"], "m": 1})


def test_results_say_what_they_hold():
    grid = GRID | {"n_ranks": [40, 41]}
    found = DATABASE.sweep(grid).best_per("n_ranks")
    assert not found.includes_kernel_time and found[0].notes == found[:1].notes == found.notes
    assert found.notes[0] == "Kernel time is not included."
    both = "dpu_push_to_dpu and dpu_push_from_dpu"
    assert f"Extrapolated: {both} were fitted on n_ranks 1 to 32." in found.notes
    assert "1 of 2 combinations have no configuration left." in found.notes
    launch = call("dpu_launch", 1, kernel_time=formula("n", "given"), n_dpus="64")
    best = Predictor(app_of(launch), synthetic_platform()).sweep({"n": 0.5}).best()
    assert (best, best.includes_kernel_time) == ({"n": 0.5, "latency_us": 52.5}, True)


def test_a_front_beyond_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(sweep, "MAX_RESULT_ROWS", 50)
    with pytest.raises(InputError, match="the Pareto front has more than 50 points"):
        DATABASE.sweep(GRID, where="b_data_on_dpus == 0").pareto("-n_elements")


@pytest.mark.parametrize(
    ("axes", "options", "message"),
    [
        ({"n_rank": 1}, {}, "did you mean 'n_ranks'"),
        ({"e_op": ["cuont"]}, {}, "did you mean 'count'"),
        ({"e_op": range(5)}, {}, "no category with the code 4"),
        ({"n_ranks": []}, {}, "give a flat list with a value"),
        ({"n_ranks": range(0)}, {}, "give a flat list with a value"),
        ({"n_ranks": [1, np.nan]}, {}, "n_ranks holds nan"),
        ({"n_ranks": iter([1])}, {}, "n_ranks is an iterator"),
        ({"n_elements": range(10**30)}, {}, "n_elements goes beyond 2\\^53"),
        ({"n_elements": range(10**15)}, {}, "the limit is 10,000,000,000,000; take larger steps"),
        ({"n_ranks": [41, 50]}, {}, "no point of the sweep is left .*ranks must be a whole number"),
        ({}, {"where": "latency_us < 0"}, "no point of the sweep meets the constraints"),
        ({}, {"minimise": "-1 / (n_ranks - n_ranks)"}, "has a finite objective"),
        ({}, {"where": "latency < 1"}, "did you mean 'latency_us'"),
        ({}, {"where": "n_tasklets < 1"}, "the workload lacks n_tasklets"),
        ({}, {"where": 'e_op != "cuont"'}, "never saw e_op='cuont'; did you mean 'count'"),
        ({}, {"where": len}, "write it as text"),
        ({}, {"threads": 0}, "threads is 0"),
    ],
)
def test_refuses(axes, options, message):
    with pytest.raises(InputError, match=message):
        DATABASE.sweep(GRID | axes, **options).best()


def test_refuses_results_that_are_too_large():
    large = DATABASE.sweep(GRID | {"n_elements": range(10**8)})
    for request in (large.to_pandas, large.to_xarray, partial(large.best_per, "n_elements")):
        with pytest.raises(InputError, match="the limit in memory is 10,000,000"):
            request()
    with pytest.raises(InputError, match="cannot keep the top 0"):
        large.top(0)


def test_log_range():
    assert log_range(1024, 8192).tolist() == [1024, 2048, 4096, 8192]
    assert log_range(1, 1000, factor=10).tolist() == [1, 10, 100, 1000]
    assert log_range(1, 4, count=9).tolist() == [1, 2, 3, 4]
    assert log_range(0.25, 1, count=3).tolist() == pytest.approx([0.25, 0.5, 1])
    with pytest.raises(InputError, match="needs 0 < first <= last"):
        log_range(0, 8)
    with pytest.raises(InputError, match="the limit is 10,000,000"):
        log_range(1, 10**9, factor=1 + 1e-9)
