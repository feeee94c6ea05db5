"""A kept log counts only for the program that made it, and a stopped run is a doubt."""

import subprocess
from pathlib import Path

import pytest

import pimfast
from pimfast import InputError, PimfastWarning
from pimfast._modelling.hypothesis import Hypothesis
from tests.conftest import needs_program
from tests.modelling.hosts import BUILD, COMMAND, RANGES, build, sizes

pytestmark = [pytest.mark.slow, needs_program("cc")]
GRID = {"n_dpus": 1, "n": [100, 201, 333]}
FROM_ENVIRONMENT = 'send(n * atol(getenv("ITEM_BYTES")));'


def test_a_model_follows_a_library_that_changed_outside_the_folder(tmp_path_factory):
    library = tmp_path_factory.mktemp("elsewhere") / "libitem.so"

    def item_bytes(size):
        source = f"long item_bytes(void) {{ return {size}; }}"
        subprocess.run(
            ["cc", "-shared", "-xc", "-", "-o", library], input=source.encode(), check=True
        )

    item_bytes(8)
    build("send(8);")
    source = Path("host.c").read_text()
    Path("host.c").write_text(
        source.replace("send(8);", "long item_bytes(void); send(n * item_bytes());")
    )
    pimfast.execute(["sh", "-c", f"{BUILD} {library}"])
    assert sizes(pimfast.model(COMMAND, RANGES, log="log"), n_dpus=1, n=100) == [800]
    item_bytes(64)
    with pytest.warns(PimfastWarning, match="another version.*differs in .*payload_B"):
        app = pimfast.model(COMMAND, RANGES, log="log")
    assert sizes(app, n_dpus=1, n=100) == [6400]
    n_runs = Path("log").read_text().count("[<<]")
    again = pimfast.model(COMMAND, RANGES, log="log")
    assert again.confirmed
    assert sizes(again, n_dpus=1, n=100) == [6400]
    assert Path("log").read_text().count("[<<]") < 1.3 * n_runs


@pytest.mark.parametrize("later", [GRID, GRID | {"n": [7, 9]}], ids=["same runs", "other runs"])
def test_a_grid_refuses_the_log_of_another_version(monkeypatch, later):
    build(FROM_ENVIRONMENT)
    monkeypatch.setenv("ITEM_BYTES", "8")
    pimfast.trace(COMMAND, "log", parameters=GRID)
    assert pimfast.trace(COMMAND, "log", parameters=GRID).n_skipped == 3
    before = Path("log").read_text()
    monkeypatch.setenv("ITEM_BYTES", "64")
    with pytest.raises(InputError, match=r"(?s)another version.*`replace=True`.*n=100 now differs"):
        pimfast.trace(COMMAND, "log", parameters=later)
    assert Path("log").read_text() == before
    assert pimfast.trace(COMMAND, "log", parameters=GRID, replace=True).n_traced == 3


def test_an_edit_that_shows_in_one_run_of_many_is_found():
    grid = {"n_dpus": 1, "n": range(1, 13)}
    build("send(8 * n);")
    pimfast.trace(COMMAND, "log", parameters=grid)
    build("send(n == 3 ? 8 : 8 * n);")
    with pytest.raises(InputError, match="n=3 now differs"):
        pimfast.trace(COMMAND, "log", parameters=grid)
    with pytest.warns(PimfastWarning, match="before a source file changed"):
        pimfast.trace(COMMAND, "log", parameters={"n_dpus": 1, "n": 99})


def test_sizes_that_follow_random_data_are_no_change():
    build("srand(getpid());\nsend(8 * (n + rand() % 100000));")
    pimfast.trace(COMMAND, "log", parameters=GRID)
    assert pimfast.trace(COMMAND, "log", parameters=GRID).n_skipped == 3


def test_a_slow_path_that_fits_the_budget_is_run_to_its_end():
    build("send(8);\nif (n == 5) sleep(2), send(16);", keep_source=False)
    app = pimfast.model(COMMAND, {"n_dpus": [1], "n": range(1, 9)}, budget_s=30)
    assert [sizes(app, n_dpus=1, n=n) for n in (4, 5)] == [[8], [8, 16]]
    assert "stopped run" not in {note.kind for note in app.notes}


@pytest.mark.parametrize("slow_part", ["build", "run"])
def test_the_default_budget_grows_for_a_slow_program_and_a_stated_one_does_not(
    monkeypatch, slow_part
):
    monkeypatch.setattr("pimfast._public.modelling._DEFAULT_BUDGETS_S", (1, 40))
    build(f"sleep({2 * (slow_part == 'run')});\nsend(8 * n);")
    given = {"n_dpus": [1], "n": [1, 2]}
    options = {"build": "sleep 2"} if slow_part == "build" else {}
    with pytest.raises(InputError, match="raise `budget_s`"):
        pimfast.model(COMMAND, given, budget_s=1, **options)
    with pytest.warns(PimfastWarning, match="gets up to 40 s more"):
        app = pimfast.model(COMMAND, given, **options)
    assert app.confirmed, app.notes
    assert sizes(app, n_dpus=1, n=2) == [16]


def test_a_run_that_never_ends_leaves_the_model_unconfirmed_also_when_resumed():
    build("send(8);\nif (n == 5) sleep(999), send(16);", keep_source=False)
    for _ in range(2):
        app = pimfast.model(COMMAND, {"n_dpus": [1], "n": range(1, 9)}, budget_s=5, log="log")
        assert not app.confirmed
        assert (app.notes[0].kind, app.notes[0].place) == ("stopped run", "n_dpus=1 n=5")


def test_the_planner_meets_a_test_of_the_source_under_the_same_key_each_round(monkeypatch):
    rounds, demands = [], Hypothesis.demands

    def recorded(self, *arguments):
        first, second = ([d.situation.key for d in demands(self, *arguments)] for _ in range(2))
        rounds.append((first, second))
        return demands(self, *arguments)

    monkeypatch.setattr(Hypothesis, "demands", recorded)
    build("send(8);\nif (n == 77777) { if (n_dpus > 9) exit(3); send(16); }")
    Path("host.c").touch()  # Its code may then differ from the program, and only suggests tests.
    pimfast.model(COMMAND, RANGES, budget_s=10)
    assert any("77777" in repr(first) for first, _ in rounds)
    assert all(first == second for first, second in rounds)
