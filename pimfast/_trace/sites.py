"""Turning the recorder's call sites, with their callers' addresses, into lines of the project."""

import os
import re
import shutil
from collections.abc import Sequence
from functools import lru_cache
from itertools import dropwhile
from pathlib import Path
from urllib.parse import unquote

from pimfast._errors import warn
from pimfast._io.programs import run_tool
from pimfast._model.sites import joined_site
from pimfast._parse.lines import as_word
from pimfast._trace.conventions import SdkConventions

_StackFrame = tuple[str, str]
# A frame with the name of its function, which is empty if that is not known.
_NamedFrame = tuple[_StackFrame, str]

_NO_NAMES = ("??", "operator()")
_FRAME = re.compile(r"(.+?):(0x[0-9a-f]+|\d+)(?:<|$)")
# Stands between a site and that of the script or of the graph's launch which led there.
_OUTER = re.compile(r"(?<=[0-9a-f])<<")
# Code that the application includes, and did not write: the system's and the compiler's headers.
_FOREIGN = re.compile(r"^/usr/(?!local/src|src)|/include/(c\+\+|pybind11|nanobind)/|/sysdeps/")


def tidy_sites(
    recorded: set[str], folder: Path, toolchain: Path, conventions: SdkConventions
) -> dict[str, str]:
    """Look addresses up in the debug information, and make files relative to the project."""
    parsed = {
        part: [
            (unquote(file, errors="surrogateescape"), line) for file, line in _FRAME.findall(part)
        ]
        for site in recorded
        for part in _OUTER.split(site)
    }
    addresses = {frame for frames in parsed.values() for frame in frames if _is_address(frame)}
    sources: dict[_StackFrame, list[_NamedFrame]] = {}
    for binary in {binary for binary, _ in addresses}:
        own = tuple(sorted(address for file, address in addresses if file == binary))
        changed_ns = Path(binary).stat().st_mtime_ns if os.path.exists(binary) else 0  # noqa: PTH110
        sources |= _sources_of(binary, changed_ns, own)

    def tidy(site: str) -> str:
        parts = [parsed[part] for part in _OUTER.split(site) if parsed[part]]
        # Where a script's line is known, an extension without lines adds nothing.
        known = [own for own in parts if any(sources.get(frame, True) for frame in own)]
        tidied = (_tidy(own, sources, folder, toolchain, conventions) for own in known or parts)
        return joined_site(tidied) or site

    return {site: tidy(site) for site in recorded}


def site_from(
    lines: Sequence[_NamedFrame],
    program: Path,
    folder: Path,
    toolchain: Path,
    conventions: SdkConventions,
) -> str:
    """Name a call's site as a trace would, from its own line and those of its callers."""
    call = str(program), "0x0"
    return _tidy([call], {call: list(lines)}, folder, toolchain, conventions) if lines else ""


def _tidy(
    frames: list[_StackFrame],
    sources: dict[_StackFrame, list[_NamedFrame]],
    folder: Path,
    toolchain: Path,
    conventions: SdkConventions,
) -> str:
    """Name a site by its `frames`: any lines that the application gave, then its addresses."""
    named = [frame for frame in frames if not _is_address(frame)]
    stack = [frame for frame in frames if _is_address(frame)]
    while len(stack) > 1 and conventions.wrappers and re.search(conventions.wrappers, stack[0][0]):
        del stack[0]  # The SDK's own library, which calls a connector.
    if conventions.wrappers and any(map(sources.get, stack)):
        # Linked into the program, that library has no lines.
        stack = list(dropwhile(lambda address: not sources[address], stack))
    lines = _without_recursion([line for address in stack for line in sources[address]])
    if stack and not named:
        lines = _without_wrappers(lines, toolchain, conventions)
        named = (lines[:1] if sources[stack[0]] else []) or [_without_source(*stack[0])]
    if any("_agxx_" in file for file, _ in named):
        warn(
            "call sites lie in AspectC++'s temporary files, which change with every build; "
            "trace a build without the application's own aspects, or learn from their output"
        )
    callers = [
        line
        for line in lines
        if not (_FOREIGN.search(line[0]) or Path(line[0]).is_relative_to(toolchain))
    ]
    # The stack begins with the call itself. A script's stack is its interpreter's.
    is_script = named[0][0].endswith(".py")
    # Some versions of addr2line name the wrong file for a header's line, but its number is right.
    is_repeated = callers and (
        Path(callers[0][0]).name == Path(named[0][0]).name or callers[0][1] == named[0][1]
    )
    if is_script or is_repeated:
        callers = [] if is_script else callers[1:]
    program = named[-1][0] if is_script or not stack else stack[0][0]
    shown = (
        f"{as_word(_in_project(file, folder, program))}:{line}" for file, line in named + callers
    )
    return joined_site(dict.fromkeys(shown))


def _without_recursion(stack: Sequence[_NamedFrame]) -> list[_StackFrame]:
    """Skip from each function to its outermost call, so that all depths have one site."""
    functions = [(file, name or position) for position, ((file, _), name) in enumerate(stack)]
    outermost = {function: position for position, function in enumerate(functions)}
    lines, position = [], 0
    while position < len(stack):
        lines.append(stack[position][0])
        position = outermost[functions[position]] + 1
    return lines


def _without_wrappers(
    lines: list[_StackFrame], toolchain: Path, conventions: SdkConventions
) -> list[_StackFrame]:
    is_after_stub = False
    for start, (file, _) in enumerate(lines):
        if conventions.stubs and re.search(conventions.stubs, file):
            is_after_stub = True
        elif not (
            Path(file).is_relative_to(toolchain)
            or (conventions.wrappers and re.search(conventions.wrappers, file))
        ):
            return lines[start + is_after_stub :] or lines[start:]
    return lines


def _in_project(file: str, folder: Path, program: str) -> Path:
    """Leave out the working folder, or else what a path shares with that of the program."""
    path = Path(os.path.normpath(file))
    if path.is_relative_to(folder) or not path.is_absolute():
        return path.relative_to(folder) if path.is_absolute() else path
    root = Path(os.path.commonpath([path, (folder / program).parent]))
    return path if root == root.parent else path.relative_to(root)


def _is_address(frame: _StackFrame) -> bool:
    return frame[1].startswith("0x")


@lru_cache(maxsize=64)
def _sources_of(
    binary: str, _changed_ns: int, addresses: tuple[str, ...]
) -> dict[_StackFrame, list[_NamedFrame]]:
    """Return the lines of each address: several where functions were inlined, innermost first."""
    sources: dict[_StackFrame, list[_NamedFrame]] = {(binary, address): [] for address in addresses}
    if program := shutil.which("llvm-addr2line") or shutil.which("addr2line"):
        listing = run_tool([program, "-a", "-f", "-i", "-e", binary], "\n".join(addresses)).stdout
        entries = re.split(r"^0x[0-9a-f]+$", listing, flags=re.MULTILINE)[1:]
        for address, entry in zip(addresses, entries, strict=False):
            found = re.findall(r"^(.+)\n(.+):([1-9]\d*)\b", entry, re.MULTILINE)
            sources[binary, address] = [
                # GCC names the parts and the copies of a function like `sort.part.0`.
                ((file, line), "" if name in _NO_NAMES else name.partition(".")[0])
                for name, file, line in found
            ]
    return sources


def _without_source(binary: str, address: str) -> _StackFrame:
    warn(
        f"{binary}: no source lines found, so call sites are addresses, which change with every "
        "build; build it under `pimfast exec`, or with -g and binutils installed"
    )
    return binary, str(int(address, 16))
