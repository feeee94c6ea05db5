import json
import pickle
import random
import subprocess
from dataclasses import astuple

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from pimfast import BehaviourModel, InputError, PimfastWarning, Placer, Predictor, place
from tests.conftest import needs_program
from tests.models import app_of, call, loop, push, synthetic_platform
from tests.place.applications import changing_database, vector_add, vector_add_us
from tests.place.stateful import TIMES, random_application, random_start
from tests.predict.clients.build import build_cython_client

VECTOR_TIMES = {"cpu": "n / 100", "kernel": "n / n_dpus"}
FIELDS = ("pim_wins", "too_close_to_call", "pim_us", "cpu_us")


def drawn(seed, n_rows=60):
    """Some rows fit no configuration, and some launch nothing."""
    chance = random.Random(seed)
    app = random_application(chance)
    rows = [random_start(chance, app) for _ in range(n_rows)]
    rows[0]["n"], rows[1]["e_op"] = 10**11, "insert"
    options = {
        "operations": chance.choice([1, 30]),
        "allocated": chance.random() < 0.3,
        "minimise": chance.choice(["time", "energy", "product"]),
        "watts": {"cpu": 50, "slow": 9, "pim": 30, "rank": 10},
        "cpu": {"fast": TIMES["cpu"], "slow": "n / 40 - 300"},
        "kernel": TIMES["kernel"],
    }
    return app.predictor, rows, options


def as_tuples(decisions):
    return list(zip(*(getattr(decisions, name).tolist() for name in FIELDS), strict=True))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_each_row_is_what_place_decides(seed):
    predictor, rows, options = drawn(seed)
    placer = Placer(predictor, **options)
    found = placer.decide(rows)
    for number, row in enumerate(rows[:6]):
        one = place(predictor, row, **options)
        pim_us = one.pim.time_us if one.pim else np.nan
        expected = one.side == "pim", one.too_close_to_call, pim_us, one.cpu[0].time_us
        np.testing.assert_equal(as_tuples(found)[number], expected)
        np.testing.assert_equal(astuple(placer.decide_one(row))[:4], expected)
        assert found.cpu_uJ[number] == one.cpu[0].energy_uJ
        assert one.too_close_to_call == bool(one.pim and one.pim.overlaps(one.cpu[0]))
        n_ranks = one.pim.configuration["n_ranks"] if one.pim else 0
        assert found.configuration["n_ranks"][number] == n_ranks
    assert np.isnan(found.pim_us[:2]).all() and not found.pim_wins[:2].any()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_threads_compiled_code_and_pickles_decide_alike(seed):
    predictor, rows, options = drawn(seed, n_rows=3000)
    placer = Placer(predictor, **options)
    expected = placer.decide(rows, threads=1).to_pandas()
    compiled = pickle.loads(pickle.dumps(placer.compile()))
    assert compiled.is_compiled and not placer.is_compiled
    for found in (placer.decide(rows, threads=3), compiled.decide(rows)):
        assert pickle.loads(pickle.dumps(found)).to_pandas().equals(expected)


@pytest.mark.slow
@needs_program("cc")
@pytest.mark.parametrize("seed", [0, 1, 2])
def test_the_header_decides_alike(seed, tmp_path):
    predictor, rows, options = drawn(seed)
    placer = Placer(predictor, **options)
    placer.export(tmp_path / "db.h", name="db")

    def arguments(row):
        spelt = row | {"e_op": f"DB_E_OP_{row['e_op'].upper()}"}
        return ", ".join(str(spelt[name]) for name in placer.parameters)

    (tmp_path / "main.c").write_text(
        '#include <stdio.h>\n#include "db.h"\nstatic void show(struct db_decision d) {\n'
        '  printf("%d %d %.17g %.17g %g\\n", d.pim_wins, d.too_close_to_call, d.pim_us, d.cpu_us,\n'
        "         d.n_ranks);\n}\nint main(void) {\n"
        + "".join(f"  show(db_decide({arguments(row)}));\n" for row in rows[:8])
        + "}\n"
    )
    flags = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-ffp-contract=off"]
    subprocess.run(["cc", *flags, "main.c", "-o", "main", "-lm"], cwd=tmp_path, check=True)
    printed = subprocess.run([tmp_path / "main"], capture_output=True, text=True, check=True).stdout
    expected = placer.decide(rows[:8]).to_pandas()[[*FIELDS, "n_ranks"]].to_numpy(float)
    np.testing.assert_array_equal(np.array(printed.split(), float).reshape(8, 5), expected)


@pytest.mark.slow
@needs_program("cc")
def test_cython_decides_without_the_gil(tmp_path):
    placer, sizes = Placer(vector_add(), **VECTOR_TIMES), [10.0, 1e8, 1e13]
    found = build_cython_client(tmp_path).decide(placer, np.array(sizes).reshape(-1, 1))
    expected = placer.decide({"n": sizes})
    np.testing.assert_equal([tuple(d[n] for n in FIELDS) for d in found], as_tuples(expected))
    assert found[2]["configuration"] == -1
    chosen = placer.configurations[found[1]["configuration"]]
    assert chosen == place(vector_add(), {"n": 1e8}, **VECTOR_TIMES).pim.configuration


def test_a_workload_may_give_the_size_of_the_set():
    placer, n = Placer(vector_add(), **VECTOR_TIMES), 10**7
    for given in ({"n_dpus": 128}, {"n_ranks": 2}):
        found = placer.decide({"n": [n, n]} | given)
        assert found.pim_us == approx(vector_add_us(128, n, n / 128))
        assert {k: v[1] for k, v in found.configuration.items()} == {"n_dpus": 128, "n_ranks": 2}
        assert placer.decide_one({"n": n} | given).configuration == {"n_dpus": 128, "n_ranks": 2}
    assert placer.decide_one({"n": n, "n_dpus": 0}) == placer.decide_one({"n": n})
    with pytest.raises(InputError, match="workload 2: n_dpus is 0, which leaves it to PIM"):
        placer.decide({"n": n, "n_dpus": [64, 0]})


def test_choices_and_parameters_that_only_the_times_have():
    times = {"cpu": 'rows * (9 if mode == "slow" else 1)', "kernel": "900 * abs(n_tasklets - rows)"}
    placer = Placer(vector_add(), choices={"n_tasklets": [4, 16], "n_ranks": 1}, **times)
    assert placer.parameters == ("mode", "n", "rows")
    found = placer.decide({"n": 64, "rows": [[3], [20]], "mode": ["slow", "other"]})
    assert found.cpu_us.tolist() == [[27, 3], [180, 20]]
    assert found.configuration["n_tasklets"].tolist() == [[4, 4], [16, 16]]
    given = placer.decide({"n": 64, "rows": 3, "mode": "slow", "n_tasklets": 5})
    assert given.pim_us == approx(vector_add_us(64, 64, 1800))


def test_loops_and_several_regions():
    stepping = loop("i", "n", call("dpu_launch", 1, n_dpus="n_dpus"), push(2, "8 * i * i", "from"))
    other = app_of(call("dpu_launch", 1, n_dpus="64"), name="B", parameters=("m",))
    predictor = Predictor(
        BehaviourModel(app_of(stepping).regions | other.regions), synthetic_platform()
    )
    placer = Placer(predictor, cpu=1e4, kernel=0)
    found = placer.decide({"region": "APP", "n": np.arange(1, 200)})
    assert found.pim_us == approx(
        predictor.predict({"region": "APP", "n": np.arange(1, 200), "n_dpus": 1})
    )
    assert placer.decide_one({"region": "B"}).pim_us == 52


def test_an_undefined_time_is_never_a_win():
    placer = Placer(vector_add(), cpu="n - 10**5", kernel="10**9 - n")
    with pytest.warns(PimfastWarning, match="CPU time is negative or undefined for workload 1"):
        found = placer.decide({"n": [5, 9 * 10**8, 2 * 10**9]})
    assert found.pim_wins.tolist() == [False, True, False]
    assert [note.split(",")[1] for note in found.notes[:2]] == [
        f" the {side} time is negative or undefined" for side in ("CPU", "kernel")
    ]
    stretches = (
        place(vector_add(), {"n": 10**6}, cpu="n - 10**5", kernel=0).break_even("n").pim_wins
    )
    assert stretches[0][0] > 10**5


def test_a_break_even_carries_its_uncertainty():
    def placed(n):
        return place(vector_add(), {"n": n, "n_dpus": 64}, cpu="n / 1500", kernel=0)

    found = placed(1000).break_even("n")
    may, clearly = found.interval
    assert may < found.value < clearly
    assert [placed(n).too_close_to_call for n in (may - 1, may, clearly - 1, clearly)] == [
        False,
        True,
        True,
        False,
    ]
    assert f"It may win from {may:,}" in str(found)


def test_the_numbers_of_a_decision_map():
    found = place(vector_add(), {"n": 1000}, **VECTOR_TIMES)
    table = found.decision_map({"n": [10**3, 10**7], "operations": [1, 50, 900]}).to_pandas()
    assert len(table) == 6
    for row in table.to_dict("records"):
        one = place(vector_add(), {"n": row["n"]}, operations=row["operations"], **VECTOR_TIMES)
        assert (row["pim_us"], row["n_dpus"]) == (approx(one.pim.time_us), one.workload["n_dpus"])


@pytest.mark.slow
def test_the_command_decides_a_file(cli, tmp_path):
    changing_database()._model.nest.app.save(tmp_path / "app.json")
    synthetic_platform().save(tmp_path / "platform.json")
    rows = pd.DataFrame({"id": ["small", "large"], "n_elements": [100, 10**8], "e_op": "count"})
    rows.to_csv(tmp_path / "rows.csv", index=False)
    words = ["place", tmp_path / "app.json", "--platform", tmp_path / "platform.json"]
    words += ["--cpu", "n_elements / 100", "--kernel", "n_elements / n_dpus", "--operations", "9"]
    words += ["b_data_on_dpus=0", "b_changed=0", "n_ranks=2..5"]
    found = json.loads(cli(*words, "--workloads", tmp_path / "rows.csv", "--format", "json").out)
    assert [(r["id"], r["pim_wins"], r["n_ranks"]) for r in found["workloads"]] == [
        ("small", False, 2),
        ("large", True, 5),
    ]
    assert (
        "Kernel time is included (given)." in cli(*words, "--workloads", tmp_path / "rows.csv").out
    )
    assert cli(*words, "n_elements=1M", "e_op=count", "--map", tmp_path / "map.csv").status == 0
    assert {"n_elements", "operations", "pim_wins"} < set(pd.read_csv(tmp_path / "map.csv"))


@pytest.mark.filterwarnings("ignore:.*the fit ignores rows")
def test_measurements_may_have_columns_that_only_the_workloads_give(tmp_path):
    rows = np.arange(1, 21) * 1000
    pd.DataFrame({"rows": rows, "cpu_us": 3 * rows}).to_csv(tmp_path / "cpu.csv", index=False)
    placer, workloads = (
        Placer(vector_add(), cpu=tmp_path / "cpu.csv", kernel=0),
        {"n": 1, "rows": 5500},
    )
    assert placer.decide_one(workloads).cpu_us == approx(16500)
    saved = pickle.dumps(placer)
    (tmp_path / "cpu.csv").unlink()
    assert pickle.loads(saved).decide_one(workloads).cpu_us == approx(16500)


def test_a_count_that_the_device_cannot_hold_has_a_time_on_the_cpu():
    app = app_of(call("dpu_alloc", 1, n_dpus="n"), call("dpu_launch", 2, n_dpus="n"))
    placer = Placer(app, cpu="sqrt(n) + log2(n) + n**1.5 + 1 / n + min(n, 9) + n % 7", kernel=5)
    found = placer.decide({"n": [64, 4096]})
    assert np.isnan(found.pim_us).tolist() == [False, True]
    assert found.cpu_us[1] == pytest.approx(64 + 12 + 64**3 + 1 / 4096 + 9 + 1)
