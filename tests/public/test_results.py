"""Results can be pickled, tabulated and shown, and they feed back."""

import json
import pickle
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest

import pimfast
from pimfast import InputError, PimfastWarning
from pimfast._api.upmem.machine import UPMEM
from tests.models import MACHINE, app_of, call, database, formula, synthetic_platform

pytestmark = pytest.mark.filterwarnings("error")

APP, PLATFORM = database(formula("n_elements / n_dpus / 50", "given")), synthetic_platform()
PREDICTOR = pimfast.Predictor(APP, PLATFORM)
QUERY = {"n_elements": 10**7, "e_op": "count", "b_data_on_dpus": 0}
ON_TWO = QUERY | {"n_ranks": 2}
OPERATIONS = [{"e_op": "count"}, {"e_op": "select"}]
SWEEP = PREDICTOR.sweep(QUERY | {"n_ranks": range(1, 9)}, minimise="latency_us * sqrt(n_ranks)")


def placement():
    return pimfast.place(PREDICTOR, QUERY, cpu="n_elements / 10")


def placer():
    return pimfast.Placer(PREDICTOR, cpu="n_elements / 10")


def placed_sequence():
    return pimfast.place_sequence(PREDICTOR, OPERATIONS, QUERY, cpu="n_elements / 10")


def validation(folder):
    (folder / "run.log").write_text(
        "\n".join(pimfast.list_calls(APP, ON_TWO, platform=PLATFORM)) + "\n"
    )
    return pimfast.validate(APP, folder / "run.log", platform=PLATFORM)


def energy(folder):
    (folder / "heat.csv").write_text("name,duration_s,energy_J\nfill,1,2\nscan,2,5\n")
    return pimfast.read_energy(folder / "heat.csv")


def estimate(folder):
    validation(folder)
    return pimfast.estimate(folder / "run.log", platform=PLATFORM)


# How each is made, a column of its table, and that table's length.
RESULTS = {
    "Breakdown": (lambda _: PREDICTOR.breakdown(ON_TWO), "dpu_payload_B", 4),
    "CallCost": (lambda _: PREDICTOR.breakdown(ON_TWO).calls[0], "cost", 1),
    "Timeline": (lambda _: PREDICTOR.timeline(ON_TWO), "start_us", 14),
    "SequenceCost": (lambda _: PREDICTOR.predict_sequence(OPERATIONS, ON_TWO), "latency_us", 2),
    "Table": (lambda _: PREDICTOR.tabulate(QUERY | {"n_ranks": [2, 3]}), "refusal", 2),
    "Sweep": (lambda _: SWEEP, "latency_us", 8),
    "Configuration": (lambda _: SWEEP.best(), "n_ranks", 1),
    "Configurations": (lambda _: SWEEP.top(3), "n_ranks", 3),
    "Placement": (lambda _: placement(), "time_us", 2),
    "Option": (lambda _: placement().pim, "n_ranks", 1),
    "BreakEven": (lambda _: placement().break_even("n_elements"), "first", 1),
    "Decisions": (lambda _: placer().decide(QUERY | {"n_ranks": [2, 3]}), "pim_wins", 2),
    "Decision": (lambda _: placer().decide_one(QUERY), "n_ranks", 1),
    "SequencePlacement": (lambda _: placed_sequence(), "side", 2),
    "Step": (lambda _: placed_sequence().steps[0], "e_op", 1),
    "Offload": (lambda _: pimfast.analyse_offload(PREDICTOR, ON_TWO), "share", 5),
    "Comparison": (lambda _: pimfast.diff("vpim-native", PLATFORM, ON_TWO, app=APP), "ratio", 6),
    "Validation": (validation, "argument", 10),
    "Estimate": (estimate, "sdk_us", 4),
    "EnergyProfile": (energy, "energy_J", 2),
}


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_converts_pickles_and_shows(name, tmp_path):
    make, column, n_rows = RESULTS[name]
    result = make(tmp_path)
    assert type(result) is getattr(pimfast, name)
    copy = pickle.loads(pickle.dumps(result))
    assert json.dumps(copy.to_dict()) == json.dumps(result.to_dict())
    assert len(result.to_pandas()[column]) == n_rows
    assert "<table><thead>" in copy._repr_html_()
    assert str(copy) == str(result) != ""


def test_every_kind_of_result_is_tried():
    """Those that need a compiler are in the tutorial's test."""
    kinds = {kind.__name__ for kind in pimfast.Result.__subclasses__()}
    assert kinds <= RESULTS.keys() | {"Analysis", "Analyses", "TraceReport"} <= set(pimfast.__all__)


def test_a_pickled_placement_needs_no_file_and_still_searches(tmp_path):
    (times := tmp_path / "cpu.csv").write_text("n_elements,cpu_ms\n1e6,100\n2e6,200\n4e6,400\n")
    found = pimfast.place(PREDICTOR.compile(), QUERY, cpu=times)
    saved = pickle.dumps(found)
    times.unlink()
    assert pickle.loads(saved).break_evens() == found.break_evens()
    assert pickle.loads(saved).breakdown() == found.breakdown()


def test_names_stay_text_in_a_notebook():
    app = app_of(call("dpu_free", "<script>$x$", n_dpus="n_dpus"))
    shown = pimfast.Predictor(app, PLATFORM).breakdown({"n_dpus": 1})._repr_html_()
    assert "app.c:&lt;script&gt;<span>$</span>x<span>$</span>" in shown


def test_a_plot_shows_in_a_notebook(tmp_path):
    assert placement().plot_breakdown(tmp_path / "calls.png")._repr_png_().startswith(b"\x89PNG")
    picture = placement().plot_breakdown(tmp_path / "calls.svg")
    assert ("<svg" in picture._repr_svg_(), picture._repr_png_()) == (True, None)


def test_a_sweeps_results_feed_back():
    best, top = SWEEP.best(), SWEEP.top(3)
    for given in (best, dict(best), best.to_pandas(), top.to_pandas().iloc[0], [best]):
        assert PREDICTOR.predict(given).tolist() == [best["latency_us"]]
    for given in (top, list(top), top.to_pandas(), top.columns, PREDICTOR.tabulate(top)):
        np.testing.assert_array_equal(PREDICTOR.predict(given), top.columns["latency_us"])
    assert PREDICTOR.predict_one(best) == PREDICTOR.breakdown(best).total
    placed = pimfast.place(PREDICTOR, dict(best), cpu=1, allocated=True)
    assert placed.pim.time_us == pytest.approx(best["latency_us"])


def test_a_placements_results_feed_back():
    workload = QUERY | {"n_unrolled": [1, 4]}
    found = pimfast.place(
        pimfast.Predictor(database(), PLATFORM),
        workload,
        cpu=1e9,
        kernel="9e4 / n_dpus / n_unrolled",
    )
    expected = PREDICTOR.predict_one(QUERY | {"n_ranks": found.pim.configuration["n_ranks"]})
    assert found.workload["n_unrolled"] == 4
    assert PREDICTOR.predict_one(found) == PREDICTOR.predict_one(found.pim) == expected
    chosen = placement().pim.configuration
    assert PREDICTOR.predict_one(QUERY | chosen) == PREDICTOR.predict_one(placement())
    with pytest.raises(InputError, match="give n_ranks, from which the machine decides n_dpus"):
        PREDICTOR.predict(QUERY | chosen | {"n_dpus": 7})
    sequence = placed_sequence()
    own_us = [step.time_us - step.switch_us for step in sequence.steps]
    assert PREDICTOR.predict(sequence) == pytest.approx(own_us)


def test_lists_frames_and_files_with_labels(tmp_path):
    rows = [QUERY | {"id": "a", "n_ranks": 2}, QUERY | {"id": "b", "n_ranks": 5, "e_op": "select"}]
    expected = [PREDICTOR.predict_one(row) for row in rows]
    pd.DataFrame(rows).to_csv(tmp_path / "rows.csv")
    for given in (rows, tuple(rows), pd.DataFrame(rows), pl.DataFrame(rows), tmp_path / "rows.csv"):
        assert PREDICTOR.predict(given).tolist() == expected
        assert PREDICTOR.tabulate(given)["id"] == ["a", "b"]
    assert PREDICTOR.predict([]).shape == (0,)
    with pytest.warns(PimfastWarning, match="left out n_threads, which the model does not know"):
        assert PREDICTOR.predict(pd.DataFrame(rows).assign(n_threads=4)).tolist() == expected


@pytest.mark.parametrize(
    ("workloads", "message"),
    [
        ([ON_TWO, QUERY], "workload 2 of the list lacks n_ranks"),
        ([ON_TWO | {"n_ranks": [1, 2]}], "holds several values"),
        ([ON_TWO | {"n_threads": 4}], "no parameter 'n_threads'"),
        (pd.DataFrame([ON_TWO | {"n_tasklet": 4}]), "did you mean 'n_tasklets'"),
    ],
)
def test_what_is_no_label_is_refused(workloads, message):
    with pytest.raises(InputError, match=message):
        PREDICTOR.predict(workloads)


def value_of_pieces(pieces, values):
    def value(text):
        return MACHINE.value_of(UPMEM.parse(text), values)

    rows = [row for row in pieces if value(row["condition"])]
    assert len({row["piece"] for row in rows}) == 1
    total = sum(row["coefficient"] * value(row["term"]) for row in rows)
    return total if rows[0]["at_least"] is None else max(total, rows[0]["at_least"])


def test_a_trees_pieces_give_its_predictions():
    table = pd.DataFrame({"size": [1, 2, 4, 8, 16, 32] * 2, "link": ["fast"] * 6 + ["slow"] * 6})
    target = np.where(table["link"] == "fast", 5 + 3 * table["size"], 90 - 64 / table["size"])
    tree = pimfast.RegressionModelTree().fit(table, target)
    fast = tree.pieces().to_pandas().query("""condition == 'link == "fast"'""")
    assert dict(zip(fast["term"], fast["coefficient"], strict=True)) == pytest.approx(
        {"1": 5, "size": 3}
    )
    found = [value_of_pieces(tree.pieces(), row) for row in table.to_dict("records")]
    assert found == pytest.approx(tree.predict(table))


def test_a_platforms_pieces_give_its_costs():
    platform = pimfast.load("default")
    arguments = {
        "n_dpus": 200,
        "n_ranks": 4,
        "dpu_payload_B": 4096,
        "total_payload_B": 819200,
        "memory": "MRAM",
        "shared_buffer": 0,
        "first_touch": 1,
    }
    for name in ("dpu_push_to_dpu", "dpu_push_from_dpu", "dpu_alloc", "dpu_sync"):
        pieces = [row for row in platform.pieces() if row["call"] == name]
        assert value_of_pieces(pieces, arguments) == pytest.approx(
            platform.latency_us(name, arguments).item()
        )
    assert re.match(r"call +piece +condition +term +coefficient", str(platform.pieces()))


def test_a_warning_points_at_the_users_line():
    with pytest.warns(PimfastWarning, match="cannot run") as caught:
        PREDICTOR.tabulate(QUERY | {"n_ranks": 10**4})
    assert caught[0].filename == __file__
