"""Stands in for the DPU compiler: builds a kernel as a native program for the simulator.

It runs on its own, without pimfast, from the `bin` folder of a toolchain. $PIMFAST_KERNEL_CC
replaces the native compiler; it is called once for each source and once to link.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

PREFIX = Path(__file__).resolve().parent.parent
SHARE = PREFIX / "share/upmem"

TAKES_A_VALUE = {
    *("-o", "-D", "-U", "-I", "-L", "-l", "-x", "-T", "-MF", "-MT", "-MQ", "-include"),
    *("-isystem", "-iquote", "-target", "-mllvm", "-Xclang", "-Xlinker"),
}
STOPS_BEFORE_LINKING = {"-c", "-S", "-E", "-M", "-MM", "-fsyntax-only"}
# Options that are about DPU code, or that would upset the layout of the native program.
# Warnings go too: casts between pointers and 32-bit integers are right on a DPU.
IGNORED = re.compile(
    r"-W(?![lp],)|--?pedantic|--?target|-m|-Xclang|-T|-pg$|-s$|-static$|-nostdlib$"
    r"|-Wl,.*(--strip|-T)"
    r"|-f(no-)?(lto|fat-lto|use-l|stack-size|color-diag|sanitize|pi[ce]|PI[CE])"
)
# These come first, so that the application's own options override them.
PREDEFINED = ["-DDPU", "-D__DPU__", "-D__dpu_v1A__", "-DNR_THREADS=24", "-DNR_TASKLETS=1"]
COMPILE_OPTIONS = [
    *("-isystem", str(SHARE / "include")),
    # Leaves names such as `index` and `select` to the kernel, as the DPU's small C library does.
    *("-D_ISOC11_SOURCE", "-fno-builtin-index", "-U_FORTIFY_SOURCE", "-fvisibility=hidden"),
    *("-fno-pie", "-fno-strict-aliasing", "-fno-stack-protector", "-fsigned-char", "-fwrapv"),
    # The DPU's linker drops what is unused, be it too large or full of undefined names.
    *("-ffunction-sections", "-fdata-sections"),
    *("-ffp-contract=off", "-w", "-Wno-int-conversion", "-Wno-implicit-int"),
    *("-Wno-incompatible-pointer-types", "-Wno-implicit-function-declaration"),
]
LINK_OPTIONS = [
    *("-no-pie", "-fuse-ld=bfd", "-Wl,--wrap=main,-z,now,--gc-sections"),
    f"-Wl,-T,{SHARE / 'kernel.ld'}",
    *("-Wl,--whole-archive", str(SHARE / "libpimfast-runtime.a"), "-Wl,--no-whole-archive"),
]
UNSUPPORTED = {
    "DPU assembly": r'\b(?:asm|__asm|__asm__)\b[\w\s]*\(\s*(?!""\s*[:)])',
    "the DPU built-in {}": r"\b__builtin_(?:dpu_\w+|\w+?_[rzsie][rzsieclkfbu]{0,5})\b",
}
MISSING_HEADERS = re.compile(r"\b(wramfifo|devprivate)\.h\b")


def refuse(where: str, what: str) -> NoReturn:
    sys.exit(
        f"{where}: error: pimfast's simulator cannot run {what}; replace it with C, "
        "or use a real SDK with `pimfast exec --sdk FOLDER`"
    )


def native_compiler() -> str:
    """Prefer clang, which the DPU compiler is built on."""
    for name in (os.environ.get("PIMFAST_KERNEL_CC"), "clang", "gcc", "cc"):
        if name and shutil.which(name):
            return name
    sys.exit("dpu-upmem-dpurte-clang: error: no C compiler found; install gcc or clang")


def grouped(words: list[str]) -> Iterator[list[str]]:
    """Yield each file, and each option with its value."""
    remaining = iter(words)
    for word in remaining:
        yield [word, next(remaining, "")] if word in TAKES_A_VALUE else [word]


def own_lines(preprocessed: str) -> Iterator[tuple[str, str]]:
    """Yield the place and text of each line that does not come from a system header."""
    file, number, is_own = "", 0, False
    for line in preprocessed.splitlines():
        if marker := re.match(r'# (\d+) "(.*)"(.*)', line):
            file, number = marker[2], int(marker[1])
            is_own = "3" not in marker[3]
        else:
            if is_own:
                yield f"{file}:{number}", line
            number += 1


def name_what_is_unsupported(command: list[str], sources: list[str]) -> None:
    """After a failure, look for a cause that the native compiler's message would hide."""
    for source in sources:
        result = subprocess.run(
            [*command, "-E", source], capture_output=True, text=True, errors="replace"
        )
        if header := MISSING_HEADERS.search(result.stderr):
            refuse(source, f"kernels that use {header[0]}")
        for place, line in own_lines(result.stdout):
            for what, pattern in UNSUPPORTED.items():
                if found := re.search(pattern, line):
                    refuse(place, what.format(found[0]))


def build(compiler: str, groups: list[list[str]], folder: Path) -> int:
    files = [word for word, *_ in groups if not word.startswith("-")]
    sources = [file for file in files if file.endswith(".c")]
    for file in files:
        if file.endswith((".s", ".S")):
            refuse(file, "DPU assembly")
    options = [group for group in groups if group[0] not in files]
    counts = re.findall(r"(?m)^-DNR_TASKLETS=(.+)", "\n".join(map("".join, options)))
    plain = [word for group in options if not re.match("-[olL]|-Wl,", group[0]) for word in group]
    compiling = [compiler, *PREDEFINED, *plain, *COMPILE_OPTIONS]

    if STOPS_BEFORE_LINKING.intersection(plain) or not files:
        output = [word for group in options if group[0].startswith("-o") for word in group]
        commands = [[*compiling, *files, *output]]
    else:
        objects = {file: str(folder / f"{index}.o") for index, file in enumerate(sources)}
        commands = [[*compiling, "-c", file, "-o", objects[file]] for file in sources]
        linked = [objects.get(word, word) for group in groups for word in group]
        tasklets = [f"-Wl,--defsym=NR_TASKLETS={count}" for count in counts[-1:]]
        in_any_order = ["-Wl,--start-group", *linked, "-Wl,--end-group"]
        commands.append([compiler, "-w", *in_any_order, *tasklets, *LINK_OPTIONS])
    for command in commands:
        if status := subprocess.call(command):
            name_what_is_unsupported(compiling, sources)
            return status
    return 0


if __name__ == "__main__":
    kept = [group for group in grouped(sys.argv[1:]) if not IGNORED.match(group[0])]
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(build(native_compiler(), kept, Path(temporary)))
