"""Sums over a loop's index: what needs no loop, and that every sum is that of its terms."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pimfast._api.upmem.machine import UPMEM
from pimfast._columns.workloads import coded_columns
from pimfast._evaluate.runner import Runner
from pimfast._graph.graph import Graph
from pimfast._graph.loops import sum_over_loop
from pimfast._graph.translate import Translator
from tests.models import MACHINE

LINES = st.sampled_from(
    [
        "i",
        "n - i",
        "a - i * b",
        "i * b",
        "2 * i + 1",
        "(i + 1) * b - a",
        "a",
        "b",
        "0",
        "3",
        "7 - 3 * i",
    ]
)
TERMS = st.recursive(
    LINES.map("({})".format),
    lambda part: st.one_of(
        st.builds("{}({}, {})".format, st.sampled_from(["min", "max"]), part, part),
        st.builds("({} {} {})".format, part, st.sampled_from("+-*"), part),
        st.builds(
            "({} if {} {} {} else {})".format,
            *(part, part, st.sampled_from(["<", "<=", "==", "!=", ">"]), part, part),
        ),
        st.builds("({} if {} else {})".format, part, part, part),
        st.builds(
            "{}({} / {})".format,
            *(
                st.sampled_from(["floor", "ceil"]),
                part,
                st.sampled_from(["4", "3", "c", "(c / 2)"]),
            ),
        ),
    ),
    max_leaves=7,
)


def summed(text, count="floor(n)"):
    """Return a runner of the rewritten sum, and one of the plain loop."""
    translator = Translator(graph := Graph(), MACHINE)
    scope = {name: graph.input(name) for name in "nabc"} | {"i": (index := graph.new_index())}
    term, n = (translator.number(UPMEM.parse(each), scope) for each in (text, count))
    share = graph.apply("min", 1, graph.apply("-", n, index))
    plain = graph.sum(n, index, graph.apply("*", share, term))
    return Runner([sum_over_loop(graph, n, index, term, ())]), Runner([plain])


@pytest.mark.slow
@settings(max_examples=400, deadline=None)
@given(TERMS, st.sampled_from(["floor(n)", "n / 4"]))
def test_a_sum_of_whole_numbers_is_exact(text, count):
    draw = np.random.default_rng(0).integers
    limits = {"n": (0, 40), "a": (-30, 60), "b": (-4, 6), "c": (1, 9)}
    columns = coded_columns({name: draw(*limit, 400) for name, limit in limits.items()}, {})
    rewritten, plain = summed(text, count)
    np.testing.assert_array_equal(rewritten.run(columns), plain.run(columns))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("3 * i + 1", lambda n: 3 * n * (n - 1) // 2 + n),
        ("i * i", lambda n: n * (n - 1) * (2 * n - 1) // 6),
        ("clamp(a - i * b, 0, b)", lambda n: 1001),
        ("1 if i * b < a else 0", lambda n: 101),
        ("min(i + 1, n - i)", lambda n: n // 2 * (n // 2 + 1)),
        ("ceil((i + 1) / 4)", lambda n: 2 * (n // 4) * (n // 4 + 1)),
    ],
)
def test_common_sums_need_no_loop(text, expected):
    rewritten, _ = summed(text)
    assert not rewritten.has_loops
    for n in (200, 10**5):
        assert rewritten.run(coded_columns({"n": n, "a": 1001, "b": 10}, {})) == expected(n)


@pytest.mark.parametrize(
    "test",
    ["i * b < a", "i * b <= a", "i * b == a", "a - i * b > 0", "a - i * b", "a + i * b < 30"],
)
def test_a_fractional_step_changes_sides_where_the_loop_does(test):
    steps = np.round(np.arange(-399, 400) * 0.01, 2)
    columns = coded_columns({"n": 2000, "a": np.arange(-29, 30)[:, None], "b": steps}, {})
    rewritten, plain = summed(f"1 if {test} else 0")
    assert not rewritten.has_loops
    np.testing.assert_array_equal(rewritten.run(columns), plain.run(columns))


@pytest.mark.parametrize("test", ["i + b < a", "i + b <= a", "i + b == a", "a - i > b"])
def test_a_fractional_offset_changes_sides_where_the_loop_does(test):
    tenths = np.round(np.arange(1, 400) * 0.1, 1)
    columns = coded_columns({"n": 200, "a": tenths[:, None], "b": tenths}, {})
    rewritten, plain = summed(f"1 if {test} else 0")
    assert not rewritten.has_loops
    np.testing.assert_array_equal(rewritten.run(columns), plain.run(columns))


def test_only_the_chunk_that_is_not_full_keeps_a_loop():
    rewritten, plain = summed("align_up(clamp(a - i * b, 0, b), 8)")
    columns = coded_columns({"n": 2**40, "a": 10 * 2**35 + 3, "b": 10}, {})
    assert rewritten.run(columns) == 16 * 2**35 + 8
    assert np.isnan(plain.run(columns))
