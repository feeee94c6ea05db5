"""Commands that run without a shell, and the parameter values that they mention."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from pimfast._errors import InputError, suggest
from pimfast._io.checks import checked_list, checked_path, checked_text, is_number
from pimfast._io.types import StrPath

Command = str | Sequence[StrPath | int | float]

_PLACEHOLDER = re.compile(r"\{\{(\w+)\}\}|(?<!\$)\{([A-Za-z_]\w*)\}")
_SHELLS = {"sh", "bash", "dash", "ksh", "zsh"}


def mentioned(command: Sequence[str]) -> set[str]:
    return {found[2] for word in command for found in _PLACEHOLDER.finditer(word) if found[2]}


def split_words(name: str, given: Command) -> list[str]:
    """Accept a list of words, or a line that is split as a shell would split it."""
    if not isinstance(given, str):
        words = checked_list(name, given)
        return [str(w) if is_number(w) else checked_path(f"a word of {name}", w) for w in words]
    try:
        return shlex.split(checked_text(name, given))
    except ValueError as error:
        raise InputError(f"{name} {given!r}: {str(error).lower()}; check its quotes") from None


def as_words(name: str, command: Command) -> list[str]:
    words = split_words(name, command)
    if isinstance(command, str) and (not words or {"&&", "||", ";", "|", ">"}.intersection(words)):
        raise InputError(f"{name} {command!r} is not one command; give {name} once for each")
    if not words:
        raise InputError(
            "no command is given; name a program (on the command line: last, after --)"
        )
    return words


def working_folder(folder: StrPath | None) -> Path:
    path = Path.cwd() if folder is None else Path(checked_path("folder", folder))
    if not os.path.isdir(path):  # noqa: PTH112
        raise InputError(f"{folder}: no such folder; name the one in which the commands run")
    return path.absolute()


def as_builds(build: str | Sequence[Command]) -> list[list[str]]:
    """Accept one line, or several commands."""
    commands = [build] if isinstance(build, str) else checked_list("build", build)
    return [as_words("--build", command) for command in commands]


def fill_in(command: Sequence[str], values: Mapping[str, object]) -> list[str]:
    """Replace each `{name}` within its word. `{{name}}` gives the braces themselves."""
    if unknown := sorted(mentioned(command) - set(values)):
        raise InputError(
            f"the command mentions {{{unknown[0]}}}, but no -p gives it "
            f"({suggest(unknown[0], values)}); write {{{{{unknown[0]}}}}} for plain braces"
        )
    for name in mentioned(_shell_scripts(command)):
        if shlex.quote(text := str(values[name])) != text:
            raise InputError(
                f"{name}={text} would be read as shell text; pass it as an argument, "
                f"""as in sh -c 'program "$1"' sh {{{name}}}"""
            )

    def replacement(found: re.Match[str]) -> str:
        return f"{{{found[1]}}}" if found[1] else str(values[found[2]])

    return [_PLACEHOLDER.sub(replacement, word) for word in command]


def _shell_scripts(command: Sequence[str]) -> list[str]:
    return [
        script
        for index, script in enumerate(command[1:], start=1)
        if re.fullmatch(r"-\w*c", command[index - 1])
        and _SHELLS.intersection(Path(word).name for word in command[:index])
    ]


def recorder_variables(environment: Mapping[str, str], file: Path) -> dict[str, str]:
    """Return what a run needs beside the toolchain's environment, to record its calls in `file`."""
    # A woven program gets the library too: it catches calls through function pointers.
    library = Path(environment["PIMFAST_TOOLCHAIN"], "libexec/libpimfast-preload.so")
    return {
        "PIMFAST_TRACE": str(file),
        "PIMFAST_ORIGINS": "1",
        "LD_PRELOAD": put_first([library], environment.get("LD_PRELOAD")),
        "ASAN_OPTIONS": f"verify_asan_link_order=0:{environment.get('ASAN_OPTIONS', '')}",
    }


def put_first(paths: list[Path], search_path: str | None) -> str:
    return os.pathsep.join([*map(str, paths), *filter(None, [search_path])])
