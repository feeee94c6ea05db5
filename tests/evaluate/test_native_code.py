"""Native code: when it is made, and that it gives the interpreter's bits."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pimfast
from pimfast._columns.workloads import coded_columns
from pimfast._evaluate.compiler import NativeProgram
from pimfast._evaluate.runner import Runner
from tests import strategies as random
from tests.models import app_of, database, loop, push, synthetic_platform, when

PLATFORM = synthetic_platform()
INTEGERS = ("i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1")


def workloads(n_rows):
    draw = np.random.default_rng(2).integers
    limits = {"b_data_on_dpus": 2, "e_op": 3, "n_elements": 120, "n_ranks": 42}
    return {name: draw(0, limit, n_rows) for name, limit in limits.items()}


def interpreted(predictor, columns):
    """Run the total as it was lowered, without tables, and by a runner that has seen nothing."""
    schedule = Runner([predictor._model.total]).schedule
    arrays = [np.atleast_1d(columns[name]) for name in predictor.parameters]
    return schedule.run(arrays, [0] * len(arrays), max(map(np.size, columns.values())), 1)[0]


@pytest.fixture
def compilations(monkeypatch):
    made, block_entry = [], NativeProgram.block_entry

    def noted(self, kinds):
        made.append([name for name, _ in kinds])
        return block_entry(self, kinds)

    monkeypatch.setattr(NativeProgram, "block_entry", noted)
    return made


def test_a_predictor_that_is_asked_often_compiles_itself_once(compilations):
    predictor, columns = pimfast.Predictor(database(), PLATFORM), workloads(1000)
    first = predictor.predict(columns)
    assert not compilations
    for _ in range(20_000):
        last = predictor.predict(columns)
    assert compilations == [["int64"] * 4]
    np.testing.assert_array_equal(last, first)


def test_one_long_batch_is_compiled_after_a_sample(compilations):
    predictor = pimfast.Predictor(app_of(loop("i", "n", push(1, "i * i % 7"))), PLATFORM)
    columns = {"n_dpus": 3, "n": np.tile([50_000, 49_999], 2048)}
    expected = interpreted(predictor, columns | {"n": columns["n"][:2]})
    np.testing.assert_array_equal(predictor.predict(columns, threads=1), np.tile(expected, 2048))
    assert len(compilations) == 1


@pytest.mark.parametrize("dtype", [*INTEGERS, "f8", "f4"])
def test_every_type_and_length_of_column_gives_the_same_bits(dtype):
    predictor = pimfast.Predictor(database(), PLATFORM).compile()
    valid = workloads(5000) | {"n_ranks": workloads(5000)["n_ranks"].clip(0, 40)}
    for columns in (valid, workloads(5000)):
        expected = interpreted(predictor, columns)
        assert 0 < np.isnan(expected).sum() < 1000
        typed = {
            n: c if n == "e_op" and "f" in dtype else c.astype(dtype) for n, c in columns.items()
        }
        for rows in (np.s_[:], np.s_[::-1], np.s_[:3], np.s_[1:18], np.s_[:2049], np.s_[::7]):
            found = predictor.predict({name: column[rows] for name, column in typed.items()})
            np.testing.assert_array_equal(found, expected[rows])


@pytest.mark.slow
@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize("name", ["b_data_on_dpus", "e_op", "n_elements", "n_ranks"])
def test_the_extremes_of_a_type_are_no_small_values(name, dtype):
    predictor, limits = pimfast.Predictor(database(), PLATFORM).compile(), np.iinfo(dtype)
    for stray in {limits.min or 200, limits.max, min(limits.max, 2**32 + 1)}:
        columns = {key: np.ones(100, dtype) for key in predictor.parameters}
        columns[name][37] = stray
        if name == "e_op":
            with pytest.raises(pimfast.InputError, match="e_op"):
                predictor.predict(columns)
        else:
            expected = interpreted(predictor, columns)
            np.testing.assert_array_equal(predictor.predict(columns), expected)


@pytest.mark.slow
@settings(max_examples=60, deadline=None)
@given(st.randoms(use_true_random=True), st.sampled_from([1, 2, 4, 8, 16]))
def test_tables_and_every_width_of_vector_give_the_same_bits(chance, n_lanes):
    program, names = random.RandomProgram(chance), ("n_dpus", "m", "n")
    steps = [when(program.guard(names), *program.block(names, depth=1)) for _ in range(3)]
    region = replace(program.app().regions["APP"], before=tuple(steps), repeated=())
    predictor = pimfast.Predictor(pimfast.BehaviourModel({"APP": region}), PLATFORM)
    draw, limits = np.random.default_rng(1).integers, {"n_dpus": 200, "m": 12, "n": 300, "e_op": 3}
    columns = {
        name: draw(0, limit, 333).astype(chance.choice(["i8", "i2", "f8"]))
        for name, limit in limits.items()
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(NativeProgram, "_n_lanes", lambda *_: n_lanes)
        runner = Runner(predictor._model.runner.outputs, compiled=True)
        found = runner.run(coded_columns(columns, {}))[0]
    np.testing.assert_array_equal(found, interpreted(predictor, columns))


def test_threads_and_children_may_compile_at_once():
    predictor, columns = pimfast.Predictor(database(), PLATFORM), workloads(3000)
    expected, shared = interpreted(predictor, columns), predictor.compile()

    def agrees(dtype):
        typed = {name: column.astype(dtype) for name, column in columns.items()}
        return np.array_equal(shared.predict(typed), expected, equal_nan=True)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(agrees, ["i8", "i8", "i4", "i4", "i2", "i1"]))
    if (child := os.fork()) == 0:
        os._exit(not agrees("u2"))
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.slow
def test_without_llvm_the_interpreter_gives_the_same_results():
    script = """
import sys, warnings
sys.modules["llvmlite"] = None
from tests.evaluate.test_native_code import *
warnings.simplefilter("error")
predictor, columns = pimfast.Predictor(database(), PLATFORM), workloads(10**6)
for _ in range(10):
    np.testing.assert_array_equal(predictor.predict(columns), interpreted(predictor, columns))
with pytest.warns(pimfast.PimfastWarning, match="the interpreter serves"):
    assert not predictor.compile().is_compiled
"""
    subprocess.run([sys.executable, "-c", script], check=True)
