"""Linking a kernel with the runtime, and holding it to the limits of its chip."""

import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from pimfast._trace.upmem.compiler.checks import IRAM_SYMBOL_PREFIX
from pimfast._trace.upmem.compiler.mram import MRAM_WINDOW
from pimfast._trace.upmem.compiler.objects import SYMBOL_PREFIX, assemble
from pimfast._trace.upmem.compiler.options import CHIPS, Chip
from pimfast._trace.upmem.compiler.recipes import Layout, as_assembly
from pimfast._trace.upmem.compiler.tools import HAS_NARROW_POINTERS, BuildError, Tools, output_of

# The code and the stacks lie above all addresses in MRAM, and below WRAM.
_LINKER_OPTIONS = "-Wl,-z,now,--gc-sections,--build-id=none,-Ttext-segment=0x4400000"
_LINK_FLAGS = ("-w", "-no-pie", "-fuse-ld=bfd", _LINKER_OPTIONS)
# The runtime gives this to the functions whose names the host's C library has too.
_LIBRARY_PREFIX = "pimfast_library_"
# Unrolling and inlining differ between the two compilers, so a smaller excess proves nothing.
_IRAM_TOLERANCE = 1.5


class UndefinedNameError(BuildError):
    pass


def link(
    tools: Tools,
    inputs: Sequence[str | Path],
    layout: Layout,
    output: Path,
    folder: Path,
    observers: Sequence[Path] = (),
) -> None:
    """Link a kernel with the process's own `observers`. `folder` takes temporary files."""
    runtime = [tools.share / "libpimfast-runtime.a", *observers]
    exports, layout_object = folder / "exports.ld", folder / "libpimfast-layout.o"
    exports.write_text("".join(_exports(runtime)))
    origin = 0 if tools.is_clang else MRAM_WINDOW
    assemble(tools, [_layout_assembly(layout), as_assembly(layout)], layout_object)
    try:
        output_of(
            tools.compiler,
            f"-Wl,--defsym=pimfast_mram_origin={origin}",
            *(*_LINK_FLAGS, f"-Wl,-T,{tools.share / 'kernel.ld'}", "-o", str(output)),
            *("-Wl,--start-group", *map(str, [*inputs, layout_object, exports]), "-Wl,--end-group"),
            *("-Wl,--whole-archive", *map(str, runtime), "-Wl,--no-whole-archive"),
        )
    except BuildError as error:
        names = re.findall(r"undefined reference to [`']([^']+)'", str(error))
        if not names:
            raise
        missing = ", ".join(sorted({name.removeprefix(SYMBOL_PREFIX) for name in names}))
        raise UndefinedNameError(
            f"{output}: error: undefined reference to {missing}; the kernel must define what the "
            "DPU's C library lacks, such as libm and malloc"
        ) from None
    _drop_zeros(output, folder)


def _drop_zeros(kernel: Path, folder: Path) -> None:
    """Empty the sections of uninitialised MRAM, which the linker fills with up to 64 MiB."""
    (empty := folder / "empty").touch()
    if names := re.findall(r"\.mram\.(?:noinit|log)", output_of("size", "-A", kernel)):
        output_of("objcopy", *(f"--update-section={name}={empty}" for name in names), kernel)


def _exports(runtime: Sequence[Path]) -> Iterator[str]:
    """Offer each name of the runtime to the kernel, unless the kernel defines it itself."""
    listed = output_of("nm", "--defined-only", "--extern-only", *runtime)
    for name in re.findall(r"(?m)^\w+ \w (\w+)$", listed):
        if name != "main":
            yield f'PROVIDE("{SYMBOL_PREFIX}{name.removeprefix(_LIBRARY_PREFIX)}" = {name});\n'


def _layout_assembly(layout: Layout) -> str:
    """Define what kernel.ld and runtime/tasklets.c need to know."""
    numbers = {
        "NR_TASKLETS": len(layout.stack_bytes),
        "pimfast_all_stacks_bytes": sum(layout.stack_bytes),
        "pimfast_wram_bytes": CHIPS[layout.chip].wram_bytes,
    }
    return "\n".join(
        [
            *(f".globl {name}\n.set {name}, {value}" for name, value in numbers.items()),
            ".data\n.balign 4\n.globl pimfast_stack_bytes\npimfast_stack_bytes:",
            *(f".long {size}" for size in layout.stack_bytes),
        ]
    )


def check_limits(tools: Tools, kernel: Path, layout: Layout) -> None:
    """Remove a kernel that the SDK would not link, and say what cannot be checked."""
    listed = re.findall(r"(?m)^(\w+) \w (.+)$", output_of("nm", kernel))
    symbols = {name.removeprefix(SYMBOL_PREFIX): int(value, 16) for value, name in listed}
    chip = CHIPS[layout.chip]
    if excess := _excess(symbols, chip, layout):
        kernel.unlink()
        raise BuildError(f"{kernel}: error: {excess}")
    for doubt in _doubts(tools, symbols, chip):
        print(f"{kernel}: warning: {doubt}", file=sys.stderr)


def _excess(symbols: dict[str, int], chip: Chip, layout: Layout) -> str | None:
    used = symbols["pimfast_heap_begin"] - symbols["pimfast_wram_begin"]
    if used > chip.wram_bytes:
        variables = symbols["pimfast_variables_end"] - symbols["pimfast_variables_begin"]
        stacks = sum(layout.stack_bytes)
        return (
            f"the kernel needs {used} bytes of WRAM, and a {chip.name} DPU has {chip.wram_bytes}: "
            f"{variables} for variables, {stacks} for the stacks of {len(layout.stack_bytes)} "
            f"tasklet(s) and {used - variables - stacks} for the runtime; use smaller buffers, "
            "fewer tasklets or a smaller STACK_SIZE_DEFAULT"
        )
    locks = symbols["pimfast_hardware_locks_end"] - symbols["pimfast_locks_begin"]
    if locks > chip.lock_bits:
        return (
            f"the kernel has {locks} mutexes, barriers and semaphores, and a {chip.name} DPU has "
            f"{chip.lock_bits} lock bits for them; use vmutex.h"
        )
    return None


def _doubts(tools: Tools, symbols: dict[str, int], chip: Chip) -> Iterator[str]:
    instructions = sum(symbols.get(IRAM_SYMBOL_PREFIX + name, 0) for name in symbols)
    if instructions > _IRAM_TOLERANCE * chip.iram_instructions:
        yield (
            f"the kernel has roughly {instructions} instructions, and IRAM holds "
            f"{chip.iram_instructions}; the SDK will probably refuse it"
        )
    if not tools.is_clang:
        yield (
            "without clang, the simulator misses stack overflows and misaligned accesses, "
            "and pointers to MRAM do not start at 0"
        )
    if not HAS_NARROW_POINTERS:
        yield (
            "on this processor, pointers and size_t have 8 bytes, where a DPU's have 4; "
            "the layout of structs that hold them differs"
        )
