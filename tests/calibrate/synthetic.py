"""Synthetic timings from known formulas. They test the fitter, and say nothing of hardware."""

import csv
import math

from pimfast._formula.formula import Formula, exact
from pimfast._formula.syntax import parse_expression
from pimfast._formula.tree import Leaf
from pimfast._model.behaviour import BehaviourModel
from pimfast._model.platform import Platform
from pimfast._model.regions import Call, Loop, Parameter, Region

PUSH, READ = "dpu_push_to_dpu", "dpu_push_from_dpu"
DPU_COUNTS = (64, 128, 512, 1024)
PAYLOADS_B = (8, 512, 32768, 2**20)


def push_us(n_dpus, dpu_payload_B):
    return 50 + 20 * math.ceil(n_dpus / 64) + 1e-4 * n_dpus * dpu_payload_B


def push_rows(factor=1, **more):
    return [
        {
            "call": PUSH,
            "n_dpus": n,
            "dpu_payload_B": size,
            **more,
            "latency_us": factor * push_us(n, size),
        }
        for n in DPU_COUNTS
        for size in PAYLOADS_B
    ]


def write_csv(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list({name: None for row in rows for name in row}))
        writer.writeheader()
        writer.writerows(rows)
    return path


def write_log(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


def platform_of(name, **formulas):
    ranges = {"n_dpus": (64, 1024)}
    costs = {
        call: Formula(
            Leaf(parse_expression(text)),
            "fitted",
            ranges=ranges | ({"dpu_payload_B": (8, 2**20)} if "payload" in text else {}),
        )
        for call, text in formulas.items()
    }
    return Platform(name, {"latency_us": costs})


def small_app():
    """It writes its data three times, launches, and reads 8 bytes from each DPU."""

    def sizes(**texts):
        return {
            name: exact(parse_expression(text))
            for name, text in {"n_dpus": "n_dpus", **texts}.items()
        }

    body = (
        Loop("i", exact(3), (Call(PUSH, "a.c:1", "", sizes(dpu_payload_B="8 * n_rows")),)),
        Call("dpu_launch", "a.c:2", "sum", sizes()),
        Call(READ, "a.c:3", "", sizes(dpu_payload_B="8")),
    )
    parameters = {"n_dpus": Parameter((), 1, 2048), "n_rows": Parameter((), 1, 10**6)}
    return BehaviourModel({"app": Region("app", parameters, repeated=body)})
