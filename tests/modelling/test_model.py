"""`pimfast model` on real programs: what it gets right, and what it admits."""

import json
import math
import shlex
from pathlib import Path

import pytest

import pimfast
from pimfast import InputError, PimfastError
from pimfast._formula.numeric import evaluate
from tests.conftest import needs_program
from tests.modelling.hosts import (
    BUILD,
    COMMAND,
    FIRST_LINE,
    FLAGS,
    RANGES,
    build,
    size_formulas,
    sizes,
)
from tests.modelling.random_hosts import trial

pytestmark = [
    pytest.mark.slow,
    needs_program("cc"),
    pytest.mark.filterwarnings("ignore::pimfast.PimfastWarning"),
]


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def n_logged_runs(log):
    return Path(log).read_text().count("[<<]")


@pytest.mark.parametrize("keep_source", [True, False], ids=["with source", "by search"])
def test_a_threshold_that_is_no_round_number_is_found_to_the_element(keep_source):
    build("if (n <= 4321) send(8 * n);\nelse send(8 * DIV_UP(n, n_dpus));", keep_source=keep_source)
    app = pimfast.model(COMMAND, RANGES)
    assert app.confirmed, app.notes
    assert sizes(app, n_dpus=200, n=4321) == [8 * 4321]
    assert sizes(app, n_dpus=200, n=4322) == [8 * 22]


@pytest.mark.parametrize("keep_source", [True, False], ids=["with source", "by search"])
def test_a_square_grid_is_not_taken_for_a_power_of_two(keep_source):
    build("size_t side = sqrt(n_dpus);\nsend(8 * DIV_UP(n, side));", keep_source=keep_source)
    app = pimfast.model(COMMAND, RANGES)
    assert app.confirmed, app.notes
    for n_dpus in (3, 24, 25, 143, 255):
        assert sizes(app, n_dpus=n_dpus, n=99_999) == [8 * math.ceil(99_999 / math.isqrt(n_dpus))]


def test_a_branch_that_one_workload_takes_is_found_in_the_source():
    build("send(8);\nif (n == 77777 && n_dpus > 1) send(16);")
    app = pimfast.model(COMMAND, RANGES)
    assert [sizes(app, n_dpus=2, n=n) for n in (77776, 77777)] == [[8], [8, 16]]


def test_a_loop_that_few_workloads_enter_is_found_in_the_source():
    build("send(8);\nif (n % 1000 < 30)\nfor (size_t i = 250; i < n_dpus; i++) send(16);")
    app = pimfast.model(COMMAND, RANGES)
    assert sizes(app, n_dpus=252, n=7001) == [8, 16, 16]


def test_a_bound_beyond_every_affordable_run_leaves_a_learnt_model_unconfirmed():
    build("for (size_t i = 0; i < n; i++) send(8);\nif (n > 50000000) send(16);")
    Path("host.c").touch()  # Its code may then differ from the program, and only suggests tests.
    app = pimfast.model(COMMAND, RANGES | {"n": range(1, 10**8)}, budget_s=20)
    assert not app.confirmed
    assert "`n > 50000000`, which held in no run" in app.notes[0]
    assert (
        pimfast.Predictor(app).breakdown({"n_dpus": 1, "n": 9}).notes[0].startswith("Not confirmed")
    )


def test_a_range_may_have_two_values(cli):
    build("send(8 * n);")
    assert cli("model", "-o", "a.json", *FLAGS[:3], "n=1..2", "--", *COMMAND.split()).status == 0
    assert sizes("a.json", n_dpus=1, n=2) == [16]


def test_a_size_that_depends_on_data_is_named_and_the_others_stay_exact():
    build("srand(getpid());\nsend(8 * (n + rand() % 1000));\nsend(8 * DIV_UP(n, n_dpus));")
    app = pimfast.model(COMMAND, RANGES)
    assert not app.confirmed
    assert f"host.c:{FIRST_LINE + 1} is approximate" in app.notes[0]
    assert "depends on data" in app.notes[0]
    assert size_formulas(app)[1] == "8 * ceil(n / n_dpus)"


def test_rejected_workloads_narrow_the_domain():
    build("if (n % n_dpus != 0) return 3;\nsend(8 * (n / n_dpus));")
    app = pimfast.model(COMMAND, RANGES)
    assert app.confirmed, app.notes
    assert "narrowed to `n % n_dpus == 0`" in app.notes[0]
    assert "exited with status 3" in app.notes[0]
    predictor = pimfast.Predictor(app)
    outside, inside = (predictor.breakdown({"n_dpus": 7, "n": n}).notes[0] for n in (701, 700))
    assert outside == "Outside the checked domain: the model was checked where n % n_dpus == 0."
    assert "domain" not in inside


def test_no_run_breaks_the_users_rule():
    build("if (n % (16 * n_dpus)) abort();\nsend(n / n_dpus / 2);")
    app = pimfast.model(COMMAND, RANGES, where="n % (16 * n_dpus) == 0")
    assert app.confirmed
    assert not app.notes
    assert sizes(app, n_dpus=250, n=200_000) == [400]


def test_the_command_keeps_its_log_and_resumes_until_the_program_changes(cli):
    build("send(8 * n);")
    words = ["model", "-o", "app.json", "--format", "json", *FLAGS, "--", *COMMAND.split()]
    first = json.loads(cli(*words).out)
    assert first["confirmed"] is pimfast.load("app.json").confirmed is True
    assert first["n_runs"] == n_logged_runs("app.runs.log")

    again = json.loads(cli(*words).out)
    assert again["confirmed"]
    assert again["n_runs"] == n_logged_runs("app.runs.log") < 1.5 * first["n_runs"]

    build("send(16 * n);")
    changed = cli(*words)
    assert "another version of the program" in changed.err
    assert sizes("app.json", n_dpus=1, n=10) == [160]
    assert n_logged_runs("app.runs.log") == again["n_runs"] + json.loads(changed.out)["n_runs"]


def test_a_program_that_writes_a_file_is_run_alone():
    build(
        'FILE *file = fopen("scratch", "w+");\nfprintf(file, "%zu", n);\nfflush(file);\n'
        "usleep(20000);\nrewind(file);\nsize_t read = 0;\n"
        'fscanf(file, "%zu", &read);\nsend(8 * read);'
    )
    app = pimfast.model(COMMAND, RANGES)
    assert app.confirmed, app.notes
    assert size_formulas(app) == ["8 * n"]


def test_runs_share_builds():
    build("send(8 * DIV_UP(n, n_dpus));")
    Path("host.c").write_text(Path("host.c").read_text().replace("atol(argv[1])", "N_DPUS"))
    script = f"echo >> builds && sleep 0.3 && {BUILD} -DN_DPUS=$0"
    app = pimfast.model(
        "./host - {n}", RANGES, build=f"sh -c {shlex.quote(script)} {{n_dpus}}", log="log"
    )
    assert app.confirmed, app.notes
    assert sizes(app, n_dpus=255, n=100_000) == [8 * 393]
    assert len(Path("builds").read_text()) < n_logged_runs("log") / 2


def test_each_word_of_a_category_is_run():
    build(
        'size_t width = strcmp(argv[3], "a b") ? 8 : 24;\nsend(width * n);\n'
        "send(8 * DIV_UP(n, n_dpus));"
    )
    app = pimfast.model(
        ["./host", "{n_dpus}", "{n}", "{e_kind}"], RANGES | {"e_kind": ["a b", "c"]}
    )
    assert app.confirmed, app.notes
    assert sizes(app, n_dpus=2, n=5, e_kind="a b") == [120, 24]
    assert sizes(app, n_dpus=2, n=5, e_kind="c") == [40, 24]


def test_a_program_may_mark_regions_with_parameters_of_its_own():
    build(
        'pimfast_begin("A", "k=%zu", n % 7 + 1);\nsend(8 * (n % 7 + 1));\npimfast_end();\n'
        'pimfast_begin("B", "half=%zu", n / 2);\nsend(8 * n_dpus);\npimfast_end();'
    )
    app = pimfast.model(COMMAND, RANGES)
    assert app.confirmed, app.notes
    assert sizes(app, region="A", n_dpus=2, n=12, k=6) == [48]
    assert sizes(app, region="B", n_dpus=2) == [16]


def test_a_small_domain_is_confirmed_by_running_all_of_it():
    build("send(8 * n * n);")
    app = pimfast.model(COMMAND, {"n_dpus": [2], "n": [3, 5, 6]}, log="log")
    assert app.confirmed, app.notes
    assert n_logged_runs("log") == 3


def test_cpu_times_are_the_programs_own_or_its_whole_run():
    """The CPU programs report synthetic times."""
    build("send(8 * n);")
    ways = {"told": "sh -c 'echo cpu_us=$(($0 / 4))' {n}", "whole": "true {n}"}
    app = pimfast.model(COMMAND, RANGES, cpu=ways, budget_s=30)
    times = app.regions["host"].cpu_times
    assert {time.origin for time in times.values()} == {"measured"}
    told = pimfast.place(app, {"n_dpus": 1, "n": 160_000})
    assert "CPU time is measured." in told.notes
    assert evaluate(times["told"].expression, {"n": 160_000}) == pytest.approx(40_000, rel=0.01)
    assert [note.split()[1] for note in app.notes if "start to exit" in note] == ["whole"]
    assert "over another span" in " ".join(note.kind for note in app.notes)


def test_a_cpu_time_says_what_it_does_not_follow():
    build("send(8 * n);")
    app = pimfast.model(COMMAND, RANGES, cpu="sh -c 'echo cpu_us=70' {n}", budget_s=30)
    assert any("was not seen to depend on n;" in note for note in app.notes)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"parameters": {}}, InputError, "no parameter is given"),
        (
            {"parameters": RANGES | {"k": range(3)}},
            InputError,
            "mentions {k}, so no run could vary",
        ),
        ({"parameters": RANGES | {"n_dpus": range(9999)}}, InputError, "within 1..2560"),
        (
            {"parameters": {"n_dpus": range(1, 9)}},
            InputError,
            "mentions {n}, but `parameters` does not give it",
        ),
        ({"parameters": RANGES | {"n": range(0)}}, InputError, "n has no value"),
        ({"where": "m > 1"}, InputError, "`where` uses m"),
        ({"where": "n < 0"}, InputError, "no workload was found"),
        ({"cpu": "./cpu {size}"}, InputError, "mentions {size}"),
        ({"build": "false"}, PimfastError, "the build failed"),
        ({"command": "sh -c 'echo broken >&2; exit 4' {n}"}, PimfastError, "(?s)none of.*broken"),
    ],
)
def test_bad_input_names_its_cause(change, error, message):
    with pytest.raises(error, match=message):
        pimfast.model(**{"command": COMMAND, "parameters": RANGES} | change)


@pytest.mark.parametrize("seed", [2, 3, 4])
def test_random_programs_are_exact(seed):
    assert trial(seed)[0].startswith("exact")
