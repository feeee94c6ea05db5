import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from pimfast import InputError, PimfastWarning, Platform, Predictor, place
from pimfast._model.behaviour import BehaviourModel
from tests.models import app_of, call, database, formula, loop, synthetic_platform
from tests.place.applications import changing_database, vector_add, vector_add_us

TIMES = {"cpu": "n / 100", "kernel": "n / n_dpus"}
DPU_COUNTS = [1, 2, 4, 8, 16, 32, *range(64, 2561, 64)]
COLD = {"n_elements": 10**6, "e_op": "count", "b_data_on_dpus": 0, "b_changed": 0}


def best_us(n, **options):
    return min((vector_add_us(d, n, n / d, **options), d) for d in DPU_COUNTS)


@pytest.mark.parametrize("allocated", [False, True])
@pytest.mark.parametrize("operations", [1, 50])
@pytest.mark.parametrize("n", [1000, 10**6, 5 * 10**7])
def test_picks_the_side_and_the_ranks(n, operations, allocated):
    options = {"operations": operations, "allocated": allocated}
    found = place(vector_add(), {"n": n}, **TIMES, **options)
    (pim_us, n_dpus), cpu_us = best_us(n, **options), operations * n / 100
    assert (found.pim.time_us, found.cpu[0].time_us) == approx((pim_us, cpu_us))
    assert found.pim.configuration == {"n_dpus": n_dpus, "n_ranks": math.ceil(n_dpus / 64)}
    assert found.side == ("pim" if pim_us < cpu_us else "cpu")
    assert found.margin == approx(max(pim_us, cpu_us) / min(pim_us, cpu_us))
    assert "Kernel time is included (given)." in found.notes


def test_chooses_among_given_values_and_cpu_ways():
    cpu = {"one thread": "n / 10", "many": "500 + n / 50"}
    workload = {"n": 10**6, "n_ranks": [1, 2], "n_tasklets": [4, 16, 24]}
    found = place(
        vector_add(), workload, cpu=cpu, kernel="1000 * abs(n_tasklets - 16) + n / n_dpus"
    )
    assert found.pim.name == "PIM on 2 ranks (128 DPUs) with n_tasklets=16"
    assert [(way.name, way.time_us) for way in found.cpu] == [
        ("CPU (many)", 20500),
        ("CPU (one thread)", 10**5),
    ]


def test_overlapping_intervals_are_too_close_to_call():
    # Only the read has residuals: 0.55 to 1.9 times its 1,060 µs.
    pim_us = vector_add_us(64, 4 * 10**6, 0)
    for above_us, close in ((-490, False), (-470, True), (940, True), (970, False)):
        found = place(vector_add(), {"n": 4 * 10**6, "n_dpus": 64}, cpu=pim_us + above_us, kernel=0)
        assert found.pim.interval == approx((pim_us - 477, pim_us + 954))
        assert found.too_close_to_call == close == found.verdict.startswith("Too close to call")


def test_missing_kernel_time_is_said_everywhere():
    with pytest.warns(PimfastWarning, match="kernel time is missing and counts as zero"):
        found = place(vector_add(), {"n": 4000, "n_dpus": 64}, cpu=3124)
    assert not found.includes_kernel_time
    assert found.verdict.endswith("without kernel time. PIM wins only if that is under 2.00 ms.")
    assert "Kernel time is not included." in found.notes
    assert "without kernel time" in str(found.break_even())


def test_uses_the_times_of_the_model():
    region = database(formula("n_elements / n_dpus", "modelled")).regions["DB"]
    region = type(region)(**vars(region) | {"cpu_times": {"core": formula(7, "modelled")}})
    predictor = Predictor(BehaviourModel({"DB": region}), synthetic_platform())
    workload = {"n_ranks": 2, "n_elements": 2**20, "e_op": "count", "b_data_on_dpus": 0}
    found = place(predictor, workload, operations=3)
    assert found.pim.time_us == approx(predictor.predict_sequence([{}] * 3, workload).total)
    assert (found.cpu[0].name, found.cpu[0].time_us) == ("CPU (core)", 21)
    assert found.notes[:2] == ("Kernel time is included (modelled).", "CPU time is modelled.")


def test_an_unnamed_kernel_time_is_that_of_the_whole_operation():
    model = app_of(loop("i", "n", call("dpu_launch", 1, "step", n_dpus="n_dpus")))
    predictor, workload = Predictor(model, synthetic_platform()), {"n": 5, "n_dpus": 64}
    assert place(predictor, workload, cpu=1, kernel=1000).pim.time_us == 5 * 52 + 1000
    assert place(predictor, workload, cpu=1, kernel={"step": 1000}).pim.time_us == 5 * 1052


def test_a_model_without_parameters():
    model = app_of(call("dpu_launch", 1, n_dpus="64"), parameters=())
    found = place(Predictor(model, synthetic_platform()), {}, cpu=100, kernel=8)
    assert found.verdict == "PIM wins by a factor of 1.67: 60.0 µs against 100.0 µs for CPU."


def test_a_model_with_several_regions():
    first = app_of(call("dpu_launch", 1, n_dpus="n_dpus"), name="A", parameters=("n_dpus", "n"))
    other = app_of(call("dpu_copy_to", 1, payload_B="m"), name="B", parameters=("m",))
    predictor = Predictor(BehaviourModel(first.regions | other.regions), synthetic_platform())
    assert place(predictor, {"region": "A", "n": 7}, cpu=1, kernel="n").pim.time_us == 59
    with pytest.raises(InputError, match="the workload lacks region; name one of A, B"):
        place(predictor, {"n": 7}, cpu=1, kernel=1)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"n_elements": 10**12}, "64 MiB"),
        ({"n_elements": 10**12, "b_data_on_dpus": 1}, "64 MiB"),
        ({"e_op": "insert"}, "launches no kernel"),
    ],
)
def test_says_why_pim_cannot_run(change, reason):
    found = place(changing_database(), COLD | change, cpu=1e12, kernel=1)
    assert (found.side, found.pim, found.margin) == ("cpu", None, math.inf)
    assert reason in found.notes[0]


def test_the_cpu_pays_for_reading_changed_data_back():
    changed = COLD | {"n_ranks": 1, "b_data_on_dpus": 1, "b_changed": 1}
    found = place(changing_database(), changed, cpu=10, kernel=1, operations=4)
    assert found.cpu[0].time_us == approx(40 + 60 + 8 * 10**6 / 4000)
    assert "Handing the data to the CPU costs the calls that e_op=insert makes." in found.notes


def test_break_even_size_is_the_first_at_which_pim_wins():
    found = place(vector_add(), {"n": 1000, "n_dpus": 256}, **TIMES).break_even("n", high=2**40)
    assert vector_add_us(256, found.value, found.value / 256) < found.value / 100
    assert vector_add_us(256, found.value - 1, (found.value - 1) / 256) >= (found.value - 1) / 100
    assert found.pim_wins == ((found.value, 256 * 64 * 2**20),)


def test_break_even_operations_follow_the_state():
    predictor, workload = changing_database(), COLD | {"n_ranks": 2}
    found = place(predictor, workload, cpu=1500, kernel=0).break_even()
    totals = [predictor.predict_sequence([{}] * n, workload).total for n in range(1, 20)]
    assert found.value == next(n for n, total in enumerate(totals, 1) if total < 1500 * n)
    never = place(predictor, workload, cpu=1, kernel=0).break_even()
    assert never.value is None
    assert str(never) == "Break-even of operations: PIM never wins (searched 1 to 1,000,000,000)."


def without_energy():
    return Platform("timed", {"latency_us": synthetic_platform().costs["latency_us"]})


@pytest.mark.parametrize(("minimise", "power"), [("time", 0), ("energy", 1), ("product", 2)])
def test_energy_from_stated_watts(minimise, power):
    n, watts = 5 * 10**7, {"cpu": 100, "pim": 20, "rank": 12}
    found = place(vector_add(without_energy()), {"n": n}, **TIMES, minimise=minimise, watts=watts)
    times = {d: vector_add_us(d, n, n / d) for d in DPU_COUNTS}
    energies = {d: time * (20 + 12 * math.ceil(d / 64)) for d, time in times.items()}
    scores = {d: (times[d], energies[d], times[d] * energies[d])[power] for d in DPU_COUNTS}
    n_dpus = min(scores, key=scores.get)
    assert found.pim.configuration["n_dpus"] == n_dpus
    assert (found.pim.score, found.pim.energy_uJ) == approx((scores[n_dpus], energies[n_dpus]))
    assert found.cpu[0].energy_uJ == approx(n)
    assert "Energy is an estimate from the stated watts." in found.notes


def test_energy_from_the_platform():
    arguments = {"cpu": 1, "kernel": 100, "minimise": "energy"}
    found = place(vector_add(), {"n": 64, "n_dpus": 64}, **arguments, watts={"cpu": 9, "pim": 5})
    assert found.pim.energy_uJ == 4 * 3 * 64 + 5 * 100
    found = place(vector_add(), {"n": 64, "n_dpus": 64}, **arguments, watts={"cpu": 9})
    assert found.pim.energy_uJ == 4 * 3 * 64
    assert "The kernel's energy is not included." in found.notes


def test_fits_measurements_from_files_and_frames(tmp_path):
    sizes = np.repeat(2 ** np.arange(10, 20), 2)
    threads, dpus = np.tile([1, 8], 10), np.tile([16, 64, 256, 1024], 5)
    cpu = pd.DataFrame({"N": sizes, "n_threads": threads, "time_ms": sizes / threads / 1e4})
    cpu.to_csv(tmp_path / "cpu.csv", index=False)
    kernel = pd.DataFrame({"n": sizes, "n_dpus": dpus, "kernel_us": 3 * sizes / dpus})
    found = place(
        vector_add(), {"n": 2**21, "n_dpus": 128}, cpu=tmp_path / "cpu.csv", kernel=kernel
    )
    assert [way.name for way in found.cpu] == ["CPU (8 threads)", "CPU (1 thread)"]
    assert [way.time_us for way in found.cpu] == approx([2**18 / 10, 2**21 / 10], rel=0.01)
    assert found.pim.time_us == approx(vector_add_us(128, 2**21, 3 * 2**14), rel=0.01)
    for fit in ("the kernel of dpu_launch.add @ app.c:2", "the CPU time"):
        assert f"Extrapolated: {fit} was fitted on n 1024 to 524288." in found.notes


def test_warns_of_a_column_that_the_fit_ignores():
    measured = {"n": [1, 2, 3, 4], "size": [5, 6, 7, 8], "cpu_us": [1, 2, 3, 4]}
    with pytest.warns(PimfastWarning, match="the fit ignores size"):
        place(vector_add(), {"n": 2}, cpu=measured, kernel=1)


@pytest.mark.parametrize(
    ("workload", "options", "message"),
    [
        ({}, {}, "the workload lacks n; add it"),
        ({"n": 1, "m": 1}, {}, "the model has no parameter 'm'"),
        ({"n": [1, 2]}, {}, "the CPU time depends on n, so PIM cannot choose it"),
        ({"n": 1, "n_dpus": range(1, 10**6)}, {}, "999,999 configurations, and the limit is"),
        ({"n": 1}, {"cpu": None}, "the model has no CPU time"),
        ({"n": 1}, {"cpu": "n - 2"}, "the CPU time is negative or undefined"),
        ({"n": 1}, {"kernel": "n - 2"}, "the kernel time is negative or undefined"),
        ({"n": 1}, {"cpu": "n_dpu"}, "needs 'n_dpu', .* did you mean 'n_dpus'"),
        ({"n": 1}, {"cpu": "n +"}, "cpu time: formula 'n \\+'"),
        ({"n": 1}, {"cpu": {"time_us": [1, None]}}, "row 1: time_us is empty"),
        ({"n": 1}, {"cpu": pd.DataFrame({"n": [1]})}, "no times; put them in a column cpu_us"),
        ({"n": 1}, {"kernel": -1}, "the kernel time is -1"),
        ({"n": 1}, {"kernel": {"ad": 1}}, "no kernel 'ad'; did you mean 'add'"),
        ({"n": 1}, {"operations": 0}, "operations is 0"),
        ({"n": 1}, {"minimise": "energie"}, "did you mean 'energy'"),
        ({"n": 1}, {"minimise": "energy"}, "energy needs the power .* cpu=150"),
        ({"n": 1}, {"watts": {"cpu": -5}}, "the power of cpu is -5"),
    ],
)
def test_refuses(workload, options, message):
    with pytest.raises(InputError, match=message):
        place(vector_add(), workload, **TIMES | options)


def test_state_carries_over_when_the_traces_mark_no_repetitions():
    """Learning puts all calls of an unmarked region into its repeated part."""
    (region,) = database().regions.values()
    unmarked = BehaviourModel({"DB": replace(region, before=(), repeated=region.body)})
    query = {"n_elements": 2**24, "e_op": "count", "b_data_on_dpus": 0, "n_ranks": 4}
    expected, found = (
        place(Predictor(app), query, cpu=1, kernel=1, operations=50).pim.time_us
        for app in (database(), unmarked)
    )
    assert found == approx(expected)


@pytest.mark.slow
def test_a_used_predictor_answers_as_a_new_one_does(tmp_path):
    used, times = Predictor(database()), tmp_path / "cpu.csv"
    query = {"n_elements": 10**8, "e_op": "count", "b_data_on_dpus": 0}
    questions = [
        ({}, {}),
        ({"n_elements": 10**5, "e_op": "select"}, {}),
        ({}, {"operations": 3}),
        ({}, {"operations": 5000}),
        ({"n_ranks": [2, 30]}, {"allocated": True}),
        ({"n_ranks": [2, 31]}, {"allocated": True, "coverage": 0.5}),
        ({}, {"minimise": "energy", "watts": {"cpu": 100, "pim": 10}}),
        ({}, {"minimise": "energy", "watts": {"cpu": 10, "pim": 100}}),
        ({}, {"cpu": times}),
        ({}, {"cpu": times}),
    ]
    for number, (values, options) in enumerate(questions, start=1):
        times.write_text(f"n_elements,cpu_ms\n1e7,{number}\n1e8,{10 * number}\n2e8,{20 * number}\n")
        options = {"cpu": "n_elements / 1000", "kernel": "n_elements / n_dpus / 30"} | options
        found, expected = (place(own, query | values, **options) for own in (used, database()))
        assert found == expected and str(found) == str(expected)
