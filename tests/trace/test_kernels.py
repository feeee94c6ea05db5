import sys

import pytest

from tests.conftest import needs_program
from tests.trace.running import run

pytestmark = pytest.mark.slow

RESULTS = {
    "unlocked": 7,
    "mutexes": 4 * 4 * 7,
    "handshakes": 4321,
    "semaphores": 600,
    "spinning": 4321,
    "sequential": sum(range(3, 1000)),
    "unaligned": 0x01010101_00000204,
    "allocators": 4,
    "addresses": 4,
    "mram_from_zero": 5,
    "built_ins": 16,
    "heap_pointer": 40,
    "counter": 350_000_000,
}


def launch(*scenarios, kernel="kernel"):
    return run("./launch", kernel, *scenarios)


@pytest.mark.parametrize(("scenario", "result"), RESULTS.items())
def test_kernel_library(programs, scenario, result):
    assert launch(scenario).stdout == f"{result}\n"


@needs_program("gcc")
def test_gcc_serves_where_clang_is_absent(programs, tmp_path):
    command = ["dpu-upmem-dpurte-clang", "-O2", "-DNR_TASKLETS=4", "-o", tmp_path / "k", "kernel.c"]
    run(*command, variables={"PIMFAST_KERNEL_CC": "gcc"})
    results = {name: int(launch(name, kernel=tmp_path / "k").stdout) for name in RESULTS}
    assert results == RESULTS


def test_each_dpu_keeps_its_own_variables_between_launches(programs):
    assert launch("persistence", "persistence", "persistence").stdout == "1\n2\n3\n"


def test_log_holds_the_last_launch(programs):
    lines = [f"tasklet {tasklet} of 4" for tasklet in range(4)]
    assert launch("logging", "nothing").stdout.splitlines() == [*lines, "0", "0"]


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        ("wild_pointer", "tasklet 2 accessed the invalid address 0x7000000"),
        ("stack_overflow", "tasklet 0 overflowed its stack"),
        ("missed_barrier", "deadlock: tasklet 1 waits at a barrier"),
        ("double_lock", "deadlock: tasklet 0 waits for a mutex"),
        ("failed_assertion", "tasklet 3 failed the assertion `me() != 3`"),
        ("full_heap", "tasklet 3 asked for 20000 bytes, but the WRAM heap is full"),
        ("long_dma", "tasklet 0 called mram_read for 4096 bytes, above 2048"),
        ("beyond_mram", "tasklet 0 called mram_read at 0x4101020, outside MRAM"),
        ("halt", "tasklet 0 called halt()"),
    ],
)
def test_fault_is_explained_and_the_dpus_stay_usable(programs, scenario, message):
    result = launch(scenario, "handshakes")
    assert f"DPU 0 is in fault: {message}" in result.stderr
    assert "DPU_ERR_DPU_FAULT" in result.stderr
    assert result.stdout.splitlines()[-1] == "4321"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (
            'int main() {\n__asm__("acquire zero, 0, nz, .");\n}',
            "k.c:2: error: pimfast's simulator cannot run DPU assembly",
        ),
        (
            "#include <built_ins.h>\nint x;\nint main() { __builtin_sats_rr(x, x); }",
            "k.c:3: error: pimfast's simulator cannot run the DPU built-in __builtin_sats_rr",
        ),
        ("#include <wramfifo.h>", "cannot run kernels that use wramfifo.h"),
        ("char big[1 << 20]; int main() { return *big; }", "variables do not fit in WRAM"),
        ("#include <mram.h>\n__mram_noinit char big[65 << 20]; int main() {}", "not fit in MRAM"),
    ],
)
def test_compiler_refuses_by_name(tmp_path, source, message):
    (tmp_path / "k.c").write_text(source)
    result = run("dpu-upmem-dpurte-clang", "-o", "k", "k.c", folder=tmp_path, check=False)
    assert result.returncode != 0
    assert message in result.stderr


def test_too_many_tasklets_are_refused(tmp_path):
    (tmp_path / "k.c").write_text("int main() {}")
    command = ["dpu-upmem-dpurte-clang", "-D", "NR_TASKLETS=25", "k.c"]
    assert "between 1 and 24" in run(*command, folder=tmp_path, check=False).stderr


def test_dpu_machine_code_is_refused_by_name(programs, tmp_path):
    header = b"\x7fELF\1\1".ljust(18, b"\0") + (0xF5).to_bytes(2, sys.byteorder)
    (tmp_path / "real").write_bytes(header.ljust(52, b"\0"))
    assert "holds DPU machine code" in run("./launch", tmp_path / "real", check=False).stderr


def test_a_kernel_of_an_older_release_is_refused(programs, tmp_path):
    (tmp_path / "k.c").write_text("int main() {}")
    run("dpu-upmem-dpurte-clang", "k.c", "-o", "old", folder=tmp_path)
    run("objcopy", "--remove-section=.pimfast.recipe", "old", folder=tmp_path)
    assert "built by an older pimfast" in run("./launch", tmp_path / "old", check=False).stderr
