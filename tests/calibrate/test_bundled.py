import numpy as np
import pytest

import pimfast
from bench import accuracy, accuracy_default
from bench.accuracy_applications import judge_programs
from pimfast._formula.tree import tree_categories
from pimfast._model.loading import bundled_platforms
from tests import models
from tools.machines import read_machines, read_phases
from tools.refit import fit_platforms

pytestmark = pytest.mark.slow

UPMEM_PLATFORMS = [name for name in bundled_platforms() if name != "h200"]
N_DPUS = np.arange(1, 2561, 7)[:, None]
PAYLOADS_B = 2 ** np.arange(3, 27)


@pytest.mark.parametrize("name", UPMEM_PLATFORMS)
def test_every_cost_is_credited_and_never_falls_with_size(name):
    platform = pimfast.load(name)
    assert platform.description
    assert platform.costs["latency_us"].keys() == pimfast.load("default").costs["latency_us"].keys()
    for call, formula in platform.costs["latency_us"].items():
        assert formula.source
        assert formula.origin == "given" or (formula.ranges and formula.residuals)
        for memory in tree_categories(formula.tree).get("memory", ["MRAM"]):
            sizes = {"n_dpus": N_DPUS, "dpu_payload_B": PAYLOADS_B, "memory": memory}
            costs = platform.latency_us(call, sizes)
            assert costs.min() >= 0
            assert min(np.diff(costs, axis=0).min(), np.diff(costs, axis=1).min()) >= 0


def test_the_default_costs_an_unstated_memory_as_mram():
    default, sizes = pimfast.load("default"), {"n_dpus": 64, "dpu_payload_B": 4096}
    unstated, mram, wram = (
        default.latency_us("dpu_push_to_dpu", sizes | memory).item()
        for memory in ({}, {"memory": "MRAM"}, {"memory": "WRAM"})
    )
    assert unstated == mram < wram / 50


def test_the_script_reproduces_the_bundled_platforms(shared):
    sizes = {"n_dpus": N_DPUS, "dpu_payload_B": PAYLOADS_B}
    platforms = fit_platforms(shared / "hardware")
    assert sorted(platform.name for platform in platforms) == UPMEM_PLATFORMS
    for refitted in platforms:
        for call in refitted.costs["latency_us"]:
            bundled_us = pimfast.load(refitted.name).latency_us(call, sizes)
            np.testing.assert_allclose(refitted.latency_us(call, sizes), bundled_us, rtol=0.01)


def test_larger_transfers_are_predicted_on_hardware_data(shared):
    rows = accuracy.read(shared, "kang-sdk-light")
    errors, _ = np.transpose(accuracy.held_out(rows, accuracy.above("dpu_payload_B", 2**17)))
    assert np.median(errors) <= 0.20


def test_gemv_is_predicted_from_totals_on_hardware_data(shared):
    errors, inside = np.transpose(accuracy.gemv_from_totals(shared))
    assert np.median(errors) <= 0.15
    assert 0.85 <= inside.mean() <= 0.95


def test_the_default_gives_the_posters_total():
    measured_us, predicted_us = accuracy_default.poster_times()["total"]
    assert predicted_us == pytest.approx(measured_us, rel=0.2)


def test_loads_of_an_unseen_machine_follow_their_image(shared):
    assert np.abs(np.log2(accuracy_default.load_ratios(shared))).max() <= 1


@pytest.mark.parametrize("machine", ["kang", "cinnamon-gemv"])
def test_the_interval_holds_a_machine_that_was_left_out(shared, machine):
    judged = accuracy_default.judge_left_out(machine, read_machines(shared / "hardware"))
    assert np.mean([inside for _, inside in judged]) >= 0.8


def test_whole_programs_are_predicted_from_the_others(shared):
    phases = read_phases(shared / "hardware").query("machine == 'vpim-prim-guest'")
    runs = judge_programs(phases, shared / "hardware/prim-phases/models", lambda app: {app})
    assert (runs.groupby("app").error.median() < 0.25).mean() >= 0.83
    assert runs.covered.mean() >= 0.8


def test_an_interval_widens_with_the_distance_from_the_data():
    predictor = pimfast.Predictor(models.app_of(models.push(1, "n")))
    low, high = predictor.interval({"n_dpus": 64, "n": [2**10, 2**16, 2**23, 2**26]})
    near, within, beyond, far = high / low
    assert near == pytest.approx(within)
    assert 1.1 * within < beyond < far / 1.1


def test_a_load_without_its_image_is_a_typical_one():
    default = pimfast.load("default")
    unknown, empty, large = (
        default.latency_us("dpu_load", {"n_dpus": 64, **image}).item()
        for image in ({}, {"iram_image_B": 0, "wram_image_B": 0}, {"wram_image_B": 33_000})
    )
    assert 5 * empty < unknown < large / 5


def test_a_placement_names_the_machines_on_which_it_flips():
    app = models.app_of(
        models.call("dpu_alloc", 1, n_dpus=2048),
        models.call("dpu_launch", 2, n_dpus=2048),
        parameters=(),
    )
    clear, close = (
        pimfast.place(pimfast.Predictor(app), {}, cpu=cpu_us, kernel=0) for cpu_us in (1e8, 5e5)
    )
    assert (clear.flips_on, close.flips_on) == ((), ("sdk-2022",))
    assert "PIM wins on every bundled machine." in clear.notes
    assert "The answer depends on the machine. The CPU wins on sdk-2022." in close.notes
