"""Python prints what the command line does, and an answer ends in its weightiest caveats."""

import json
import pickle
from dataclasses import replace

import pytest

import pimfast
from pimfast._io.notes import note
from pimfast._model.evidence import Evidence
from tests.models import database, formula

pytestmark = pytest.mark.filterwarnings("ignore::pimfast.PimfastWarning")
QUERY = {"n_elements": 10**8, "e_op": "count", "b_data_on_dpus": 0}
WORK = QUERY | {"n_ranks": 40}


def words(workload):
    return " ".join(f"{name}={value}" for name, value in workload.items())


@pytest.fixture
def app(tmp_path, monkeypatch):
    """Its synthetic kernel time ends just short of 40 ranks, and its CPU time far below 10^8."""
    monkeypatch.chdir(tmp_path)
    kernel = formula("n_elements / n_dpus", "modelled", ranges={"n_dpus": (1, 2556)})
    cpu = formula("n_elements", "measured", ranges={"n_elements": (10, 1000)})
    model = database(kernel)
    replace(
        model,
        regions={"DB": replace(model.regions["DB"], cpu_times={"cpu": cpu})},
        evidence=Evidence(
            "chosen runs", True, 9, domain={"e_op": model.regions["DB"].parameters["e_op"]}
        ),
        notes=(note("CPU ignores a parameter", "CPU cpu", names="n_tasklets"),),
    ).save("app.json")
    (tmp_path / "rows.csv").write_text(f"{','.join(WORK)}\n{','.join(map(str, WORK.values()))}\n")
    (tmp_path / "runs.log").write_text("\n".join(pimfast.list_calls(model, WORK)) + "\n")
    return pimfast.Predictor("app.json")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "result"),
    [
        (f"predict app.json {words(WORK)}", lambda app: app.breakdown(WORK)),
        ("predict app.json --workloads rows.csv", lambda app: app.tabulate("rows.csv")),
        ("predict app.json --sequence rows.csv", lambda app: app.predict_sequence("rows.csv")),
        (f"sweep app.json {words(WORK)} --top 1", lambda app: app.sweep(WORK).top(1)),
        (f"place app.json {words(QUERY)}", lambda app: pimfast.place(app, QUERY)),
        ("place app.json --workloads rows.csv", lambda app: pimfast.Placer(app).decide("rows.csv")),
        (
            f"place app.json {words(QUERY)} --sequence e_op=count,select",
            lambda app: pimfast.place_sequence(app, {"e_op": ["count", "select"]}, QUERY),
        ),
        (f"roofline app.json {words(WORK)}", lambda app: pimfast.analyse_offload(app, WORK)),
        ("validate app.json runs.log", lambda app: pimfast.validate("app.json", "runs.log")),
        ("diff default kang", lambda app: pimfast.diff("default", "kang")),
    ],
)
def test_a_result_prints_as_its_command_does(app, cli, command, result):
    assert cli(*command.split()).out == f"{result(app)}\n"


def test_an_answer_ends_in_three_lines_of_caveats_with_the_weightiest_first(app, cli):
    placed = pimfast.place(app, WORK)
    *_, before, first, second, rest = str(placed).splitlines()
    assert before.startswith("Break-even")
    assert first == "Extrapolated: the CPU time was fitted on n_elements 10 to 1000."
    assert second.startswith("CPU cpu was not seen to depend on n_tasklets")
    assert rest.startswith("Kernel time is included (modelled).")
    assert "2556" not in str(placed)
    sizes = [each.size for each in placed.notes]
    assert sizes == sorted(sizes, reverse=True)
    (slight,) = (each for each in placed.notes if "kernel of" in each and "2556" in each)
    assert (slight.kind, slight.size) == ("extrapolated", pytest.approx(0, abs=0.001))
    document = json.loads(cli("place", "app.json", *words(WORK).split(), "--format", "json").out)
    assert document["notes"] == list(placed.notes)


def test_a_note_keeps_its_record_in_a_file_and_a_pickle(app):
    (stored,) = pimfast.load("app.json").notes
    for each in (stored, pickle.loads(pickle.dumps(stored))):
        assert (each.kind, each.place, each.size) == ("CPU ignores a parameter", "CPU cpu", 1)


def test_a_message_names_the_argument_in_python_and_the_flag_in_a_command(cli, tmp_path):
    with pytest.raises(pimfast.InputError, match="`where` uses m"):
        pimfast.model("./host {n}", {"n": [1, 2]}, where="m > 1")
    done = cli(
        "model", "-o", tmp_path / "a", "-p", "n=1,2", "--where", "m > 1", "--", "./host", "{n}"
    )
    assert "--where uses m" in done.err
