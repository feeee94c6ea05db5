import errno
import json
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import pimfast
from pimfast import InputError
from pimfast._api.upmem.machine import as_hardware
from pimfast._public.analysis import load_target
from tests.modelling.hosts import sizes
from tests.models import app_of, database, formula, loop, push, synthetic_platform

SAVED = Path(__file__).parent.parent / "saved"


@pytest.mark.parametrize("file", sorted(SAVED.glob("[bp]*-v?.json")), ids=lambda file: file.name)
def test_a_saved_file_of_every_version_opens_whole(file, tmp_path):
    """Never rewrite these files: every later release must open them."""
    pimfast.load(file).save(tmp_path / "again.json")
    again, saved = (json.loads(each.read_text()) for each in (tmp_path / "again.json", file))
    if saved["format_version"] < 3 and "notes" in saved:
        saved["notes"] = [{"text": text} for text in saved["notes"]]
    assert again == saved | {"format_version": 3}


def test_a_platform_of_version_2_brings_its_description():
    platform = pimfast.load(SAVED / "platform-v2.json")
    assert platform.api.calls.launch == "toy_run"
    assert platform.latency_us("toy_send", {"payload_B": 1000}).item() == 110


def test_files_of_format_version_1_predict_as_they_did():
    app, platform = (pimfast.load(SAVED / f"{kind}-v1.json") for kind in ("behaviour", "platform"))
    query = {"n_ranks": 2, "n_elements": 100_000, "e_op": "count", "b_data_on_dpus": 1}
    predicted = pimfast.Predictor(app, platform, region="DB").predict(query)
    push_us = 0.75 * (40 + 3 * 2 + 0.25 * 24) + 0.25 * (20 + 24)
    launch_us, kernel_us, read_us = 50 + 2 * 2, 100_000 / 128 / 10, 60 + 128 * 8 / 4000
    assert predicted == pytest.approx(push_us + launch_us + kernel_us + read_us)


def test_a_model_of_format_version_2_keeps_its_checks():
    """Its CPU time is synthetic."""
    app = pimfast.load(SAVED / "behaviour-v2.json")
    assert app.confirmed
    assert not pimfast.load(SAVED / "behaviour-v1.json").confirmed
    reasons = pimfast.Predictor(app).extrapolations({"n_dpus": 4, "n": [1000, 1001, 10**6]})
    assert ["checked" in reason for reason in reasons] == [False, True, True]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format_version": 3', '"format_version": 4', "newer than this pimfast.*upgrade"),
        ('"kind": "behaviour"', '"kind": "other"', "kind: expected 'behaviour' or 'platform'"),
        (
            '"otherwise"',
            '"otherwize"',
            r"before\[0\].then\[3\]: unknown key.*did you mean 'otherwise'",
        ),
        ("not b_data_on_dpus", "not b_data", "'b_data' is not defined here"),
        ('"24"', '"open(1)"', "dpu_payload_B: formula 'open.1.': unknown function open"),
        ('"24"', "\"'many'\"", "got one that gives a word"),
        ('"24"', "24", "expected an object, got 24"),
        ('"insert",', '"zz",', "distinct words in sorted order"),
        ('"site": "app.c:20"', '"site": "a", "site": "b"', "stands twice"),
        ('"regions": {', '"regions": [', r"app.json:\d+:\d+: not valid JSON"),
    ],
)
def test_an_edited_file_is_refused_with_the_place_of_the_fault(tmp_path, old, new, message):
    path = tmp_path / "app.json"
    database().save(path)
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))
    with pytest.raises(InputError, match=message):
        pimfast.load(path)


def test_nesting_beyond_the_limit_is_refused(tmp_path):
    nest = push(1, 8)
    for depth in range(17):
        nest = loop(f"i{depth}", 2, nest)
    app_of(nest).save(tmp_path / "deep.json")
    with pytest.raises(InputError, match="deeper than 16 loops"):
        pimfast.load(tmp_path / "deep.json")
    (tmp_path / "deep.json").write_text("[" * 10**6)
    with pytest.raises(InputError, match="not valid JSON"):
        pimfast.load(tmp_path / "deep.json")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_by_an_editor_loads(tmp_path, encoding):
    database().save(tmp_path / "app.json")
    text = (tmp_path / "app.json").read_text()
    (tmp_path / "app.json").write_text(text, encoding=encoding, newline="\r\n")
    assert pimfast.load(tmp_path / "app.json") == database()


def test_the_order_of_keys_does_not_matter(tmp_path):
    (region,) = database().regions.values()
    per_dpu = {"a": formula("n_elements / n_dpus").expression}
    app = pimfast.BehaviourModel({"DB": replace(region, definitions=region.definitions | per_dpu)})
    app.save(tmp_path / "app.json")
    reversed_keys = json.loads(
        (tmp_path / "app.json").read_text(), object_pairs_hook=lambda pairs: dict(pairs[::-1])
    )
    (tmp_path / "app.json").write_text(json.dumps(reversed_keys))
    loaded = pimfast.load(tmp_path / "app.json")
    query = {"n_ranks": 2, "n_elements": 100_000, "e_op": "count", "b_data_on_dpus": 0}
    assert loaded == app
    assert pimfast.Predictor(loaded).predict(query) == pimfast.Predictor(app).predict(query)


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_old_file_whole(tmp_path, monkeypatch, failure):
    def fail(descriptor):
        raise failure

    (tmp_path / "app.json").write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises((pimfast.PimfastError, KeyboardInterrupt)):
        database().save(tmp_path / "app.json")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_model_of_the_wrong_kind_is_named(tmp_path):
    synthetic_platform().save(tmp_path / "platform.json")
    with pytest.raises(InputError, match="this is a platform"):
        pimfast.Predictor(tmp_path / "platform.json")
    with pytest.raises(InputError, match="did you mean 'default'"):
        pimfast.Predictor(database(), "defualt")


def test_a_machine_counts_dpus_and_ranks(tmp_path):
    (tmp_path / "machine.json").write_text('{"dpus_per_rank": [64, 60, 63]}')
    machine = pimfast.Machine(as_hardware(tmp_path / "machine.json").group_sizes)
    np.testing.assert_array_equal(machine.dpus_in_ranks([0, 1, 2, 3, 4]), [0, 64, 124, 187, 251])
    np.testing.assert_array_equal(machine.ranks_for_dpus([0, 64, 65, 125, 188]), [0, 1, 2, 3, 4])
    (tmp_path / "machine.json").write_text('{"dpus_per_rank": [64, 65]}')
    with pytest.raises(InputError, match=r"machine.json: dpus_per_rank\[1\] is 65"):
        as_hardware(tmp_path / "machine.json")


def test_a_model_of_format_version_3_keeps_its_words_notes_and_failures():
    app = pimfast.load(SAVED / "behaviour-v3.json")
    assert pimfast.Predictor(app).categories["e_op"] == ("add all", "count")
    assert [(note.kind, note.size) for note in app.notes] == [("CPU in cache", 0.3)]
    grid = {"n_dpus": [4, 8], "n": 1000, "e_op": "add all"}
    assert pimfast.Predictor(app).sweep(grid).best()["n_dpus"] == 8


def test_a_derived_model_of_format_version_3_keeps_its_loops_and_its_wrap():
    app = pimfast.load(SAVED / "behaviour-derived-v3.json")
    assert app.derived
    # These are the sizes in a trace of its host.
    assert sizes(app, n_dpus=12, n=10) == [24, 24, 32, 48, 72, 112, 5248]
    assert sizes(app, n_dpus=12, n=2**16 + 10)[-1] == 5248


def test_a_saved_machine_target_and_log_open():
    predictor = pimfast.Predictor(SAVED / "behaviour-v3.json", machine=SAVED / "machine-v1.json")
    refusals = predictor.refusals({"n_dpus": [191, 192], "n": 1000, "e_op": "count"})
    assert [bool(reason) for reason in refusals] == [False, True]
    assert load_target(SAVED / "target-v1.json").frequency_mhz == 350
    traces = pimfast.read_traces(SAVED / "runs-v1.log")
    assert [run.workload for run in traces.runs] == [
        {"n_dpus": 2, "n_values": 1000, "n_queries": 1}
    ]


def test_saved_files_for_a_gpu_keep_its_memory_and_what_the_trace_lacked():
    """The platform is synthetic, and has a gigabyte."""
    predictor = pimfast.Predictor(SAVED / "behaviour-gpu-v3.json", SAVED / "platform-gpu-v3.json")
    np.testing.assert_allclose(predictor.predict({"n": [1000, 10**9]}), [110.4, np.nan])
    assert predictor.interval({"n": 1000})[1] == np.inf
