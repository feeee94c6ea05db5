import ctypes
import random
import subprocess

import numpy as np
import pytest

import pimfast
from bench import overlap
from tests.conftest import needs_program
from tests.models import app_of, formula, loop, when
from tests.timeline.events import GIVEN, READ, WRITE, job, simulate

MS = 1000
ORDERS = ["fifo"] * 8 + [
    "parallel",
    "barrier",
    "inline",
    "inline_barrier",
    "bypass",
    "detached",
    "",
]


def random_call(rng, indices):
    name = rng.choice([WRITE, WRITE, READ, "dpu_launch", "dpu_launch", "dpu_sync", "dpu_callback"])
    time_us = str(rng.choice([0, 5, 40, 333.3, rng.uniform(1, 2000)]))
    first, n_ranks = rng.randrange(7), rng.choice([1, 1, 1, 2, 6])
    if indices and rng.random() < 0.1:
        first = f"{rng.choice(indices)} % {rng.randint(2, 9)}"
    if indices and rng.random() < 0.05:
        time_us += f" + 3 * {rng.choice(indices)}"
    more = {"memory": rng.choice(["MRAM", "MRAM", "WRAM"])} if name in (WRITE, READ) else {}
    if name == "dpu_launch":
        more["kernel_us"] = f"{rng.choice([10, 700, 50_000]) * rng.random()} + m"
    queued = int(name != "dpu_sync" and rng.random() < 0.9)
    # A generator of its own, so that host code is added to the same programs as without it.
    own = random.Random(f"{name} {time_us} {first}")
    places = ["before", "after", *(["callback"] if name == "dpu_callback" else [])]
    more["host_us"] = {p: f"{own.uniform(0, 900)} + m" for p in places if own.random() < 0.25}
    return job(name, time_us, first, n_ranks, queued, rng.choice(ORDERS), **more)


def random_block(rng, indices=()):
    steps = []
    for _ in range(rng.randint(1, 4)):
        if (kind := rng.random()) < 0.35 and len(indices) < 2:
            index = "ij"[len(indices)]
            count = rng.choice(["m", "3", "i % 4" if indices else "n"]) if indices else "n"
            steps.append(loop(index, count, *random_block(rng, (*indices, index))))
        elif kind < 0.45:
            guards = ["m > 2", *(f"{i} {test}" for i in indices for test in ("> 0", "< n - 2"))]
            other = [random_call(rng, indices)] * rng.randint(0, 1)
            steps.append(when(rng.choice(guards), random_call(rng, indices), otherwise=other))
        else:
            steps.append(random_call(rng, indices))
    return steps


def random_app(seed):
    rng = random.Random(seed)
    steps = [job("dpu_launch", 50, queued=1, kernel_us=rng.choice([0, 1e5])), *random_block(rng)]
    return app_of(*steps, parameters=("n", "m"))


WORKLOADS = [{"n": n, "m": m} for n, m in ((0, 1), (1, 0), (2, 3), (7, 20), (45, 2), (400, 3))]


@pytest.mark.slow
@pytest.mark.parametrize("first_seed", range(0, 200, 50))
def test_random_programs_take_what_their_events_take(first_seed):
    for seed in range(first_seed, first_seed + 50):
        app = random_app(seed)
        expected = [simulate(app, workload) for workload in WORKLOADS]
        found = np.broadcast_to(pimfast.Predictor(app, GIVEN).predict(WORKLOADS), len(WORKLOADS))
        np.testing.assert_allclose(found, expected, rtol=1e-9, err_msg=f"seed {seed}")


@pytest.mark.slow
@needs_program("cc")
@pytest.mark.parametrize("seed", [3, 8, 21, 34])
def test_compiled_and_exported_timelines_give_the_same_bits(seed, tmp_path):
    predictor = pimfast.Predictor(random_app(seed), GIVEN)
    expected = predictor.predict(WORKLOADS)
    np.testing.assert_array_equal(predictor.compile().predict(WORKLOADS), expected)
    predictor.export(tmp_path / "app.h")
    source = '#include "app.h"\ndouble f(double m, double n) { (void)m, (void)n; return '
    (tmp_path / "app.c").write_text(
        f"{source}model_predict({', '.join(predictor.parameters)}); }}\n"
    )
    flags = ["-std=c99", "-O2", "-Wall", "-Wextra", "-pedantic", "-Werror", "-ffp-contract=off"]
    subprocess.run(["cc", *flags, "-shared", "-fPIC", "app.c", "-lm"], cwd=tmp_path, check=True)
    function = ctypes.CDLL(str(tmp_path / "a.out")).f
    function.restype, function.argtypes = ctypes.c_double, [ctypes.c_double] * 2
    assert [function(w["m"], w["n"]) for w in WORKLOADS] == expected.tolist()


@pytest.mark.slow
def test_a_billion_rounds_continue_the_pace_of_a_few_hundred():
    n_checked = 0
    for seed in range(160):
        app = random_app(seed)
        predictor = pimfast.Predictor(app, GIVEN)
        opcodes = {opcode for opcode, _ in predictor._model.runner.program.instructions}
        if "turns" not in opcodes and "rounds" in opcodes:
            times_us = predictor.predict({"n": [10**9, 10**9 + 5040, 2 * 10**9], "m": 2})
            pace_us = (times_us[1] - times_us[0]) / 5040
            assert times_us[2] - times_us[0] == pytest.approx(10**9 * pace_us, rel=1e-5)
            n_checked += 1
    assert n_checked > 20
    # Each half takes 900 + 100 + 2000 + 400 a round, less what the host does meanwhile.
    per_round_us = overlap.pipeline().predict_one({"n_rounds": 10**9}) / 10**9
    assert per_round_us == pytest.approx(3400 - 3 * (8 + 3 * 20))


def launch(first=0):
    return job("dpu_launch", 50, first, queued=1, kernel_us=200 * MS)


def push(first=0, **options):
    return job(WRITE, 100 * MS, first, **options)


def callback(**options):
    return job("dpu_callback", 100 * MS, **options)


def sync(first=0):
    return job("dpu_sync", 0, first)


PARALLEL = {"memory": "WRAM", "order": "parallel"}
# The host's milliseconds, as timed on UPMEM's own library with a stand-in for the hardware.
TIMED = {
    "blocking push to 2 ranks": (115, push(n_ranks=2)),
    "asynchronous launch returns": (0, launch()),
    "the host works": (200, launch(), job("dpu_host", 150 * MS, order="bypass"), sync()),
    "push to MRAM": (304, launch(), push()),
    "push to WRAM": (301, launch(), push(memory="WRAM")),
    "parallel push": (105, launch(), push(**PARALLEL)),
    "parallel push behind another": (403, launch(), push(queued=1), push(**PARALLEL)),
    "a broadcast ignores the flag": (301, launch(), push(memory="WRAM")),
    "push to another rank": (100, launch(), push(1)),
    "two DPUs of a rank": (400, launch(), launch(), sync()),
    "copy to another DPU": (301, launch(), push()),
    "status": (200, launch(), sync()),
    "load on the rank": (200, launch(), job("dpu_load", MS)),
    "load on one DPU": (0, launch(), job("dpu_load", MS, order="bypass")),
    "16 pushes": (0, loop("i", 16, push(queued=1))),
    "18 pushes": (200, loop("i", 18, push(queued=1))),
    "callback on each rank": (100, launch(), callback(n_ranks=2, queued=1), sync(1)),
    "single callback": (300, launch(), callback(n_ranks=2, queued=1, order="barrier"), sync(1)),
    "blocking single callback": (104, launch(1), callback()),
    "parallel callback": (108, launch(), callback(order="parallel")),
    "non-blocking callback": (0, callback(queued=1, order="detached"), sync()),
    "free": (203, launch(), job("dpu_free", MS)),
}


@pytest.mark.parametrize("name", TIMED)
def test_the_host_takes_what_it_took_on_the_real_library(name):
    measured_ms, *steps = TIMED[name]
    events = pimfast.Predictor(app_of(*steps, parameters=()), GIVEN).timeline({}).events
    host_us = max([0, *(event["end_us"] for event in events if event["track"] == "host")])
    assert host_us / MS == pytest.approx(measured_ms, rel=0.15, abs=5)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "n_rounds"), [("parakh-async", 25), ("ubc-embedding-trace", 95)])
def test_real_rounds_follow_from_their_jobs(shared, name, n_rounds):
    errors = overlap.round_errors(shared, name)
    assert len(errors) >= n_rounds
    assert np.median(np.abs(errors)) <= 0.05


def test_a_read_behind_a_kernel_holds_up_the_next_ranks_push_by_its_own_work_alone():
    each = [job(WRITE, 1011, "i", queued=1), launch("i"), job(READ, 1011, "i", queued=1)]
    total_us = pimfast.Predictor(app_of(loop("i", 4, *each)), GIVEN).predict({}).item()
    assert total_us == pytest.approx(200 * MS + 8 * 1000, abs=100)


def test_estimated_branches_and_loops_count_by_their_share():
    body = when(formula(0.25, "fitted"), job("dpu_launch", 0, queued=1, kernel_us=1000))
    app = app_of(loop("i", formula(2.5, "fitted"), body))
    assert pimfast.Predictor(app, GIVEN).predict({}).item() == pytest.approx(625)


def test_an_unknown_order_is_refused():
    with pytest.raises(pimfast.InputError, match=r"app\.c:1: unknown order 'fif0'.*fifo"):
        pimfast.Predictor(app_of(job(WRITE, 1, order="fif0")), GIVEN)
