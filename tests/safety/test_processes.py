"""What `model` starts ends with it, no value is run as code, and serving does not grow."""

import gc
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import pimfast
from pimfast import InputError
from pimfast._api.upmem import profiles
from pimfast._trace.commands import fill_in
from tests.conftest import needs_program
from tests.modelling.hosts import COMMAND, FLAGS, RANGES, build
from tests.models import database, formula, synthetic_platform

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::pimfast.PimfastWarning")]
# It leaves a child that has its own session, and notes that child's id.
DAEMON = (
    'if (!fork()) { setsid(); FILE *ids = fopen("ids", "a"); fprintf(ids, "%d\\n", getpid());'
    " fclose(ids); sleep(99); _exit(0); }\nusleep(20000);\n"
)


def living_children():
    def is_alive(pid):
        try:
            return b") Z" not in Path(f"/proc/{pid}/stat").read_bytes()
        except OSError:
            return False

    pids = Path("ids").read_text().split()
    assert pids
    return list(filter(is_alive, pids))


@needs_program("cc")
def test_no_process_outlives_a_model():
    build(f"{DAEMON}send(8 * n);")
    pimfast.model(COMMAND, RANGES, budget_s=5)
    assert not living_children()


@needs_program("cc")
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("interface", ["command", "Python"])
def test_a_signal_ends_a_model_and_its_runs(ending, interface):
    hang = 'if (!access("ran", F_OK)) fclose(fopen("hangs", "w")), sleep(99);\n'
    build(f'{DAEMON}{hang}fclose(fopen("ran", "w"));\nsend(8 * n);')
    script = f"import pimfast; pimfast.model({COMMAND!r}, {RANGES}, budget_s=6000)"
    words = [
        "-m",
        "pimfast",
        "model",
        "-o",
        "a.json",
        "--budget",
        "6000",
        *FLAGS,
        "--",
        *COMMAND.split(),
    ]
    with subprocess.Popen(
        [sys.executable, *(words if interface == "command" else ["-c", script])],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
        stderr=subprocess.DEVNULL,
    ) as process:
        while not Path("hangs").exists() and process.poll() is None:
            time.sleep(0.05)
        os.kill(process.pid, ending)
        # The run would take 99 s, so this bound says nothing of speed.
        assert process.wait(30) in (130, -ending)
    assert not living_children()


@pytest.mark.parametrize(
    "command",
    [
        ["sh", "-c", "run {v}"],
        ["bash", "-ce", "run {v}"],
        ["bash", "-c", "-e", "run {v}"],
        ["sh", "-c", "--", "{v}"],
        ["bash", "-o", "pipefail", "-c", "-O", "extglob", "{v}"],
        ["env", "A=1", "/bin/dash", "-ec", "{v}"],
        ["{shell}", "-c", "{v}"],
        ["flock", "lock", "-c", "run {v}"],
        ["sbatch", "--wrap=run {v}"],
        ["make", "run", "TAG={v}"],
        ["ssh", "node", "run", "{v}"],
    ],
)
@pytest.mark.parametrize("value", ["x;touch y", "$(y)", "`y`", "x\ny"])
def test_a_value_that_a_shell_would_run_is_refused(command, value):
    with pytest.raises(InputError, match="would be read as shell text"):
        fill_in(command, {"v": value, "shell": "sh"})
    assert "x-1.5" in fill_in(command, {"v": "x-1.5", "shell": "sh"})[-1]


def test_a_value_may_be_anything_where_it_stays_an_argument():
    for command in (
        ["./host", "-c", "{v}"],
        ["sh", "-c", 'run "$1"', "sh", "{v}"],
        ["sh", "run.sh", "{v}"],
    ):
        assert fill_in(command, {"v": "a;b c"})[-1] == "a;b c"
    assert fill_in(["make", "F={v}"], {"v": "-O2 -DN=8"}, is_build=True)[-1] == "F=-O2 -DN=8"


@pytest.mark.parametrize("command", ["trace", "model"])
def test_a_build_gets_no_code_from_any_value(cli, command):
    done = cli(
        command, "-o", "out", "-p", "v=a,z;touch ran", "--build", "./build {v}", "--", "true"
    )
    assert (done.status, os.listdir()) == (2, [])  # noqa: PTH208
    assert "would be read as shell text" in done.err


def test_serving_holds_no_further_memory():
    predictor = pimfast.Predictor(database(formula("n_elements / n_dpus")), synthetic_platform())
    placer = pimfast.Placer(predictor, cpu='n_elements * (1 + (tenant == "slow"))')

    def objects_after(numbers):
        for n in numbers:
            query = {"n_elements": 1000 + n, "e_op": "count", "b_data_on_dpus": 0}
            work = query | {"n_ranks": 2}
            predictor.timeline(work)
            predictor.breakdown(work)
            predictor.predict_sequence([work, work])
            predictor.interval(work, coverage=1 / (n + 2))
            predictor.sweep(
                query | {"n_ranks": [1, 2]}, where=f"dpus_in_ranks(n_ranks + {n}) > 0"
            ).best()
            assert placer.decide(query | {"tenant": [f"t{n}"]}).notes
        gc.collect()
        return len(gc.get_objects())

    before = objects_after(range(40))
    assert objects_after(range(40, 70)) - before < 100


def test_a_profile_is_read_in_one_pass(monkeypatch):
    n_seen, count_ranks = [], profiles._count_ranks
    monkeypatch.setattr(
        profiles, "_count_ranks", lambda jobs: n_seen.append(len(jobs)) or count_ranks(jobs)
    )
    alloc = {"ph": "X", "tid": 1, "name": "dpu_alloc", "dur": 9, "args": {"nr_dpus": 64}}
    job = {"ph": "X", "tid": 2, "name": "dpu_copy_to_mrams", "dur": 9, "args": {"rank": "0x1"}}
    events = [
        event | {"ts": 100 * n + at} for n in range(300) for at, event in ((0, alloc), (20, job))
    ]
    Path("profile.json").write_text(json.dumps({"traceEvents": events}))
    assert len(pimfast.read_traces("profile.json").call_events) == 300
    assert sum(n_seen) <= len(events)
