"""Nothing writes over one of its own inputs, or over a file that the user did not name."""

import os
import shutil
from pathlib import Path

import pytest

import pimfast
from pimfast import InputError
from tests.conftest import needs_program
from tests.models import database, formula, synthetic_platform

pytestmark = pytest.mark.filterwarnings("ignore::pimfast.PimfastWarning")
QUERY = {"n_ranks": 2, "n_elements": 9999, "e_op": "count", "b_data_on_dpus": 0}
WORDS = " ".join(f"{name}={value}" for name, value in QUERY.items())


@pytest.fixture
def files():
    """Write one input of each kind, and check afterwards that all are as they were."""
    Path("logs").mkdir()
    runs = (
        f"[>>] R | n={n}\n[::] dpu_copy_to @ a.c:1 | payload_B={8 * n} | latency_us={50 + n}\n"
        f"[<<] R | n={n}\n"
        for n in (3, 10, 17, 64, 101)
    )
    Path("logs/runs.log").write_text("".join(runs))
    Path("link.log").symlink_to("logs/runs.log")
    os.link("logs/runs.log", "twin.log")
    database(formula("100")).save("app.json")
    synthetic_platform().save("lab.json")
    Path("machine.json").write_text('{"dpus_per_rank": [64, 64, 8]}')
    Path("cpu.csv").write_text("n_elements,cpu_us\n1000,1\n2000,2\n4000,4\n")
    Path("rows.csv").write_text(f"{','.join(QUERY)}\n{','.join(map(str, QUERY.values()))}\n")
    Path("host.c").write_text("int main(void) { return 0; }\n")
    Path("notes.txt").write_text("Buy milk.\n")
    before = {file: file.read_bytes() for file in Path().rglob("*.*")}
    yield
    assert {file: file.read_bytes() for file in before} == before


@pytest.mark.parametrize(
    "command",
    [
        "learn logs/runs.log -o logs/runs.log",
        "learn logs/runs.log -o link.log",
        "learn logs/runs.log -o twin.log",
        "learn logs -o logs/../logs/runs.log",
        "calibrate logs -o logs/runs.log",
        "calibrate logs --base lab.json -o lab.json",
        "calibrate logs --machine machine.json -o machine.json",
        "calibrate logs --app DB=app.json -o app.json",
        "calibrate logs --app app.json --timed-app app.json -o new.json",
        "explain app.json -o app.json",
        "export app.json -o app.json",
        "export app.json --platform lab.json -o lab.json",
        f"predict app.json {WORDS} --timeline app.json",
        f"place app.json {WORDS} --cpu one=cpu.csv --map cpu.csv",
        "trace -o notes.txt -- cat notes.txt",
        "trace -o host.c --replace -- ./host",
        "model -o host.c -p n=1..9 -- ./host {n}",
        "model -o new.json --log notes.txt -p n=1..9 -- ./host {n} notes.txt",
    ],
)
def test_a_command_refuses_to_write_over_its_input(files, cli, command):
    done = cli(*command.split())
    assert done.status == 2
    assert "is also an input" in done.err


@pytest.mark.parametrize(
    "write",
    [
        lambda: pimfast.learn("logs").save("link.log"),
        lambda: pimfast.learn(pimfast.read_traces("logs")).save("logs/runs.log"),
        lambda: pimfast.calibrate("logs").save("logs/runs.log"),
        lambda: pimfast.calibrate("logs", machine="machine.json").save("machine.json"),
        lambda: pimfast.Predictor("app.json").export("app.json"),
        lambda: pimfast.Predictor("app.json", machine="machine.json").export("machine.json"),
        lambda: pimfast.Predictor("app.json", "lab.json").timeline(QUERY).export("lab.json"),
        lambda: pimfast.Placer("app.json", cpu="cpu.csv").export("cpu.csv"),
        lambda: pimfast.Placer("app.json", cpu="1").decide("rows.csv").save("rows.csv"),
        lambda: pimfast.place("app.json", QUERY, cpu="cpu.csv").decision_map().save("cpu.csv"),
    ],
)
def test_a_result_is_not_saved_over_what_it_was_made_from(files, write):
    with pytest.raises(InputError, match="is also an input"):
        write()


def test_a_model_may_go_back_to_its_file_and_into_the_folder_of_its_logs(files, cli):
    shutil.copy("app.json", "mine.json")
    pimfast.load("mine.json").save("mine.json")
    assert pimfast.load("mine.json").regions == pimfast.load("app.json").regions
    for _ in range(2):
        assert cli("learn", "logs", "-o", "logs/app.json").status == 0


def test_two_outputs_need_two_files(files, cli):
    done = cli("predict", "app.json", *WORDS.split(), "--plot", "a.png", "--timeline", "a.png")
    assert "named for two outputs" in done.err


def test_runs_are_not_added_to_a_file_that_is_no_log(files, cli):
    assert "is not a log" in cli("trace", "-o", "notes.txt", "--", "true").err


@pytest.mark.slow
@needs_program("cc")
def test_measuring_keeps_the_log_that_lies_beside_the_platform(cli):
    Path("lab.log").write_text("[::] dpu_sync | |\n")
    done = cli(
        "calibrate", "--measure", "--force", "--ranks", 1, "--sizes", "8,64", "-o", "lab.json"
    )
    assert "The measurements are in lab-2.log" in done.err
    assert Path("lab.log").read_text() == "[::] dpu_sync | |\n"


@pytest.mark.slow
def test_the_demo_keeps_files_that_are_not_its_own(cli):
    for name in ("database.json", "decision-map.png"):
        Path(name).write_text("mine")
    for _ in range(2):
        assert "The model is in database-2.json." in cli("demo", "-o", ".").out
    assert Path("database.json").read_text() == Path("decision-map.png").read_text() == "mine"
    assert len(list(Path().glob("*.*"))) == 4
