"""Building a kernel's twin, with counters in it, while the simulator loads the kernel.

The twin comes from the recipe in the kernel's file, so an analysis changes no file of the user's.
"""

import json
import os
import re
import shlex
import sys
import tempfile
from pathlib import Path

from pimfast._errors import PimfastError
from pimfast._kernel import toolchain
from pimfast._kernel.upmem import slots
from pimfast._kernel.upmem.probe import write_dpu_probe
from pimfast._kernel.upmem.target import DpuTarget
from pimfast._trace.upmem.compiler.built_ins import INSTRUCTION_PREFIX
from pimfast._trace.upmem.compiler.linking import link
from pimfast._trace.upmem.compiler.objects import DPU_FLAGS, compile_module
from pimfast._trace.upmem.compiler.recipes import read_recipe
from pimfast._trace.upmem.compiler.tools import HAS_NARROW_POINTERS, BuildError, find_tools

# Like the DPU, it has only 32-bit registers. For the host, the optimiser would widen products.
_NEAREST_TARGET = "riscv32" if HAS_NARROW_POINTERS else None
_INLINED_INSTRUCTION = re.compile(rf"__always_inline__(?=\)\)\s*\w+\s+{INSTRUCTION_PREFIX})")


def twin_variables(
    target: DpuTarget, function: str | None, folder: Path, *, only_slowest: bool = False
) -> dict[str, str]:
    """Prepare `folder` for twins, and return the variables that make the simulator run them."""
    settings = {"costs": target.operations, "function": function}
    (folder / "settings.json").write_text(json.dumps(settings))
    write_dpu_probe(
        folder, target, whole=function is None, standalone=False, only_slowest=only_slowest
    )
    # The simulator names each kernel's content as $1. Starting Python takes longer than many runs.
    twin = f'{shlex.quote(str(folder))}/twin-"$1"'
    build = shlex.join([sys.executable, "-P", "-m", __name__])
    return {"PIMFAST_KERNEL_TWIN": f"{{ test -e {twin} || {build} {twin}; }} && cat {twin}"}


def _build_twin(kernel: bytes, folder: Path, work: Path) -> Path:
    settings = json.loads((folder / "settings.json").read_text())
    tools = find_tools(Path(os.environ["PIMFAST_TOOLCHAIN"]), "clang")
    units, layout = read_recipe(kernel)
    objects = [work / f"{number}.o" for number in range(len(units))]
    for unit, output in zip(units, objects, strict=True):
        source = output.with_suffix(".i" if unit.language == "c" else ".ii")
        text = _INLINED_INSTRUCTION.sub("__noinline__", unit.text)
        source.write_text(text, "utf-8", "surrogateescape")
        flags = [
            *DPU_FLAGS,
            *unit.flags,
            *(toolchain.SCALAR_FLAGS if _NEAREST_TARGET else slots.HOST_FLAGS),
        ]
        module = toolchain.optimised_module(source, flags, settings["function"], _NEAREST_TARGET)
        slots.instrument(module, settings["costs"], settings["function"])
        compile_module(tools, unit, module, output)
    link(tools, objects, layout, work / "twin", work, [toolchain.probe_object("dpu", folder)])
    return work / "twin"


def main(twin: Path) -> None:
    """Read a kernel from the standard input, and write its twin to this file."""
    with tempfile.TemporaryDirectory(dir=twin.parent) as work:
        _build_twin(sys.stdin.buffer.read(), twin.parent, Path(work)).replace(twin)


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]))
    except (PimfastError, BuildError) as error:
        sys.exit(str(error))
