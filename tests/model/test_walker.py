"""The walker in small batches, against the plain reference."""

import pytest

from pimfast._model import walker
from pimfast._model.made_calls import tally, unroll
from tests.models import MACHINE, app_of, loop, push, when

NEST = app_of(
    push(1, 8),
    loop("i", "n", when("i % 3", loop("j", "i", push(2, "i + j"), push(3, 1))), push(4, "i")),
    push(5, 8),
).regions["APP"]


def plainly(n):
    yield 1, 8
    for i in range(n):
        for j in range(i if i % 3 else 0):
            yield from ((2, i + j), (3, 1))
        yield 4, i
    yield 5, 8


@pytest.mark.parametrize(("n_iterations", "n_rows"), [(1, 1), (2, 5), (7, 30), (2**16, 2**19)])
def test_the_size_of_batches_changes_neither_order_nor_counts(monkeypatch, n_iterations, n_rows):
    monkeypatch.setattr(walker, "_ITERATIONS_AT_ONCE", n_iterations)
    monkeypatch.setattr(walker, "_ROWS_AT_ONCE", n_rows)
    workload, expected = {"n_dpus": 1, "n": 12}, list(plainly(12))
    listed = unroll(NEST, workload, MACHINE)
    assert [(int(c.site[6:]), own["dpu_payload_B"]) for c, own in listed] == expected
    counted = tally(NEST, NEST.body, workload, MACHINE)
    assert sum(made.counts @ made.arguments["dpu_payload_B"] for made in counted) == sum(
        size for _, size in expected
    )


def test_the_first_calls_of_a_long_run_come_without_the_rest():
    region = app_of(loop("i", "n", push(1, "i"))).regions["APP"]
    made = unroll(region, {"n_dpus": 1, "n": 10**8}, MACHINE)
    assert [next(made).arguments["dpu_payload_B"] for _ in range(3)] == [0, 1, 2]
