"""Use an installed pimfast with no compiler in reach, as the test of a wheel.

Predicting, sweeping, placing, learning and calibrating must work, and tracing must say what it
needs. The timings here are synthetic.
"""

import json
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import pimfast

MODEL = "pimfast-demo/database.json"
QUERY = "n_elements=2^28 e_op=count b_data_on_dpus=0"


def run(words: str, status: int = 0) -> str:
    command = [sys.executable, "-m", "pimfast", *words.split()]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == status, f"pimfast {words}: {done.stdout}{done.stderr}"
    return done.stderr if status else done.stdout


def check_commands() -> None:
    assert "wins by a factor" in run("demo")
    assert "dpu_push_to_dpu" in run(f"predict {MODEL} n_ranks=20 {QUERY}")
    assert "n_ranks" in run(f"sweep {MODEL} n_ranks=1..40 {QUERY}")
    times = "--kernel 0.03*n_elements/n_dpus --cpu n_elements/1000 --operations 100"
    assert json.loads(run(f"place {MODEL} {QUERY} {times} --format json"))["side"] == "pim"

    log = Path(pimfast.__file__).parent / "_demo/database/train.log.xz"
    assert pimfast.validate(pimfast.learn(log), log).n_exact > 0

    rows = (f"dpu_push_to_dpu,64,{2**n},{50 + 2**n / 10}\n" for n in range(3, 21))
    Path("calls.csv").write_text("".join(["call,n_dpus,dpu_payload_B,latency_us\n", *rows]))
    run("calibrate calls.csv -o platform.json")
    push = {"n_dpus": 64, "dpu_payload_B": 3000}
    latency_us = pimfast.load("platform.json").latency_us("dpu_push_to_dpu", push).item()
    assert math.isclose(latency_us, 350, rel_tol=0.01), latency_us


def check_native_code() -> None:
    predictor = pimfast.Predictor(MODEL)
    compiled = predictor.compile()
    rows = {"n_ranks": np.arange(1, 41), "n_elements": 10**7, "e_op": "count", "b_data_on_dpus": 0}
    assert compiled.is_compiled
    assert np.array_equal(compiled.predict(rows), predictor.predict(rows))


def check_tracing_says_what_it_needs() -> None:
    needed = "tracing needs a C++ compiler" if sys.platform == "linux" else "tracing needs Linux"
    for words in ("trace -o run.log", "estimate", "exec", "model -o app.json -p n=1..9"):
        message = run(f"{words} -- ./host {{n}}" if "-p" in words else f"{words} -- ./host", 1)
        assert needed in message, message


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ.update(PATH=folder, XDG_CACHE_HOME=folder)
        for variable in ("CC", "CXX"):
            os.environ.pop(variable, None)
        check_commands()
        check_native_code()
        check_tracing_says_what_it_needs()
        os.chdir(Path(folder).parent)
    print("The installation works without a compiler.")
