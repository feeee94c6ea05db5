import pytest

import pimfast
from pimfast import InputError
from tests.calibrate.synthetic import (
    DPU_COUNTS,
    PUSH,
    READ,
    platform_of,
    push_us,
    small_app,
    write_csv,
)


def read_us(n_dpus):
    return 200 + 0.5 * n_dpus


@pytest.fixture
def fit(tmp_path):
    rows = [
        {"n_dpus": n, "rows": rows, "in_ms": 3 * push_us(n, 8 * rows) / 1000, "out_us": read_us(n)}
        for n in DPU_COUNTS
        for rows in (1, 64, 4096, 2**17)
    ]
    rows = [row | {"both_us": 1000 * row["in_ms"] + row["out_us"], "energy_uJ": 6} for row in rows]
    path = write_csv(tmp_path / "apps.csv", rows)

    def run(totals, rename=(("rows", "n_rows"),), **options):
        return pimfast.calibrate(
            path, app=small_app(), totals=totals, rename=dict(rename), **options
        )

    return run


def test_totals_give_the_cost_of_each_call(fit):
    platform = fit({"in_ms": PUSH, "out_us": "a.c:3"})
    sizes = {"n_dpus": 256, "dpu_payload_B": 2**16}
    assert platform.latency_us(PUSH, sizes) == pytest.approx([push_us(**sizes)])
    assert platform.latency_us(READ, {"n_dpus": 256}) == pytest.approx([read_us(256)])


def test_overlapping_totals_tell_calls_apart(fit):
    platform = fit({"both_us": [PUSH, READ], "out_us": READ})
    sizes = {"n_dpus": 256, "dpu_payload_B": 8}
    assert platform.latency_us(PUSH, sizes) == pytest.approx([push_us(**sizes)], rel=0.02)


def test_a_base_fills_in_what_the_totals_do_not_time(fit):
    base = platform_of(
        "old", dpu_launch="11", dpu_push_to_dpu="1", dpu_push_from_dpu="100 + n_dpus / 4"
    )
    predictor = pimfast.Predictor(small_app(), fit({"in_ms": PUSH, "out_us": READ}, base=base))
    expected_us = 3 * push_us(256, 8000) + 11 + read_us(256)
    assert predictor.predict({"n_dpus": 256, "n_rows": 1000}) == pytest.approx(
        [expected_us], rel=0.01
    )


def test_totals_of_energy(fit):
    platform = fit({"energy_uJ": PUSH})
    assert platform.cost(PUSH, {"n_dpus": 64}, metric="energy_uJ") == pytest.approx([2])


@pytest.mark.parametrize(
    ("totals", "options", "message"),
    [
        ({"in_ms": "dpu_push_to"}, {}, "did you mean 'dpu_push_to_dpu'"),
        ({"rows": PUSH}, {}, "has no unit"),
        ({"inn_ms": PUSH}, {}, "did you mean 'in_ms'"),
        ({"in_ms": "dpu_launch"}, {}, "holds the kernel of dpu_launch.sum @ a.c:2"),
        ({"in_ms": PUSH}, {"rename": ()}, "has no column for the parameter n_rows"),
        (None, {}, "apps.csv: has no column sites.*its columns are n_dpus, n_rows"),
    ],
)
def test_bad_totals_are_refused(fit, totals, options, message):
    with pytest.raises(InputError, match=message):
        fit(totals, **options)
