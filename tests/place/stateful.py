"""Random models with state, and what consecutive operations cost, in plain Python."""

import math
from dataclasses import dataclass

from pimfast import BehaviourModel, Machine, Platform, Predictor
from pimfast._api.upmem.machine import UPMEM
from pimfast._model.regions import Parameter, Region
from tests.models import call, formula, push, synthetic_platform, when
from tests.reference import Reference

PLATFORM = Platform("timed", {"latency_us": synthetic_platform().costs["latency_us"]})
MACHINE = Machine([64, 60, 64, 63])
RANKS = (1, 2, 3, 4)
MRAM_B = 64 * 2**20
COLUMN_B = "8 * ceil(n / n_dpus)"
TIMES = {"cpu": "2000 + n / 300", "kernel": "n / n_dpus / 3"}
FLAG = Parameter(low=0, high=1)
SIZES = (
    "n",
    'n + 5000 * (e_op == "insert")',
    "n + 70000",
    "min(2 * n, 10**8)",
    'n // 2 + 1 if e_op == "select" else n',
)
# Each with the value of b_there that stands for empty DPUs.
PLACES = (
    ('e_op != "insert"', 0),
    ('e_op == "insert"', 1),
    ('e_op == "count" or (e_op == "select" and not b_there)', 0),
)


@dataclass
class Application:
    region: Region
    cold: dict
    # The calls with which each region gets and frees its DPUs, if there is no set-up.
    holding: tuple
    # The calls that bring the data to the DPUs, and those that bring it back.
    upload: tuple

    @property
    def predictor(self):
        return Predictor(BehaviourModel({"DB": self.region}), PLATFORM, machine=MACHINE)

    def scope(self, workload):
        return workload | {"n_dpus": _REFERENCE.dpus_in_ranks(workload["n_ranks"])}

    def calls_us(self, block, workload):
        total = 0
        for made, _, arguments, _ in _REFERENCE.calls(block, self.scope(workload)):
            if arguments.get("dpu_payload_B", 0) > MRAM_B:
                return math.nan
            arguments.setdefault("n_ranks", workload["n_ranks"])
            total += _REFERENCE.tree(PLATFORM.costs["latency_us"][made.name].tree, arguments)
        return total

    def own_us(self, workload):
        """Data that is on the DPUs must fit them."""
        own = tuple(step for step in self.region.before if step not in self.holding)
        fits = 0 * self.calls_us(self.upload, workload) if self.is_warm(workload) else 0
        return self.calls_us(own, workload) + fits

    def is_warm(self, workload):
        return any(workload[name] != value for name, value in self.cold.items())

    def following(self, workload):
        rules = self.region.next_state.items()
        return workload | {n: int(_REFERENCE.tree(f.tree, self.scope(workload))) for n, f in rules}

    def time_us(self, side, workload):
        return _REFERENCE.value(UPMEM.parse(TIMES[side]), self.scope(workload))

    def total_us(self, operations, start, sides, *, sdk_only=False):
        """`sides` has "cpu" or "pim" for each operation."""
        total, state, held = 0, dict(start), None
        for operation, side in zip(operations, sides, strict=True):
            if held and operation.get("n_ranks", held["n_ranks"]) != held["n_ranks"]:
                total += self.calls_us(self.region.teardown, held)
                if not self.saves_in_teardown:
                    flags = {name: state[name] for name in self.cold}
                    total += self.own_us(held | flags | {"e_op": "insert"})
                state, held = state | self.cold, None
            workload = state | operation
            state = self.following(workload)
            if side == "pim":
                if not held:
                    total += self.calls_us((*self.region.setup, *self.holding), workload)
                total += self.own_us(workload) + (
                    0 if sdk_only else self.time_us("kernel", workload)
                )
                held = workload
                continue
            on_host = workload | {"e_op": "insert"}
            total += self.own_us(on_host) + self.time_us("cpu", workload)
            held = held and on_host
            only_reads = workload["e_op"] != "insert" and not (
                workload["b_dirty"] or state["b_dirty"]
            )
            after = workload if only_reads else self.following(on_host)
            state |= {name: after[name] for name in self.cold}
        return total + (self.calls_us(self.region.teardown, held) if held else 0)

    @property
    def saves_in_teardown(self):
        return len(self.region.teardown) > 1


_REFERENCE = Reference(PLATFORM, MACHINE)


def random_application(chance):
    place, cold = chance.choice(PLACES)
    upload = (push(20, COLUMN_B),)
    allocation = (
        call("dpu_alloc_ranks", 10, n_ranks="n_ranks"),
        call("dpu_free", 90, n_dpus="n_dpus"),
    )
    is_held = chance.random() < 0.3
    saving = [when("b_dirty", push(80, COLUMN_B, "from"))] if chance.random() < 0.5 else []
    work = when(
        'e_op != "insert"',
        when(f"b_there == {cold}", *upload),
        call("dpu_launch", 31, "scan", n_dpus="n_dpus"),
        push(40, chance.choice(["8", "8 * ceil(n / n_dpus / 64)"]), "from"),
        otherwise=[when("b_dirty", push(60, COLUMN_B, "from"))],
    )
    region = Region(
        "DB",
        {
            "n_ranks": Parameter(low=1, high=4),
            "n": Parameter(low=1000, high=10**6),
            "e_op": Parameter(("count", "insert", "select")),
            "b_there": FLAG,
            "b_dirty": FLAG,
        },
        definitions={"n_dpus": UPMEM.parse("dpus_in_ranks(n_ranks)")},
        setup=() if is_held else allocation[:1],
        before=(allocation[0], work, allocation[1]) if is_held else (work,),
        teardown=() if is_held else (*saving, allocation[1]),
        next_state={
            "n": formula(chance.choice(SIZES)),
            "b_there": formula(place),
            "b_dirty": formula('1 if e_op == "select" else 0 if e_op == "insert" else b_dirty'),
        },
    )
    return Application(region, {"b_there": cold, "b_dirty": 0}, allocation * is_held, upload)


def random_start(chance, app):
    """The largest tables fit three ranks or more."""
    warm = {"b_there": 1 - app.cold["b_there"], "b_dirty": chance.choice([0, 1])}
    n = chance.choice([10**4, 10**6, 3 * 10**7, 12 * 10**8])
    return {"n": n, "e_op": chance.choice(["count", "select"])} | chance.choice([app.cold, warm])
