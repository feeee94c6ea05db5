"""Property tests: every fast path gives what the plain reference gives."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pimfast
from pimfast._api.upmem.machine import UPMEM
from pimfast._columns._native import encode_words
from pimfast._evaluate import _native
from pimfast._evaluate.formulas import evaluate_columns
from pimfast._model.made_calls import unroll
from tests import strategies as random
from tests.models import MACHINE, app_of, call, push, synthetic_platform
from tests.reference import Reference

PLATFORM = synthetic_platform()


def many_rows(n_rows=1500):
    draw = np.random.default_rng(1).integers
    limits = {"n_dpus": 200, "m": 12, "n": 300, "e_op": 3}
    return {name: draw(0, limit, n_rows) for name, limit in limits.items()}


@pytest.mark.slow
@settings(max_examples=300)
@given(random.apps, random.machines, random.batches, st.integers(0, 3))
def test_predictions_match_the_reference(app, machine, rows, repetitions):
    predictor = pimfast.Predictor(app, PLATFORM, machine=machine, repetitions=repetitions)
    reference = Reference(PLATFORM, machine)
    expected = [reference.latency_us(app.regions["APP"], row, repetitions) for row in rows]
    predicted = predictor.predict(random.as_columns(rows))
    np.testing.assert_allclose(predicted, expected, rtol=1e-11, atol=1e-9)
    np.testing.assert_array_equal([predictor.predict_one(row) for row in rows], predicted)
    assert [bool(reason) for reason in predictor.refusals(random.as_columns(rows))] == list(
        np.isnan(expected)
    )


@settings(max_examples=200)
@given(random.integer_formulas, st.integers(0, 1000), st.integers(0, 1000))
def test_integer_formulas_are_exact(text, m, n):
    expression, values = UPMEM.parse(text), {"m": m, "n": n}
    expected = Reference(None, pimfast.Machine()).value(expression, values)
    assert evaluate_columns(expression, values, {"m": (), "n": ()}) == expected
    assert MACHINE.evaluate(expression, values) == expected


@given(st.integers(2**52, 2**53 - 1), st.integers(1, 2**30))
def test_division_is_exact_up_to_2_to_the_53(n, m):
    for text, expected in {"n // m": n // m, "n % m": n % m, "ceil(n / m)": -(-n // m)}.items():
        assert evaluate_columns(UPMEM.parse(text), {"m": m, "n": n}, {"m": (), "n": ()}) == expected


@pytest.mark.slow
@settings(max_examples=40)
@given(random.apps, random.machines)
def test_threads_instruction_sets_and_column_types_agree_to_the_bit(app, machine):
    predictor, columns = pimfast.Predictor(app, PLATFORM, machine=machine), many_rows()
    expected = predictor.predict(columns, threads=1)
    np.testing.assert_array_equal(predictor.predict(columns, threads=3), expected)
    arrays = [columns[name] for name in predictor.parameters]
    for number in range(len(_native.instruction_sets())):
        found = predictor._model.runner.schedule.run(
            arrays, [0] * len(arrays), 1500, 1, None, number
        )
        np.testing.assert_array_equal(found[0], expected)
    for dtype in (np.float64, np.int32, np.uint16):
        backwards = {name: column.astype(dtype)[::-1] for name, column in columns.items()}
        np.testing.assert_array_equal(predictor.predict(backwards)[::-1], expected)
    same_n = columns | {"n": np.full(1500, 5)}
    np.testing.assert_array_equal(predictor.predict(columns | {"n": 5}), predictor.predict(same_n))


@pytest.mark.slow
@settings(max_examples=25)
@given(random.apps, random.machines, random.workloads)
def test_compiled_code_agrees_to_the_bit(app, machine, row):
    interpreted = pimfast.Predictor(app, PLATFORM, machine=machine)
    compiled = interpreted.compile()
    assert compiled.is_compiled
    rows = many_rows()
    for columns in (rows, rows | {"m": 3, "n": rows["n"] * 1.0, "e_op": rows["e_op"][::-1]}, row):
        np.testing.assert_array_equal(compiled.predict(columns), interpreted.predict(columns))


@pytest.mark.parametrize(
    "odd", [-1, 2**52 - 1, 2**52, 2**53, 2**53 + 2, -(2**63), -0.0, -0.5, 0.5, np.nan, np.inf]
)
@pytest.mark.parametrize("name", ["n", "n_dpus"])
def test_one_odd_value_in_a_block_is_judged_as_on_its_own(name, odd):
    """Blocks convert and check their values all at once, where that is safe."""
    app = app_of(call("dpu_alloc", 1, n_dpus="n_dpus"), push(2, "8 * (n % 1000) + n // 2**40"))
    interpreted = pimfast.Predictor(app, PLATFORM)
    columns = {key: np.arange(1, 2501) for key in interpreted.parameters}
    columns[name] = columns[name].astype(type(odd))
    columns[name][[700, -1]] = odd
    arrays = list(columns.values())
    rows = (dict(zip(columns, map(float, row), strict=True)) for row in zip(*arrays, strict=True))
    expected = [interpreted.predict_one(row) for row in rows]
    assert np.isnan(expected).sum() <= 2
    np.testing.assert_array_equal(interpreted.compile().predict(columns), expected)
    for number in range(len(_native.instruction_sets())):
        found = interpreted._model.runner.schedule.run(arrays, [0, 0], 2500, 1, None, number)
        np.testing.assert_array_equal(found[0], expected)


@pytest.mark.slow
@given(st.lists(st.text("abé", min_size=1, max_size=20), min_size=1, unique=True), st.randoms())
def test_words_of_any_width_get_their_codes(words, chance):
    column = chance.choices([*words, "?"], k=300)
    width = np.array(words).dtype
    codes = encode_words(np.array(column, width), np.array(words))
    assert codes.tolist() == [words.index(word) if word != "?" else -1 for word in column]


@pytest.mark.slow
@settings(max_examples=40)
@given(random.apps)
def test_saving_and_loading_changes_no_prediction(tmp_path_factory, app):
    folder = tmp_path_factory.mktemp("saved")
    app.save(folder / "app.json")
    PLATFORM.save(folder / "platform.json")
    loaded = pimfast.load(folder / "app.json"), pimfast.load(folder / "platform.json")
    assert loaded == (app, PLATFORM)
    np.testing.assert_array_equal(
        pimfast.Predictor(*loaded).predict(many_rows()),
        pimfast.Predictor(app, PLATFORM).predict(many_rows()),
    )


@settings(max_examples=60)
@given(random.exact_apps, random.workloads)
def test_listed_calls_match_the_reference(app, row):
    region, reference = app.regions["APP"], Reference(PLATFORM, pimfast.Machine())
    expected = [
        (call, arguments | {"n_ranks": reference.ranks_for_dpus(arguments["n_dpus"])})
        for call, _, arguments, _ in reference.calls(region.body, row)
    ]
    assert [(made.call, made.arguments) for made in unroll(region, row, MACHINE)] == expected
