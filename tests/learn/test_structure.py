"""Loops and branches are learnt from small runs, and must hold on far larger ones."""

import itertools

import pytest

import pimfast
from pimfast._api.upmem.machine import UPMEM, as_hardware
from pimfast._graph.graph import Graph
from pimfast._graph.translate import Translator
from tests.learn.hosts import (
    REPETITION,
    assert_predicts,
    call,
    ceil_div,
    copy,
    draw,
    launch,
    learn_host,
    log_of,
    loops_in,
    push,
    region,
    text_of,
    traces_of,
)

SMALL = draw(70, n_dpus=(1, 8), n=(1, 30))
LARGE = draw(6, seed=1, n_dpus=(20, 90), n=(100, 250))


def triangle(n_dpus, n):
    for i in range(n):
        yield launch(1, n_dpus)
        for j in range(i):
            yield push(2, n_dpus, 8 * (j + 1))


def first_and_last(n_dpus, n):
    for i in range(n):
        if i == 0:
            yield push(1, n_dpus, 64)
        yield launch(2, n_dpus)
        if i == n - 1:
            yield push(3, n_dpus, 8, "from")


def short_last_round(n_dpus, n):
    for i in range(ceil_div(n, n_dpus)):
        used = min(n_dpus, n - i * n_dpus)
        yield push(1, used, 128)
        yield launch(2, used)


def idle_dpus(n_dpus, n):
    for i in range(n_dpus):
        if i < n:
            yield copy(1, 256)
        yield copy(2, 16)
    yield launch(3, n_dpus)


def optional_first_call(n_dpus, n):
    for i in range(n):
        if i % 3 == 1:
            yield push(1, n_dpus, 8 * i)
        yield launch(2, n_dpus)


def none_in_the_last_round(n_dpus, n):
    for i in range(n):
        yield launch(1, n_dpus)
        for _ in range(n - 1 - i):
            yield copy(2, 8)


def zero_times(n_dpus, n):
    yield launch(1, n_dpus)
    for _ in range(n // 4):
        yield push(2, n_dpus, 8)


def helper_from_two_places(n_dpus, n):
    yield push(1, n_dpus, 8 * n)
    for _ in range(n):
        yield launch(10, n_dpus)
    yield push(1, n_dpus, 16)


def three_levels(n_dpus, n):
    for i in range(ceil_div(n, 4)):
        yield launch(1, n_dpus)
        for j in range(n_dpus):
            yield copy(2, 8 * (i + 1))
            for _ in range(j % 3):
                yield copy(3, 8, "from")


@pytest.mark.slow
@pytest.mark.parametrize(
    "host",
    [
        triangle,
        first_and_last,
        short_last_round,
        idle_dpus,
        optional_first_call,
        none_in_the_last_round,
        zero_times,
        helper_from_two_places,
        three_levels,
    ],
)
def test_a_shape_holds_on_larger_runs(host):
    assert_predicts(learn_host(host, SMALL), log_of(host, LARGE))


@pytest.mark.slow
def test_ten_nested_loops():
    def host(n_dpus, n, depth=0):
        yield push(depth + 1, n_dpus, 8)
        for _ in range(n if depth == 0 else 2 if depth < 10 else 0):
            yield from host(n_dpus, n, depth + 1)

    app = learn_host(host, draw(20, n_dpus=(1, 8), n=(1, 9)))
    assert len(loops_in(app)) == 10
    assert_predicts(app, log_of(host, [{"n_dpus": 99, "n": 40}]))


def test_counts_are_formulas_over_indices():
    counts = [text_of(loop.count) for loop in loops_in(learn_host(triangle, SMALL))]
    assert counts == ["n", "i"]


def test_a_count_takes_the_chunk_size_of_its_body_where_small_runs_cannot_tell():
    def host(n_dpus, n):
        for i in range(ceil_div(n, 1000)):
            yield push(1, n_dpus, 4 * min(1000, n - 1000 * i))

    runs = draw(60, n_dpus=(1, 8), n=(50, 5000))
    alike = [run for run in runs if ceil_div(run["n"], 1000) == ceil_div(run["n"], 1024)]
    assert [text_of(loop.count) for loop in loops_in(learn_host(host, alike))] == ["ceil(n / 1000)"]


def test_a_caller_sets_the_repetitions():
    def host(n_dpus, n):
        yield call("alloc", 1, n_dpus=n_dpus)
        for _ in range(3):
            yield from (REPETITION, push(2, n_dpus, 8 * n))
        yield call("free", 3, n_dpus=n_dpus)

    predictor = pimfast.Predictor(learn_host(host, SMALL), repetitions=7)
    calls = predictor.breakdown({"n_dpus": 64, "n": 9}).calls
    assert [(c.site, c.count) for c in calls] == [("app.c:1", 1), ("app.c:2", 7), ("app.c:3", 1)]


@pytest.mark.slow
def test_files_and_region_names_are_kept_apart():
    logs = log_of(triangle, SMALL, "A"), log_of(idle_dpus, SMALL[:40], "B")
    app = pimfast.learn(traces_of(logs[0] + logs[1], log_of(idle_dpus, SMALL[40:], "B")))
    assert set(app.regions) == {"A", "B"}
    assert_predicts(app, log_of(idle_dpus, LARGE, "B") + log_of(triangle, LARGE, "A"))


def test_one_dpu_per_rank_carries_over_to_an_uneven_machine():
    def log(dpus_per_rank, workloads):
        def host(n_ranks, n):
            n_dpus = sum(dpus_per_rank[:n_ranks])
            return [push(1, n_dpus, 8 * ceil_div(n, n_dpus))]

        return log_of(host, workloads)

    app = pimfast.learn(traces_of(log([1] * 40, draw(40, n_ranks=(1, 16), n=(99, 9999)))))
    uneven = [64, 61, 64, 63, 60]
    larger = log(uneven, draw(9, n_ranks=(1, 5), n=(10**6, 10**8)))
    assert_predicts(app, larger, machine=pimfast.Machine(uneven))


def test_a_loop_over_ranks_follows_each_ranks_share():
    def log(machine, workloads):
        def host(n_dpus, n):
            first = 0
            for share in as_hardware(machine).units_of_group(n_dpus, range(40)).astype(int):
                if share:
                    yield push(1, share, 8 * n)
                    yield copy(2, 8 * (first + share))
                first += share

        return log_of(host, workloads)

    app = pimfast.learn(traces_of(log(None, draw(40, n_dpus=(1, 300), n=(1, 99)))))
    assert "dpus_of_rank(n_dpus, i)" in pimfast.explain(app)
    assert_predicts(app, log(None, draw(6, n_dpus=(1000, 2560), n=(100, 999))))


@pytest.mark.parametrize("ranks", [[64] * 4, [64, 61, 63, 58], [1] * 5])
@pytest.mark.parametrize("function", ["dpus_of_rank", "dpus_before_rank"])
def test_shares_of_ranks_are_lowered_as_they_are_evaluated(ranks, function):
    machine, graph = as_hardware(pimfast.Machine(ranks)), Graph()
    formula = UPMEM.parse(f"{function}(n, i)")
    for n, i in itertools.product([1, 3, 65, 70, 130, 246, 247, 700], range(-1, 7)):
        scope = {"n": graph.constant(n), "i": graph.constant(i)}
        lowered = Translator(graph, machine).number(formula, scope)
        assert lowered.constant == machine.value_of(formula, {"n": n, "i": i})


def test_state_is_learnt_from_consecutive_regions():
    def session(n_dpus, operations):
        yield call("alloc", 1, n_dpus=n_dpus) + "\n"
        is_loaded = 0
        for e_op in operations:
            calls = [] if is_loaded else [push(2, n_dpus, 4096)]
            calls = [*calls, launch(3, n_dpus)] if e_op == "query" else []
            yield region({"n_dpus": n_dpus, "e_op": e_op, "b_loaded": is_loaded}, calls)
            is_loaded = int(e_op == "query")
        yield call("free", 4, n_dpus=n_dpus) + "\n"

    operations = [run["e_op"] for run in draw(30, e_op=["query", "edit"])]
    app = pimfast.learn(traces_of(*("".join(session(d, operations)) for d in (1, 2, 5, 9))))
    sequence = pimfast.Predictor(app).predict_sequence(
        [{"e_op": e_op} for e_op in ("query", "query", "edit", "query")],
        {"n_dpus": 640, "b_loaded": 0},
    )
    assert [workload["b_loaded"] for workload in sequence.workloads] == [0, 1, 1, 0]
    assert sequence.total == pytest.approx(sum(sequence.costs) + sequence.setup + sequence.teardown)
    assert min(sequence.setup, sequence.teardown) > 0
