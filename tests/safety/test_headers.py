"""Exported headers work together, under each compiler, and never with fast mathematics."""

import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

import pimfast
from tests.conftest import needs_program
from tests.models import app_of, call, database, formula, loop, push, synthetic_platform, when
from tests.place.applications import changing_database

pytestmark = [needs_program("gcc"), needs_program("clang")]
WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Werror"]


def export_all():
    platform, kernel = synthetic_platform(), formula("n")
    free = {"dpu_sync": formula(0)}
    platform = replace(platform, costs={"latency_us": platform.costs["latency_us"] | free})
    queue = {"n_ranks": 1, "first_rank": "i", "order": '"fifo"'}
    launches = loop("i", "n_dpus", call("dpu_launch", 1, kernel_time=kernel, b_async=1, **queue))
    rounds = loop("j", "n", when("j % 3 == 0", launches), call("dpu_sync", 2, n_ranks=1))
    apps = {
        "db": database(formula("100")),
        "DB2": database(),
        "math": app_of(loop("i", "n", push(1, "8 * next_pow2(i)"))),
        "MATH": app_of(call("dpu_launch", 1, n_dpus=1)),
        "queues": app_of(rounds),
        "rounds": app_of(loop("j", "n", launches)),
    }
    for name, app in apps.items():
        pimfast.Predictor(app, platform).export(
            f"predict-{len(list(Path().iterdir()))}.h", name=name
        )
    times = {"cpu": "n_elements", "kernel": "n_elements / n_dpus"}
    pimfast.Placer(apps["db"], **times).export("place-db.h", name="db")
    pimfast.Placer(changing_database(), operations=9, **times).export("place-state.h", name="state")
    pimfast.Placer(apps["rounds"], cpu="n").export("place-rounds.h", name="rounds")
    includes = "".join(f'#include "{header.name}"\n' * 2 for header in Path().glob("*.h"))
    used = "db_predict(0, DB_E_OP_COUNT, 1e6, 2) + db_decide(0, DB_E_OP_COUNT, 1e6).pim_us"
    used += " + math_predict(5, 1) + MATH_predict() + queues_predict(4, 2)"
    Path("main.c").write_text(f"{includes}int main(void) {{ return !({used} > 0); }}\n")


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("language", [["-std=c99"], ["-xc++", "-std=c++11"]], ids=["C", "C++"])
def test_several_headers_work_in_one_file_without_warnings(compiler, language):
    export_all()
    for level in ("-O0", "-O2"):
        subprocess.run(
            [compiler, *language, level, *WARNINGS, "main.c", "-o", "main", "-lm"], check=True
        )
        subprocess.run("./main", check=True)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_fast_mathematics_is_refused(compiler):
    export_all()
    for flag in ("-ffast-math", "-Ofast", "-ffinite-math-only"):
        done = subprocess.run([compiler, flag, "-c", "main.c"], capture_output=True, text=True)
        assert done.returncode
        assert "compile without -ffast-math" in done.stderr
