"""How far a fitted kernel time counts as extrapolated. All times are synthetic."""

from dataclasses import replace

import pytest

import pimfast
from pimfast._api.hardware import default_hardware
from pimfast._api.upmem.machine import UPMEM
from tests.models import app_of, call

pytestmark = pytest.mark.filterwarnings("ignore::pimfast.PimfastWarning")


def predictor_for(time_us, tmp_path, sizes=("ceil(n / n_dpus)",)):
    (region,) = app_of().regions.values()
    grid = [{"n_dpus": d, "n": n} for d in (1, 2, 4, 8) for n in (8000, 16000, 40000, 64000)]
    samples = [(workload, time_us(**workload)) for workload in grid]
    sizes = [*map(UPMEM.parse, sizes)]
    fitted = fit_over_workloads(
        default_hardware(UPMEM), region, "kernel", samples, sizes, is_cpu=False
    )
    launch = call("dpu_launch", 1, "k", replace(fitted, origin="modelled"), n_dpus="n_dpus")
    app_of(launch).save(tmp_path / "app.json")
    return pimfast.Predictor(tmp_path / "app.json")


def doubts(predictor, **workload):
    notes = [str(note) for note in predictor.extrapolations(workload) if "kernel" in str(note)]
    return notes, (predictor.interval(workload)[1] / predictor.predict(workload)).item()


def test_more_dpus_with_the_same_share_are_not_extrapolated(tmp_path):
    predictor = predictor_for(lambda n_dpus, n: 1000 * n / n_dpus, tmp_path)
    notes, upper = doubts(predictor, n_dpus=2048, n=2048 * 20_000)
    assert notes == []
    assert upper == pytest.approx(1, abs=0.01)


def test_a_larger_share_is_extrapolated(tmp_path):
    predictor = predictor_for(lambda n_dpus, n: 1000 * n / n_dpus, tmp_path)
    (note,), upper = doubts(predictor, n_dpus=2, n=2 * 640_000)
    assert "n / n_dpus 1000 to 64000" in note
    assert upper == pytest.approx(1.77, abs=0.02)


def test_a_size_that_counts_by_itself_keeps_its_range(tmp_path):
    predictor = predictor_for(lambda n_dpus, n: 1000 * n / n_dpus + 300 * n, tmp_path)
    (note,), _ = doubts(predictor, n_dpus=2048, n=2048 * 20_000)
    assert "n 8000 to 64000" in note


@pytest.mark.parametrize(
    ("time_us", "known"),
    [
        (lambda n_dpus, n: 50 + 0.37 * n / n_dpus, "n / n_dpus 1000 to 64000"),
        (lambda n_dpus, n: 5 + 70_000 / n_dpus, "n_dpus 1 to 8"),
    ],
)
def test_a_range_is_told_without_the_fitted_coefficient(time_us, known, tmp_path):
    (note,), _ = doubts(predictor_for(time_us, tmp_path, sizes=()), n_dpus=64, n=64_000_000)
    assert note.endswith(f"was fitted on {known}")
