"""From a kernel's source to an object file."""

import re
from collections.abc import Sequence
from pathlib import Path

from pimfast._io.llvm_ir import Module
from pimfast._trace.upmem.compiler.checks import add_checks
from pimfast._trace.upmem.compiler.dialect import as_native_source
from pimfast._trace.upmem.compiler.mram import redirect_accesses
from pimfast._trace.upmem.compiler.options import CommandLine
from pimfast._trace.upmem.compiler.recipes import Unit, as_assembly
from pimfast._trace.upmem.compiler.tools import (
    TARGET_FLAGS,
    BuildError,
    Tools,
    output_of,
    unsupported,
)

# A kernel's names get this, so that it reaches nothing of the host's C library, nor that of it.
SYMBOL_PREFIX = "dpu."

# Where a kernel brings its own, the native compiler must not put an instruction in their place.
_OWN_MATHS = re.compile(
    r"\b(?:float|double)\s+((?:sqrt|cbrt|exp(?:2|10|m1)?|log(?:2|10|1p)?|pow|a?(?:sin|cos|tan)h?|"
    r"atan2|erf|ldexp|floor|ceil|round|trunc|rint|nearbyint|fabs|fmin|fmax|fmod|fma)f?)\s*\("
)
_NOT_BUILT_IN = ("printf", "puts", "putchar", "bcmp", "index")
_HOST_MACROS = ("__x86_64__", "__aarch64__", "__SSE__", "__SSE2__", "__linux__", "linux", "unix")
_PREDEFINED = [
    *(f"-U{name}" for name in _HOST_MACROS),
    *("-DDPU", "-D__DPU__", "-DNR_THREADS=24", "-DNR_TASKLETS=1", "-D__SIZEOF_LONG__=8"),
]
# How the DPU's compiler reads C. Its default is -O2.
DPU_FLAGS = (
    *(*TARGET_FLAGS, "-O2", "-fsigned-char", "-ffp-contract=off", "-fvisibility=hidden"),
    *(f"-fno-builtin-{name}" for name in _NOT_BUILT_IN),
    *("-w", "-Wno-int-conversion", "-Wno-implicit-int", "-Wno-incompatible-pointer-types"),
    *("-Wno-implicit-function-declaration", "-fno-pie", "-fno-stack-protector"),
)
# The native optimiser must not trip over what the DPU's happens to let pass.
_FORGIVING_FLAGS = ("-fno-strict-aliasing", "-fwrapv")
# The DPU's linker drops what is unused, be it too large or full of undefined names.
_ASSEMBLY_FLAGS = (
    "-S",
    "-ffunction-sections",
    "-fdata-sections",
    "-fno-asynchronous-unwind-tables",
)
_MISSING_HEADER = re.compile(r"(\S+:\d+):\d+: fatal error: '?([\w/.]+\.h)\b")
_REFUSED_HEADERS = ("wramfifo.h", "devprivate.h")


def preprocessor(tools: Tools, line: CommandLine) -> list[str]:
    """Return the command, to which a source and what to do with it must be added."""
    own_headers = output_of(tools.compiler, "-print-file-name=include").strip()
    return [
        *(tools.compiler, *DPU_FLAGS, *_PREDEFINED, f"-D__dpu_{line.chip.name}__"),
        *line.preprocessor_flags,
        *("-nostdinc", "-isystem", str(tools.share / "include"), "-isystem", own_headers),
    ]


def read_unit(tools: Tools, line: CommandLine, source: str, target: str) -> Unit:
    """Preprocess a source. `target` is the file that make is told depends on its headers."""
    language = line.language_of(source) or "c"
    # Only with this does clang expand the macro in `#pragma unroll(COUNT)` at this stage.
    flags = ["-fms-extensions"] if tools.is_clang else []
    if line.has("-MD", "-MMD"):
        if not line.last("(-MF)"):
            flags += ["-MF", str(Path(target).with_suffix(".d"))]
        if not line.last("(-M[TQ])"):
            flags += ["-MT", target]
    try:
        text = output_of(*preprocessor(tools, line), *flags, "-E", "-x", language, source)
    except BuildError as error:
        raise _explained(error) from None
    own_maths = [f"-fno-builtin-{name}" for name in sorted(set(_OWN_MATHS.findall(text)))]
    return Unit(source, language, [*line.code_flags, *own_maths], as_native_source(text))


def _explained(error: BuildError) -> BuildError:
    missing = _MISSING_HEADER.search(str(error))
    if missing and missing[2] in _REFUSED_HEADERS:
        return unsupported(missing[1], f"kernels that use {missing[2]}")
    if missing and Path("/usr/include", missing[2]).exists():
        return BuildError(f"{error}\nnote: the DPU's C library has no {missing[2]}")
    return error


def input_flags(unit: Unit) -> list[str]:
    """Return the flags that make a compiler read the unit's text from its standard input."""
    return ["-x", "cpp-output" if unit.language == "c" else "c++-cpp-output", "-"]


def compile_unit(tools: Tools, unit: Unit, output: Path) -> None:
    command = [tools.compiler, *DPU_FLAGS, *unit.flags, *_FORGIVING_FLAGS, *_ASSEMBLY_FLAGS]
    if tools.is_clang:
        ir = output_of(*command, "-emit-llvm", *input_flags(unit), "-o", "-", text=unit.text)
        compile_module(tools, unit, Module(ir), output)
    else:
        command += ["-fno-builtin-memcpy", *input_flags(unit), "-o", "-"]
        _write_object(tools, unit, output_of(*command, text=unit.text), output)


def compile_module(tools: Tools, unit: Unit, module: Module, output: Path) -> None:
    """Go on from the unit's optimised IR."""
    add_checks(module, unit.name)
    redirect_accesses(module)
    flags = [*DPU_FLAGS, "-O1", *_ASSEMBLY_FLAGS, "-fno-addrsig", "-x", "ir", "-", "-o", "-"]
    _write_object(tools, unit, output_of(tools.compiler, *flags, text=module.text()), output)


def _write_object(tools: Tools, unit: Unit, assembly: str, output: Path) -> None:
    assemble(tools, [assembly, as_assembly(unit)], output)
    output_of("objcopy", f"--prefix-symbols={SYMBOL_PREFIX}", output)


def assemble(tools: Tools, parts: Sequence[str], output: Path) -> None:
    """Write an object of the host's own kind, also for x32 code."""
    text = "\n".join([*parts, '.section .note.GNU-stack,"",%progbits\n'])
    output_of(tools.compiler, "-c", "-x", "assembler", "-", "-o", output, text=text)
