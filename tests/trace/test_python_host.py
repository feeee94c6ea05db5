"""The SDK's Python interface, and its traces."""

import sys

import pytest

from tests.trace.running import run, without_times

pytestmark = pytest.mark.slow

HOST = """\
import sys
from dpu import DpuSet

with DpuSet(nr_dpus=70, binary="kernel") as dpus:
    dpus.scenario = bytearray(b"handshakes".ljust(32, b"\\0"))
    dpus.exec()
    print(len(dpus), [len(rank) for rank in dpus.ranks()], dpus.dpus()[69].result.uint64())
    parts = [bytearray([n] * 8) if n < 3 else None for n in range(70)]
    dpus.copy("numbers", parts, offset=8, async_mode=True)
    def read(rank, index, found):
        found[index] = bytearray(8)
        rank.dpus()[2].copy(found[index], "numbers", offset=8)
    found = {}
    dpus.call(read, found, async_mode=True)
    dpus.sync()
    print(found[0][0], found[1][0])
"""
FROM_SOURCE = """\
import io, sys
from dpu import ALLOCATE_ALL, DpuError, DpuSet

SOURCE = '#include <stdio.h>\\n__host int pair[2]; int main() { printf("%d\\\\n", ++pair[1]); }'
with DpuSet(ALLOCATE_ALL, c_source=io.StringIO(SOURCE), log=sys.stdout) as dpus:
    dpus.exec()
    print([list(pair) for pair in dpus.pair.int32()])
    for mistake in (lambda: dpus.copy("other", bytes(8)), lambda: dpus.copy("pair", [bytes(8)])):
        try:
            mistake()
        except DpuError as error:
            print(error)
"""


def test_calls_are_traced_with_pythons_lines(programs, cli, log, tmp_path):
    (script := tmp_path / "host.py").write_text(HOST)
    done = cli("trace", "-o", log, "--", sys.executable, script)
    assert done.out == "70 [38, 32] 4321\n2 0\n"
    calls = [line.split() for line in without_times(log.read_text()) if line.startswith("[::]")]
    assert [(call[1], call[3].removeprefix("host.py:"), call[5]) for call in calls] == [
        ("dpu_alloc", "4", "n_dpus=70"),
        ("dpu_load", "4", "n_dpus=70"),
        ("dpu_broadcast_to", "5", "n_dpus=70"),
        ("dpu_launch", "6", "n_dpus=70"),
        ("dpu_push_from_dpu", "7", "n_dpus=1"),
        ("dpu_push_to_dpu", "9", "n_dpus=3"),
        ("dpu_push_from_dpu", "12", "n_dpus=1"),
        ("dpu_push_from_dpu", "12", "n_dpus=1"),
        ("dpu_callback", "14", "n_dpus=70"),
        ("dpu_sync", "15", "n_dpus=70"),
        ("dpu_free", "4", "n_dpus=70"),
    ]


def test_sources_logs_and_errors():
    result = run(sys.executable, "-c", FROM_SOURCE, variables={"PIMFAST_ALL_DPUS": "2"})
    assert result.stdout.splitlines() == [
        *("=== DPU#0x0 ===", "1", "=== DPU#0x100 ===", "1"),
        "[[0, 1], [0, 1]]",
        "DPU_ERR_UNKNOWN_SYMBOL (the kernel has no such symbol)",
        "there are 1 buffers for 2 DPUs",
    ]
