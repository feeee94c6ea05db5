"""The timeline of streams, against a plain account of docs/devices.md. All times are synthetic."""

import json
import random
from collections import defaultdict
from itertools import pairwise

import pytest

import pimfast
from pimfast._api.loading import bundled_api
from pimfast._formula.formula import Formula
from pimfast._formula.tree import Leaf
from pimfast._model.behaviour import BehaviourModel
from pimfast._model.platform import Platform
from pimfast._model.regions import Call, Loop, Parameter, Region

CUDA = bundled_api("cuda")
COSTS_US = {"cudaLaunchKernel": 12, "cudaDeviceSynchronize": 3, "cudaMalloc": 40}
COSTS_US |= {"cudaStreamSynchronize": 2, "cudaStreamWaitEvent": 1}
COSTS_US |= {"cudaEventRecord": 6, "cudaEventSynchronize": 4}
OPPOSITE = {"to_device": "from_device", "from_device": "to_device"}


def formula(value):
    return Formula(Leaf(CUDA.parse(repr(value))))


PLATFORM = Platform(
    "synthetic",
    {
        "latency_us": {name: formula(cost) for name, cost in COSTS_US.items()}
        | {
            copy: Formula(Leaf(CUDA.parse("payload_B")))
            for copy in ("cudaMemcpy", "cudaMemcpyAsync")
        }
    },
    api=CUDA,
)


def predictor_of(calls):
    steps = tuple(
        Call(
            name,
            f"a.cu:{line}",
            arguments={key: formula(v) for key, v in own.items() if key != "kernel_us"},
            kernel_time=formula(own["kernel_us"]) if "kernel_us" in own else None,
        )
        for line, (name, own) in enumerate(calls)
    )
    loop = Loop("i", Formula(Leaf(CUDA.parse("n"))), steps)
    region = Region("R", {"n": Parameter(low=1, high=10)}, repeated=(loop,))
    return pimfast.Predictor(BehaviourModel({"R": region}, api=CUDA), PLATFORM)


def reference_us(calls):
    host, ends, engines, joined = 0, defaultdict(float), defaultdict(float), 0
    records = defaultdict(list)

    def awaited(stream, own):
        if "n_later_records" not in own:
            return ends[stream]
        position = len(records[stream]) - 1 - own["n_later_records"]
        return records[stream][position] if position >= 0 else 0

    for name, own in calls:
        time_us = COSTS_US.get(name) or own["payload_B"]
        if name in ("cudaMalloc", "cudaDeviceSynchronize"):
            host = max([host, *(ends.values() if name != "cudaMalloc" else ())]) + time_us
            continue
        direction, stream = own.get("direction"), own.get("queue", 0)
        if name == "cudaEventSynchronize":
            host = max(host, awaited(stream, own)) + time_us
            continue
        is_event = name in ("cudaStreamWaitEvent", "cudaEventRecord")
        is_queued = is_event or name == "cudaLaunchKernel" or direction == "on_device"
        is_queued |= name == "cudaMemcpyAsync" and own.get("host_memory") == "pinned"
        submit_us = time_us if is_event else min(5, time_us) if is_queued else 0
        host, time_us = host + submit_us, time_us - submit_us
        engine = direction if direction in OPPOSITE else None
        engine = "device" if direction == "on_device" or "kernel_us" in own else engine
        waits = [host, ends[stream], engines[engine] if engine else 0]
        waits += [awaited(own["after_queue"], own)] if "after_queue" in own else []
        if not own.get("b_independent"):
            waits.append(ends[0] if stream else joined)
        start = max(waits)
        if engine in OPPOSITE:
            time_us += 0.4 * min(time_us, max(engines[OPPOSITE[engine]] - start, 0))
        ends[stream] = engines[engine] = start + time_us + own.get("kernel_us", 0)
        if name == "cudaEventRecord":
            records[stream].append(ends[stream])
        joined = joined if own.get("b_independent") else max(joined, ends[stream])
        host = host if is_queued else ends[stream]
    return max([host, *ends.values()])


def random_call(draw):
    stream = draw.choice([0, 1, 1, 2, 2, 3])
    route = {"queue": stream, "b_independent": int(stream == 3)}
    direction = draw.choice([*OPPOSITE, *OPPOSITE, "on_device"])
    copy = {"payload_B": draw.randrange(1, 300), "direction": direction}
    if direction in OPPOSITE:
        copy["host_memory"] = draw.choice(["pinned"] * 5 + ["pageable"])
    choices = [("cudaMemcpyAsync", copy | route)] * 10
    choices += [("cudaLaunchKernel", route | {"kernel_us": draw.randrange(200)})] * 5
    choices += [("cudaStreamWaitEvent", route | {"after_queue": draw.randrange(4)})] * 2
    event = {"n_later_records": draw.choice([0, 0, 1, 2, 13, 14, 160])}
    choices += [("cudaStreamWaitEvent", route | event | {"after_queue": draw.randrange(4)})] * 5
    choices += [("cudaEventRecord", route)] * 8 + [("cudaEventSynchronize", route | event)]
    choices += [("cudaMemcpy", copy), ("cudaStreamSynchronize", route), ("cudaMalloc", {})]
    return draw.choice([*choices, ("cudaDeviceSynchronize", {})])


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(150))
def test_random_programs_take_what_the_rules_say(seed):
    draw = random.Random(seed)
    calls = [random_call(draw) for _ in range(draw.randrange(2, 14))]
    predictor = predictor_of(calls)
    for n in (1, 3, 700):
        assert predictor.predict_one({"n": n}) == pytest.approx(reference_us(calls * n), rel=1e-8)
    assert max(e["end_us"] for e in predictor.timeline({"n": 3}).events) == pytest.approx(
        reference_us(calls * 3)
    )
    if seed < 3:
        assert predictor.compile().predict_one({"n": 700}) == predictor.predict_one({"n": 700})


@pytest.mark.parametrize(
    ("second", "expected_us"),
    [
        ({"queue": 1}, 200 - 5),
        ({"queue": 2, "direction": "to_device"}, 200 - 5),
        ({"queue": 2}, 10 + 95 + 0.4 * 90),
        ({"queue": 0}, 200 - 5),
    ],
)
def test_two_copies_overlap_only_in_opposite_directions_on_two_streams(second, expected_us):
    copy = {"payload_B": 100, "host_memory": "pinned", "direction": "to_device", "queue": 1}
    calls = [
        ("cudaMemcpyAsync", own) for own in (copy, copy | {"direction": "from_device"} | second)
    ]
    assert predictor_of(calls).predict_one({"n": 1}) == pytest.approx(expected_us)


def test_the_oldest_kept_record_is_awaited_and_no_later_one():
    launch, record = (
        ("cudaLaunchKernel", {"queue": 1, "kernel_us": 100}),
        ("cudaEventRecord", {"queue": 1}),
    )
    wait = ("cudaStreamWaitEvent", {"queue": 2, "after_queue": 1, "n_later_records": 160})
    copy = {"payload_B": 50_000, "direction": "to_device", "host_memory": "pinned", "queue": 2}
    calls = [*[launch, record] * 200, wait, ("cudaMemcpyAsync", copy)]
    assert predictor_of(calls).predict_one({"n": 1}) == pytest.approx(5 + 40 * 107 + 49_995)


def test_exported_slices_do_not_cross_in_whole_nanoseconds(tmp_path):
    launch = ("cudaLaunchKernel", {"queue": 1, "kernel_us": 10.0006})
    predictor_of([launch]).timeline({"n": 200}).export(tmp_path / "a.json")
    events = json.loads((tmp_path / "a.json").read_text())["traceEvents"]
    slices = sorted(
        (e["tid"], round(1000 * e["ts"]), round(1000 * e["dur"])) for e in events if "ts" in e
    )
    assert len(slices) == 600
    assert all(a[0] != b[0] or a[1] + a[2] <= b[1] for a, b in pairwise(slices))
