import contextlib
import csv
from pathlib import Path

import pytest

from pimfast._errors import InputError
from pimfast._kernel.upmem.application import ApplicationBuild
from pimfast._public.analysis import load_target
from tests.conftest import needs_program
from tests.trace import running

pytestmark = [pytest.mark.slow, needs_program("clang")]

DPU = ("--target", "upmem-dpu")
KERNEL = r"""
#include <barrier.h>
#include <defs.h>
#include <handshake.h>
#include <mram.h>
#include <mutex.h>
#include <sem.h>
#include <stdio.h>

__host uint32_t which, size;
__mram_noinit uint32_t table[4096];
__dma_aligned uint32_t blocks[NR_TASKLETS][256];
volatile uint32_t flag;
BARRIER_INIT(barrier, NR_TASKLETS);
MUTEX_INIT(mutex);
SEMAPHORE_INIT(semaphore, 2);

__noinline void add(uint32_t* block, uint32_t x) { for (int i = 0; i < 256; ++i) block[i] += x; }

int main(void) {
  uint32_t* block = blocks[me()];
  switch (which) {
    case 'i': add(block, size); break;
    case 'l': if (me() == 0) add(block, size); break;
    case 'd': for (int i = 0; i < 50; ++i) mram_read(table, block, 1024); break;
    case 'v': for (int i = 0; i < 50; ++i) table[2 * i] += size; break;
    case 'm': mutex_lock(mutex); add(block, size); mutex_unlock(mutex); break;
    case 's': sem_take(&semaphore); add(block, size); sem_give(&semaphore); break;
    case 'h':
      if (me() > 0) handshake_wait_for(me() - 1);
      add(block, size);
      if (me() < NR_TASKLETS - 1) handshake_notify();
      break;
    case '*': for (int i = 0; i < 256; ++i) block[i] = (i + size) * size; break;
    case '/': for (int i = 0; i < 256; ++i) block[i] = size / (block[i] | 1); break;
    case 'f': for (int i = 0; i < 256; ++i) ((float*)block)[i] += 1.5f; break;
    case 'p': printf("hello"); break;
    case 'w': if (me() == 1) flag = 1; while (!flag) {} break;
  }
  barrier_wait(&barrier);
}
"""
HOST = r"""
#include <dpu.h>

int main(int argc, char** argv) {
  struct dpu_set_t set, dpu;
  uint32_t index, size = atoi(argv[2]);
  DPU_ASSERT(dpu_alloc(2, NULL, &set));
  DPU_ASSERT(dpu_load(set, "kernel", NULL));
  DPU_ASSERT(dpu_copy_to(set, "size", 0, &size, 4));
  DPU_FOREACH(set, dpu, index) {
    uint32_t which = index ? argv[1][0] : 0;
    DPU_ASSERT(dpu_copy_to(dpu, "which", 0, &which, 4));
  }
  DPU_ASSERT(dpu_launch(set, DPU_SYNCHRONOUS));
}
"""
BUILDS = (
    *("--build", "dpu-upmem-dpurte-clang -O2 -DNR_TASKLETS=16 kernel.c -o kernel"),
    *("--build", "cc host.c -ldpu -o host"),
)
ADDITIONS = r"""
#include <defs.h>
#include <stdint.h>

TYPE blocks[NR_TASKLETS][1024 / sizeof(TYPE)];
__host TYPE addend;

static void update(TYPE* block, TYPE x) {
  for (unsigned i = 0; i < 1024 / sizeof(TYPE); ++i) block[i] += x;
}

int main(void) { update(blocks[me()], addend); }
"""


@pytest.fixture(scope="module")
def application(tmp_path_factory):
    """The folder of the application above, with the results of its cases by letter and size."""

    folder = tmp_path_factory.mktemp("application")
    (folder / "kernel.c").write_text(KERNEL)
    (folder / "host.c").write_text(HOST)
    builds, command = [text.split() for text in BUILDS[1::2]], ["./host", "{case}", "{size}"]
    build = ApplicationBuild(builds, command, load_target("upmem-dpu"), None, folder)

    def run(case, size=1):
        with contextlib.chdir(folder):
            return build.run({"case": case, "size": size}).total

    run.folder = folder
    return run


@pytest.mark.parametrize(
    ("case", "bound", "cycles"),
    [
        ("i", "issue", 16 * 256 * 6),
        ("l", "latency", 11 * 256 * 6),
        ("d", "dma", 16 * 50 * (44 + 512)),
        ("v", "dma", 16 * 50 * (2 * 48 + 32)),
        ("m", "synchronisation", sum(max(11, left) for left in range(1, 17)) * 256 * 6),
        ("s", "synchronisation", 8 * 11 * 256 * 6),
        ("h", "synchronisation", 16 * 11 * 256 * 6),
    ],
)
def test_bottlenecks_of_the_slowest_dpu(application, case, bound, cycles):
    analysis = application(case)
    assert analysis.bound == bound
    assert analysis.cycles == pytest.approx(cycles, rel=0.05)
    assert analysis.time_us == pytest.approx(analysis.cycles / 350, rel=1e-3)
    assert min(roof.height for roof in analysis.roofs) >= analysis.performance * 0.999


@pytest.mark.parametrize(("case", "tally"), [("*", "multiplication"), ("/", "division")])
def test_software_arithmetic_takes_a_step_for_each_bit(application, case, tally):
    small, large = (application(case, size).counts[tally] for size in (4, 4 << 20))
    assert large - small == 16 * 256 * 20


def test_floating_point_is_library_code(application):
    analysis = application("f")
    assert (analysis.flops, analysis.counts["floating point"]) == (4096, 4096 * 66)


def test_operations_without_a_cost_are_refused(application):
    with pytest.raises(InputError, match="main uses busy_wait, which has no cost on upmem-dpu"):
        application("w")
    assert application("i").bound == "issue"


def test_printing_has_a_cost(application):
    assert application("p").counts["runtime"] - application("-").counts["runtime"] == 16 * 600


def test_transfers_are_counted_by_size(application):
    assert application("d").dma_transfers == {1024: 16 * 50}
    assert application("v").dma_transfers == {8: 16 * 50 * 3}


def test_an_ordinary_build_serves_any_costs_and_stays_as_it_is(application, analyse, monkeypatch):
    loads = application("i").counts["wram access"] // 2
    monkeypatch.chdir(application.folder)
    running.run(*BUILDS[1].split()[:-1], "plain")
    assert Path("kernel").read_bytes() == Path("plain").read_bytes()
    before = {file: file.read_bytes() for file in Path().iterdir() if file.is_file()}
    result = analyse(*DPU, "--cost", "load=3", "--", "./host", "i", 1)
    assert result["counts"]["wram access"] == pytest.approx(4 * loads, rel=0.01)
    assert {file: file.read_bytes() for file in Path().iterdir() if file.is_file()} == before


@pytest.mark.parametrize(
    ("dtype", "c_type", "size", "n_tasklets"),
    [("INT32", "int32_t", 4, 1), ("UINT32", "uint32_t", 4, 24), ("INT64", "int64_t", 8, 7)],
)
def test_additions_against_hardware(source, analyse, shared, dtype, c_type, size, n_tasklets):
    with (shared / "hardware/prim-arithmetic/apps.csv").open() as file:
        rows = {(row["dtype"], int(row["n_tasklets"])): row for row in csv.DictReader(file)}
    row = rows[dtype, n_tasklets]
    flags = f"--cflags=-DTYPE={c_type} -DNR_TASKLETS={n_tasklets}"
    result = analyse(source(ADDITIONS), *DPU, "--function", "update", flags)
    measured = float(row["dpu_cycles"]) / float(row["n_elements"])
    assert result["cycles"] / (n_tasklets * 1024 / size) == pytest.approx(measured, rel=0.03)


def test_an_ordinary_function_runs_as_one_tasklet(source, cli):
    text = """
    void add(int* a) { for (int i = 0; i < 1000; ++i) a[i] += 3; }
    int main(void) { static int a[1000]; add(a); add(a); }
    """
    done = cli("roofline", source(text), *DPU, "--function", "add")
    assert f"cycles       {2 * 11 * (6 * 1000 + 4):,}\n" in done.out
    assert "calls        2\n" in done.out
    assert "counts as one tasklet" in done.err


def test_several_host_processes_follow_one_another(application, analyse, monkeypatch):
    cycles = application("i").cycles + application("d").cycles
    monkeypatch.chdir(application.folder)
    result = analyse(*DPU, "--", "sh", "-c", "./host i 1 && ./host d 1")
    assert result["calls"] == 2
    assert result["cycles"] == pytest.approx(cycles, abs=1)
