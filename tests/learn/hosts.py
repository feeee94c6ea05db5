"""Host programs as Python generators, which yield their trace lines."""

import random
from pathlib import Path
from tempfile import TemporaryDirectory

import pimfast
from pimfast._formula.syntax import format_expression
from pimfast._model.regions import Loop, calls_in, controls_in

REPETITION = "[--]"


def ceil_div(a, b):
    return -(-a // b)


def align_up(a, b):
    return ceil_div(a, b) * b


def pairs(values):
    return " ".join(f"{key}={value}" for key, value in values.items())


def call(name, line, **arguments):
    return f"[::] dpu_{name} @ app.c:{line} | {pairs(arguments)} | latency_us=1"


def push(line, n_dpus, size, direction="to"):
    sizes = {"n_dpus": n_dpus, "dpu_payload_B": size, "total_payload_B": n_dpus * size}
    return call(f"push_{direction}_dpu", line, **sizes)


def copy(line, size, direction="to"):
    return call(f"copy_{direction}", line, payload_B=size)


def launch(line, n_dpus):
    return call("launch", line, n_dpus=n_dpus)


def region(workload, lines, name="APP"):
    mark = f"{name} | {pairs(workload)}"
    body = (f"{REPETITION} {mark}" if line == REPETITION else line for line in lines)
    return "\n".join([f"[>>] {mark}", *body, f"[<<] {mark}\n"])


def log_of(host, workloads, name="APP"):
    return "".join(region(workload, host(**workload), name) for workload in workloads)


def draw(n_runs, seed=0, **ranges):
    """Draw workloads. A pair is a range, drawn evenly in its logarithm; a list holds choices."""
    chance = random.Random(seed)

    def value(among):
        if isinstance(among, list):
            return chance.choice(among)
        return round(among[0] * (among[1] / among[0]) ** chance.random())

    return [{name: value(among) for name, among in ranges.items()} for _ in range(n_runs)]


def traces_of(*logs):
    with TemporaryDirectory() as folder:
        for number, log in enumerate(logs):
            Path(folder, f"{number}.log").write_text(log)
        return pimfast.read_traces(folder)


def learn_host(host, workloads):
    return pimfast.learn(traces_of(log_of(host, workloads)))


def assert_predicts(app, log, approximate=(), **options):
    """Every run must make the predicted calls, and all sizes be exact but those at some lines."""
    result = pimfast.validate(app, traces_of(log), **options)
    assert result.n_exact == result.n_runs, pimfast.explain(app)
    inexact = {
        found.site
        for found in result.arguments
        if found.approximate or found.n_exact < found.n_compared
    }
    assert inexact == {f"app.c:{line}" for line in approximate}, pimfast.explain(app)


def call_at(app, line):
    return next(c for c in calls_in(app.regions["APP"].body) if c.site == f"app.c:{line}")


def loops_in(app):
    return [step for step in controls_in(app.regions["APP"].body) if isinstance(step, Loop)]


def text_of(formula):
    return format_expression(formula.expression)


def note_with(app, words):
    """Return the one note that has these words."""
    notes = [note for note in app.notes if words in note]
    assert len(notes) == 1, app.notes
    return notes[0]
