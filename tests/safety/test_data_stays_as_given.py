"""Ids, labels, words and cells come out as they went in, and a result owns what it shows."""

import csv
import io
import json
import pickle
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas
import polars
import pyarrow
import pyarrow.parquet
import pytest

import pimfast
from pimfast import InputError
from tests.models import app_of, call, database, push, synthetic_platform

pytestmark = pytest.mark.filterwarnings("ignore::pimfast.PimfastWarning")
IDS = [1234567890123456789, 1234567890123456790, -3, None]
NAMES = [
    "007",
    "1.10",
    "10M",
    "12e3456",
    "# 1",
    "#2",
    "NA",
    "1,5",
    " a b ",
    "\uff21e\u0301",
    "total",
]


@pytest.fixture
def predictor():
    app_of(push(1, "8 * n"), call("dpu_launch", 2, n_dpus="n_dpus")).save("app.json")
    return pimfast.Predictor("app.json", synthetic_platform())


def placer_of(predictor):
    return pimfast.Placer(predictor, cpu="n", kernel="1")


def with_words(*words):
    """Return a predictor whose cost is 1, 2, 3 and so on times 800 for these words of `mode`."""
    lines = []
    for n in (3, 10, 17, 64, 101):
        for number, word in enumerate(words, start=1):
            pairs = f"R | n={n} mode={word.replace(' ', '%20')}"
            size = f"payload_B={number * 800 * n}"
            lines += [f"[>>] {pairs}", f"[::] dpu_copy_to @ a.c:1 | {size} |", f"[<<] {pairs}"]
    Path("runs.log").write_text("\n".join(lines) + "\n")
    return pimfast.Predictor(pimfast.learn("runs.log"), synthetic_platform())


def test_labels_of_a_file_keep_every_character(predictor, cli):
    rows = [(name, IDS[n % 4], 64, 1000 + n) for n, name in enumerate(NAMES)]
    with Path("rows.csv").open("w", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerows([("name", "query_id", "n_dpus", "n"), *rows])
    expected = [list(row[:2]) for row in rows]
    table, decided = predictor.tabulate("rows.csv"), placer_of(predictor).decide("rows.csv")
    decided.save("out.parquet")
    decided.save("out.csv")
    printed = cli("predict", "app.json", "--workloads", "rows.csv", "--format", "json").out
    for found in (
        table,
        table.to_pandas().to_dict("records"),
        decided.to_pandas().to_dict("records"),
        pyarrow.parquet.read_table("out.parquet").to_pylist(),
        json.loads(printed)["workloads"],
    ):
        assert [[row["name"], row["query_id"]] for row in found] == expected
    as_text = [[name, "" if number is None else str(number)] for name, number in expected]
    printed = cli("predict", "app.json", "--workloads", "rows.csv", "--format", "csv").out
    for text in (printed, Path("out.csv").read_text()):
        assert [[r["name"], r["query_id"]] for r in csv.DictReader(io.StringIO(text))] == as_text
    assert str(IDS[1]) in str(table)


def test_comments_and_totals_are_still_left_out(predictor):
    Path("rows.csv").write_text("n_dpus,n\n# cold, as usual\n1,10\n# 2,20\n3,30\nTotal,40\n")
    assert predictor.tabulate("rows.csv")["n"] == [10, 30]
    Path("rows.csv").write_text("name,n_dpus,n\n# one, two, three\na,1,10\nb,3,30\nTotal,4,40\n")
    assert predictor.tabulate("rows.csv")["name"] == ["a", "b"]


@pytest.mark.parametrize(
    "frame",
    [
        lambda columns: pandas.DataFrame(columns | {"id": pandas.array(IDS, dtype="Int64")}),
        polars.DataFrame,
        pyarrow.table,
        dict,
    ],
)
def test_ids_beside_gaps_keep_their_digits_in_frames(predictor, frame):
    workloads = frame({"id": IDS, "n_dpus": [64] * 4, "n": [1000] * 4})
    assert predictor.tabulate(workloads)["id"] == IDS
    placer_of(predictor).decide(workloads).save("out.parquet")
    assert pyarrow.parquet.read_table("out.parquet")["id"].to_pylist() == IDS


def test_a_seed_beyond_float64_reaches_the_command_whole():
    script = 'echo "$0" > seen'
    pimfast.execute(["sh", "-c", script, "{seed}"], parameters={"seed": IDS[0]})
    assert Path("seen").read_text() == f"{IDS[0]}\n"


@pytest.mark.slow
def test_words_keep_their_spaces_also_from_an_earlier_format():
    predictor = with_words("line items", "orders")
    assert predictor.categories == {"mode": ("line items", "orders")}
    app, work = pimfast.learn("runs.log"), {"n": 5, "mode": "line items"}
    Path("listed.log").write_text("\n".join(pimfast.list_calls(app, work)))
    assert pimfast.validate(app, "listed.log").n_exact == 1
    app.save("app.json")
    document = json.loads(Path("app.json").read_text().replace("line items", "line%20items"))
    Path("app.json").write_text(json.dumps(document | {"format_version": 2, "notes": []}))
    assert pimfast.load("app.json").regions == app.regions


@pytest.mark.slow
@pytest.mark.parametrize("column", [list, np.array, pandas.Series, polars.Series, pyarrow.array])
def test_a_number_means_the_word_that_spells_it(column):
    predictor = with_words("1", "2", "auto")
    expected = predictor.predict({"n": 100, "mode": ["1", "2"] * 200})
    assert expected[:2].tolist() == [807, 1607]
    assert (predictor.predict({"n": 100, "mode": column([1, 2] * 200)}) == expected).all()
    assert predictor.predict_one({"n": 100, "mode": 1}) == 807
    assert predictor.sweep({"n": 100, "mode": [2, "auto"]}).best()["mode"] == "2"
    assert pimfast.place(predictor, {"n": 100, "mode": 1}, cpu=1).pim.time_us == 807
    with pytest.raises(InputError, match="never saw mode=0; give one of its words"):
        predictor.predict({"n": 100, "mode": column([0, 1] * 200)})


@pytest.mark.slow
def test_codes_serve_where_no_word_could_be_taken_for_one():
    predictor = with_words("16", "32", "auto")
    assert predictor.predict({"n": 100, "mode": [0, 32, 2]}).tolist() == [807, 1607, 2407]


def test_none_true_and_decimals_are_ordinary_cells(predictor):
    expected = predictor.predict({"n_dpus": 64, "n": [1000, np.nan, 1, 2.5]})
    cells = [Decimal(1000), None, True, Decimal("2.5")]
    Path("rows.csv").write_text("n_dpus,n\n64,1000\n64,TRUE\n64,2.5\n")
    for column in (cells, pandas.Series(cells, dtype=object), [*cells[:1], pandas.NA, *cells[2:]]):
        np.testing.assert_array_equal(predictor.predict({"n_dpus": 64, "n": column}), expected)
    np.testing.assert_array_equal(predictor.predict("rows.csv"), expected[[0, 2, 3]])
    assert pimfast.place(predictor, {"n": Decimal(8)}, cpu=Decimal("2.5")).cpu[0].time_us == 2.5
    flags = with_words("true", "false")
    assert flags.predict({"n": 100, "mode": np.array([True, False])}).tolist() == [807, 1607]


def test_a_flag_may_be_written_as_a_truth_value(cli):
    database().save("db.json")
    words = ["predict", "db.json", "n_ranks=1", "n_elements=9999", "e_op=count"]
    assert cli(*words, "b_data_on_dpus=True").out == cli(*words, "b_data_on_dpus=1").out != ""


@pytest.mark.parametrize("frame", [dict, lambda columns: pandas.DataFrame(columns, copy=False)])
def test_results_do_not_follow_their_inputs(predictor, frame):
    sizes, ids, choices = np.array([1000, 2000]), np.array([7, 8]), [1, 2]
    placer = pimfast.Placer(predictor, cpu="n", kernel="1", choices={"n_dpus": choices})
    decided = placer.decide(frame({"n": sizes, "id": ids}))
    sweep = predictor.sweep({"n_dpus": choices, "n": sizes})
    sizes[:], ids[:], choices[:] = 10**9, 0, [2560]
    assert (decided.columns["n"].tolist(), decided.columns["id"].tolist()) == ([1000, 2000], [7, 8])
    assert pickle.loads(pickle.dumps(sweep)).best().workload == {"n_dpus": 1, "n": 1000}
    assert len(placer.compile().configurations) == 2


@pytest.mark.parametrize(
    "view", [np.asarray, pyarrow.array, lambda a: pandas.Series(a, copy=False)]
)
def test_out_may_not_overlap_an_input(predictor, view):
    memory = np.arange(1.0, 1002)
    with pytest.raises(InputError, match="out overlaps the column n"):
        predictor.predict({"n_dpus": 64, "n": view(memory[:1000])}, out=memory[1:])
    assert memory[-1] == 1001


@pytest.mark.parametrize("column", ["app", "repetitions", "operations", "platform"])
def test_a_column_that_would_change_the_answer_is_refused(predictor, column):
    Path("rows.csv").write_text(f"{column},n_dpus,n,cpu_us\n1,64,10,5\n50,64,20,9\n")
    for use in (
        lambda: predictor.predict("rows.csv"),
        lambda: placer_of(predictor).decide(pandas.read_csv("rows.csv")),
        lambda: pimfast.place(predictor, {"n": 10}, cpu="rows.csv"),
    ):
        with pytest.raises(InputError, match=f"the column {column} holds"):
            use()


def test_such_a_column_is_kept_where_it_agrees(predictor):
    Path("rows.csv").write_text("app,repetitions,n_dpus,n\nscan,1,64,10\nscan,1,64,20\n")
    assert predictor.tabulate("rows.csv")["app"] == ["scan", "scan"]


@pytest.mark.parametrize(("column", "other"), [("app", "other"), ("repetitions", "30")])
def test_phases_of_another_program_or_count_are_refused(predictor, column, other):
    rows = (f"{own},dpu_push_to_dpu,64,{n},{n}" for n in (10, 20, 40) for own in (1, other))
    Path("phases.csv").write_text("\n".join([f"{column},sites,n_dpus,n,latency_us", *rows]))
    with pytest.raises(InputError, match=f"the column {column} holds '?{other}"):
        pimfast.calibrate("phases.csv", app="app.json")
