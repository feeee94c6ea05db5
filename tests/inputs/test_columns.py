"""A column of any type is read for what it means, or refused."""

import enum
import io
from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pimfast
from pimfast import InputError
from tests.models import database, synthetic_platform

pytestmark = pytest.mark.filterwarnings("error", "ignore:kernel time is missing")

PLATFORM = synthetic_platform()
PREDICTOR = pimfast.Predictor(database(), PLATFORM)
QUERY = {"n_ranks": 2, "n_elements": 10**6, "e_op": "count", "b_data_on_dpus": 0}
WORDS = ["select", None, "count"]


def cost(**changes):
    return PREDICTOR.predict_one(QUERY | changes)


def through_parquet(frame):
    file = io.BytesIO()
    frame.to_parquet(file)
    return pq.read_table(file)


WORDS_WITH_A_GAP = {
    "list": WORDS,
    "objects": np.array(WORDS, dtype=object),
    "pandas text": pd.Series(WORDS),
    "pandas strings": pd.Series(WORDS, dtype="string"),
    "pandas categorical": pd.Categorical(WORDS),
    "pandas codes": pd.Series([2, None, 0], dtype="Int8"),
    "pandas arrow dictionary": pd.Series(
        pd.arrays.ArrowExtensionArray(pa.array(WORDS).dictionary_encode())
    ),
    "arrow": pa.array(WORDS),
    "arrow dictionary": pa.array(WORDS).dictionary_encode(),
    "arrow null in the dictionary": pa.array(WORDS).dictionary_encode(null_encoding="encode"),
    "arrow chunks": pa.chunked_array([pa.array(WORDS).dictionary_encode()]),
    "arrow codes": pa.chunked_array([pa.array([2, None, 0]).dictionary_encode()]),
    "parquet": through_parquet(pd.DataFrame({"e_op": pd.Categorical(WORDS)}))["e_op"],
    "polars": pl.Series(WORDS),
    "polars categorical": pl.Series(WORDS, dtype=pl.Categorical),
    "polars enum": pl.Series(WORDS, dtype=pl.Enum(["select", "count"])),
    "masked": np.ma.array(["select", "select", "count"], mask=[0, 1, 0]),
    "masked codes": np.ma.array([2, 2, 0], mask=[0, 1, 0]),
}
NUMBERS_WITH_A_GAP = {
    "pandas": pd.Series([1, None, 0], dtype="Int64"),
    "pandas booleans": pd.Series([True, None, False], dtype="boolean"),
    "pandas categorical": pd.Series([1, None, 0], dtype="category"),
    "pandas arrow": pd.Series([1, None, 0], dtype="int8[pyarrow]"),
    "arrow": pa.array([1, None, 0]),
    "arrow booleans": pa.array([True, None, False]),
    "arrow dictionary": pa.chunked_array([pa.array([1, None, 0]).dictionary_encode()]),
    "arrow decimals": pa.array([1, None, 0], pa.decimal128(5, 0)),
    "polars": pl.Series([1, None, 0], dtype=pl.UInt8),
    "polars booleans": pl.Series([True, None, False]),
}


@pytest.mark.parametrize("kind", WORDS_WITH_A_GAP)
def test_a_gap_in_a_category_is_refused(kind):
    column = WORDS_WITH_A_GAP[kind]
    with pytest.raises(InputError, match=r"e_op has (missing|masked) values"):
        PREDICTOR.predict(QUERY | {"e_op": column})
    np.testing.assert_array_equal(
        PREDICTOR.predict(QUERY | {"e_op": column[:1]}), [cost(e_op="select")]
    )


@pytest.mark.parametrize("kind", NUMBERS_WITH_A_GAP)
def test_a_gap_in_numbers_gives_nan_in_its_row_alone(kind):
    found = PREDICTOR.predict(QUERY | {"b_data_on_dpus": NUMBERS_WITH_A_GAP[kind]})
    np.testing.assert_array_equal(found, [cost(b_data_on_dpus=1), np.nan, cost()])


@pytest.mark.parametrize(
    "make", [pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.table, pa.record_batch]
)
def test_every_frame_serves_predictors_and_platforms(make):
    frame = make({name: [value] * 2 for name, value in QUERY.items()} | {"n_ranks": [2, 3]})
    np.testing.assert_array_equal(PREDICTOR.predict(frame), [cost(), cost(n_ranks=3)])
    assert PLATFORM.latency_us("dpu_launch", make({"n_dpus": [64, 65]})).tolist() == [52, 54]


def test_masks_are_refused_everywhere():
    masked = np.ma.array([64.0, 128, 256], mask=[0, 1, 0])
    for attempt in (
        lambda: PLATFORM.latency_us("dpu_launch", {"n_dpus": masked}),
        lambda: PREDICTOR.predict(QUERY | {"n_elements": [[1, 2, 3], masked]}),
        lambda: PREDICTOR.sweep(QUERY | {"n_elements": masked}),
        lambda: pimfast.Machine().ranks_for_dpus(masked),
        lambda: pimfast.place(PREDICTOR, QUERY, cpu={"cpu_us": masked}),
        lambda: pimfast.RegressionModelTree().fit(masked[:, None], [1, 2, 3]),
        lambda: pimfast.RegressionModelTree().fit([[1], [2], [3]], masked),
    ):
        with pytest.raises(InputError, match="has masked values"):
            attempt()


def test_a_gap_in_a_calls_arguments_is_no_large_value():
    arguments = pl.DataFrame({"n_dpus": [64, 64], "dpu_payload_B": [8, None], "memory": "MRAM"})
    np.testing.assert_array_equal(PLATFORM.latency_us("dpu_push_to_dpu", arguments), [45, np.nan])


class Quantity(np.ndarray):
    """Like the arrays of Astropy and Pint."""

    unit = "KiB"


DURATIONS = {
    "numpy ns": np.array([2, 4, 8], "timedelta64[ms]").astype("timedelta64[ns]"),
    "numpy ms": np.array([2, 4, 8], "timedelta64[ms]"),
    "python": [timedelta(milliseconds=n) for n in (2, 4, 8)],
    "pandas": pd.Series(pd.to_timedelta([2, 4, 8], unit="ms")),
    "arrow": pa.array([2, 4, 8], pa.duration("ms")),
    "polars": pl.Series([2, 4, 8], dtype=pl.Duration("ms")),
}


@pytest.mark.parametrize("name", ["cpu_us", "cpu_s", "time"])
@pytest.mark.parametrize("kind", DURATIONS)
def test_measured_durations_keep_their_own_unit(kind, name):
    measured = {"n_elements": [10**6, 2 * 10**6, 4 * 10**6], name: DURATIONS[kind]}
    placement = pimfast.place(PREDICTOR, QUERY, cpu={"one": measured})
    assert placement.cpu[0].time_us == pytest.approx(2000)


@pytest.mark.parametrize(
    "time", [timedelta(milliseconds=5), np.timedelta64(5, "ms"), pd.Timedelta("5ms")]
)
def test_one_duration_is_a_time(time):
    assert pimfast.place(PREDICTOR, QUERY, cpu=time).cpu[0].time_us == 5000


@pytest.mark.parametrize(
    "column",
    [
        *DURATIONS.values(),
        np.array([2, 4], "datetime64[ns]"),
        np.ones(3).view(Quantity),
        [np.ones(3).view(Quantity)],
    ],
)
def test_a_parameter_with_a_unit_is_refused(column):
    with pytest.raises(InputError, match=r"n_elements (holds d|carries its own unit|is datetime)"):
        PREDICTOR.predict(QUERY | {"n_elements": column})


class Numbered(enum.IntEnum):
    SELECT = 0
    COUNT = 1
    DELETE = 2


class Spelt(str, enum.Enum):  # noqa: UP042
    PICK = "select"


@pytest.mark.parametrize(
    "member",
    [
        Numbered.SELECT,
        Spelt.PICK,
        enum.Enum("Plain", ["select"]).select,
        enum.StrEnum("Text", ["SELECT"]).SELECT,
    ],
)
def test_an_enum_stands_for_its_word(member):
    expected = cost(e_op="select")
    assert expected != cost()
    assert cost(e_op=member) == expected
    assert PREDICTOR.predict(QUERY | {"e_op": [member, 0]}).tolist() == [expected, cost()]
    assert PREDICTOR.sweep(QUERY | {"e_op": {member}}).best()["e_op"] == "select"
    assert PREDICTOR.predict_sequence([{"e_op": member}], QUERY).costs.tolist() == [expected]


def test_an_enum_that_is_no_word_is_refused_and_one_for_a_number_is_its_value():
    with pytest.raises(InputError, match="never saw e_op='DELETE'"):
        cost(e_op=Numbered.DELETE)
    assert (
        cost(n_ranks=Numbered.DELETE) == cost(n_ranks=enum.Enum("Size", {"BIG": 2}).BIG) == cost()
    )


def test_words_and_codes_may_stand_side_by_side():
    mixed = PREDICTOR.predict(QUERY | {"e_op": ["count", 2, 0.0]})
    assert mixed.tolist() == [cost(), cost(e_op="select"), cost()]


def test_a_calls_cost_does_not_depend_on_the_other_rows():
    rows = [(0, 2), (64, 0), (100, 2)]
    alone = [PLATFORM.latency_us("dpu_free", {"n_dpus": d, "n_ranks": r}).item() for d, r in rows]
    together = dict(zip(("n_dpus", "n_ranks"), zip(*rows, strict=True), strict=True))
    assert PLATFORM.latency_us("dpu_free", together).tolist() == alone == [12, 11, 10 + 100 / 64]
    for n_dpus in ([0], [0, 64]):
        with pytest.raises(InputError, match="dpu_free needs n_dpus"):
            PLATFORM.latency_us("dpu_free", {"n_dpus": n_dpus})
    outside = PLATFORM.extrapolates("dpu_push_from_dpu", {"n_dpus": 64, "n_ranks": [0, 33]})
    assert outside.tolist() == [False, True]


@pytest.mark.parametrize("make", [pl.DataFrame, pa.table, pd.DataFrame])
def test_a_tree_takes_its_categories_from_any_frame(make):
    table = {"size": [1, 2, 4, 8, 16, 32] * 2, "link": ["1"] * 6 + ["2"] * 6}
    target = 5 + np.array(table["size"]) * np.repeat([1, 9], 6)
    tree = pimfast.RegressionModelTree().fit(make(table), target)
    assert tree.categories_ == {"link": ("1", "2")}
    assert tree.predict(make({"size": [64], "link": ["2"]})) == pytest.approx([581])
    with pytest.raises(InputError, match="link has missing values"):
        tree.predict(make({"size": [64, 64], "link": ["2", None]}))
