"""Estimates of counts and sizes that follow the data."""

import random

import pytest

import pimfast
from tests.learn.hosts import call_at, draw, launch, learn_host, push
from tests.models import MACHINE

pytestmark = pytest.mark.filterwarnings("ignore::pimfast.PimfastWarning")

RUNS = draw(40, n_dpus=(1, 16), n=(1000, 90_000))


def test_one_odd_run_does_not_bend_a_constant_count():
    odd = max(run["n"] for run in RUNS)

    def host(n_dpus, n):
        yield push(1, n_dpus, 8)
        for _ in range(1 if n == odd or (n, n_dpus) == (RUNS[3]["n"], RUNS[3]["n_dpus"]) else 10):
            yield launch(2, n_dpus)

    calls = pimfast.list_calls(learn_host(host, RUNS), {"n_dpus": 10, "n": 10**7})
    assert sum("dpu_launch" in line for line in calls) == 10


def test_an_estimate_of_skewed_sizes_is_right_in_total():
    """The median of these sizes is half of their mean, and the least is far smaller."""
    chance, sizes = random.Random(0), []

    def host(n_dpus, n):
        sizes.append((n, round(n * chance.lognormvariate(0, 1.2)) + 1))
        yield push(1, n_dpus, sizes[-1][1])

    app = learn_host(host, draw(200, n_dpus=(1, 16), n=(1000, 90_000)))
    size = call_at(app, 1).arguments["dpu_payload_B"].expression
    total = sum(MACHINE.value_of(size, {"n": n, "n_dpus": 8}) for n, _ in sizes)
    assert total == pytest.approx(sum(logged for _, logged in sizes), rel=0.2)


@pytest.mark.slow
@pytest.mark.parametrize(("usual", "rare"), [(0, 1), (0, 50), (10, 100), (100, 10)])
def test_what_a_fifth_of_the_runs_do_counts_in_the_total(usual, rare):
    chance, counts = random.Random(0), []

    def host(n_dpus, n):
        counts.append(rare if chance.random() < 0.2 else usual)
        yield push(1, n_dpus, 8)
        yield from (launch(2, n_dpus) for _ in range(counts[-1]))

    app = learn_host(host, draw(100, n_dpus=(1, 16), n=(1000, 90_000)))
    calls = pimfast.Predictor(app).breakdown({"n_dpus": 8, "n": 30_000}).calls
    expected = sum(call.count for call in calls if call.call == "dpu_launch")
    assert expected == pytest.approx(sum(counts) / len(counts), rel=0.1)
