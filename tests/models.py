"""Small hand-written models, and a platform with synthetic timings."""

from pimfast._api.upmem.machine import UPMEM, as_hardware
from pimfast._formula.formula import Formula
from pimfast._formula.tree import CategorySplit, Leaf, ThresholdSplit
from pimfast._model.behaviour import BehaviourModel
from pimfast._model.platform import Platform
from pimfast._model.regions import Branch, Call, Loop, Parameter, Region

NUMBER = Parameter(low=0, high=100)


def leaf(text, n_samples=1):
    return Leaf(UPMEM.parse(str(text)), n_samples)


def formula(text, origin="exact", **quality):
    return Formula(leaf(text), origin, **quality)


def call(name, line, kernel="", kernel_time=None, **arguments):
    formulas = {k: v if isinstance(v, Formula) else formula(v) for k, v in arguments.items()}
    return Call(name, f"app.c:{line}", kernel, formulas, kernel_time)


def push(line, size, direction="to", n_dpus="n_dpus"):
    return call(
        f"dpu_push_{direction}_dpu",
        line,
        n_dpus=n_dpus,
        dpu_payload_B=size,
        total_payload_B="call.n_dpus * call.dpu_payload_B",
    )


def when(guard, *then, otherwise=()):
    return Branch(guard if isinstance(guard, Formula) else formula(guard), then, tuple(otherwise))


def loop(index, count, *body):
    return Loop(index, count if isinstance(count, Formula) else formula(count), body)


def app_of(*steps, parameters=("n_dpus", "n"), name="APP", **parts):
    region = Region(name, dict.fromkeys(parameters, NUMBER), before=steps, **parts)
    return BehaviourModel({name: region})


def database(kernel_time=None):
    column_B = "8 * align_up(ceil(n_elements / n_dpus), 64)"
    region = Region(
        "DB",
        {
            "n_ranks": Parameter(low=1, high=4),
            "n_elements": Parameter(low=1000, high=10**6),
            "e_op": Parameter(("count", "insert", "select")),
            "b_data_on_dpus": Parameter(low=0, high=1),
            "n_tasklets": Parameter(low=16, high=16),
        },
        definitions={"n_dpus": UPMEM.parse("dpus_in_ranks(n_ranks)")},
        setup=(call("dpu_alloc_ranks", 10, n_ranks="n_ranks"),),
        before=(
            when(
                'e_op != "insert"',
                when("not b_data_on_dpus", push(20, column_B)),
                push(30, 24),
                call("dpu_launch", 31, "scan", kernel_time, n_dpus="n_dpus"),
                when(
                    'e_op == "count"', push(40, 8, "from"), otherwise=[push(50, column_B, "from")]
                ),
            ),
        ),
        teardown=(call("dpu_free", 90, n_dpus="n_dpus"),),
        next_state={
            "b_data_on_dpus": formula('e_op != "insert"'),
            "n_elements": formula('unknown if e_op == "insert" else n_elements'),
        },
    )
    return BehaviourModel({"DB": region})


def synthetic_platform():
    by_size = ThresholdSplit(
        "dpu_payload_B",
        1024,
        leaf("40 + 3 * n_ranks + 0.25 * dpu_payload_B", 3),
        leaf("100 + 5 * n_ranks + total_payload_B / 8000", 3),
    )
    by_memory = CategorySplit("memory", {"MRAM": by_size, "WRAM": leaf("20 + dpu_payload_B", 2)})
    fitted = {"residuals": (0.5, 1.0, 2.0), "ranges": {"n_ranks": (1, 32)}}
    latency = {
        "dpu_alloc": formula("1000 * n_ranks"),
        "dpu_alloc_ranks": formula("1000 * n_ranks"),
        "dpu_free": formula("10 + n_dpus / 64"),
        "dpu_launch": formula("50 + 2 * n_ranks"),
        "dpu_copy_to": formula("7 + payload_B / 100"),
        "dpu_push_to_dpu": Formula(by_memory, "fitted", error=0.05, noise=0.02, **fitted),
        "dpu_push_from_dpu": formula("60 + total_payload_B / 4000", "fitted", **fitted),
    }
    energy = {name: formula("3 * n_dpus") for name in latency}
    return Platform("synthetic", {"latency_us": latency, "energy_uJ": energy}, "Made up for tests.")


MACHINE = as_hardware(None)
