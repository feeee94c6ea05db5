import pytest

from pimfast._api.upmem.machine import Machine
from tests.trace.running import run

pytestmark = pytest.mark.slow

OUTCOMES = """\
no DPUs: DPU_ERR_ALLOCATION
too many DPUs: DPU_ERR_ALLOCATION
too many ranks: DPU_ERR_ALLOCATION
bad back end: DPU_ERR_INVALID_PROFILE
bad number: DPU_ERR_INVALID_PROFILE
unknown key: DPU_OK
none left: DPU_ERR_ALLOCATION
all DPUs: 2560
initialised MRAM: 7
unused constant: 9
MRAM by offset: 22
freeing a part: DPU_ERR_INVALID_DPU_SET
before loading: DPU_ERR_NO_PROGRAM_LOADED
missing kernel: DPU_ERR_SYSTEM
host as kernel: DPU_ERR_ELF_INVALID_FILE
cut kernel: DPU_ERR_ELF_INVALID_FILE
unknown symbol: DPU_ERR_UNKNOWN_SYMBOL
beyond a symbol: DPU_ERR_INVALID_SYMBOL_ACCESS
beyond MRAM: DPU_ERR_INVALID_SYMBOL_ACCESS
odd WRAM length: DPU_ERR_INVALID_WRAM_ACCESS
odd MRAM length: DPU_ERR_INVALID_MRAM_ACCESS
odd MRAM offset: DPU_ERR_INVALID_MRAM_ACCESS
no bytes: DPU_OK
copying from ranks: DPU_ERR_INVALID_DPU_SET
bad direction: DPU_ERR_INVALID_MEMORY_TRANSFER
parallel MRAM: DPU_ERR_INVALID_PARALLEL_MEMORY_TRANSFER
disabled DPU: DPU_ERR_DPU_DISABLED
after those: DPU_OK
blocks to WRAM: DPU_ERR_SG_NOT_MRAM_SYMBOL
too many blocks: DPU_ERR_SG_TOO_MANY_BLOCKS
too few bytes: DPU_ERR_SG_LENGTH_MISMATCH
second block of DPU 69: 44
padding: 0
non-blocking and synchronous: DPU_ERR_NONBLOCKING_SYNC_CALLBACK
visits while held up: 0
visits: 2003
written in a callback: 22
bytes in the log: 60
fault: DPU_ERR_DPU_FAULT
in fault: 1
rank in fault: 0
rank in fault: 1
"""


def test_rules_of_the_sdk(programs):
    result = run("./rules")
    assert result.stdout == OUTCOMES
    assert "DPU 69 is in fault: tasklet 0 called halt()" in result.stderr


def test_allocation_follows_the_machine(programs):
    assert "all DPUs: 137\n" in run("./rules", machine=Machine([61, 63, 13])).stdout


def test_missing_function_stops_the_build_with_its_name(tmp_path):
    source = "#include <dpu.h>\nint f(struct dpu_set_t s) { return dpu_checkpoint_save(s, 0, 0); }"
    (tmp_path / "host.c").write_text(source)
    result = run("cc", "-c", "host.c", folder=tmp_path, check=False)
    assert "simulator does not provide dpu_checkpoint_save" in result.stderr.replace("\\", "")
