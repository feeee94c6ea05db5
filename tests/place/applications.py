"""Models whose costs on the synthetic platform can be worked out by hand."""

from dataclasses import replace

from pimfast import Predictor
from pimfast._model.behaviour import BehaviourModel
from pimfast._model.regions import Parameter, Region
from tests.models import call, database, formula, push, synthetic_platform, when


def vector_add(platform=None, **parts):
    """It allocates within its region, and repeats a launch and a read."""
    region = Region(
        "VA",
        {"n_dpus": Parameter(low=1, high=4), "n": Parameter(low=1, high=1000)},
        before=(call("dpu_alloc", 1, n_dpus="n_dpus"),),
        repeated=(call("dpu_launch", 2, "add", n_dpus="n_dpus"), push(3, "n / n_dpus", "from")),
        after=(call("dpu_free", 4, n_dpus="n_dpus"),),
    )
    model = BehaviourModel({"VA": replace(region, **parts)})
    return Predictor(model, platform or synthetic_platform())


def vector_add_us(n_dpus, n, kernel_us, operations=1, allocated=False):
    n_ranks = -(-n_dpus // 64)
    once = 0 if allocated else 1000 * n_ranks + 10 + n_dpus / 64
    return once + operations * (50 + 2 * n_ranks + kernel_us + 60 + n / 4000)


def changing_database():
    """A select changes the data on the DPUs, and an insert reads it back first."""
    region = database().regions["DB"]
    read_back = when('e_op == "insert" and b_changed', push(60, "8 * n_elements / n_dpus", "from"))
    region = replace(
        region,
        parameters={**region.parameters, "b_changed": Parameter(low=0, high=1)},
        before=(*region.before, read_back),
        next_state={
            **region.next_state,
            "b_changed": formula('1 if e_op == "select" else 0 if e_op == "insert" else b_changed'),
            "n_elements": formula('n_elements + 1000 * (e_op == "insert")'),
        },
    )
    return Predictor(BehaviourModel({"DB": region}), synthetic_platform())
