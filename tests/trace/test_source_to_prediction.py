"""Build, run, trace and learn; then predict a much larger run, and compare with its trace."""

import lzma
import shutil

import pimfast
from pimfast._io.shipped import shipped_files, write_files
from tests.conftest import needs_program
from tests.trace.running import PROGRAMS, run, without_times


def calls_in_regions(text):
    """Return each call's name, site and set of arguments."""
    calls, in_region = [], False
    for line in without_times(text):
        in_region = line.startswith("[>>]") or (in_region and not line.startswith("[<<]"))
        if in_region and line.startswith("[::]"):
            head, arguments = line.split("|")[:2]
            # A model keeps a typical value for it, which is no argument.
            calls.append((head, {a for a in arguments.split() if "shared_buffer" not in a}))
    return calls


def predicted_calls(cli, model, *workload):
    result = cli("predict", model, *workload, "--format", "trace")
    assert result.status == 0, result.err
    return calls_in_regions(result.out)


def test_database_in_c(cli, log, tmp_path, monkeypatch):
    files = shipped_files("_demo/database")
    shipped_trace = lzma.decompress(files.pop("train.log.xz")).decode()
    write_files(files, tmp_path)
    monkeypatch.chdir(tmp_path)
    run("make", "all")
    assert cli("trace", "-o", "train.log", "--", "xargs", "-L1", "-aruns.txt", "./host").status == 0
    assert without_times((tmp_path / "train.log").read_text()) == without_times(shipped_trace)

    pimfast.learn("train.log").save("db.json")
    operations = [("select", 0), ("count", 1), ("update", 1)]
    assert cli("trace", "-o", log, "--", "./host", 23, 7654321, *dict(operations)).status == 0
    predicted = [
        call
        for operation, on_dpus in operations
        for call in predicted_calls(
            cli,
            *("db.json", "n_ranks=23", "n_elements=7654321"),
            *(f"e_op={operation}", f"b_data_on_dpus={on_dpus}"),
        )
    ]
    assert len(predicted) == 10
    assert predicted == calls_in_regions(log.read_text())


@needs_program("cmake")
def test_asynchronous_pipeline_in_cpp(cli, log, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(PROGRAMS / "pipeline", tmp_path / "pipeline"))
    builds = ["--build", "cmake -B build", "--build", "cmake --build build"]
    command = ["--", "build/pipeline", "{n_ranks}", "{n_values}", "{n_batches}"]
    grid = ["-pn_ranks=1,2,3", "-pn_values=1001,7919,30011", "-pn_batches=2,3,5"]
    assert cli("trace", *grid, *builds, "-o", "train.log", *command).status == 0

    pimfast.learn("train.log").save("pipeline.json")
    large = ["n_ranks=17", "n_values=1000003", "n_batches=9"]
    assert cli("trace", *(f"-p{pair}" for pair in large), "-o", log, *command).status == 0
    traced = calls_in_regions(log.read_text())
    assert len(traced) == 3 + 2 * 9 + 17 + 3
    assert all(" @ pipeline.cpp:" in head for head, _ in traced)
    assert predicted_calls(cli, "pipeline.json", *large) == traced
