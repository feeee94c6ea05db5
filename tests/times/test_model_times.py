"""`model` finds kernel, host and CPU times, checks them, and says what is in doubt."""

import math
from pathlib import Path

import pytest

import pimfast
from tests.conftest import needs_program
from tests.times.programs import COMMAND, IN_TURNS, build, kernel_build, kernel_us

pytestmark = [
    pytest.mark.slow,
    needs_program("clang"),
    pytest.mark.filterwarnings("ignore::pimfast.PimfastWarning"),
]

STENCIL = """\
#include <stdlib.h>
#include <unistd.h>
#include "device.h"
int main(int argc, char** argv) {
  const int n = atoi(argv[1]);
  for (int left = atoi(argv[2]); left > 0; left -= 4) device_run("step", n, left < 4 ? left : 4);
}
"""
DEVICE = """\
name = "device"
arguments.launch_sizes = ["n_tiles"]
tracing = { headers = ["device.h"], succeeds = "result == 0" }

[functions.device_run]
role = "launch"
signature = "int device_run(const char* name, int n_tiles, int n_steps)"
kernel = "name"
log = { n_tiles = "n_tiles" }
"""


def printing(formula):
    """Return a CPU program that reports a synthetic time."""
    return ["sh", "-c", f"echo cpu_us=$(({formula}))"]


def test_a_heavy_kernel_gets_its_time_from_small_runs():
    build(work=20_000)
    ranges = {"n_dpus": range(1, 2561), "n": range(1, 10**7)}
    app = pimfast.model(COMMAND, ranges, kernel_time=True, budget_s=20)
    predicted = kernel_us(pimfast.Predictor(app), {"n_dpus": 2203, "n": 2203 * 800})
    assert predicted == pytest.approx(pimfast.estimate("./host 1 800").kernel_us, rel=0.05)
    assert "Checked up to" in pimfast.explain(app)


def test_no_more_tasklets_are_chosen_than_link_and_the_answer_is_checked():
    # With their stacks, 13 of these buffers fit in WRAM.
    build(f"__host char buffers[NR_TASKLETS][3800];\n{IN_TURNS}", n_tasklets=1)
    ranges = {"n_dpus": range(1, 65), "n": range(1000, 10**7), "n_tasklets": range(1, 25)}
    builds, asked = kernel_build("{n_tasklets}"), {"n": 5_000_000}
    app = pimfast.model(COMMAND, ranges, build=builds, kernel_time=True, at=asked, budget_s=60)
    predictor, space = pimfast.Predictor(app), asked | {"n_dpus": 64, "n_tasklets": range(1, 25)}
    assert predictor.sweep(space).best()["n_tasklets"] in (11, 12, 13)
    assert "n_tasklets <= 13" in pimfast.explain(app)
    assert "This answer was checked: the kernel time" in str(pimfast.place(app, space, cpu="1e9"))
    assert "was checked" not in str(pimfast.place(app, space | {"n": 9000}, cpu="1e9"))


def test_a_cpu_program_that_is_timed_whole_meets_the_whole_host():
    build(preparing_us=100_000)
    ranges = {"n_dpus": [1], "n": range(1, 1000)}
    app = pimfast.model(COMMAND, ranges, cpu=["sh", "-c", "sleep 0.1 # {n}"], budget_s=10)
    assert pimfast.Predictor(app).breakdown({"n_dpus": 1, "n": 500}).host >= 100_000
    assert "start to exit" in " ".join(app.notes)


def test_a_cpu_program_is_run_over_its_ranges_and_at_the_asked_workload():
    build()
    ranges = {"n_dpus": [1], "n": range(1, 10**6), "q": range(1, 1001)}
    cpu, asked = printing("{n} * {q} + ({n} == 77777) * 9000000"), {"n": 77_777, "q": 500}
    app = pimfast.model(f"{COMMAND} {{q}}", ranges, cpu=cpu, at=asked, budget_s=15)
    far, near = (pimfast.place(app, w, kernel="1") for w in ({"n": 900_000, "q": 990}, asked))
    assert far.cpu[0].time_us == pytest.approx(900_000 * 990, rel=0.1)
    assert near.cpu[0].time_us == pytest.approx(77_777 * 500 + 9e6)
    assert "CPU sh was run" in str(near)


def test_a_check_that_other_work_slowed_is_run_again():
    build()
    # Its synthetic time is three times as long in the first run of the asked workload.
    disturbed = "k=1; [ {n} = 77777 ] && mkdir once && k=3; echo cpu_us=$((k * {n}))"
    ranges, asked = {"n_dpus": [1], "n": range(1, 10**6)}, {"n": 77_777}
    app = pimfast.model(COMMAND, ranges, cpu=["sh", "-c", disturbed], at=asked, budget_s=10)
    assert Path("once").exists()
    assert pimfast.place(app, asked, kernel="1").cpu[0].time_us == pytest.approx(77_777)


def test_runs_that_other_work_slowed_do_not_spoil_the_fit():
    build()
    # Its synthetic time is up to twice as long in the first run of each workload.
    disturbed = "k=4; mkdir {n} && k=$((4 + {n} % 7 % 3 * 2)); echo cpu_us=$((k * {n}))"
    ranges = {"n_dpus": [1], "n": range(1000, 10**6)}
    app = pimfast.model(COMMAND, ranges, cpu=["sh", "-c", disturbed], budget_s=15)
    assert "poor fit" not in [note.kind for note in app.notes if note.place == "CPU sh"]
    found = pimfast.place(app, {"n": 500_000}, kernel="1")
    assert found.cpu[0].time_us == pytest.approx(2_000_000, rel=0.25)


@pytest.mark.parametrize(("first", "later"), [(2, 1), (1, 2)])
def test_a_machine_that_changes_its_speed_after_all_runs(first, later):
    build()
    # Its synthetic time changes once the host is run again, which is after the CPU's own runs.
    cpu = f"k={first}; [ -e later ] && k={later}; echo cpu_us=$((k * {{n}}))"
    host = ["sh", "-c", f"[ -e timed ] && touch later; exec {COMMAND}"]
    ranges = {"n_dpus": [1], "n": range(1000, 10**6)}
    app = pimfast.model(host, ranges, cpu=["sh", "-c", f"touch timed; {cpu}"], budget_s=15)
    found = pimfast.place(app, {"n": 500_000}, kernel="1")
    assert found.cpu[0].time_us == pytest.approx(500_000, rel=0.01)
    assert found.cpu[0].interval == pytest.approx((500_000, 1_000_000), rel=0.05)
    assert "unsteady machine" in [note.kind for note in found.notes]


def test_a_time_that_no_formula_meets_gives_no_clear_winner():
    build()
    cpu = printing("1000000 + {n} * {n} % 1009 * 1000000")
    app = pimfast.model(COMMAND, {"n_dpus": [1], "n": range(1, 10**6)}, cpu=cpu, budget_s=8)
    placement = pimfast.place(app, {"n": 5000}, kernel="1")
    assert app.confirmed
    assert placement.cpu[0].interval == (0, math.inf)
    assert "wins by" not in str(placement)
    assert {note.kind for note in app.notes} & {"poor fit", "failed check"}


def test_a_timed_launch_does_not_grow_with_the_number_of_steps():
    declaration = "int device_run(const char* name, int n_tiles, int n_steps)"
    Path("device.h").write_text(f"{declaration};\n")
    Path("device.c").write_text(
        f"#include <unistd.h>\n{declaration} {{ return usleep(n_tiles * n_steps); }}\n"
    )
    Path("device.toml").write_text(DEVICE)
    Path("app.c").write_text(STENCIL)
    for command in ("cc -shared -fPIC device.c -o libdevice.so", "cc app.c -o app ./libdevice.so"):
        pimfast.execute(command, api="device.toml")
    ranges = {"n": range(1000, 100_000), "n_steps": range(1, 1001)}
    app = pimfast.model("./app {n} {n_steps}", ranges, api="device.toml", budget_s=12)
    empty = pimfast.trace(
        "./app {n} 1", "empty.log", parameters={"n": [1, 2, 3]}, api="device.toml"
    )
    predictor = pimfast.Predictor(app, pimfast.calibrate(empty, api="device.toml"))
    few, many = (kernel_us(predictor, {"n": 5000, "n_steps": n}) for n in (40, 960))
    assert few == pytest.approx(5000 * 40, rel=0.4)
    assert many == pytest.approx(24 * few, rel=0.4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"at": {"m": 1}}, "names m, which is no parameter"),
        ({"at": {"n": 10**12}}, "not among its values"),
        ({"at": {"n_dpus": 1}}, "lacks n"),
        ({"at": "n=5"}, "give workloads"),
        ({"costs": {"expf": 40}}, "add `kernel_time`"),
    ],
)
def test_mistakes_are_named_before_any_run(options, message):
    with pytest.raises(pimfast.InputError, match=message):
        pimfast.model(COMMAND, {"n_dpus": [1, 2], "n": range(1, 10**6)}, **options)


def test_a_build_on_which_the_kernel_faults_is_left_at_once():
    build()
    Path("kernel.c").write_text(
        "#include <alloc.h>\n__host int share;\nint main(void) { mem_alloc(8000); }"
    )
    ranges = {"n_dpus": range(1, 65), "n": range(1, 1000), "n_tasklets": range(1, 25)}
    app = pimfast.model(COMMAND, ranges, build=kernel_build("{n_tasklets}"), budget_s=40)
    assert "n_tasklets <= 7" in pimfast.explain(app)
