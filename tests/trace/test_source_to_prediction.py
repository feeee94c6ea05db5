"""Build, run, trace and learn; then predict a much larger run, and compare with its trace."""

import lzma
import re
import shutil

import pytest

import pimfast
from pimfast._io.shipped import shipped_files, write_files
from tests.conftest import needs_program
from tests.trace.running import PROGRAMS, run, without_times

pytestmark = pytest.mark.slow


def calls_in_regions(text):
    """Return each call's name, site and set of arguments."""
    calls, in_region = [], False
    for line in without_times(text):
        in_region = line.startswith("[>>]") or (in_region and not line.startswith("[<<]"))
        if in_region and line.startswith("[::]"):
            head, arguments = line.split("|")[:2]
            # A model keeps a typical value for the one, and only an end for the other.
            others = re.sub(r"(shared_buffer|offset_B)=\S+", "", arguments)
            calls.append((head, set(others.split())))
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


BUFFERS = """
#include <dpu.h>
#include <stdlib.h>
int main(void) {
  struct dpu_set_t set, dpu;
  char* memory = malloc(64 << 20);
  uint32_t i;
  dpu_alloc(2, NULL, &set);
  dpu_load(set, "kernel", NULL);
  for (int round = 0; round < 4; ++round) {
    DPU_FOREACH(set, dpu, i) dpu_prepare_xfer(dpu, memory + (round == 3 ? 0 : i << 20) + (9 << 20));
    dpu_push_xfer(set, round < 2 ? DPU_XFER_FROM_DPU : DPU_XFER_TO_DPU, DPU_MRAM_HEAP_POINTER_NAME,
                  0, 1 << 20, DPU_XFER_DEFAULT);
  }
}
"""


def test_images_and_buffers_reach_the_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "host.c").write_text(BUFFERS)
    (tmp_path / "kernel.c").write_text("#include <defs.h>\n__host char table[30000]; int main() {}")
    builds = ["cc host.c -ldpu", "dpu-upmem-dpurte-clang -o kernel kernel.c"]
    pimfast.trace(["./a.out"], "run.log", build=builds)
    assert re.findall(r"(?:first_touch|shared_buffer)=\d", (tmp_path / "run.log").read_text()) == [
        *("first_touch=1", "first_touch=0", "shared_buffer=0", "shared_buffer=1")
    ]
    load = pimfast.Predictor(pimfast.learn("run.log")).breakdown({}).calls[1]
    assert 30_000 <= load.arguments["wram_image_B"] < 31_000
    assert load.cost > 15_000


OFFSETS = """
#include <dpu.h>
#include <stdlib.h>
int main(int n_words, char** words) {
  struct dpu_set_t set, dpu;
  const size_t size = 8 * atol(words[1]);
  char* data = calloc(1, size);
  dpu_alloc(1, NULL, &set);
  dpu_load(set, "kernel", NULL);
  dpu_broadcast_to(set, DPU_MRAM_HEAP_POINTER_NAME, 0, data, size, DPU_XFER_DEFAULT);
  dpu_prepare_xfer(set, data);
  dpu_push_xfer(set, DPU_XFER_TO_DPU, DPU_MRAM_HEAP_POINTER_NAME, size, size, DPU_XFER_DEFAULT);
  DPU_FOREACH(set, dpu) dpu_copy_from(dpu, DPU_MRAM_HEAP_POINTER_NAME, 2 * size, data, size);
  return dpu_free(set);
}
"""


@pytest.mark.parametrize("flags", [[], ["--no-weave"]])
def test_offsets_limit_what_fits(cli, tmp_path, monkeypatch, flags):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "host.c").write_text(OFFSETS)
    (tmp_path / "kernel.c").write_text(
        "#include <mram.h>\n__mram_noinit char own[4096]; int main() {}"
    )
    builds = ["--build", "cc host.c -ldpu", "--build", "dpu-upmem-dpurte-clang -o kernel kernel.c"]
    grid = "-pn=5,77,310,999,2345,4001"
    assert cli("trace", *flags, grid, *builds, "-o", "run.log", "--", "./a.out", "{n}").status == 0
    offsets = re.findall(r"offset_B=(\d+)", (tmp_path / "run.log").read_text())
    heap_B, *later = map(int, offsets[:3])
    assert heap_B >= 4096 and later == [heap_B + 40, heap_B + 80]
    largest = (64 * 2**20 - heap_B) // 24
    reasons = pimfast.Predictor(pimfast.learn("run.log")).refusals({"n": [largest, largest + 1]})
    assert reasons[0] == "" and "its bytes and those before them must fit one DPU" in reasons[1]
