"""Profiles in the form that `dpu-profiling functions` writes."""

import json

import pandas as pd
import pytest

import pimfast
from pimfast import InputError


def probe(name, start_us, end_us, thread=1, **arguments):
    return [
        {"name": name, "ph": "B", "ts": start_us, "pid": 1, "tid": thread, "args": arguments},
        {"name": f"{name}__return", "ph": "E", "ts": end_us, "pid": 1, "tid": thread, "args": {}},
    ]


def calls_of(path):
    traces = pimfast.read_traces(path)
    columns = {name: column.values for name, column in traces.arguments.items()}
    return pd.DataFrame(columns).iloc[traces.call_events].assign(**traces.measurements)


def profile(folder, *probes):
    events = sorted((event for pair in probes for event in pair), key=lambda event: event["ts"])
    (folder / "chrometf.json").write_text(json.dumps({"traceEvents": events}))
    return folder / "chrometf.json"


def test_calls_get_their_set_their_memory_and_their_image(tmp_path):
    path = profile(
        tmp_path,
        probe("dpu_alloc", 0, 900, nr_dpus="0x40"),
        probe("dpu_load", 1000, 1500),
        probe("dpu_copy_to_wram_for_rank", 1100, 1200, 2, rank=7, nb_of_words=100),
        probe("dpu_push_xfer", 2000, 2080, xfer=1, length=512, flags=0),
        probe("dpu_push_xfer_symbol", 2001, 2079, xfer=1, length=512, flags=0),
        probe("dpu_copy_from_mrams", 2010, 2070, 2, rank=7),
    )
    calls = calls_of(path)
    assert calls.latency_us.tolist() == [900, 500, 80]
    assert (calls.wram_image_B.max(), calls.dpu_payload_B.max()) == (400, 512)
    read_us = pimfast.calibrate(path).latency_us(
        "dpu_push_from_dpu", {"n_dpus": 64, "dpu_payload_B": 512}
    )
    assert read_us == pytest.approx([80])


@pytest.mark.parametrize(
    ("probes", "message"),
    [
        ([probe("dpu_load", 0, 1)], "dpu_load comes before any dpu_alloc"),
        ([probe("dpu_alloc", 0, 1, nr_dpus=-1)], "allocates all DPUs"),
        ([probe("dpu_alloc", 0, 1, nr_dpus="many")], "no whole number nr_dpus, but 'many'"),
    ],
)
def test_a_profile_that_cannot_tell_is_refused(tmp_path, probes, message):
    with pytest.raises(InputError, match=f"chrometf.json: .*{message}"):
        pimfast.read_traces(profile(tmp_path, *probes))


@pytest.mark.filterwarnings("ignore::pimfast.PimfastWarning")
def test_a_real_profile_gives_the_published_load(shared):
    calls = calls_of(shared / "hardware/profiles/ubc-embedding.json.xz")
    load = calls[calls.wram_image_B > 0].iloc[0]
    assert (load.n_dpus, load.iram_image_B, load.wram_image_B) == (576, 2136, 9060)
    assert load.latency_us == pytest.approx(9869.091, abs=0.01)
