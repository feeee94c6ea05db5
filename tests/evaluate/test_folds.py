"""Carried variables, sums over an index and single precision give what the reference gives."""

import ctypes
import math
import random
import subprocess
from dataclasses import replace

import numpy as np
import pytest

import pimfast
from pimfast import InputError
from pimfast._api.upmem.machine import UPMEM
from pimfast._evaluate.formulas import evaluate_columns
from pimfast._formula.syntax import format_expression
from pimfast._model.made_calls import unroll
from pimfast._model.regions import Loop
from tests.conftest import needs_program
from tests.models import MACHINE, app_of, call, loop, push, synthetic_platform
from tests.reference import Reference
from tests.strategies import WORDS, RandomProgram, as_columns
from tests.sweep.test_pruning import TO_THE_END, check_against_walk
from tests.timeline.events import GIVEN, WRITE, job, simulate

PLATFORM = synthetic_platform()
FOLDS = [
    "sum(q * {0} % 5 for q in range({1} % 7))",
    "max(({0} + q) % 11 for q in range({1} % 5 + 1))",
    "min(abs({0} - q * q) for q in range({1} % 9 + 1))",
    "sum(max(q * r % 3 + {0} for r in range(q + 1)) for q in range({1} % 4))",
    "repeat(q, 1e999, b > 0, a, a=({0}, b), b=({1}, a % max(b, 1)))",
    "repeat(q, 1e999, a > 1, q, a=({0}, ceil(a / ({1} % 3 + 2))))",
    "repeat(q, {1} % 6, a < 90, a + q, a=({0} % 9, 2 * a + (e_op == 'count')))",
    "repeat(q, {1}, ({0} + q) // 2 ** repeat(r, 9, ({0} + 1) // 2 ** r % 2 == 0, r) % 29 != 3, q)",
    "repeat(q, 3, 1, a, a=({0}, repeat(r, 9, b % 2 == 0, b + r, b=(a + 1, b // 2)) + {1}))",
    "floor(float32(float32({0} * 1000003) / float32({1} + 7))) % 64",
    "({0} * {1} * 2 ** 20 + 2 ** 31) % 2 ** 32 // 2 ** 27",
]
CARRIED = [
    "repeat(q, {i}, 1, a, a=({0}, b), b=({1}, (a + b) % 50))",
    "repeat(q, {i}, 1, b, a=({0}, b), b=({1}, (a + b) % 50))",
    "repeat(q, {i}, 1, a, a=({0}, a - min(a, q + {1})))",
    "sum(q % 3 + {0} for q in range({i})) + {1}",
    "{i} * {0} + {1}",
]


class CarryingProgram(RandomProgram):
    def integer(self, names, depth=2):
        if depth == 2 and self.pick([True, False]):
            return self.filled(self.pick(FOLDS), names, 0)
        return super().integer(names, depth)

    def step(self, names, depth):
        if not isinstance(step := super().step(names, depth), Loop):
            return step
        name, form = f"of_{step.index}", self.pick(CARRIED).replace("{i}", step.index)
        value = UPMEM.parse(self.filled(form, names, 0))
        body = self.block((*names, step.index, name), depth - 1)
        return replace(step, body=body, definitions={name: value})


def drawn(seed, estimates=True):
    chance = random.Random(seed)
    rows = [
        {
            "n_dpus": chance.randint(1, 200),
            "m": chance.randint(0, 12),
            "n": chance.randint(0, 300),
            "e_op": chance.choice(WORDS),
        }
        for _ in range(6)
    ]
    return CarryingProgram(chance, estimates).app(), rows


@pytest.mark.parametrize("form", FOLDS)
def test_each_form_is_read_written_and_evaluated(form):
    expression = UPMEM.parse(form.format("n", "m").replace("e_op == 'count'", "n > m"))
    assert UPMEM.parse(format_expression(expression)) == expression
    rows = [{"m": m, "n": n} for m in (0, 1, 5, 12, 98) for n in (0, 1, 6, 64, 299)]
    expected = [Reference(None, pimfast.Machine()).value(expression, row) for row in rows]
    columns = {name: np.array(values) for name, values in as_columns(rows).items()}
    assert MACHINE.evaluate(expression, columns).tolist() == expected
    assert evaluate_columns(expression, columns, {"m": (), "n": ()}).tolist() == expected


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(60))
def test_predictions_match_the_reference_also_from_a_file(seed, tmp_path):
    app, rows = drawn(seed)
    app.save(tmp_path / "app.json")
    assert pimfast.load(tmp_path / "app.json") == app
    reference, predictor = Reference(PLATFORM, pimfast.Machine()), pimfast.Predictor(app, PLATFORM)
    expected = [reference.latency_us(app.regions["APP"], row) for row in rows]
    predicted = np.broadcast_to(predictor.predict(as_columns(rows)), len(rows))
    np.testing.assert_allclose(predicted, expected, rtol=1e-11, atol=1e-9)
    np.testing.assert_array_equal([predictor.predict_one(row) for row in rows], predicted)


@pytest.mark.parametrize("seed", range(30))
def test_listed_calls_match_the_reference(seed):
    app, rows = drawn(seed, estimates=False)
    region, reference = app.regions["APP"], Reference(PLATFORM, pimfast.Machine())
    expected = [
        (step, arguments.get("dpu_payload_B"))
        for step, _, arguments, _ in reference.calls(region.body, rows[0])
    ]
    made = unroll(region, rows[0], MACHINE)
    assert [(each.call, each.arguments.get("dpu_payload_B")) for each in made] == expected


def exported(predictor, rows, folder):
    predictor.export(folder / "app.h")
    names = ", ".join(predictor.parameters)
    doubles = ", ".join(f"double {name}" for name in predictor.parameters) or "void"
    source = f'#include "app.h"\ndouble f({doubles}) {{ return model_predict({names}); }}\n'
    (folder / "app.c").write_text(source)
    flags = ["-std=c99", "-O2", "-Wall", "-Wextra", "-pedantic", "-Werror", "-ffp-contract=off"]
    subprocess.run(["cc", *flags, "-shared", "-fPIC", "app.c", "-lm"], cwd=folder, check=True)
    function = ctypes.CDLL(str(folder / "a.out")).f
    function.restype = ctypes.c_double
    function.argtypes = [ctypes.c_double] * len(predictor.parameters)
    coded = (row | {"e_op": WORDS.index(row.get("e_op", WORDS[0]))} for row in rows)
    return [function(*(row[name] for name in predictor.parameters)) for row in coded]


@pytest.mark.slow
@needs_program("cc")
@pytest.mark.parametrize("seed", range(6))
def test_compiled_and_exported_code_agrees_to_the_bit(seed, tmp_path):
    app, rows = drawn(seed)
    predictor = pimfast.Predictor(app, PLATFORM)
    expected = np.broadcast_to(predictor.predict(rows), len(rows))
    np.testing.assert_array_equal(predictor.compile().predict(rows), expected)
    np.testing.assert_array_equal(exported(predictor, rows, tmp_path), expected)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(25))
def test_a_pruned_sweep_gives_what_the_walk_gives(seed, monkeypatch):
    predictor = pimfast.Predictor(drawn(seed)[0], PLATFORM)
    grid = {"n_dpus": [1, 70, 199], "n": range(40), "m": range(7), "e_op": WORDS}
    check_against_walk(monkeypatch, TO_THE_END, predictor.sweep(grid, threads=1), "m", "n")


def pieces_of_pages():
    """Queue a transfer and a launch for each piece of `n` words that ends at a page's end."""
    carried = "left=(n, left - min(left, 8 - at % 8)), at=(m, at + min(left, 8 - at % 8))"
    piece = UPMEM.parse(f"repeat(j, i, 1, min(left, 8 - at % 8), {carried})")
    jobs = job(WRITE, "40 * piece", "i % 3", queued=1), job("dpu_launch", 90, 1, 2, 1, "fifo", 200)
    pieces = loop("i", f"repeat(j, 1e999, left > 0, j, {carried})", *jobs)
    return app_of(replace(pieces, definitions={"piece": piece}), parameters=("n", "m"))


@needs_program("cc")
def test_the_timeline_plays_a_loop_with_carried_variables(tmp_path, monkeypatch):
    app, rows = pieces_of_pages(), [{"n": n, "m": m} for n in (0, 1, 9, 500) for m in (0, 3, 7)]
    predictor = pimfast.Predictor(app, GIVEN)
    found = predictor.predict(rows)
    np.testing.assert_allclose(found, [simulate(app, row) for row in rows], rtol=1e-9)
    np.testing.assert_array_equal(predictor.compile().predict(rows), found)
    np.testing.assert_array_equal(exported(predictor, rows, tmp_path), found)
    sweep = predictor.sweep({"n": range(1, 90), "m": range(9)}, threads=1)
    check_against_walk(monkeypatch, TO_THE_END, sweep, "m", "-n")


def test_a_decision_takes_the_best_of_all_configurations():
    rows_of_grid = "max(d + 1 if n_dpus % (d + 1) == 0 else 1 for d in range(floor(sqrt(n_dpus))))"
    app = app_of(push(1, f"8 * ceil(n / {rows_of_grid})"), call("dpu_launch", 2, n_dpus="n_dpus"))
    predictor = pimfast.Predictor(app, PLATFORM, machine=pimfast.Machine([64, 64]))
    times, choices = {"cpu": "n", "kernel": "0"}, {"n_dpus": range(1, 129)}
    placer = pimfast.Placer(predictor, choices=choices, **times)
    for n in (10, 5000, 900_000):
        best = np.nanmin(predictor.predict({"n_dpus": np.arange(1, 129), "n": n}))
        placement = pimfast.place(predictor, {"n": n, **choices}, **times)
        assert placement.pim.time_us == pytest.approx(best)
        assert placer.decide_one({"n": n}).pim_us == pytest.approx(best)


def test_a_loop_reads_like_a_program():
    carried = "left=(n, left // 2), step=(1, step + left)"
    size = {"left": UPMEM.parse(f"repeat(j, i, 1, left, {carried})")}
    halving = loop("i", f"repeat(j, 1e999, left > step, j, {carried})", push(1, "8 * left"))
    app = app_of(replace(halving, definitions=size))
    lines = [line.strip() for line in pimfast.explain(app).splitlines()]
    start = lines.index("left = n")
    assert lines[start + 1 : start + 3] == ["step = 1", "for i in count() while left > step:"]
    assert lines[-2:] == ["next left = left // 2", "next step = step + left"]
    assert "left :=" in pimfast.explain(app, format="dot")


def test_a_loop_that_never_ends_is_refused():
    endless = push(1, "8 * repeat(i, 1e999, a != 1, i, a=(n, a if a == 6 else a - 1))")
    predictor = pimfast.Predictor(app_of(endless), PLATFORM)
    ending, stuck = predictor.predict({"n_dpus": 1, "n": [5, 7]})
    assert math.isfinite(ending) and math.isnan(stuck)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sum(i for i in range(1, n))", "must run from 0"),
        ("repeat(i, n, 1, a, a=1)", "its first and its next value"),
        ("repeat(i, n, 1, i, i=(0, 1))", "two variables of one name"),
    ],
)
def test_a_malformed_fold_names_its_cause(text, message):
    with pytest.raises(InputError, match=message):
        UPMEM.parse(text)
