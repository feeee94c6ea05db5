"""Every entry point honours the machine, overlap, and the model's own conditions."""

import json
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import pimfast
from pimfast._api.upmem.machine import UPMEM
from pimfast._model.evidence import Evidence
from pimfast._model.platform import Platform
from pimfast._model.regions import Parameter
from tests.conftest import needs_program
from tests.modelling.hosts import BUILD, COMMAND, build
from tests.models import app_of, call, formula, loop

pytestmark = pytest.mark.filterwarnings("ignore::pimfast.PimfastWarning")
N, CPU_US = 2_400_000, 10**6
DOMAIN = {"n_ranks": Parameter(low=1, high=40), "n": Parameter(low=1, high=1e9)}


def save_model(*conditions, failures=()):
    """Each rank runs its share at once, for 1 µs an element of a DPU. Synthetic calls are free."""
    queue = {"n_ranks": 1, "first_rank": "i", "order": '"fifo"'}
    launch = call("dpu_launch", 1, kernel_time=formula("n / n_dpus"), b_async=1, **queue)
    wait = call("dpu_sync", 2, **queue | {"n_ranks": "n_ranks", "first_rank": 0})
    app = app_of(
        loop("i", "n_ranks", launch),
        wait,
        definitions={"n_dpus": UPMEM.parse("dpus_in_ranks(n_ranks)")},
        cpu_times={"cpu": formula(f"n * {CPU_US / N}")},
    )
    tests = tuple(map(UPMEM.parse, conditions))
    evidence = Evidence("chosen runs", True, 9, domain=DOMAIN, conditions=tests, failures=failures)
    region = replace(app.regions["APP"], parameters=DOMAIN)
    replace(app, regions={"APP": region}, evidence=evidence).save("app.json")
    free = dict.fromkeys(("dpu_launch", "dpu_sync"), formula(0))
    Platform("free", {"latency_us": free, "energy_uJ": free}).save("free.json")
    Path("machine.json").write_text(json.dumps({"dpus_per_rank": [8] * 8}))
    return pimfast.Predictor("app.json", "free.json", machine="machine.json")


def in_c(header, expression):
    source = (
        f'#include <stdio.h>\n#include "{header}"\nint main(void) {{ printf("%a", {expression}); }}'
    )
    subprocess.run(["cc", "-xc", "-", "-o", "main", "-lm"], input=source.encode(), check=True)
    return float.fromhex(subprocess.check_output("./main", text=True))


@pytest.mark.slow
@needs_program("cc")
@pytest.mark.parametrize(
    ("conditions", "failures"),
    [
        (["n_ranks <= 3"], ()),
        (["n_dpus <= 24 and n % 7 == 0"], ()),
        (["n >= 100000 * n_dpus"], ()),
        (["n_ranks <= 4"], ({"n_ranks": 4},)),
    ],
)
def test_every_entry_point_honours_machine_overlap_and_conditions(cli, conditions, failures):
    predictor = save_model(*conditions, failures=failures)
    work, best, best_us = {"n": N}, {"n": N, "n_ranks": 3}, N / 24
    files = ["app.json", "--platform", "free.json", "--machine", "machine.json", "--format", "json"]

    def answer(command, *words):
        return json.loads(cli(command, *files, f"n={N}", *words).out)

    Path("rows.csv").write_text("id\n1\n")
    placer, sweep = pimfast.Placer(predictor), predictor.sweep(work | {"n_ranks": range(1, 41)})
    placed, one, batch = (
        pimfast.place(predictor, work),
        placer.decide_one(work),
        placer.decide(work),
    )
    sequence = pimfast.place_sequence(predictor, [work])
    placer.export("placer.h")
    predictor.export("predictor.h")
    choices = {
        "place": placed.pim.configuration["n_ranks"],
        "devices": pimfast.place({"A": predictor, "B": predictor}, work).workload["n_ranks"],
        "decide": batch.configuration["n_ranks"].item(),
        "decide_one": one.configuration["n_ranks"],
        "compiled": placer.compile().decide_one(work).configuration["n_ranks"],
        "exported": in_c("placer.h", f"model_decide({N}).n_ranks"),
        "sequence": sequence.best.configuration["n_ranks"],
        "map": placed.decision_map({"n": [N, N + 7], "operations": [1, 2]}).configuration[
            "n_ranks"
        ][0],
        "best": sweep.best()["n_ranks"],
        "top": sweep.top(2)[0]["n_ranks"],
        "pareto": sweep.pareto("n_ranks")[0]["n_ranks"],
        "all points": max(sweep.to_dict()["columns"]["n_ranks"]),
        "place command": answer("place")["workload"]["n_ranks"],
        "file of workloads": answer("place", "--workloads", "rows.csv")["workloads"][0]["n_ranks"],
        "sweep command": answer("sweep", "n_ranks=1..40")["configurations"][0]["n_ranks"],
    }
    assert choices == dict.fromkeys(choices, 3)
    compared = pimfast.diff("free.json", "free.json", best, app="app.json", machine="machine.json")
    times_us = {
        "predict": predictor.predict(best).item(),
        "predict_one": predictor.predict_one(best),
        "compiled": predictor.compile().predict_one(best),
        "exported": in_c("predictor.h", f"model_predict({N}, 3)"),
        "interval": predictor.interval(best)[1].item(),
        "tabulate": predictor.tabulate([best])["latency_us"][0],
        "breakdown": predictor.breakdown(best).total,
        "timeline": predictor.timeline(best).total_us,
        "predict_sequence": predictor.predict_sequence([best]).total,
        "sweep": sweep.best()["latency_us"],
        "place": placed.pim.time_us,
        "decide": batch.pim_us.item(),
        "decide_one": one.pim_us,
        "place_sequence": sequence.best.time_us,
        "system view": pimfast.analyse_offload(predictor, best).total_us,
        "energy at 1 W": pimfast.place(predictor, work, watts={"cpu": 1, "pim": 1}).pim.energy_uJ,
        "diff": sum(row["second"] for row in compared.calls[:-1]),
        "predict command": answer("predict", "n_ranks=3")["total"],
        "roofline command": answer("roofline", "n_ranks=3")["total_us"],
    }
    assert times_us == pytest.approx(dict.fromkeys(times_us, best_us), rel=1e-3)
    assert (
        pimfast.analyse_offload(predictor, best).break_even_runs == placed.break_even().value == 1
    )


def test_a_configuration_that_is_asked_about_outright_gets_its_answer_and_a_note():
    predictor = save_model("n_ranks <= 3", failures=({"n_ranks": 2},))
    for n_ranks, cause in ((8, "checked where n_ranks <= 3"), (2, "seen to fail for n_ranks=2")):
        work = {"n": N, "n_ranks": n_ranks}
        placed, point = pimfast.place(predictor, work), predictor.sweep(work).best()
        decided = pimfast.Placer(predictor).decide(work)
        times_us = [placed.pim.time_us, point["latency_us"], decided.pim_us.item()]
        assert times_us == pytest.approx([N / 8 / n_ranks] * 3)
        assert all(cause in found.notes[0] for found in (placed, point, decided))


def test_a_break_even_tries_only_sizes_that_the_program_accepts():
    placed = pimfast.place(save_model("n % (1000 * n_dpus) == 0"), {"n": 64_000_000}, cpu="5000")
    assert placed.pim.configuration["n_ranks"] == 8
    assert placed.break_even("n").pim_wins == ((64_000, 256_000),)


def test_no_configuration_may_be_allowed():
    placed = pimfast.place(save_model("n % n_dpus == 0"), {"n": 1001})
    assert placed.pim is None
    assert "no configuration meets the model's condition n % n_dpus == 0" in placed.notes[0]


def test_a_condition_on_a_parameter_that_no_cost_needs_holds_where_that_is_given():
    save_model()
    app = pimfast.load("app.json")
    domain = DOMAIN | {"copies": Parameter(low=1, high=9)}
    evidence = replace(
        app.evidence, domain=domain, conditions=(UPMEM.parse("copies * n_ranks <= 6"),)
    )
    app = replace(
        app, regions={"APP": replace(app.regions["APP"], parameters=domain)}, evidence=evidence
    )
    predictor = pimfast.Predictor(app, "free.json", machine="machine.json")
    placer, work = pimfast.Placer(predictor), {"n": N, "copies": 2}
    assert pimfast.place(predictor, work).workload["n_ranks"] == 3
    assert placer.decide_one(work).configuration["n_ranks"] == 3
    assert placer.decide(work | {"copies": [1, 2, 6]}).configuration["n_ranks"].tolist() == [
        6,
        3,
        1,
    ]
    assert placer.decide_one({"n": N}).configuration["n_ranks"] == 8


@pytest.mark.slow
@needs_program("cc")
def test_a_limit_between_the_usual_sizes_is_itself_a_choice():
    build("send(8 * DIV_UP(n, n_dpus));")
    ranges = {"n_dpus": range(1, 2561), "n": range(1, 10**5)}
    app = pimfast.model(COMMAND, ranges, where="n_dpus <= 100", budget_s=15)
    placed = pimfast.place(app, {"n": 10**5}, cpu="n", allocated=True, minimise="time")
    assert placed.workload["n_dpus"] <= 100
    assert max(each["n_dpus"] for each in pimfast.Placer(app, cpu="n").configurations) == 100


@needs_program("cc")
def test_one_failed_configuration_is_never_chosen():
    build("if (n_dpus == 4) return 1;\nsend(8 * DIV_UP(n, n_dpus));", keep_source=False)
    app = pimfast.model(COMMAND, {"n_dpus": [1, 2, 4], "n": [8000]}, budget_s=15)
    app.save("app.json")
    sweep = pimfast.Predictor("app.json").sweep(
        {"n_dpus": [1, 2, 4], "n": 8000}, minimise="-n_dpus"
    )
    assert sweep.best()["n_dpus"] == 2


@pytest.mark.slow
@needs_program("clang")
def test_kernel_time_is_attached_on_the_machine_that_ran():
    build(
        "uint32_t all;\ndpu_get_nr_dpus(set, &all);\nuint32_t share = DIV_UP(n, all);\n"
        'dpu_broadcast_to(set, "share", 0, &share, 4, DPU_XFER_DEFAULT);\n'
        "dpu_launch(set, DPU_SYNCHRONOUS);"
    )
    Path("host.c").write_text(Path("host.c").read_text().replace("dpu_alloc(", "dpu_alloc_ranks("))
    Path("kernel.c").write_text(
        "#include <mram.h>\n__host unsigned share;\n__host volatile unsigned sum;\n"
        "int main(void) { for (unsigned i = 0; i < share; ++i) sum += i; }\n"
    )
    machine, command = pimfast.Machine([8] * 4), "./host {n_ranks} {n}"
    options = {
        "build": [["sh", "-c", f"{BUILD} && dpu-clang kernel.c -o kernel"]],
        "parameters": {"n_ranks": [1, 2, 3], "n": [2400, 4800, 9600]},
        "machine": machine,
    }
    app = pimfast.learn(pimfast.trace(command, "log", **options))
    found = pimfast.analyse_kernels(command, attach=app, **options)
    predictor = pimfast.Predictor(found.app, machine=machine)
    attached = [
        sum(c.kernel_cost for c in predictor.breakdown(run.workload).calls) for run in found.runs
    ]
    np.testing.assert_allclose(attached, [run.time_us for run in found.runs], rtol=0.02)
