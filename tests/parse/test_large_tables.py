"""Polars reads and writes large tables as the general code does small ones."""

import csv
import io
import os
import warnings
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pimfast
from pimfast._io import large_tables as writing
from pimfast._io.coded import Coded, as_objects
from pimfast._parse import large_tables as reading
from pimfast._parse.workload_files import read_workloads
from tests.models import database, synthetic_platform
from tests.parse.test_tables import VARIANTS

CATEGORIES = {"e_op": ("count", "select"), "n_elements": (), "latency_us": ()}
ODD_CELLS = ["", " ", '""', " 7", "7 ", "+7", "007", "1e3", "1.5", '"1,5"', '"1,024"', "2Ki", "nan"]
ODD_CELLS += [
    "n/a",
    "True",
    "count",
    " select",
    '" count"',
    ' "count"',
    "Count",
    "1",
    "x",
    "#",
    "#a",
]
ODD_CELLS += [
    "Total",
    "e_op",
    "n_elements",
    '"a\nb"',
    'a"b',
    "9" * 12,
    "9" * 25,
    "-0",
    "\uff17",
    "é",
]


def outcome(path, least_rows):
    """Return all that a reader of workloads gets from a file, or else its message."""
    with patch.object(reading, "LEAST_ROWS", least_rows), warnings.catch_warnings(action="ignore"):
        try:
            file = read_workloads(path, CATEGORIES)
            found = {"lines": file.lines.tolist()}
            for name in file.columns:
                if name in CATEGORIES:
                    cells = as_objects(file.parameter(name, CATEGORIES[name], name == "latency_us"))
                    found[name] = cells if CATEGORIES[name] else cells + 0.0
                else:
                    found[name] = file.labels(name)
            return {name: list(map(repr, np.asarray(own).tolist())) for name, own in found.items()}
        except pimfast.InputError as error:
            return str(error)


@pytest.mark.parametrize("name", VARIANTS)
def test_every_variant_of_a_table_reads_alike(save, name):
    path = save(VARIANTS[name])
    assert outcome(path, 0) == outcome(path, 10**6)


@pytest.mark.parametrize(
    "name",
    ["clean", "crlf and mark", "tabs in utf-16", "decimal commas", "quotes", "spaces", "title"],
)
def test_the_usual_variants_need_no_general_reader(save, name):
    with patch("pimfast._parse.workload_files.table_of_text", side_effect=AssertionError):
        assert outcome(save(VARIANTS[name]), 0)["n_elements"] == ["1048576.0", "2000.0"]


@pytest.mark.slow
@settings(max_examples=500, deadline=None)
@given(
    st.permutations(["id", "e_op", "n_elements", "latency_us"]),
    st.lists(
        st.tuples(st.integers(0, 3), st.integers(0, 4), st.sampled_from([*ODD_CELLS, None])),
        max_size=2,
    ),
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n", "\n\n"]),
)
def test_odd_rows_far_down_give_the_same_result_or_message(
    tmp_path_factory, names, faults, delimiter, end
):
    usual = {"id": "3", "e_op": "select", "n_elements": "64", "latency_us": "0.25"}
    rows = [[usual[name] for name in names] for _ in range(64)]
    for row, column, cell in faults:
        rows[60 + row][column : column + 1] = [] if cell is None else [cell]
    path = tmp_path_factory.getbasetemp() / "odd.csv"
    path.write_bytes("".join(delimiter.join(row) + end for row in (names, *rows)).encode())
    assert outcome(path, 0) == outcome(path, 10**6)


@pytest.mark.parametrize("to_file", [False, True])
def test_both_writers_give_the_same_cells(tmp_path, to_file):
    texts = ["", "a,b", 'say "x"', "=1+1", "-5", "-x", "line\nbreak", "a\rb", " é "]
    columns = {
        "=n": np.arange(9, dtype=np.int8),
        "x": np.array([0.1, np.nan, np.inf, 1e15, -2.5, 3, 1e22, 0.001, 5e-324]),
        "flag": np.arange(9) % 2 == 0,
        "word": Coded(np.arange(9)[::-1], texts),
        "text": np.array(texts, dtype=object),
        "mixed": np.array([None, 10**30, "=x", -1.5, True, "", np.nan, 4, "y"], dtype=object),
    }
    written = []
    for least_rows in (0, 100):
        with (tmp_path / "t.csv").open("w+", newline="") if to_file else io.StringIO() as file:
            with patch.object(writing, "LEAST_ROWS", least_rows):
                writing.write_columns(file, [columns, columns])
            file.seek(0)
            written.append(file.read())
    assert written[0] == written[1]
    assert next(csv.reader(io.StringIO(written[0])))[0] == "'=n"


def test_a_child_reads_and_writes_after_its_parent_has_used_polars(tmp_path):
    rows = "".join(f"{n},2,count,0\n" for n in range(1, 20_001))
    (path := tmp_path / "w.csv").write_text(f"n_elements,n_ranks,e_op,b_data_on_dpus\n{rows}")
    predictor = pimfast.Predictor(database(), synthetic_platform())
    expected = predictor.predict(path)
    if (child := os.fork()) == 0:
        axes = {"n_elements": range(1, 20_001), "n_ranks": 2, "e_op": "count", "b_data_on_dpus": 0}
        predictor.sweep(axes).save(tmp_path / "points.csv")
        os._exit(not np.array_equal(predictor.predict(path), expected))
    assert os.waitpid(child, 0)[1] == 0
    np.testing.assert_array_equal(predictor.predict(tmp_path / "points.csv"), expected)
