"""The timeline of streams, against a plain account of docs/gpus.md. All times are synthetic."""

import random
from collections import defaultdict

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
    for name, own in calls:
        time_us = COSTS_US.get(name) or own["payload_B"]
        if name in ("cudaMalloc", "cudaDeviceSynchronize"):
            host = max([host, *(ends.values() if name != "cudaMalloc" else ())]) + time_us
            continue
        direction, stream = own.get("direction"), own.get("queue", 0)
        is_queued = name in ("cudaLaunchKernel", "cudaStreamWaitEvent") or direction == "on_device"
        is_queued |= name == "cudaMemcpyAsync" and own.get("host_memory") == "pinned"
        submit_us = min(5, time_us) if is_queued else 0
        host, time_us = host + submit_us, time_us - submit_us
        engine = direction if direction in OPPOSITE else None
        engine = "device" if direction == "on_device" or "kernel_us" in own else engine
        waits = [host, ends[stream], engines[engine] if engine else 0]
        waits += [ends[own["after_queue"]]] if "after_queue" in own else []
        if not own.get("b_independent"):
            waits.append(ends[0] if stream else joined)
        start = max(waits)
        if engine in OPPOSITE:
            time_us += 0.4 * min(time_us, max(engines[OPPOSITE[engine]] - start, 0))
        ends[stream] = engines[engine] = start + time_us + own.get("kernel_us", 0)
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
    choices += [("cudaMemcpy", copy), ("cudaStreamSynchronize", route), ("cudaMalloc", {})]
    return draw.choice([*choices, ("cudaDeviceSynchronize", {})])


@pytest.mark.parametrize("seed", range(60))
def test_random_programs_take_what_the_rules_say(seed):
    draw = random.Random(seed)
    calls = [random_call(draw) for _ in range(draw.randrange(2, 9))]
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
