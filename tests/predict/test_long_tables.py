"""Answers for many workloads at once are those for each alone."""

import numpy as np
import pytest

import pimfast
from pimfast._predict import listing
from pimfast._predict.row_conditions import joined_sentences
from tests.models import app_of, database, loop, push, synthetic_platform, when

pytestmark = pytest.mark.filterwarnings("ignore::pimfast.PimfastWarning")


def workloads(n_rows):
    draw = np.random.default_rng(0).integers
    limits = {
        "b_data_on_dpus": (0, 2),
        "e_op": (0, 3),
        "n_elements": (1, 2**29),
        "n_ranks": (1, 43),
    }
    return {name: draw(*limit, n_rows) for name, limit in limits.items()}


def each_of(columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


@pytest.mark.parametrize("repetitions", [1, 2])
def test_listed_calls(monkeypatch, repetitions):
    monkeypatch.setattr(listing, "_WORKLOADS_AT_ONCE", 16)
    app = app_of(
        loop("i", "n % 5", when("i != 2", push(1, "8 * (n // 7 + i)"))), push(2, 8, "from")
    )
    columns = {"n": np.arange(40), "n_dpus": np.arange(40) % 3 + 63}
    options = {"platform": synthetic_platform(), "repetitions": repetitions}
    alone = [line for row in each_of(columns) for line in pimfast.list_calls(app, row, **options)]
    assert list(pimfast.list_calls(app, columns, **options)) == alone
    assert len(alone) > 180


def test_a_table_with_its_caveats():
    predictor, columns = pimfast.Predictor(database()), workloads(200)
    alone = [row for workload in each_of(columns) for row in predictor.tabulate(workload)]
    table = predictor.tabulate(columns)
    columns["n_ranks"][:] = 0  # The table has its own copy.
    np.testing.assert_equal(list(table), alone)
    assert len(set(table["extrapolation"])) > 2 and any(table["refusal"])
    assert table.columns["n_ranks"] == [row["n_ranks"] for row in alone]


def test_many_messages_are_joined_in_order():
    holds = np.random.default_rng(0).random((40, 500)) < 0.3
    expected = ["; ".join(map(str, np.flatnonzero(row))) for row in holds.T]
    assert joined_sentences(dict(enumerate(holds)), 500).tolist() == expected
