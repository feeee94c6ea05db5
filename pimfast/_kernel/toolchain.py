"""Running clang: from source to optimised IR, and from instrumented IR to a program."""

import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pimfast._errors import InputError, PimfastError, option, suggest
from pimfast._io.llvm_ir import NAME, Module
from pimfast._io.programs import run_tool
from pimfast._kernel.operations import is_named, source_name

PROBES = Path(__file__).with_name("probes")
CXX_SUFFIXES = (".cc", ".cpp", ".cxx", ".c++", ".C")
SOURCE_SUFFIXES = (".c", *CXX_SUFFIXES)
SCALAR_FLAGS = ("-fno-vectorize", "-fno-slp-vectorize", "-fno-unroll-loops")

_DEFAULT_FLAGS = ("-O2", "-ffp-contract=off", "-fno-math-errno")
_FORCED_FLAGS = ("-g0", "-fno-lto", "-w", "-Qunused-arguments")
_NO_PASSES = ("-Xclang", "-disable-llvm-passes")
_MACHINE_FLAG = re.compile(r"-m(?!llvm)")
_PROCESSOR_ATTRIBUTE = re.compile(r' "(?:target-cpu|target-features|tune-cpu)"="[^"]*"')
_MESSAGE_LINES = 25


@dataclass(frozen=True)
class KernelProgram:
    """Sources with a `main`, and the function in them that is analysed."""

    sources: tuple[Path, ...]
    function: str
    flags: tuple[str, ...] = ()
    # What it needs in its environment, beside this process's.
    variables: Mapping[str, str] = field(default_factory=dict)


def clang(*arguments: object, what: str, text: str = "") -> str:
    """Run clang on `text`, and return its output. `what` says what a failure means."""
    if shutil.which("clang") is None:
        raise PimfastError("kernel analysis needs clang; install it with `apt install clang`")
    done = run_tool(["clang", *map(str, arguments)], text)
    if done.returncode:
        raise InputError("\n".join([f"{what}:", *done.stderr.splitlines()[:_MESSAGE_LINES]]))
    return done.stdout


def language_flags(source: Path) -> tuple[str, ...]:
    return ("-std=gnu++20",) if source.suffix in CXX_SUFFIXES else ()


def optimised_module(
    source: Path, flags: Sequence[str], function: str | None, optimised_for: str | None = None
) -> Module:
    """Compile to IR in which `function` stands whole: not inlined, specialised or left out.

    `optimised_for` is the triple of another processor, with the same data layout, whose taste the
    optimiser is to follow.
    """
    options = [*_DEFAULT_FLAGS, *language_flags(source), *flags, *_FORCED_FLAGS]
    options += ["-S", "-emit-llvm", "-o", "-"]
    failure = f"{source} does not compile; pass any -I, -D or -std flags with {option('cflags')}"
    module = Module(clang(*options, *_NO_PASSES, source.absolute(), what=failure))
    exposed = _keep_whole(module, function) if function else set()
    text = module.text()
    if optimised_for:
        options = [
            *(flag for flag in options if not _MACHINE_FLAG.match(flag)),
            f"--target={optimised_for}",
        ]
        text = _PROCESSOR_ATTRIBUTE.sub("", text)
    text = clang(*options, "-x", "ir", "-", what=f"{source}: optimising failed", text=text)
    optimised = Module(_make_internal(text, exposed))
    optimised.source_symbols = module.source_symbols
    return optimised


def _keep_whole(module: Module, name: str) -> set[str]:
    """Hide from the optimiser how the function is used. Return the symbols made external."""
    chosen = [function for function in module.functions if is_named(function.symbol, name)]
    exposed: set[str] = set()
    if not chosen:
        return exposed
    groups = dict(re.findall(r"^attributes (#\d+) = \{ (.*) \}$", "\n".join(module.lines), re.M))
    for function in chosen:
        header = re.sub(r"#\d+", lambda n: f"noinline {groups[n[0]]}", module.lines[function.line])
        if header.startswith(("define internal ", "define available_externally ")):
            header = re.sub(r"^define \w+", "define", header)
            exposed.add(function.symbol)
        module.lines[function.line] = header.replace(" alwaysinline", "")
        module.add_call(function.blocks[0].body[0].line, "llvm.sideeffect")
    # Stores to a static array that nothing reads would be dropped, and loads of zeros folded.
    for number, line in enumerate(module.lines):
        if variable := re.match(rf"@({NAME}) = internal (global .*)", line):
            module.lines[number] = f"@{variable[1]} = {variable[2]}"
            exposed.add(variable[1].strip('"'))
    return exposed


def _make_internal(text: str, symbols: set[str]) -> str:
    def restore(match: re.Match[str]) -> str:
        return f"{match[0]}internal " if (match[1] or match[2]).strip('"') in symbols else match[0]

    return re.sub(rf"^(?:@({NAME}) = |define (?=[^@]*@({NAME})))", restore, text, flags=re.M)


def require_function(modules: Iterable[Module], program: KernelProgram) -> None:
    symbols = [symbol for module in modules for symbol in module.source_symbols]
    where = ", ".join(map(str, program.sources))
    if not any(is_named(symbol, program.function) for symbol in symbols):
        names = {name for name in map(source_name, symbols) if not name.startswith(("std::", "_"))}
        raise InputError(
            f"{where}: no function {program.function!r} is defined and used; "
            + suggest(program.function, names)
        )
    if "main" not in symbols:
        raise InputError(f"{where}: there is no main; add one that calls {program.function}")


def write_object(module: Module, path: Path, flags: Sequence[str]) -> None:
    options = [*flags, "-O1", *_NO_PASSES, *_FORCED_FLAGS, "-c", "-x", "ir", "-", "-o", path]
    clang(*options, what="the instrumented program does not compile", text=module.text())


def probe_object(name: str, folder: Path) -> Path:
    """Compile a probe, under a name that the simulator does not count among a kernel's files."""
    return folder / f"libpimfast-{name}.o"


def write_probe(name: str, folder: Path, *flags: str) -> Path:
    path = probe_object(name, folder)
    clang("-O2", *flags, "-c", PROBES / f"{name}.c", "-o", path, what="the probe does not compile")
    return path


def link(program: KernelProgram, modules: Sequence[Module], probe: Path) -> Path:
    """Build the instrumented modules into a program beside the `probe` object."""
    objects = [probe.with_name(f"module{number}.o") for number in range(len(modules))]
    for module, path in zip(modules, objects, strict=True):
        write_object(module, path, program.flags)
    is_cxx = any(source.suffix in CXX_SUFFIXES for source in program.sources)
    executable = probe.with_name("program")
    clang(
        *(["--driver-mode=g++"] if is_cxx else []),
        *(*objects, probe, *program.flags, *_FORCED_FLAGS, "-lm", "-pthread", "-o", executable),
        what="the program does not link; name all its sources, "
        f"and pass -l flags with {option('cflags')}",
    )
    return executable
