"""Columns that are read in place must give what int64 columns give."""

from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from pimfast import InputError, Placer, Predictor
from pimfast._columns.stored import Stored
from pimfast._evaluate import runner
from pimfast._evaluate._native import instruction_sets
from pimfast._model.regions import Parameter
from tests.models import NUMBER, app_of, call, synthetic_platform

N_ROWS = 5003
# Short and long, with shared beginnings and other scripts: each layout stores them its own way.
WORDS = (
    "",
    "a",
    "count",
    "größe",
    "twelve bytes",
    "thirteen byte",
    *(f"{'x' * 16}{n}" for n in range(6)),
)
WORDS = tuple(sorted(WORDS))


@pytest.fixture(scope="module", params=["interpreted", "compiled"])
def predictor(request):
    weight = " + ".join(f'{n} * (e == "{word}")' for n, word in enumerate(WORDS))
    app = app_of(call("dpu_copy_to", 1, payload_B=f"n + 1000 * b_x + 10000 * ({weight})"))
    parameters = {"n": NUMBER, "b_x": Parameter(low=0, high=1), "e": Parameter(WORDS)}
    app.regions["APP"].parameters.clear()
    app.regions["APP"].parameters.update(parameters)
    plain = Predictor(app, synthetic_platform())
    return plain.compile() if request.param == "compiled" else plain


@pytest.fixture(scope="module")
def plain():
    random = np.random.default_rng(0)
    return {
        n: random.integers(0, top, N_ROWS) for n, top in (("n", 127), ("b_x", 2), ("e", len(WORDS)))
    }


def in_chunks(array):
    """They begin within a byte, within a buffer and within a block, and one is empty."""
    cuts = [0, 3, 3, 700, 4099, len(array)]
    return pa.chunked_array([array[a:b] for a, b in pairwise(cuts)])


def words_as(kind, codes):
    return pa.array(np.array(WORDS)[codes].tolist(), kind)


def with_own_dictionaries(codes):
    return pa.chunked_array(
        [c.dictionary_encode() for c in in_chunks(words_as(None, codes)).chunks]
    )


NUMBERS = {
    **{
        t: partial(np.asarray, dtype=t)
        for t in ("i1", "u1", "i2", "u2", "i4", "u4", "u8", "f4", "f2")
    },
    "strided": lambda n: np.repeat(n.astype("i2"), 3)[::3],
    "reversed": lambda n: n[::-1].astype("u1")[::-1],
    "arrow chunks": lambda n: in_chunks(pa.array(n.astype("i2"))),
    "arrow float32": lambda n: in_chunks(pa.array(n.astype("f4"))),
    "arrow int64": lambda n: in_chunks(pa.array(n)),
    "arrow dictionary": lambda n: pa.array(n).dictionary_encode(),
    "polars": lambda n: pl.from_arrow(in_chunks(pa.array(n.astype("u1"))), rechunk=False),
    "pandas categorical": lambda n: pd.Series(n, dtype="category"),
    "pandas arrow": lambda n: pd.Series(n, dtype="int8[pyarrow]"),
    "pandas masked": lambda n: pd.Series(n, dtype="Int16"),
}
FLAGS = {
    "numpy": lambda b: b.astype(bool),
    "arrow": lambda b: in_chunks(pa.array(b.astype(bool))),
    "polars": lambda b: pl.Series(np.append([0] * 11, b).astype(bool))[11:],
}
CATEGORIES = {
    "string": lambda e: in_chunks(words_as(pa.string(), e)),
    "large string": lambda e: in_chunks(words_as(pa.large_string(), e)),
    "dictionaries": with_own_dictionaries,
    "polars string": lambda e: pl.from_arrow(in_chunks(words_as(None, e)), rechunk=False),
    "polars categorical": lambda e: pl.from_arrow(words_as(None, e)).cast(pl.Categorical),
    "polars enum": lambda e: pl.from_arrow(words_as(None, e)).cast(
        pl.Enum(["unused", *WORDS[::-1]])
    ),
    "pandas string": lambda e: pd.Series(words_as(None, e).to_pylist(), dtype="string[pyarrow]"),
    "pandas categorical": lambda e: pd.Series(
        pd.Categorical(np.array(WORDS)[e], ["z", *WORDS[::-1]])
    ),
    "codes": lambda e: in_chunks(pa.array(e.astype("u1"))),
}
FORMS = [
    pytest.param(name, form, id=f"{name} {label}")
    for name, forms in (("n", NUMBERS), ("b_x", FLAGS), ("e", CATEGORIES))
    for label, form in forms.items()
]


@pytest.mark.parametrize(("name", "form"), FORMS)
def test_every_form_is_read_in_place(predictor, plain, name, form, monkeypatch):
    expected = 7 + (plain["n"] + 1000 * plain["b_x"] + 10000 * plain["e"]) / 100
    monkeypatch.setattr(Stored, "array", property(lambda _: pytest.fail("it was converted")))
    given = plain | {name: form(plain[name])}
    np.testing.assert_allclose(predictor.predict(given), expected, rtol=1e-13)
    np.testing.assert_array_equal(predictor.predict(given, threads=3), predictor.predict(plain))


@pytest.mark.parametrize("number", range(len(instruction_sets())))
def test_every_instruction_set(predictor, plain, number):
    few = plain | {"e": plain["e"] % 5}
    stored = {"n": NUMBERS["arrow dictionary"], "b_x": FLAGS["arrow"], "e": with_own_dictionaries}
    columns = predictor._model.columns({name: stored[name](few[name]) for name in few})
    own = predictor._model.runner
    inputs = [runner._in_place(columns, name) for name in own.program.inputs]
    found = own.schedule.run(inputs, [0, len(WORDS), 0], N_ROWS, 1, own._promotion, number)
    np.testing.assert_array_equal(found[0], predictor.predict(few))


def test_threads_share_long_chunked_columns(predictor, plain):
    table = pa.table(plain | {"e": with_own_dictionaries(plain["e"])})
    found = predictor.predict(pa.concat_tables([table] * 40), threads=4)
    np.testing.assert_array_equal(found, np.tile(predictor.predict(plain), 40))


@pytest.mark.parametrize(
    "wrap",
    [
        pa.array,
        lambda words: pa.array(words).dictionary_encode(),
        pl.Series,
        partial(pl.Series, dtype=pl.Categorical),
        partial(pd.Series, dtype="category"),
    ],
)
@pytest.mark.parametrize(
    ("stray", "message"),
    [("counts", "never saw e='counts'"), ("x" * 17, "never saw"), (None, "e has missing values")],
)
def test_a_bad_word_is_named(predictor, plain, wrap, stray, message):
    with pytest.raises(InputError, match=message):
        predictor.predict(plain | {"e": wrap(["a"] * (N_ROWS - 1) + [stray])})


@pytest.mark.parametrize("wrap", [pa.array, pl.Series, partial(pd.Series, dtype="category")])
@pytest.mark.parametrize("stray", [None, -1, 2**40])
def test_a_bad_number_spoils_its_own_row_only(predictor, plain, wrap, stray):
    narrow = {name: column.astype("i1") for name, column in plain.items()}
    found = predictor.predict(narrow | {"n": wrap([*plain["n"][:-1].tolist(), stray])})
    np.testing.assert_array_equal(found, [*predictor.predict(plain)[:-1], np.nan])


def test_a_placer_reads_them_too(predictor, plain):
    placer = Placer(predictor, cpu="5 * n", kernel=None)
    frame = pl.DataFrame(plain | {"e": CATEGORIES["polars categorical"](plain["e"])})
    assert placer.decide(frame).to_pandas().equals(placer.decide(plain).to_pandas())


def test_out_is_filled(predictor, plain):
    expected, sizes = predictor.predict(plain), plain["n"].astype(float)
    out = np.empty(N_ROWS)
    assert predictor.predict(plain | {"n": sizes}, out=out) is out
    np.testing.assert_array_equal(out, expected)
    with pytest.raises(InputError, match="out overlaps the column n"):
        predictor.predict(plain | {"n": sizes}, out=sizes)
    for wrong in (np.empty(3), np.empty(N_ROWS, "f4"), np.empty(2 * N_ROWS)[::2], [0.0] * N_ROWS):
        with pytest.raises(InputError, match=r"out must be .* of the shape \(5003,\)"):
            predictor.predict(plain, out=wrong)
