"""Questions that several stages ask get one answer."""

import re
import sys

import numpy as np
import pytest

import pimfast
from pimfast._api.upmem.machine import UPMEM
from pimfast._formula.formula import Formula
from pimfast._formula.operators import OPERATORS
from pimfast._formula.tree import ThresholdSplit
from pimfast._learn.phases import CallRanges
from pimfast._learn.replay import replays
from pimfast._learn.runs import tabulate, workloads_of
from pimfast._model.behaviour import BehaviourModel
from pimfast._model.platform import Platform
from pimfast._model.regions import Region
from tests.models import (
    MACHINE,
    NUMBER,
    app_of,
    call,
    formula,
    leaf,
    loop,
    push,
    synthetic_platform,
)


def test_calibration_completes_sizes_on_the_given_machine(tmp_path, cli):
    rows = [
        f"dpu_push_to_dpu,{ranks},{2**k},{20 + 32 * ranks * 2**k / 1000}\n"
        for ranks in (1, 2, 3, 4, 6, 8, 12, 16)
        for k in range(10, 21)
    ]
    (calls := tmp_path / "calls.csv").write_text(
        "call,n_ranks,dpu_payload_B,latency_us\n" + "".join(rows)
    )
    (machine := tmp_path / "machine.json").write_text(f'{{"dpus_per_rank": {[32] * 40}}}')
    assert cli("calibrate", calls, "--machine", machine, "-o", tmp_path / "p.json").status == 0
    app = app_of(push(1, "n"))
    for platform in (pimfast.calibrate(calls, machine=machine), tmp_path / "p.json"):
        predictor = pimfast.Predictor(app, platform, machine=machine)
        assert predictor.predict_one({"n_dpus": 256, "n": 65536}) == pytest.approx(16797, rel=1e-3)


@pytest.mark.parametrize(("n_tasklets", "launch_us"), [(4, 10), (16, 1000)])
def test_a_listed_call_costs_what_the_prediction_charges(n_tasklets, launch_us):
    by_tasklets = Formula(ThresholdSplit("n_tasklets", 8, leaf(10), leaf(1000)))
    costs = {
        "dpu_launch": by_tasklets,
        "dpu_load": formula("n_ranks"),
        "dpu_copy_to": formula("ranks_for_dpus(payload_B)"),
    }
    steps = (
        call("dpu_launch", 1, n_dpus="n_dpus"),
        call("dpu_load", 2),
        call("dpu_copy_to", 3, payload_B=96),
    )
    app = app_of(*steps, parameters=("n_dpus", "n_tasklets"))
    options = {
        "platform": Platform("p", {"latency_us": costs}),
        "machine": pimfast.Machine([32] * 8),
    }
    workload = {"n_dpus": 128, "n_tasklets": n_tasklets}
    listed = re.findall(
        r"latency_us=(\S+)", "\n".join(pimfast.list_calls(app, workload, **options))
    )
    charged = [found.cost for found in pimfast.Predictor(app, **options).breakdown(workload).calls]
    assert list(map(float, listed)) == charged == [launch_us, 4, 3]
    with pytest.warns(match="without a cost: the workload lacks n_tasklets"):
        list(pimfast.list_calls(app, {"n_dpus": 128}, **options))


@pytest.mark.parametrize(
    ("origin", "count", "in_one_run", "expected"),
    [
        ("exact", 2.25, 3, 3),
        ("exact", -1, 0, 0),
        ("fitted", 2.5, 3, 2.5),
        ("fitted", 2.25, 2, 2.25),
    ],
)
def test_a_loop_count_is_rounded_by_one_rule(origin, count, in_one_run, expected, tmp_path):
    app = app_of(loop("i", formula("n - 1", origin), push(1, 8)))
    workload = {"n_dpus": 1, "n": count + 1}
    lines = list(pimfast.list_calls(app, workload))
    assert len(lines) - 2 == in_one_run
    (tmp_path / "run.log").write_text("\n".join(lines) + "\n")
    traces = pimfast.read_traces(tmp_path / "run.log")
    runs = tabulate(traces)
    stretches = CallRanges(np.array([0]), runs.start, runs.stop)
    assert replays(app.regions["APP"].body, stretches, workloads_of(runs, "APP"), traces).all()
    assert (
        sum(found.count for found in pimfast.Predictor(app).breakdown(workload).calls) == expected
    )


@pytest.mark.parametrize("name", [name for name, row in OPERATORS.items() if row.definition])
def test_an_operators_definition_equals_its_numpy_form(name):
    row, values = OPERATORS[name], np.array([-7, -2.5, 0, 1, 3, 64])
    operands = np.meshgrid(*[values] * row.arity)
    with np.errstate(all="ignore"):
        expected = row.compute(*operands)
    named = dict(zip("abc", operands, strict=False))
    np.testing.assert_array_equal(MACHINE.evaluate(UPMEM.parse(row.definition), named), expected)


def test_formulas_take_the_numbers_that_axes_take():
    assert UPMEM.parse('n < 2M and e == "2M" and x2k > 1.5Ki') == UPMEM.parse(
        'n < 2000000 and e == "2M" and x2k > 1536'
    )


def calls_made(action):
    """Count Python's function calls, which unlike time is the same on a busy machine."""
    count = 0

    def note(frame, event, argument):
        nonlocal count
        count += 1

    sys.setprofile(note)
    try:
        action()
    finally:
        sys.setprofile(None)
    return count


@pytest.mark.slow
def test_the_work_of_lowering_is_linear_in_the_regions():
    def work(n_regions):
        regions = {
            f"R{n}": Region(f"R{n}", {"n_dpus": NUMBER, "n": NUMBER}, (push(n, f"n + {n}"),))
            for n in range(n_regions)
        }
        return calls_made(lambda: pimfast.Predictor(BehaviourModel(regions), synthetic_platform()))

    assert work(400) < 8.5 * work(50)
