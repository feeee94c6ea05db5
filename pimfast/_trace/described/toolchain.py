"""The libraries and compilers that trace a described SDK's applications."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from pimfast._api.description import Api
from pimfast._api.loading import bundled_apis
from pimfast._errors import InputError, PimfastError, option
from pimfast._io.document import Field
from pimfast._io.programs import run_tool
from pimfast._io.shipped import shipped_files
from pimfast._io.types import StrPath
from pimfast._trace.builds import HOST_CODE, RECORD_BUILD, STAND_IN_OPTIONS, site_options
from pimfast._trace.commands import put_first
from pimfast._trace.conventions import SdkConventions, symbols
from pimfast._trace.described import generating
from pimfast._trace.described.functions import DescribedFunction, traced_functions, tracing_of
from pimfast._trace.toolchains import prepared_prefix, require_linux, required_compiler

_COMPILERS = ("cc", "gcc", "c++", "g++", "clang", "clang++")
_PRELOAD, _NULL_DEVICE = "libexec/libpimfast-preload.so", "libexec/libpimfast-null-device.so"
_REMEDY = (
    "check its arguments; if the SDK is a static library, set static = true under [tracing] and "
    "build it under `pimfast exec`"
)


def uses_null_device(api: Api, wanted: bool | None) -> bool:
    tracing = tracing_of(api)
    if not isinstance(wanted, bool | None):
        raise InputError(f"null_device must be True, False or None, not {wanted!r}")
    if "null_device" not in tracing:
        if wanted:
            raise InputError(f"{api.name} has no null device; trace it on its runtime")
        return False
    if wanted is None:
        patterns = (entry.text().lstrip("/") for entry in _entries(tracing, "device_files"))
        return not any(pattern and any(Path("/").glob(pattern)) for pattern in patterns)
    return wanted


def described_environment(api: Api, *, weave: bool, null: bool, wait: bool) -> dict[str, str]:
    """Return this process's environment, set up to build and trace the SDK's applications."""
    require_linux()
    if "functions" not in api.document:
        raise InputError(
            f"--api {api.name} describes no functions, so it can read logs but not trace; "
            'give a description, as the manual\'s section "Describing an SDK" shows'
        )
    tracing = tracing_of(api)
    if tracing.get("static", False).truth() and not (weave and shutil.which("ag++")):
        tracing["static"].fail(
            "only AspectC++ traces a static SDK; "
            f"install it and drop {option('weave=False', '--no-weave')}"
        )
    kit = _toolkit(tracing)
    libraries = [kit / name for name in ("lib64", "lib") if (kit / name).is_dir()] if kit else []
    prefix = _prepared_prefix(api, kit, libraries)
    environment = dict(os.environ)
    for variable, folders in {
        "PATH": [prefix / "bin", *([kit / "bin"] if kit else [])],
        "CPATH": [prefix / "include"],
        "LIBRARY_PATH": [prefix / "lib"],
        "LD_LIBRARY_PATH": libraries,
        "LD_PRELOAD": [prefix / _NULL_DEVICE] if null else [],
    }.items():
        if folders:
            environment[variable] = put_first(folders, environment.get(variable))
    for variable, entry in tracing.get("variables", {}).entries():
        # Flags add to the user's own.
        own = environment.get(variable, "") if variable.endswith("FLAGS") else ""
        environment[variable] = f"{own} {entry.text()}".strip()
    for entry in tracing.get("library_variables", []).elements():
        environment[entry.text()] = str(prefix / _PRELOAD)
    environment.pop("PIMFAST_AWAIT", None)
    settings = f"api={api.name} backend={'simulator' if null else 'hardware'}"
    return environment | {
        "PIMFAST_TOOLCHAIN": str(prefix),
        "PIMFAST_SETTINGS": settings,
        "PIMFAST_BACKEND": f"{settings} {wait}",
        **({"PIMFAST_AWAIT": "1"} if wait and not null else {}),
    }


def described_conventions(api: Api, toolchain: Path, *, null: bool) -> SdkConventions:
    tracing = tracing_of(api)
    suffixes = ["", *(entry.text() for entry in _entries(tracing, "suffixes"))]
    traced = {name + end for name, _ in api.document["functions"].entries() for end in suffixes}
    untraced, unanswered = (re.compile(_pattern(tracing, k)) for k in ("untraced", "unanswered"))
    answered = symbols(toolchain / _NULL_DEVICE, "--defined-only") if null else None

    def is_untraced(name: str) -> bool:
        if answered is not None and name not in answered and unanswered.fullmatch(name):
            return True
        return name not in traced and untraced.fullmatch(name) is not None

    return SdkConventions(
        _pattern(tracing, "wrappers"),
        _pattern(tracing, "stubs"),
        is_untraced if untraced.pattern else None,
        tracing.get("device_code_section", "").text(),
        traced,
        tracing.get("remedy", _REMEDY).text(),
        api.calls.launch if null else "",
    )


def source_folder(api: Api, prefix: Path) -> Path:
    """Return where the files are that a description names."""
    if api.name in bundled_apis():
        return prefix / "aspects" / api.name
    return Path(api.document.file).absolute().parent


def _entries(tracing: Field, key: str) -> list[Field]:
    """Return the texts of a key that takes one or a list."""
    entry = tracing.get(key, [])
    return [entry] if isinstance(entry.value, str) else list(entry.elements())


def _pattern(tracing: Field, key: str) -> str:
    try:
        return re.compile(tracing.get(key, "").text()).pattern
    except re.error as error:
        tracing[key].fail(f"not a regular expression: {error}")


def _toolkit(tracing: Field) -> Path | None:
    """Return the folder of the SDK's own compiler, on the PATH or among Python's packages."""
    if "compiler" not in tracing:
        return None
    program = f"bin/{tracing['compiler'].text()}"
    packages = tracing.get("packages", "").text()
    found = [Path(path) for path in [shutil.which(tracing["compiler"].text())] if path]
    for folder in filter(None, sys.path if packages else []):
        found += sorted(Path(folder).glob(f"{packages}/{program}"), reverse=True)
    root = found[0].resolve().parents[1] if found else None
    return None if root in (Path("/usr"), Path("/usr/local")) else root


def _prepared_prefix(api: Api, kit: Path | None, libraries: list[Path]) -> Path:
    tracing, functions = tracing_of(api), traced_functions(api)
    files = {f"aspects/{name}": text for name, text in shipped_files("_trace/aspects").items()}
    files |= {f"libexec/{name}": text for name, text in shipped_files("_trace/core").items()}
    files["include/pimfast.h"] = files["aspects/include/pimfast.h"]
    generated = {
        "sdk.hpp": generating.declarations(functions, tracing),
        "library.cpp": generating.library(functions, tracing),
        "tracing.ah": generating.aspect(functions),
        "bridge.cpp": generating.bridge(functions),
        "stand_in.cpp": generating.stand_in(functions),
    }
    files |= {f"generated/{name}": text.encode() for name, text in generated.items()}
    compilers = {name: path for name in _COMPILERS if (path := shutil.which(name))}
    own_compiler = tracing["compiler"].text() if "host_code" in tracing else ""
    if own_compiler and (
        found := kit / "bin" / own_compiler if kit else shutil.which(own_compiler)
    ):
        compilers[own_compiler] = str(found)
    # The user's own files may change under the same name.
    keys = ("hooks", "null_device", "headers", "sources")
    named = [entry for key in keys for entry in _entries(tracing, key)]
    own = [source_folder(api, Path("/")) / entry.text() for entry in named]
    changed = [(path, path.stat().st_mtime_ns) for path in own if path.is_file()]
    key = (tracing.value, compilers, libraries, changed)
    return prepared_prefix(files, key, partial(_build, api, functions, compilers, libraries))


def _build(
    api: Api,
    functions: list[DescribedFunction],
    compilers: dict[str, str],
    libraries: list[Path],
    prefix: Path,
) -> None:
    tracing, folder, generated = tracing_of(api), source_folder(api, prefix), prefix / "generated"
    flags = ["-I", str(prefix / "aspects"), "-I", str(folder)]
    compile_ = [*required_compiler(), "-std=c++17", "-O2", "-w", "-fPIC", "-pthread", *flags]
    shared = [*compile_, "-shared", f"-Wl,-rpath,{prefix / 'libexec'}", "-o"]
    hooks = [f'-DPIMFAST_HOOKS="{_file(folder, tracing["hooks"])}"'] if "hooks" in tracing else []
    sources = [_file(folder, entry) for entry in tracing.get("sources", []).elements()]
    core: list[StrPath] = [prefix / "libexec/libpimfast-core.so", "-Wl,--no-as-needed", "-ldl"]
    commands = [[*shared, prefix / _PRELOAD, *hooks, generated / "library.cpp", *sources, *core]]
    if device := [_file(folder, entry) for entry in _entries(tracing, "null_device")]:
        # Its functions must not reach one another through the tracer.
        commands.append(
            [*shared, prefix / _NULL_DEVICE, "-Wl,-Bsymbolic-functions", *device, *core]
        )
    with ThreadPoolExecutor() as pool:
        list(pool.map(partial(_run, api), commands))
    for name in ("bin", "lib"):
        (prefix / name).mkdir()
    # A toolkit from Python's packages has only libNAME.so.N, which a linker does not look for.
    for library in (path for found in libraries for path in found.glob("lib*.so.*")):
        if not (link := prefix / "lib" / f"{library.name.partition('.so')[0]}.so").exists():
            link.symlink_to(library)
    linking: list[str] = []
    if tracing.get("static", False).truth():
        woven, bridge = generated / "woven.cpp", prefix / "lib/libpimfast-bridge.a"
        aspect: list[StrPath] = ["-p", generated, "-a", generated / "tracing.ah", "-o", woven]
        weave = ["ag++", "--weave_only", *aspect, generated / "bridge.cpp"]
        _run(api, [*weave, "--Xcompiler", "-std=c++14", *flags])
        _run(api, [*compile_, "-g", "-c", "-o", generated / "woven.o", woven])
        _run(api, ["ar", "rcs", bridge, generated / "woven.o"])
        wraps = ",".join(f"--wrap={function.name}" for function in functions)
        linking = [f"-Wl,{bridge},--end-group,{wraps},{prefix / _PRELOAD},-lstdc++"]
    for name, path in compilers.items():
        if name in _COMPILERS:
            group, added = "-Wl,--start-group " * bool(linking), site_options(path) + linking
            _write_wrapper(prefix / "bin" / name, path, f'{group}"$@" $marks {shlex.join(added)}')
            continue
        # The SDK's own compiler runs one of the others, whose wrapper adds what tracing needs.
        own = tracing["host_code"]
        own.allow("suffix", "options", "plain_options", "passing")
        passing, options = shlex.quote(own["passing"].text()), own["options"].text()
        _write_wrapper(prefix / "bin" / name, path, f'"$@" ${{marks:+{passing} "$marks"}}')
        _write_wrapper(prefix / f"{HOST_CODE}{own['suffix'].text()}", path, f'{options} "$@"')
        if "plain_options" in own:
            _write_wrapper(prefix / HOST_CODE, path, f'{own["plain_options"].text()} "$@"')
    stand_in = ["-std=c++17", *flags, *hooks, str(generated / "stand_in.cpp")]
    (prefix / STAND_IN_OPTIONS).write_text(shlex.join(stand_in))


def _write_wrapper(file: Path, compiler: str, arguments: str) -> None:
    """Write a script that records its command, and then runs a compiler."""
    file.write_text(f"#!/bin/sh\n{RECORD_BUILD}\nexec {shlex.quote(compiler)} {arguments}\n")
    file.chmod(0o755)


def _file(folder: Path, entry: Field) -> Path:
    if not (folder / entry.text()).is_file():
        entry.fail(f"there is no file {entry.text()!r} beside the description")
    return folder / entry.text()


def _run(api: Api, command: Sequence[StrPath]) -> None:
    result = run_tool(command, environment=os.environ | {"LC_ALL": "C"})
    output = result.stdout + result.stderr
    if not result.returncode:
        return
    mark = re.escape(generating.PLACE_MARK)
    # A mistake in a template's argument is reported in its header, after the place that uses it.
    error, places = re.search(r"error: (.*)", output), re.finditer(rf"{mark}(\S+?):\d", output)
    if error and (before := [place[1] for place in places if place.start() < error.start()]):
        replace(api.document, where=before[-1]).fail(f"its C does not compile: {error[1]}")
    raise PimfastError(f"the tracer of {api.name} failed to build\n{output[:2000]}")
