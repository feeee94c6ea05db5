import pytest
from hypothesis import given

from pimfast import InputError
from pimfast._api.upmem.machine import UPMEM
from pimfast._formula.expression import Name, Word, apply
from pimfast._formula.syntax import format_expression
from pimfast._io.units import format_duration, parse_value
from tests import strategies as random


@pytest.mark.slow
@given(random.integer_formulas | random.guards)
def test_printing_then_parsing_gives_the_same_expression(text):
    expression = UPMEM.parse(text)
    assert UPMEM.parse(format_expression(expression)) == expression


@pytest.mark.parametrize(
    "text",
    [
        "8 * align_up(ceil(n_elements / n_dpus), 64)",
        "a - (b - c)",
        "(-2) ** x",
        "-x ** 2",
        "(a < b) == c",
        "not (a or b) and c",
        "1 if a else 2 if b else unknown",
        "call.n_dpus * 0.1",
    ],
)
def test_formulas_print_as_people_write_them(text):
    assert format_expression(UPMEM.parse(text)) == text


@pytest.mark.parametrize(
    "text", ["#", "lambda", "unknown", "n-rows", 'a"b\\', "\n\ud800", "µ", "call.if"]
)
def test_any_name_or_word_survives_printing(text):
    expression = apply("==", Name(text), Word(text))
    assert UPMEM.parse(format_expression(expression)) == expression


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("__import__('os').getcwd()", "formulas lack"),
        ("n.real", "formulas lack"),
        ("1 < n < 3", "single comparisons"),
        ("ciel(n)", "did you mean 'ceil'"),
        ("min(n)", "min takes 2 arguments, got 1"),
        ("2^20", "write a power as"),
        ("n +", "invalid syntax"),
        ("1" + "0" * 400, "too large"),
        ("+".join("n" * 200), "deeper than 150"),
        ("-" * 9000 + "n", "nested"),
        ("n" * 60_000, "longer than 50000"),
    ],
    ids=lambda text: text[:20],
)
def test_other_text_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        UPMEM.parse(text)


def test_sizes_are_read_as_people_type_them():
    typed = ["1e6", "2^20", "2**20", "64Mi", "64 MiB", "2.5k", "1_000", "0.5", "-3", "count", "1x"]
    read = [10**6, 2**20, 2**20, 2**26, 2**26, 2500, 1000, 0.5, -3, "count", "1x"]
    assert [parse_value(text) for text in typed] == read


def test_durations_get_a_handy_unit():
    assert [format_duration(t) for t in (12.34, 2500, 3e6)] == ["12.3 µs", "2.50 ms", "3.00 s"]


@pytest.mark.parametrize("text", ["-0", "--0", "--5"])
def test_signs_survive_printing(text):
    assert format_expression(UPMEM.parse(text)) == text
