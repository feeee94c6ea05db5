"""Ctrl-C stops long calls, and a termination leaves no file behind."""

import os
import signal
import subprocess
import sys
import threading
import time

import pytest

import pimfast
from tests.conftest import needs_program
from tests.models import app_of, database, loop, push, synthetic_platform

pytestmark = pytest.mark.slow

# Each term needs a logarithm, so that 2^30 of them take many seconds.
SLOW = app_of(loop("i", "n", push(1, "8 * ceil(log(2 + i) * exp(1 / (1 + i)))")))
GRID = {
    "n_ranks": range(1, 41),
    "n_elements": range(1, 10**8),
    "e_op": "count",
    "b_data_on_dpus": 0,
}


class Stopped(Exception):
    pass


def stop(number, frame):
    raise Stopped


@needs_program("cc")
@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("method", ["predict_one", "predict", "refusals"])
def test_a_signal_stops_one_long_prediction(method, compiled):
    predictor = pimfast.Predictor(SLOW, synthetic_platform())
    predictor = predictor.compile() if compiled else predictor
    previous = signal.signal(signal.SIGVTALRM, stop)
    try:
        started_s = time.process_time()
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.1)
        with pytest.raises(Stopped):
            getattr(predictor, method)({"n_dpus": 64, "n": 2**30})
        # CPU time, of which the whole prediction takes over ten seconds.
        assert time.process_time() - started_s < 2
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
    short = {"n_dpus": 64, "n": 1000}
    assert predictor.predict_one(short) == predictor.predict(short | {"n": [1000, 2]})[0]


def test_other_threads_run_during_one_long_prediction():
    predictor, turns = pimfast.Predictor(SLOW, synthetic_platform()), 0
    worker = threading.Thread(target=predictor.predict_one, args=[{"n_dpus": 64, "n": 2**25}])
    worker.start()
    while worker.is_alive():
        turns += 1
        time.sleep(0.001)
    assert turns > 10


def words_of(way, app, output):
    if way == "python":
        script = f"import pimfast; pimfast.Predictor({app!r}).sweep({GRID}).save({output!r})"
        return ["-c", script]
    axes = ["n_ranks=1..40", "n_elements=1..100M", "e_op=count", "b_data_on_dpus=0"]
    return ["-m", "pimfast", "sweep", app, *axes, "-o", output]


@pytest.mark.parametrize(
    ("way", "name", "number", "status"),
    [
        ("command", "points.csv", signal.SIGTERM, 130),
        ("command", "points.parquet", signal.SIGHUP, 130),
        ("python", "points.csv", signal.SIGTERM, -signal.SIGTERM),
    ],
)
def test_a_termination_leaves_the_old_file_and_no_other(way, name, number, status, tmp_path):
    database().save(tmp_path / "app.json")
    (folder := tmp_path / "results").mkdir()
    (folder / name).write_text("old")
    words = words_of(way, str(tmp_path / "app.json"), str(folder / name))
    with subprocess.Popen(
        [sys.executable, *words], preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)
    ) as child:
        while child.poll() is None and not any(f.stat().st_size > 3 for f in folder.iterdir()):
            time.sleep(0.05)
        child.send_signal(number)
    assert child.returncode == status
    assert [(file.name, file.read_text()) for file in folder.iterdir()] == [(name, "old")]


def test_a_termination_removes_temporary_folders_and_stops_the_program(tmp_path):
    script = (
        "from pimfast._io.files import temporary_folder\n"
        "from pimfast._io.programs import run_command\n"
        "with temporary_folder():\n"
        "    run_command(['sh', '-c', 'echo $$; exec sleep 60'], {'PATH': '/usr/bin:/bin'})"
    )
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        [sys.executable, "-c", script], env=environment, stdout=subprocess.PIPE
    ) as child:
        sleeper = child.stdout.readline().decode().strip()
        assert list(tmp_path.iterdir())
        time.sleep(0.2)
        child.terminate()
    assert child.returncode == -signal.SIGTERM
    assert not list(tmp_path.iterdir())
    with pytest.raises(ProcessLookupError):
        os.kill(int(sleeper), 0)


def test_ctrl_c_stops_a_program_although_polars_handles_the_signal_too(tmp_path):
    script = (
        "import polars\n"
        "from pimfast._io.programs import run_command\n"
        "run_command(['sh', '-c', 'sleep 0.2; kill -INT $PPID; sleep 2; touch finished'], {})"
    )
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        capture_output=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert b"KeyboardInterrupt" in done.stderr
    assert not (tmp_path / "finished").exists()


def test_a_programs_own_handler_stays(tmp_path):
    previous = signal.signal(signal.SIGTERM, stop)
    try:
        database().save(tmp_path / "app.json")
        assert signal.getsignal(signal.SIGTERM) is stop
    finally:
        signal.signal(signal.SIGTERM, previous)
