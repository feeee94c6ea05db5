"""What is live together on a DPU must fit it."""

import math
from dataclasses import replace

import pytest

import pimfast
from pimfast._model.regions import Parameter
from tests.models import app_of, call, database, formula, push, synthetic_platform, when
from tests.place.applications import changing_database

MIB = 2**20


def predictor_of(app):
    return pimfast.Predictor(app, synthetic_platform())


def learnt(tmp_path, transfers):
    """`transfers` gives the line, the memory, the offset and the bytes of each, for a size."""
    lines = []
    for n in (24, 1000, 1776, 2520, 5000, 7312, 9048, 12000):
        lines.append(f"[>>] APP | n_dpus=4 n={n}")
        for line, memory, offset_B, size_B in transfers(n):
            offset = "" if offset_B is None else f"offset_B={offset_B}"
            lines.append(
                f"[::] dpu_push_to_dpu @ app.c:{line} | n_dpus=4 dpu_payload_B={size_B} "
                f"memory={memory} {offset} |"
            )
        lines.append(f"[<<] APP | n_dpus=4 n={n}")
    (tmp_path / "runs.log").write_text("\n".join(lines) + "\n")
    pimfast.learn(tmp_path / "runs.log").save(tmp_path / "app.json")
    return predictor_of(tmp_path / "app.json")


def fits(predictor, n):
    return not math.isnan(predictor.predict_one({"n_dpus": 4, "n": n}))


@pytest.mark.parametrize(
    ("transfers", "largest"),
    [
        (lambda n: [(1, "MRAM", 0, n), (2, "MRAM", n, n)], 32 * MIB),
        (lambda n: [(1, "MRAM", 0, n), (2, "MRAM", 0, n)], 64 * MIB),
        (lambda n: [(1, "MRAM", 8200, n), (2, "MRAM", 8200 + 3 * n, n)], 16 * MIB - 2050),
        (lambda n: [(1, "MRAM", k * n, n) for k in range(4)], 16 * MIB),
        (lambda n: [(1, "WRAM", 1536, n), (2, "MRAM", 0, n)], 64000),
    ],
)
def test_offsets_say_what_is_live_together(tmp_path, transfers, largest):
    predictor = learnt(tmp_path, transfers)
    assert fits(predictor, largest) and not fits(predictor, largest + 8)
    assert "RAM" in predictor.refusals({"n_dpus": 4, "n": largest + 8}).item()
    assert not any("RAM" in n for n in predictor.breakdown({"n_dpus": 4, "n": largest}).notes)


@pytest.mark.slow
@pytest.mark.parametrize("offset_of", [lambda n: None, lambda n: 8 * (n * 7919 % 1013)])
def test_a_note_says_where_the_offsets_are_not_known(tmp_path, offset_of):
    predictor = learnt(tmp_path, lambda n: [(line, "MRAM", offset_of(n), n) for line in (1, 2)])
    small, large = ({"n_dpus": 4, "n": n * MIB} for n in (32, 33))
    for workload, is_noted in ((small, False), (large, True)):
        answers = (
            predictor.breakdown(workload),
            predictor.sweep(workload).best(),
            pimfast.place(predictor, workload, cpu=1),
            pimfast.Placer(predictor, cpu=1).decide(workload),
        )
        for notes in (*(answer.notes for answer in answers), predictor.extrapolations(workload)):
            assert any("MRAM may not hold the data" in note for note in notes) == is_noted


def test_the_workload_may_choose_the_memory():
    memory = '"WRAM" if m else "MRAM"'
    app = app_of(
        call("dpu_push_to_dpu", 1, n_dpus="4", dpu_payload_B="n", memory=memory), parameters="nm"
    )
    reasons = predictor_of(app).refusals({"n": [[65536], [65544], [65 * MIB]], "m": [0, 1]})
    assert [[reason[-4:] for reason in row] for row in reasons] == [
        ["", ""],
        ["", "WRAM"],
        ["MRAM", "WRAM"],
    ]


@pytest.mark.parametrize("e_op", ["count", "insert"])
def test_resident_data_must_fit(e_op):
    query = {"n_elements": 10**10, "e_op": e_op, "b_data_on_dpus": 1, "b_changed": 0}
    predictor = changing_database()
    assert predictor.sweep(query | {"n_ranks": range(1, 41)}).best()["n_ranks"] == 19
    assert "data that is there already" in predictor.refusals(query | {"n_ranks": 18}).item()


def test_a_word_may_say_where_the_data_is():
    region = database().regions["DB"]
    upload = when('where == "host"', push(1, "n_elements"))
    parameters = {**region.parameters, "where": Parameter(("dpu", "host"))}
    region = replace(
        region, parameters=parameters, before=(upload,), next_state={"where": formula('"dpu"')}
    )
    predictor = predictor_of(pimfast.BehaviourModel({"DB": region}))
    costs = predictor.predict({"n_ranks": 1, "where": "dpu", "n_elements": [MIB, 65 * MIB]})
    assert costs[0] == 0 and math.isnan(costs[1])
