"""Sizes are learnt from small runs, and must then be exact on far larger ones."""

import pytest

from tests.learn.hosts import (
    align_up,
    assert_predicts,
    call_at,
    ceil_div,
    draw,
    learn_host,
    log_of,
    push,
    text_of,
)

SMALL = draw(60, n_dpus=(1, 16), n=(50, 50_000), m=(1, 300))
LARGE = draw(20, seed=1, n_dpus=(64, 2560), n=(10**6, 10**8), m=(100, 3000))

SIZES = {
    "constant": lambda d, n, m: 24,
    "sum": lambda d, n, m: 8 * n + 32 * m + 16,
    "product": lambda d, n, m: 4 * m * ceil_div(n, 1000),
    "floor": lambda d, n, m: 8 * (n // d + 1),
    "aligned share": lambda d, n, m: 8 * align_up(ceil_div(n, d), 64),
    "multiple of a parameter": lambda d, n, m: 4 * align_up(ceil_div(n, d), m),
    "power of two": lambda d, n, m: 8 << (ceil_div(n, d) - 1).bit_length(),
    "rounded factors": lambda d, n, m: 4 * align_up(ceil_div(n, d), 8) * align_up(m, 2),
    "only when odd": lambda d, n, m: 4 * (n if n % 2 == 0 else align_up(n, 8)),
    "clamped": lambda d, n, m: 8 * min(max(ceil_div(n, d), 32), 2048),
}


def host_with(size):
    return lambda n_dpus, n, m: [push(1, n_dpus, size(n_dpus, n, m))]


@pytest.mark.slow
@pytest.mark.parametrize("family", SIZES)
def test_a_size_is_exact_far_beyond_training(family):
    host = host_with(SIZES[family])
    assert_predicts(learn_host(host, SMALL), log_of(host, LARGE))


def test_the_formula_is_the_one_that_a_programmer_would_write():
    app = learn_host(host_with(SIZES["aligned share"]), SMALL)
    size = call_at(app, 1).arguments["dpu_payload_B"]
    assert text_of(size) == "8 * align_up(ceil(n / n_dpus), 64)"


def test_sizes_stay_exact_where_float32_would_not():
    def host(n_dpus, n):
        return [push(1, n_dpus, 8 if n <= 2**30 else 16)]

    runs = [{"n_dpus": 1 + step % 3, "n": 2**30 + 8 * step} for step in range(-9, 10)]
    assert_predicts(learn_host(host, runs), log_of(host, runs))


@pytest.mark.slow
def test_each_category_has_its_own_size():
    def host(n_dpus, n, e_type):
        return [push(1, n_dpus, {"i8": 1, "i32": 4, "f64": 8}[e_type] * align_up(n, 8))]

    types = ["i8", "i32", "f64"]
    app = learn_host(host, draw(60, n_dpus=(1, 16), n=(9, 9000), e_type=types))
    assert_predicts(app, log_of(host, draw(20, n_dpus=[640], n=(10**5, 10**6), e_type=types)))
