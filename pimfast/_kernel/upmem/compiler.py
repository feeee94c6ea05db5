"""The compiler that the simulator's toolchain runs for kernels that are to be analysed."""

import itertools
import json
import os
import shlex
import sys
import zlib
from collections.abc import Sequence
from pathlib import Path

from pimfast._errors import PimfastError
from pimfast._io.programs import run_attached
from pimfast._kernel import toolchain
from pimfast._kernel.upmem import slots
from pimfast._kernel.upmem.probe import write_dpu_probe
from pimfast._kernel.upmem.target import DpuTarget

# The simulator adds these for safety. The DPU's compiler does not, and they change the counts.
_DROPPED = ("-fno-strict-aliasing", "-fwrapv")


class KernelCompiler:
    """An executable in `folder` that compiles and links like clang, adding the probes."""

    def __init__(self, target: DpuTarget, function: str | None, folder: Path) -> None:
        self.function = None if function == "main" else function
        settings = json.dumps({"costs": target.operations, "function": self.function})
        # Costs are compiled in, so a kernel left from another analysis must be told apart.
        self.build = zlib.crc32(settings.encode())
        (folder / "settings.json").write_text(settings)
        write_dpu_probe(folder, build=self.build, whole=self.function is None, standalone=False)
        self.path = folder / "kernel-cc"
        command = shlex.join([sys.executable, "-P", "-m", __name__, str(folder)])
        self.path.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        self.path.chmod(0o700)


def _compile(folder: Path, words: Sequence[str]) -> None:
    settings = json.loads((folder / "settings.json").read_text())
    sources = [Path(word) for word in words if word.endswith(".c")]
    outputs = [Path(path) for flag, path in itertools.pairwise(words) if flag == "-o"]
    skipped = {"-c", "-o", *_DROPPED, *(w for w in words if Path(w) in (*sources, *outputs))}
    flags = [*(word for word in words if word not in skipped), *slots.COMPILE_FLAGS]
    for source in sources:
        output = outputs[-1] if outputs else Path(f"{source.stem}.o")
        if {"-MD", "-MMD"}.intersection(flags) and "-MF" not in flags:
            flags += ["-MF", str(output.with_suffix(".d")), "-MT", str(output)]
        module = toolchain.optimised_module(source, flags, settings["function"])
        slots.instrument(module, settings["costs"], settings["function"])
        toolchain.write_object(module, output, ["-fno-pie"])


def main(folder: Path, words: Sequence[str]) -> int:
    if "-c" not in words:
        linking = any("--wrap=main" in word for word in words)
        probe = [str(toolchain.probe_object("dpu", folder))] if linking else []
        return run_attached(["clang", *probe, *words], os.environ)
    try:
        _compile(folder, words)
    except PimfastError as error:
        print(error, file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
