"""Building the probe that instrumented DPU code calls, and scheduling what it logs."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from pimfast._errors import InputError
from pimfast._io.shipped import shipped_files
from pimfast._kernel import _native, toolchain
from pimfast._kernel.operations import refusal
from pimfast._kernel.running import RunResult, log_path, run_logged
from pimfast._kernel.upmem.target import DpuTarget

KERNEL_HEADERS = "_trace/sdk/share/upmem/include"


def write_dpu_probe(
    folder: Path, target: DpuTarget, *, whole: bool, standalone: bool, only_slowest: bool = False
) -> Path:
    """Compile the probe in a folder. probes/dpu.c explains its options."""
    (folder / "pimfast_events.h").write_bytes(shipped_files(KERNEL_HEADERS)["pimfast_events.h"])
    macros = {
        "WHOLE": int(whole),
        "STANDALONE": int(standalone),
        "ONLY_SLOWEST": int(only_slowest),
        "TASKLET_INTERVAL": target.tasklet_interval,
        "DMA_READ_CYCLES": target.dma_read_cycles,
        "DMA_WRITE_CYCLES": target.dma_write_cycles,
        "DMA_CYCLES_PER_BYTE": target.dma_cycles_per_byte,
    }
    options = (f"-D{name}={value}" for name, value in macros.items())
    return toolchain.write_probe("dpu", folder, f"-I{folder}", *options)


def run_on_dpus(
    folder: Path, run: Callable[[dict[str, str]], RunResult], target: DpuTarget
) -> tuple[RunResult, _native.Launches]:
    dpu = _native.DpuDescription(
        target.tasklet_interval,
        target.dma_read_cycles,
        target.dma_write_cycles,
        target.dma_cycles_per_byte,
    )
    refused = Path(f"{log_path(folder)}.refused")
    refused.unlink(missing_ok=True)
    result = run_logged(folder, run, partial(_native.schedule_launches, dpu))
    if refused.exists():
        function, _, operation = refused.read_text().partition("\n")
        raise InputError(refusal(function, operation, target.name))
    return result
