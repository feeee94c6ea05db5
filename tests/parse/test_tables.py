"""CSV files as people save them."""

import csv
import gzip
import re

import pytest

from pimfast import InputError, PimfastWarning, read_traces
from pimfast._parse.tables import read_table
from tests.parse.views import calls_of

pytestmark = pytest.mark.filterwarnings("error")

KNOWN = ("e_op", "n_elements", "latency_us")
HEADER, ROWS = "e_op,n_elements,latency_us\n", "count,1048576,0.5\nselect,2000,1234.25\n"
CLEAN = HEADER + ROWS
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
EXPECTED = {
    "e_op": ["count", "select"],
    "n_elements": [1048576, 2000],
    "latency_us": [0.5, 1234.25],
}
VARIANTS = {
    "clean": CLEAN,
    "crlf and mark": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "tabs in utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "decimal commas": SEMICOLONS,
    "grouped by points": SEMICOLONS.replace("2000", "2.000").replace("1234", "1.234"),
    "grouped by spaces": SEMICOLONS.replace("1048576", "1\u202f048\u202f576"),
    "grouped by commas": CLEAN.replace("2000", '"2,000"'),
    "quoted decimal commas": CLEAN.replace("0.5", '"0,5"').replace("1234.25", '"1234,25"'),
    "semicolons with points": CLEAN.replace(",", ";"),
    "sep line": "sep=;\n" + SEMICOLONS,
    "quotes": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "spaces": CLEAN.replace(",", " , "),
    "title": "Timings, second try, March\n\n" + CLEAN,
    "padded title": "Timings;;\nYear;2025;\n;;\n" + SEMICOLONS,
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "comments": f"# one, two, three, four\n{CLEAN}#end\n",
    "commented header": "# " + CLEAN,
    "other headings": "E_OP, N Elements ,Latency (µs)\n" + ROWS,
    "cp1252": ("e_op,n_elements,latency µs\n" + ROWS).encode("cp1252"),
    "index column": "".join(f"{i or ''},{row}\n" for i, row in enumerate(CLEAN.splitlines())),
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "repeated header": CLEAN.replace("select", HEADER + "select"),
    "sizes": CLEAN.replace("1048576", "1Mi").replace("2000", "2e3"),
    "colours": CLEAN.replace("count", "\x1b[32mcount\x1b[0m"),
    "full-width digits": CLEAN.replace("2000", "\uff12\uff10\uff10\uff10"),
    "markdown fence": f"```csv\n{CLEAN}```\n",
}


def cells_of(path, known=KNOWN):
    return {name: column.tolist() for name, column in read_table(path, known=known).items()}


@pytest.mark.parametrize("name", VARIANTS)
def test_variant_reads_like_the_clean_table(save, name):
    assert cells_of(save(VARIANTS[name])) == EXPECTED


@pytest.mark.parametrize(
    ("text", "cells"),
    [
        ("n\n1\n2.500\n", {"n": [1, 2.5]}),
        ("Sizes\nn\n0,5\n", {"n": [0.5]}),
        ("op\ncount\nselect", {"op": ["count", "select"]}),
        ("op,n\ncount,\nselect,n/a\n", {"op": ["count", "select"], "n": [None, None]}),
        ("a\n\u00e9\ne\u0301\n", {"a": ["\u00e9", "\u00e9"]}),
        ("a;b\n1;12,500\n", {"a": [1], "b": [12.5]}),
        ('a,b\n1,"x\ny, z"\n', {"a": [1], "b": ["x\ny, z"]}),
    ],
)
def test_small_tables(save, text, cells):
    assert cells_of(save(text), known=()) == cells


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\n\n", ": is empty"),
        (HEADER, ":1: no rows follow the header"),
        (ROWS, ":1: found no header"),
        (CLEAN + "count,5", ":4: expected 3 cells, like the header on line 1, got 2"),
        (CLEAN + "count,5,0,5\n", ":4: expected 3 cells, like the header on line 1, got 4"),
        (CLEAN + 'count,5,"1\ncount,6,2\n', ":4: a quote is never closed"),
        ("n_elements,N elements\n1,2\n", ":1: two columns are named 'n_elements'"),
        ("a;b\n1;1.024\n", ":2: '1.024' may be a fraction or have a thousands separator"),
        ("a;b\n0.5;1\n2;0,5\n", ":3: '0,5' has a decimal comma, but '0.5' has a decimal point"),
        (CLEAN + "a\0", ":4: holds a NUL byte"),
    ],
)
def test_refusals_name_the_line_and_cause(save, text, cause):
    with pytest.raises(InputError, match=re.escape(f"t.csv{cause}")):
        cells_of(save(text, "t.csv"))


def test_a_word_among_numbers_is_located(save):
    table = read_table(save(f"Title\n{CLEAN}\ncount,#DIV/0!,1\n", "t.csv"))
    assert table.numbers("latency_us").tolist() == [0.5, 1234.25, 1]
    with pytest.raises(InputError, match=r"t\.csv:6: n_elements must be a number, got '#DIV/0!'"):
        table.numbers("n_elements")
    with pytest.raises(InputError, match=r"no column 'n_element'; did you mean 'n_elements'\?"):
        table.numbers("n_element")


def test_likely_slips_warn(save):
    with pytest.warns(PimfastWarning, match=":4: the row of totals is left out"):
        assert cells_of(save(CLEAN + "Total,1050576,1234.75\n")) == EXPECTED
    with pytest.warns(PimfastWarning, match="e_op holds both 'Count' and 'count'"):
        cells_of(save(CLEAN + "Count,1,1\n"))


def test_calls_in_csv_equal_calls_in_a_log(save):
    log = save(
        "[::] push_to_dpu @ a.c:1 | n_dpus=64 dpu_payload_B=8 memory=MRAM | latency_us=1500\n"
        "[::] dpu_launch.count | n_dpus=64 | latency_us=250 energy_uJ=3\n"
    )
    table = save(
        "Run of March\n"
        "Call;Site;N DPUs;DPU payload (B);Latency ms;Memory;energy uJ;e_kernel\n"
        "DPU_push_to_dpu;a.c:1;64;8;1,5;MRAM;;\n"
        "launch;;64;;0,25;;3;count\n",
        "calls.txt",
    )
    assert calls_of(read_traces(table)) == calls_of(read_traces(log))
    assert calls_of(read_traces(table, log)) == 2 * calls_of(read_traces(log))


@pytest.mark.parametrize(
    ("row", "cause"),
    [(",1", "'' is not a call"), ("a b,1", "'a b' is not a call"), ("f,x", "latency_us must be")],
)
def test_bad_calls_in_csv(save, row, cause):
    with pytest.raises(InputError, match=f"t.csv:3: {cause}"):
        read_traces(save(f"call,latency_us\nf,1\n{row}\n", "t.csv"))


def test_real_tables_match_the_standard_library(shared):
    paths = sorted(shared.glob("hardware/*/calls.csv"))
    assert paths
    for path in paths:
        rows = list(csv.DictReader(path.read_text().splitlines()))
        expected = [(row["call"], int(row["n_dpus"]), float(row["latency_us"])) for row in rows]
        calls = calls_of(read_traces(path))
        assert [(s[0], a["n_dpus"], m["latency_us"]) for s, a, m in calls] == expected
