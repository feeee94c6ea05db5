"""What cannot be learnt is said."""

import math
import random
import re

import pytest

import pimfast
from pimfast._learn.learn import Guidance, learn_regions
from tests.learn.hosts import (
    assert_predicts,
    call,
    call_at,
    ceil_div,
    copy,
    draw,
    launch,
    learn_host,
    log_of,
    note_with,
    push,
    text_of,
    traces_of,
)

RUNS = draw(60, n_dpus=(1, 16), n=(1000, 90_000))


@pytest.mark.slow
def test_a_size_that_depends_on_data_is_estimated_and_spoils_nothing():
    chance = random.Random(0)

    def host(n_dpus, n):
        yield push(1, n_dpus, round(n / n_dpus * chance.uniform(7.5, 8.5)))
        yield push(2, n_dpus, 8 * ceil_div(n, n_dpus))

    app = learn_host(host, RUNS)
    assert 0.005 < call_at(app, 1).arguments["dpu_payload_B"].error < 0.06
    assert "app.c:1" in note_with(app, "approximate")
    assert_predicts(app, log_of(host, draw(20, n_dpus=[640], n=(10**6, 10**8))), approximate=[1])


@pytest.mark.slow
@pytest.mark.parametrize("shape", ["straight", "every DPU", "idle DPUs"])
def test_a_helper_that_also_moves_such_a_size_keeps_its_other_sizes_exact(shape):
    chance = random.Random(0)

    def host(n_dpus, n):
        for i in range(1 if shape == "straight" else n_dpus):
            if shape != "idle DPUs" or i < ceil_div(n, 4096):
                yield copy(1, 8 * ceil_div(n, n_dpus))
                yield copy(1, 8 * round(n * chance.uniform(0.9, 1.1)))
                yield copy(1, 4 * n)
            if shape == "idle DPUs":
                yield copy(1, 24)

    calls = pimfast.Predictor(learn_host(host, RUNS)).breakdown({"n_dpus": 500, "n": 10**6}).calls
    exact_sizes = [c.arguments["payload_B"] for c in calls if not c.approximate]
    assert exact_sizes == [16_000, 4 * 10**6, *([24] if shape == "idle DPUs" else [])]
    (estimate,) = (c.arguments["payload_B"] for c in calls if c.approximate)
    assert estimate == pytest.approx(8 * 10**6, rel=0.05)


def test_equal_workloads_with_different_paths_give_expected_counts():
    takes = iter([1, 0, 0, 0] * 30)

    def host(n_dpus, n):
        yield launch(1, n_dpus)
        if next(takes):
            yield push(2, n_dpus, 8)

    app = learn_host(host, [run for run in RUNS[:30] for _ in range(4)])
    note = note_with(app, "equal workloads took different paths")
    assert "app.c:2" in note and "log another parameter" in note
    calls = pimfast.Predictor(app).breakdown(RUNS[0]).calls
    assert [(c.count, c.approximate) for c in calls] == [(1, False), (pytest.approx(0.25), True)]


def test_a_parameter_that_never_varied_is_named():
    app = learn_host(lambda n_dpus, n, m: [push(1, n_dpus, n * m)], [r | {"m": 8} for r in RUNS])
    assert "add a run that changes it" in note_with(app, "never varied m=8")


def test_the_run_that_a_note_names_settles_the_doubt():
    def host(n_dpus, n):
        return [push(1, n_dpus, 8 * (n // n_dpus))]

    even = [run | {"n": run["n"] * run["n_dpus"]} for run in RUNS]
    doubt = note_with(learn_host(host, even), "would settle it")
    named = {key: int(value) for key, value in re.findall(r"(\w+)=(\d+)", doubt)}
    size = call_at(learn_host(host, [*even, named]), 1).arguments["dpu_payload_B"]
    assert text_of(size) == "8 * (n // n_dpus)"


def test_round_sizes_are_said_to_hide_rounding():
    runs = [run | {"n": 1024 * run["n"]} for run in RUNS]
    app = learn_host(lambda n_dpus, n: [push(1, n_dpus, 4 * n)], runs)
    assert note_with(app, "n was always a multiple of 1024")


def test_a_log_without_regions_says_how_to_mark_them():
    with pytest.raises(pimfast.InputError, match=r"put each run between `\[>>\]"):
        pimfast.learn(traces_of(launch(1, 4) + "\n"))


def test_varied_runs_confirm_a_model_within_their_range():
    app = learn_host(lambda n_dpus, n: [push(1, n_dpus, 8 * ceil_div(n, n_dpus))], RUNS)
    assert app.confirmed
    predictor = pimfast.Predictor(app)
    assert predictor.breakdown({"n_dpus": 4, "n": 5000}).notes[0] == "The model launches no kernel."
    far = {"n_dpus": 4, "n": 10**7}
    for answer in (
        predictor.breakdown(far),
        predictor.tabulate(far),
        predictor.sweep(far).best(),
        pimfast.place(app, far, cpu=1),
    ):
        assert answer.notes[0].startswith("Outside the checked domain: n was checked for")
    assert "n was checked" in predictor.extrapolations(far).item()


def test_a_formula_that_needs_every_run_to_be_found_is_not_confirmed():
    def host(n_dpus, n):
        return [push(1, n_dpus, 8 * math.isqrt(n_dpus))]

    app = learn_host(host, [{"n_dpus": d, "n": 100 + d} for d in (1, 4, 17)])
    assert not app.confirmed
    assert "app.c:1 is taken to be" in app.notes[0]
    for answer in (pimfast.Predictor(app).sweep(RUNS[0]), pimfast.place(app, {"n_dpus": 4}, cpu=1)):
        assert answer.notes[0].startswith(f"Not confirmed: {app.notes[0]}")


@pytest.mark.parametrize(
    ("values", "words"),
    [((4, 8, 14), "always even"), ((5, 9, 15), "always odd"), ((4, 9), "only 2 distinct values")],
)
def test_alike_values_are_named(values, words):
    runs = [{"n_dpus": n_dpus, "n": n} for n_dpus in (1, 2, 5) for n in values]
    app = learn_host(lambda n_dpus, n: [push(1, n_dpus, 8 * n)], runs)
    assert note_with(app, words).startswith("n ")
    assert not app.confirmed


def test_a_division_that_never_came_out_even_is_named():
    uneven = [run for run in RUNS if run["n"] % 100]
    app = learn_host(lambda n_dpus, n: [push(1, n_dpus, 8 * (n // 100))], uneven)
    assert note_with(app, "`n` was never a multiple of `100`")
    assert not app.confirmed


def test_no_note_asks_for_a_run_that_the_machine_cannot_make():
    def host(n_dpus):
        yield call("dpu_alloc", 1, n_dpus=n_dpus, n_ranks=ceil_div(n_dpus, 64))
        yield from [launch(2, 1)] * ceil_div(n_dpus, 64)

    app = learn_host(host, [{"n_dpus": n} for n in (8, 13, 64, 70, 130, 128, 200, 333)])
    assert not [note for note in app.notes if "n_ranks" in note]


@pytest.mark.slow
def test_what_is_outside_the_grammar_is_told_from_a_search_that_gave_up():
    def host(n_dpus, n):
        return [push(1, n_dpus, 8 * sum(map(int, str(n))))]

    traces = traces_of(log_of(host, RUNS))
    assert "no formula that pimfast can express" in pimfast.learn(traces).notes[0]
    (hasty,) = learn_regions(traces, Guidance(seconds=1e-9))
    assert "the search gave up" in hasty.faults[0]


@pytest.mark.slow
@pytest.mark.parametrize("own_sites", [True, False])
def test_a_category_may_have_any_number_of_words(own_sites):
    def host(n_dpus, n, e_query):
        number = int(e_query[1:])
        yield push(number + 1 if own_sites else 1, n_dpus, 8 * (number + 1) * ceil_div(n, n_dpus))

    def runs(chosen):
        return [run | {"e_query": f"q{number}"} for number in range(60) for run in chosen]

    assert_predicts(learn_host(host, runs(RUNS[:8])), log_of(host, runs(RUNS[8:10])))


def test_a_transfer_larger_than_any_runs_is_beyond_them_though_each_parameter_was_reached(tmp_path):
    shapes = [(3, 9001), (7001, 2), (14, 501), (333, 17), (51, 64), (5, 8), (100, 99), (2, 1234)]
    lines = (
        f"[>>] APP | rows={rows} cols={cols}\n"
        f"[::] dpu_copy_to @ a.c:1 | payload_B={8 * rows * cols} |\n[<<] APP |\n"
        for rows, cols in shapes
    )
    (tmp_path / "runs.log").write_text("".join(lines))
    predictor = pimfast.Predictor(pimfast.learn(tmp_path / "runs.log"))
    small, large = predictor.extrapolations({"rows": [30, 2000], "cols": [30, 2000]})
    assert "in the runs" not in small
    assert "payload_B was at most" in large
