import json
import lzma
import re
import shutil

import pytest

from pimfast._cli.arguments import written_pairs
from pimfast._trace.commands import fill_in
from pimfast._trace.grids import grid_points
from tests.trace.running import outline

pytestmark = pytest.mark.slow


def opened(log):
    return [line.partition("| ")[2] for line in outline(log) if line.startswith("[>>]")]


def test_grid_builds_once_for_each_build_command(programs, cli, log, tmp_path):
    build = f"""sh -c 'echo "$1" >> {tmp_path}/builds' sh {{size}}"""
    grid = ["-p", "step=launch,idle", "-p", "size=1k,2^3"]
    result = cli("trace", *grid, "--build", build, "-o", log, "--", "./script", "{step}")
    assert (result.status, result.out) == (0, "")
    assert "added 4 runs with 14 calls" in result.err
    assert (tmp_path / "builds").read_text() == "1000\n8\n"
    assert opened(log) == [f"step={s} size={n}" for n in (1000, 8) for s in ("launch", "idle")]


def test_make_builds_again_for_each_value(programs, cli, log, tmp_path):
    (tmp_path / "Makefile").write_text("program:\n\techo $(N) >> program\n")
    cli(
        "trace",
        "-p",
        "n=1,2",
        "--build",
        f"make -C {tmp_path} N={{n}}",
        "-o",
        log,
        "--",
        "./script",
    )
    assert (tmp_path / "program").read_text() == "1\n2\n"


def test_grid_goes_on_after_failures_and_retries_only_those(programs, cli, log):
    command = ["trace", "-p", "step=idle,crash,launch", "-o", log, "--", "./script", "{step}"]
    first, second = cli(*command), cli(*command)
    assert (first.status, second.status) == (1, 1)
    assert "step=crash: script was ended by signal 9" in first.err
    assert "added 0 runs" in second.err and "2 already there; 1 failed" in second.err
    assert opened(log) == ["step=idle", "step=crash", "step=launch", "step=crash"]


@pytest.mark.parametrize("how", ["interrupt", "terminate"])
def test_grid_resumes_after_an_interruption(programs, cli, log, how):
    def grid(steps):
        return cli("trace", "-p", f"step={steps}", "-o", log, "--", "./script", "{step}")

    assert grid(f"idle,{how},launch").status == 130
    assert re.search(rf"failed .*\(interrupted\): step={how}", log.read_text())
    assert "added 1 run with 4 calls" in grid("idle,launch").err


def test_failed_build_is_noted_for_its_runs(programs, cli, log):
    result = cli("trace", "-p", "n=1,2", "--build", "test {n} = 2", "-o", log, "--", "./script")
    assert "n=1: the build failed: test exited with status 1" in result.err
    assert opened(log) == ["n=2"]


def test_failure_quotes_the_error_and_not_later_output(cli, log):
    script = "echo the cause >&2; seq 9; exit 1"
    result = cli("trace", "-p", "n=1,2", "-o", log, "--", "sh", "-c", script)
    assert "exited with status 1\n    the cause" in result.err


def test_program_that_is_missing_for_one_value_fails_that_run(programs, cli, log):
    result = cli("trace", "-p", "program=absent,script", "-o", log, "--", "./{program}")
    assert "program=absent: ./absent: cannot be run" in result.err
    assert opened(log) == ["program=script"]


def test_run_that_takes_too_long_is_stopped(programs, cli, log):
    result = cli("trace", "--timeout", 0.2, "-o", log, "--", "./script", "sleep", 60_000)
    assert "script was stopped after 0.2 s" in result.err


def test_values_are_plain_arguments(programs, cli, log, tmp_path):
    value = "a b;$(touch x)|[::]"
    cli("trace", "-p", f"v={value}", "-o", log, "--", "./script", "store", tmp_path / "v", "{v}")
    assert (tmp_path / "v").read_text() == value
    assert opened(log) == ["v=a%20b;$(touch%20x)%7C%5B::]"]


def test_ranges_are_those_of_sweep():
    points = grid_points(written_pairs(["a=1..3", "b=1k..16k:x4", "c=../x,../y"]))
    grid = {key: list(dict.fromkeys(point[key] for point in points)) for key in "abc"}
    assert grid == {"a": [1, 2, 3], "b": [1000, 4000, 16000], "c": ["../x", "../y"]}


def test_braces_that_are_not_parameters_are_kept():
    words = ["{{n}}", "${HOME}", "{}", "-i{n}x{n}"]
    assert fill_in(words, {"n": 3}) == ["{n}", "${HOME}", "{}", "-i3x3"]


def test_compressed_log_is_added_to_or_replaced(programs, cli, tmp_path):
    def n_runs_after(*flags):
        cli("trace", *flags, "-o", tmp_path / "log.xz", "--", "./script")
        return lzma.decompress((tmp_path / "log.xz").read_bytes()).count(b"[<<]")

    assert [n_runs_after(), n_runs_after(), n_runs_after("--replace")] == [1, 2, 1]


def test_machine_file_decides_the_ranks(programs, cli, log, tmp_path):
    (tmp_path / "machine.json").write_text('{"dpus_per_rank": [64, 61, 1]}')
    cli("trace", "--machine", tmp_path / "machine.json", "-o", log, "--", "./script")
    assert set(re.findall(r"n_dpus=\d+ n_ranks=\d+", log.read_text())) == {"n_dpus=126 n_ranks=3"}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "no command is given"),
        (["--", "no-such-program"], "no-such-program: cannot be run"),
        (["-p", "n_rows=1", "--", "true", "{n_row}"], "did you mean 'n_rows'?"),
        (["-p", "v=a;b", "--", "sh", "-c", "echo {v}"], "would be read as shell text"),
        (["-p", "n=1,,2", "--", "true"], "has an empty value"),
        (["-p", "n=1..1G", "--", "true"], "1,000,000,000 values"),
        (["-p", "a|b=1", "--", "true"], "cannot name a parameter"),
        (["--build", "make clean && make", "--", "true"], "give --build once for each"),
        (["--build", "make 'a", "--", "true"], "check its quotes"),
        (["--timeout", "-1", "--", "true"], "give a positive number"),
        (["--sdk", "no-such-folder", "--", "true"], "no SDK there"),
        (["-o", "no-such-folder/log", "--", "true"], "cannot write there"),
        ([*(f"-p{k}=0,1,2,3,4,5,6,7" for k in "abcdef"), "--", "true"], "262,144 runs"),
    ],
)
def test_bad_usage(cli, log, words, message):
    result = cli("trace", "-o", log, *words)
    assert result.status == 2
    assert message in result.err
    assert not log.exists()


def test_program_that_makes_no_call_is_a_failure(cli, log):
    result = cli("trace", "-o", log, "--", "true")
    assert result.status == 1
    assert "made no SDK call" in result.err


def test_exec_passes_on_the_status(cli):
    assert cli("exec", "--", "sh", "-c", "dpu-pkg-config --exists dpu && exit 7").status == 7


def test_doctor_says_what_is_there_and_how_to_get_the_rest(cli, monkeypatch, tmp_path):
    (tmp_path / "make").symlink_to(shutil.which("make"))
    monkeypatch.setenv("PATH", str(tmp_path))
    assert re.search(r"ag\+\+ .* missing: apt install aspectc\+\+\n", cli("doctor").out)
    found = {row["name"]: row["found"] for row in json.loads(cli("doctor", "--format", "json").out)}
    assert (found["make"], found["cmake"]) == (str(tmp_path / "make"), None)
