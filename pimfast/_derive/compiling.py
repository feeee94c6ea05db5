"""Compiling a host's files again, to LLVM IR, with the options that their build had."""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pimfast._derive.errors import Underivable
from pimfast._io.files import temporary_folder
from pimfast._io.programs import run_tool
from pimfast._io.types import StrPath
from pimfast._trace.builds import HOST_CODE, STAND_IN_OPTIONS, Compilation

# A macro that a build sets to a parameter is given this name, followed by the parameter's number.
PARAMETER = "pimfast_parameter_"
# Where C wants a constant, a global variable starts as this plus the parameter's number.
FIRST_PLACEHOLDER = 1_987_654_300

_SOURCES = (".c", ".cc", ".cpp", ".cxx", ".c++", ".C", ".cu")
_WITH_PATH = ("-I", "-isystem", "-iquote", "-idirafter", "-include")
_WITH_VALUE = (*_WITH_PATH, "-D", "-U", "-x", "-o", "-MF", "-MT", "-MQ", "-std", "-Xcompiler")
_KEPT = re.compile(
    r"-(D|U|I|isystem|iquote|idirafter|include|std=|f(un)?signed-char|m(arch|avx|sse|fma|bmi))"
)
_TO_IR = (
    *("-S", "-emit-llvm", "-O0", "-gline-tables-only", "-fno-discard-value-names", "-w"),
    *("-ffp-contract=off", "-Xclang", "-disable-llvm-passes", "-ferror-limit=200", "-o", "-"),
    *("-Wno-everything", "-Xclang", "-fno-diagnostics-use-presumed-location"),
    # C++ that forgets to return a value still runs on, and must not look like a failure.
    "-fno-strict-return",
)
_MACROS = ("-DPIMFAST_NO_BRIDGE", "-DPIMFAST_DERIVING", "-U_FORTIFY_SOURCE", "-D__malloc__(...)=")
_CLANG, _MOST_SECONDS = "clang", 30


class NeedsValues(Underivable):
    """A file does not compile with names in the place of its build's parameters."""


@dataclass(frozen=True)
class Compiler:
    """`largest` has the greatest value of each parameter, which an array's size then gets."""

    toolchain: Path
    largest: Sequence[float]

    def stand_in(self) -> str:
        """Return the IR of the SDK's stand-in, which is made once."""
        kept = self.toolchain / "stand_in.ll"
        if not kept.exists():
            options = shlex.split((self.toolchain / STAND_IN_OPTIONS).read_text())
            (partial := kept.with_suffix(f".{os.getpid()}")).write_text(
                self._run("its SDK's description", [_clang(), *_TO_IR, *_MACROS, *options])
            )
            partial.replace(kept)
        return kept.read_text()

    def compiled(self, build: Compilation, source: str) -> tuple[str, bool]:
        """Return a file's IR, and whether it or its headers have changed since the build."""
        options = [*_options(build), *_MACROS]
        is_c = source.endswith(".c") and not re.search(r"\+\+", build.compiler)
        standards = [o for o in options if o.startswith("-std=") and ("++" in o) != is_c]
        common = [
            *(standards or ([] if is_c else ["-std=gnu++17"])),
            *(o for o in options if o[:2] in ("-m", "-f")),
        ]
        options = [option for option in options if not option.startswith("-std=")]
        text = self._preprocessed(build, source, [*options, *common], is_c)
        files = {Path(build.folder, f) for f in re.findall(r'(?m)^# \d+ "([^"<]+)" 1$', text)}
        own = [f for f in (build.folder / source, *files) if not f.is_relative_to(self.toolchain)]
        is_edited = any(f.exists() and f.stat().st_mtime_ns > build.time_ns for f in own)
        language = ["-x", "cpp-output" if is_c else "c++-cpp-output"]
        command = [
            _clang(),
            *_TO_IR,
            *common,
            f"-fdebug-compilation-dir={build.folder}",
            *language,
            "-",
        ]
        # The library has these compiled already, but a derivation must see into them.
        text = re.sub(r"extern template class (basic_string|allocator)<char>;", "", text)
        text = (
            "".join(f"extern int {name};\n" for name in {*re.findall(rf"{PARAMETER}\w+", text)})
            + text
        )
        if PARAMETER not in text:
            return self._run(source, command, text), is_edited
        first = run_tool(command, text, timeout_s=_MOST_SECONDS)
        if not first.returncode:
            return first.stdout, is_edited
        try:
            return self._run(source, command, self._with_constants(text, first.stderr)), is_edited
        except Underivable as error:
            raise NeedsValues(f"{source} needs a parameter of its build as a constant") from error

    def _preprocessed(self, build: Compilation, source: str, options: list[str], is_c: bool) -> str:
        path, has_names = str(build.folder / source), any(PARAMETER in o for o in options)
        if (host_code := self.toolchain / f"{HOST_CODE}{Path(source).suffix}").exists():
            if has_names:
                raise NeedsValues(f"{source} has a parameter of its build in device code")
            return self._written_by(host_code, source, path, options)
        # Only GCC may have headers such as omp.h.
        others = [
            f"-idirafter{folder}" for folder in sorted(Path("/usr/lib/gcc").glob("*/*/include"))
        ]
        warnings = ["-Wno-everything", "-Wundef", "-fno-caret-diagnostics"]
        command = [_clang(), "-E", *warnings, *options, *others, "-x", "c" if is_c else "c++", path]
        result = run_tool(command, timeout_s=_MOST_SECONDS)
        if has_names and (result.returncode or PARAMETER in result.stderr):
            raise NeedsValues(f"{source} tests a parameter of its build with #if")
        if result.returncode and (self.toolchain / HOST_CODE).exists():
            return self._written_by(self.toolchain / HOST_CODE, source, path, options)
        return _output(source, result)

    def _written_by(self, script: Path, source: str, path: str, options: list[str]) -> str:
        """Let the SDK's own compiler preprocess a file."""
        with temporary_folder() as folder:
            kept = [o for o in options if re.match("-[DUI]|-std", o) and "(" not in o]
            kept = [o.replace("gnu++", "c++") for o in kept]
            self._run(source, [script, *kept, "-o", folder / "host.ii", path])
            return (folder / "host.ii").read_text(errors="surrogateescape")

    def _with_constants(self, text: str, errors: str) -> str:
        """Replace parameters in the lines that want a constant: in sizes, and in first values."""

        def in_size(size: re.Match[str]) -> str:
            return re.sub(rf"{PARAMETER}(\d+)", lambda p: f"{self.largest[int(p[1])]:.0f}", size[0])

        lines = text.split("\n")
        for number in {int(n) - 1 for n in re.findall(r"(?m)^<stdin>:(\d+):\d+: error", errors)}:
            line = re.sub(r"\[[^\]]*\]", in_size, lines[number])
            alone = rf"(?<=[={{,])\s*\(?{PARAMETER}(\d+)\)?\s*(?=[;,}}])"
            if line == lines[number] and not re.search(r"\b(enum|constexpr)\b|<", line):
                line = re.sub(alone, lambda p: str(FIRST_PLACEHOLDER + int(p[1])), line)
            lines[number] = line
        return "\n".join(lines)

    def _run(self, subject: str, command: Sequence[StrPath], text: str = "") -> str:
        environment = os.environ | {"PIMFAST_IN_COMPILER": "1", "CLANG": _clang()}
        return _output(
            subject, run_tool(command, text, environment=environment, timeout_s=_MOST_SECONDS)
        )


def sources_of(build: Compilation) -> list[str]:
    return [word for option, word in _words(build) if not option and word.endswith(_SOURCES)]


def _options(build: Compilation) -> Iterator[str]:
    """Yield the options that decide what a file means, each as one word."""
    for option, word in _words(build):
        if option in _WITH_PATH:
            yield f"{option}{build.folder / word}"
        elif _KEPT.match(joined := f"{option}{'=' * (option == '-std')}{word}"):
            yield joined
    yield from (f"-I{build.folder / folder}" for folder in build.include_path.split(":") if folder)


def _words(build: Compilation) -> Iterator[tuple[str, str]]:
    """Yield each option that takes a value together with it, and each other word alone."""
    words = list(reversed(build.arguments))
    while words:
        word = words.pop()
        if word.startswith("@") or (word == "--options-file" and words):
            with suppress(OSError):
                file = build.folder / (word[1:] if word[0] == "@" else words.pop())
                words += reversed(shlex.split(file.read_text(errors="surrogateescape")))
        elif word in _WITH_VALUE and words:
            yield word, words.pop()
        else:
            option = next(filter(word.startswith, _WITH_PATH), "")
            yield option, word.removeprefix(option).removeprefix("=" if option else "")


def _clang() -> str:
    """Find clang, and no wrapper of a toolchain."""
    folders = [f for f in os.get_exec_path() if not Path(f, "../aspects/record-build.sh").exists()]
    if not (found := shutil.which(_CLANG, path=os.pathsep.join(folders))):
        raise Underivable("clang is not installed")
    return found


def _output(subject: str, result: subprocess.CompletedProcess[str]) -> str:
    if result.returncode:
        error = re.search(r"error: (.*)", result.stderr)
        raise Underivable(
            f"clang cannot compile {subject}{f' ({error[1][:100]})' if error else ''}"
        )
    return result.stdout
