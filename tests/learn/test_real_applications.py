"""Traces of ten real applications: learnt from small runs, checked at hardware scale."""

import pytest

import pimfast

pytestmark = pytest.mark.slow

APPLICATIONS = ["VA", "RED", "SCAN-RSS", "GEMV", "MLP", "BS", "DBMS", "TRNS", "NW", "SpMV"]


def inexact_sites(result):
    assert result.n_exact == result.n_runs > 0
    return {found.site for found in result.arguments if found.n_exact < found.n_compared}


@pytest.mark.parametrize("name", APPLICATIONS)
def test_calls_and_sizes_are_exact(shared, name):
    folder = shared / "traces" / name
    result = pimfast.validate(pimfast.learn(folder / "train.txt.xz"), folder / "test.txt.xz")
    # One size of SpMV depends on the matrix.
    assert {site.rpartition(":")[2] for site in inexact_sites(result)} <= {"178"}
    assert result.passed, result.failures


def test_a_simulator_with_one_dpu_per_rank_predicts_an_uneven_machine(shared):
    folder = shared / "traces/DBMS"
    app = pimfast.learn(folder / "train-1dpu-per-rank.txt.xz")
    machine = folder / "uneven-machine.json"
    assert not inexact_sites(pimfast.validate(app, folder / "test-uneven.txt.xz", machine=machine))
