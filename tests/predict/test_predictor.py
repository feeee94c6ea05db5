import multiprocessing
import pickle
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import pimfast
from pimfast import InputError
from pimfast._model.behaviour import BehaviourModel
from tests.models import app_of, call, database, formula, loop, push, synthetic_platform, when

PLATFORM = synthetic_platform()
QUERY = {"n_ranks": 2, "n_elements": 100_000, "e_op": "count", "b_data_on_dpus": 1}
# The command, the launch and the read.
QUERY_US = 50 + 54 + 60.256


@pytest.fixture(params=["interpreted", "compiled"])
def predictor(request):
    predictor = pimfast.Predictor(database(), PLATFORM)
    return predictor.compile() if request.param == "compiled" else predictor


def large_batch(n_rows=300_000):
    draw = np.random.default_rng(0).integers
    return QUERY | {"n_elements": draw(1, 10**8, n_rows), "e_op": draw(0, 3, n_rows)}


def test_one_workload_gives_an_array_of_one(predictor):
    predicted = predictor.predict(QUERY)
    assert (predicted.dtype, predicted.shape) == (np.float64, (1,))
    assert predicted[0] == predictor.predict_one(QUERY) == pytest.approx(QUERY_US)
    assert predictor.predict_one(QUERY | {"n_ranks": np.int32(2), "e_op": 0}) == predicted[0]
    assert predictor.parameters == ("b_data_on_dpus", "e_op", "n_elements", "n_ranks")
    assert predictor.categories == {"e_op": ("count", "insert", "select")}


def test_arrays_broadcast(predictor):
    grid = predictor.predict(QUERY | {"n_ranks": [[1], [2]], "e_op": ["insert", "count", "select"]})
    assert grid.shape == (2, 3)
    assert grid[1, :2] == pytest.approx([0, QUERY_US])
    assert predictor.predict(QUERY | {"n_ranks": [], "e_op": []}).shape == (0,)


@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame,
        lambda columns: pd.DataFrame(columns).astype({"e_op": object, "n_ranks": "Int64"}),
        lambda columns: pd.DataFrame(columns).assign(
            e_op=pd.Categorical(columns["e_op"], ["insert", "unused", "count"])
        ),
        lambda columns: pd.DataFrame(columns).to_records(index=False),
        pa.table,
        lambda columns: columns | {"e_op": [0, 1], "b_data_on_dpus": [True, True]},
        lambda columns: columns | {"e_op": np.array([b"count", b"insert"])},
    ],
)
def test_frames_words_and_codes_mean_the_same(predictor, convert):
    columns = {name: [value] * 2 for name, value in QUERY.items()} | {"e_op": ["count", "insert"]}
    assert predictor.predict(convert(columns)) == pytest.approx([QUERY_US, 0])


def test_int64_and_float64_columns_are_not_copied(predictor):
    workloads = large_batch() | {"n_ranks": np.full(300_000, 2.0)}
    tracemalloc.start()
    predicted = predictor.predict(workloads)
    peak_B = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_B < 1.1 * predicted.nbytes


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"n_element": 5}, "no parameter 'n_element'; did you mean 'n_elements'"),
        ({"e_op": "cuont"}, "never saw e_op='cuont'; did you mean 'count'"),
        ({"e_op": ["count", "counts"]}, "never saw e_op='counts'"),
        ({"e_op": 3}, "no category with the code 3"),
        ({"e_op": [0] * 999 + [-1]}, "no category with the code -1"),
        ({"e_op": 0.5}, "no category with the code 0.5"),
        ({"n_ranks": "two"}, "n_ranks is 'two'; give a number"),
        ({"n_ranks": None}, "n_ranks is None"),
        ({"n_ranks": [1, 2], "n_elements": [1, 2, 3]}, "do not broadcast"),
    ],
)
def test_a_bad_workload_is_an_error_that_names_it(predictor, change, message):
    with pytest.raises(InputError, match=message):
        predictor.predict(QUERY | change)


def test_only_the_parameters_that_the_model_uses_are_needed(predictor):
    assert predictor.predict(QUERY | {"n_tasklets": 16}) == predictor.predict(QUERY)
    with pytest.raises(InputError, match=r"lacks e_op; add it, as in e_op=count\|insert\|select"):
        predictor.predict({name: value for name, value in QUERY.items() if name != "e_op"})


def test_a_call_or_category_that_the_platform_lacks_is_an_error():
    with pytest.raises(InputError, match="has no latency_us for dpu_sync"):
        pimfast.Predictor(app_of(call("dpu_sync", 1)), PLATFORM)
    to_iram = call("dpu_push_to_dpu", 7, n_dpus=1, dpu_payload_B=8, memory='"IRAM"')
    with pytest.raises(InputError, match=r"app.c:7: .* never measured with memory=IRAM"):
        pimfast.Predictor(app_of(to_iram), PLATFORM)


def test_what_the_machine_cannot_hold_is_nan_with_a_reason(predictor):
    workloads = QUERY | {
        "n_ranks": [40, 41, 0, 1.5, 1, 1, 1],
        "n_elements": [1, 1, 1, 1, 2**29, 2**29 + 1, np.nan],
        "b_data_on_dpus": 0,
    }
    reasons = predictor.refusals(workloads)
    np.testing.assert_array_equal(np.isnan(predictor.predict(workloads)), reasons != "")
    ranks = "dpu_alloc_ranks @ app.c:10: its ranks must be a whole number from 1 to 40"
    assert [reason.startswith(ranks) for reason in reasons[:4]] == [False, True, True, True]
    assert reasons[4] == ""
    assert (
        reasons[5]
        == "dpu_push_to_dpu @ app.c:20: the bytes for one DPU must be from 0 to 64 MiB, its MRAM"
    )
    assert reasons[6] == "n_elements must be a number from 0 to 2^53"


def test_extrapolation_is_told_by_row(predictor):
    rows = {"n_ranks": [32, 33, 33, 1], "e_op": [0, 0, 1, 0], "n_tasklets": [16, 16, 16, 8]}
    assert predictor.extrapolations(QUERY | rows).tolist() == [
        "",
        "dpu_push_to_dpu was fitted on n_ranks 1 to 32; "
        "dpu_push_from_dpu was fitted on n_ranks 1 to 32",
        "",
        "DB was traced with n_tasklets 16 only",
    ]


def test_the_machine_decides_the_dpus():
    predictor = pimfast.Predictor(database(), PLATFORM, machine=pimfast.Machine([64, 61]))
    assert predictor.breakdown(QUERY).calls[0].arguments["n_dpus"] == 125
    assert np.isnan(predictor.predict(QUERY | {"n_ranks": 3}))


def test_kernel_time_and_other_metrics():
    app = database(formula("n_elements / 1000", "given"))
    timed, energy = (
        pimfast.Predictor(app, PLATFORM, metric=m) for m in ("latency_us", "energy_uJ")
    )
    assert timed.predict(QUERY) == pytest.approx(QUERY_US + 100)
    assert energy.predict(QUERY) == 3 * 3 * 128
    assert (timed.includes_kernel_time, energy.includes_kernel_time) == (True, False)
    assert timed.breakdown(QUERY).notes[0] == "Kernel time is included (given)."


def test_an_interval_scales_each_call_by_its_residuals(predictor):
    low, high = predictor.interval(QUERY, coverage=0.5)
    transfers_us = QUERY_US - 54
    assert (low, high) == pytest.approx((54 + 0.75 * transfers_us, 54 + 1.5 * transfers_us))


def test_a_breakdown_counts_and_averages_within_loops():
    reads = loop("i", "n", push(2, "8 * i", "from"), when(formula("0.25", "fitted"), push(3, 8)))
    found = pimfast.Predictor(app_of(reads), PLATFORM).breakdown({"n_dpus": 64, "n": 10})
    read, write = found.calls
    assert (read.count, read.arguments["dpu_payload_B"], read.approximate) == (10, 36, False)
    assert read.averaged == ("dpu_payload_B", "total_payload_B")
    assert (write.count, write.approximate) == (2.5, True)
    assert found.total == pytest.approx(read.cost + write.cost)


def test_several_regions_are_chosen_by_row_or_by_name():
    launch = app_of(call("dpu_launch", 1, n_dpus="n_dpus"))
    app = BehaviourModel({**database().regions, **launch.regions})
    predictor = pimfast.Predictor(app, PLATFORM)
    both = predictor.predict(QUERY | {"region": ["DB", "APP"], "n_dpus": 1})
    assert both == pytest.approx([QUERY_US, 52])
    assert predictor.predict({"region": "APP", "n_dpus": 1}) == 52
    assert predictor.breakdown({"region": "APP", "n_dpus": 1}).total == 52
    assert pimfast.Predictor(app, PLATFORM, region="APP").predict({"n_dpus": 1}) == 52
    with pytest.raises(InputError, match="lacks region"):
        predictor.predict(QUERY)
    with pytest.raises(InputError, match="lacks n_dpus"):
        predictor.predict({"region": "APP"})


def test_threads_share_a_predictor_and_any_count_gives_the_same(predictor):
    workloads = large_batch()
    expected = predictor.predict(workloads, threads=1)
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(lambda n: predictor.predict(workloads, threads=n), range(1, 9)):
            np.testing.assert_array_equal(found, expected)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_predictor_survives_pickling_and_a_fork(predictor):
    expected = predictor.predict(large_batch(), threads=2).sum()
    copy = pickle.loads(pickle.dumps(predictor))
    assert (copy.is_compiled, copy.predict(large_batch()).sum()) == (
        predictor.is_compiled,
        expected,
    )
    context = multiprocessing.get_context("fork")
    results = context.SimpleQueue()
    child = context.Process(
        target=lambda: results.put(predictor.predict(large_batch(), threads=2).sum())
    )
    child.start()
    child.join(60)
    assert (child.exitcode, results.get()) == (0, expected)


@pytest.mark.slow
def test_a_long_batch_stops_on_a_signal(tmp_path):
    app_of(loop("i", "n", push(2, "i % 7"))).save(tmp_path / "app.json")
    script = (
        "import os, signal, threading, pimfast; p = pimfast.Predictor('app.json');"
        "threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start();"
        "p.predict({'n_dpus': 1, 'n': [10**9] * 10**4}, threads=2)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, timeout=60
    )
    assert done.stderr.rstrip().endswith(b"KeyboardInterrupt")


def test_dpus_in_place_of_ranks_get_the_right_hint():
    with pytest.raises(pimfast.InputError, match="give n_ranks, from which the machine decides"):
        pimfast.Predictor(database()).predict({"n_dpus": 64})
