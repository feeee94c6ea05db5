"""What single operations cost on a DPU, and analysing programs that take all DPUs."""

import csv

import pytest

from tests.conftest import needs_program
from tests.trace.running import run

pytestmark = [pytest.mark.slow, needs_program("clang")]

DPU = ("--target", "upmem-dpu")
PRODUCTS = """
#include <built_ins.h>
#include <attributes.h>
__host volatile {kind} a = {a}, b = {b};
__host volatile int32_t out;
__host int64_t sum;
int main(void) {{ for (int i = 0; i < 100; ++i) {{ int32_t r; {statement}; }} }}
"""
COPIES = """
#include <defs.h>
#include <mram.h>
__mram_noinit uint64_t from[1 << 16], to[1 << 16];
__host uint32_t n_words = 1 << 16;
int main(void) {
  __dma_aligned uint64_t block[8];
  for (unsigned word = 8 * me(); word < n_words; word += 8 * NR_TASKLETS) {
    mram_read(from + word, block, sizeof block);
    mram_write(block, to + word, sizeof block);
  }
}
"""
SUMS = """
#include <attributes.h>
__host int table[1024], start, count = 500, sum;
int main(void) {{ for (int i = 0, s = start, n = count; i < n; ++i) sum ^= table[{index}]; }}
"""
HOST = """
#include <dpu.h>
static long on_cpu(int n) {
  long sum = 0;
  for (int i = 0; i < n; ++i) sum = 3 * sum + i;
  return sum;
}
int main(void) {
  struct dpu_set_t set;
  uint32_t n_dpus;
  DPU_ASSERT(dpu_alloc(DPU_ALLOCATE_ALL, NULL, &set));
  DPU_ASSERT(dpu_get_nr_dpus(set, &n_dpus));
  uint32_t n_words = 4096 / n_dpus;
  DPU_ASSERT(dpu_load(set, "kernel", NULL));
  DPU_ASSERT(dpu_copy_to(set, "n_words", 0, &n_words, 4));
  DPU_ASSERT(dpu_launch(set, DPU_SYNCHRONOUS));
  return on_cpu(n_dpus) == 2;
}
"""


@pytest.mark.parametrize(
    ("kind", "a", "b", "statement", "slots"),
    [
        ("int8_t", -100, -27, "out = a * b", 1),
        ("int16_t", 200, 27, "out = a * b", 1),
        ("int16_t", -100, 27, "out = a * b", 7),
        ("uint16_t", 300, 27, "sum += a * b", 7),
        # The compiler does not know the width of a difference, so it calls the routine.
        ("int16_t", 100, 27, "out = (int16_t)(a - b) * b", 7 + 5),
        ("int32_t", -100, -27, "out = a * b", 7 + 32),
        ("int32_t", 5, 0, "out = a * 45", 3),
        ("int32_t", 5, 9, "__builtin_mul_sl_uh_rrr(r, a, b); out = r", 1),
    ],
)
def test_products(source, analyse, kind, a, b, statement, slots):
    kernel = source(PRODUCTS.format(kind=kind, a=a, b=b, statement=statement))
    assert analyse(kernel, *DPU)["counts"]["multiplication"] == 100 * slots


def test_a_built_in_is_one_instruction(source, analyse):
    def slots(statement):
        kernel = source(PRODUCTS.format(kind="int", a=1, b=2, statement=f"r = a; {statement}"))
        return analyse(kernel, *DPU)["work"]

    built_ins = "__builtin_cmpb4_rrr(r, r, 5); __builtin_nop_(); out = r"
    assert slots(built_ins) - slots("out = r") == 200


def test_a_kernels_own_maths_is_counted(source, analyse):
    text = """
    #include <attributes.h>
    __noinline float expf(float x) { return x + 100; }
    __noinline float sqrtf(float x) { return x * x; }
    __host float x;
    int main(void) { x = sqrtf(expf(x)); }
    """
    assert analyse(source(text), *DPU)["counts"]["floating point"] == 66 + 178


def test_a_fixed_start_costs_nothing_in_a_loop(source, analyse):
    plain, shifted = (analyse(source(SUMS.format(index=i)), *DPU)["work"] for i in ("i", "s + i"))
    assert 0 <= shifted - plain < 5


def test_the_report_gives_the_transfers(source, cli):
    assert "16,384 transfers: 16,384 of 64 B" in cli("roofline", source(COPIES), *DPU).out


@pytest.mark.parametrize(("n_tasklets", "tolerance"), [(1, 0.15), (16, 0.02)])
def test_dma_against_hardware(source, analyse, shared, n_tasklets, tolerance):
    """The rows with many tasklets set the constants. That with one tasklet checks them."""
    with (shared / "hardware/szewczyk-transfer/launches.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["n_dpus"] == "1"]

    def us_per_word(kernel, tasklets, n_words):
        key = (kernel, str(tasklets), str(n_words))
        times = {
            int(row["kernel_repetitions"]): float(row["latency_us"])
            for row in rows
            if (row["kernel"], row["n_tasklets"], row["n_words"]) == key
        }
        return (times[64] - times[1]) / 63 / n_words

    # The compiled loop of `wramcopy` has five instructions, which gives that machine's clock.
    cycle_us = us_per_word("wramcopy", 16, 4096) / 5
    measured = 64 * us_per_word("mramcopy", n_tasklets, 131072) / cycle_us
    result = analyse(source(COPIES), *DPU, f"--cflags=-DNR_TASKLETS={n_tasklets}")
    assert result["cycles"] / 8192 == pytest.approx(measured, rel=tolerance)


def test_a_host_that_takes_all_dpus(analyse, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "kernel.c").write_text(COPIES)
    (tmp_path / "host.c").write_text(HOST)
    (tmp_path / "four.json").write_text('{"dpus_per_rank": [4]}')
    run("sh", "-c", "dpu-upmem-dpurte-clang kernel.c -o kernel && cc host.c -ldpu -o host")
    assert analyse(*DPU, "--machine", "four.json", "--", "./host")["dma_transfers"] == {"64": 256}
    runs = analyse(*DPU, "-p", "n_dpus=2,8", "--", "./host")
    assert [each["dma_transfers"] for each in runs] == [{"64": 512}, {"64": 128}]
    on_cpu = ("host.c", "--function", "on_cpu", "--target", "zen4", "-p", "n_dpus=16,32")
    few, many = (each["work"] for each in analyse(*on_cpu))
    assert many == pytest.approx(2 * few, rel=0.2)


@pytest.mark.parametrize(
    "statement",
    [
        "buddy_init(4096); buddy_free(buddy_alloc(64)); buddy_reset()",
        "fsb_allocator_t blocks = fsb_alloc(16, 4); fsb_free(blocks, fsb_get(blocks))",
        "mem_reset(); mem_alloc(8); check_stack()",
        "perfcounter_config(COUNT_CYCLES, true); perfcounter_get()",
    ],
)
def test_the_sdks_own_functions_have_a_cost(source, analyse, statement):
    headers = "".join(f"#include <{name}.h>\n" for name in ("alloc", "defs", "perfcounter"))
    empty = analyse(source(f"{headers}int main(void) {{}}", "empty.c"), *DPU)
    found = analyse(source(f"{headers}int main(void) {{ {statement}; }}"), *DPU)
    assert found["cycles"] > empty["cycles"]
