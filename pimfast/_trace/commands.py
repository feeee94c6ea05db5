"""Commands that run without a shell, and the parameter values that they mention."""

import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from pimfast._errors import InputError, option, suggest
from pimfast._io.checks import checked_list, checked_path, checked_text, is_number
from pimfast._io.types import StrPath

Command = str | Sequence[StrPath | int | float]

_PLACEHOLDER = re.compile(r"\{\{(\w+)\}\}|(?<!\$)\{([A-Za-z_]\w*)\}")
_SHELL = re.compile(r"r?(?:a|ba|c|da|fi|k|mk|tc|ya|z)?sh[\d.]*")
# Programs that hand their arguments to a shell, and options after which others take a script.
_SHELL_USERS = re.compile(r"g?make|cmake|ssh|su|runuser|sudo|watch|parallel|hyperfine")
_SCRIPT_OPTION = re.compile(r"-\w*[ceS]|--(?:command|eval|wrap|split-string)")
# What no shell reads as code. A space only parts words, which flags for a compiler need.
_PLAIN_TEXT = re.compile(r"[\w@%+=:,./ -]*")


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
    return [as_words(option("build"), command) for command in commands]


def fill_in(
    command: Sequence[str], values: Mapping[str, object], *, is_build: bool = False
) -> list[str]:
    """Replace each `{name}` within its word. `{{name}}` gives the braces themselves.

    A value that a shell would read as code is refused wherever one may get to read it. A build
    always ends in a shell, since make runs its recipes in one.
    """
    if unknown := sorted(mentioned(command) - set(values)):
        raise InputError(
            f"the command mentions {{{unknown[0]}}}, but {option('parameters', '-p')} does not "
            f"give it ({suggest(unknown[0], values)}); write {{{{{unknown[0]}}}}} for plain braces"
        )

    def replacement(found: re.Match[str]) -> str:
        return f"{{{found[1]}}}" if found[1] else str(values[found[2]])

    filled = [_PLACEHOLDER.sub(replacement, word) for word in command]
    programs = [Path(word).name for word in filled]
    for position, word in enumerate(command):
        is_script = bool(mentioned([word])) and _is_script(word, filled[:position])
        reaches_shell = is_build or any(map(_SHELL_USERS.fullmatch, programs[:position]))
        if not (is_script or reaches_shell):
            continue
        for name in sorted(mentioned([word])):
            if not _PLAIN_TEXT.fullmatch(text := str(values[name])) or (is_script and " " in text):
                remedy = (
                    "use letters, digits, spaces and @%+=:,./-_ only"
                    if reaches_shell
                    else f"""pass it as an argument, as in sh -c 'program "$1"' sh {{{name}}}"""
                )
                raise InputError(f"{name}={text} would be read as shell text; {remedy}")
    return filled


def _is_script(word: str, before: Sequence[str]) -> bool:
    """Tell whether a word is the text of a script, from the words before it."""
    if " " in word and _SCRIPT_OPTION.fullmatch(word.partition("=")[0]):
        return True
    # A shell's script is its first operand, whatever the order of its options.
    for position in (n for n, earlier in enumerate(before) if _is_shell(earlier)):
        rest = " ".join(shlex.quote(earlier) for earlier in before[position + 1 :])
        options = r"(?:(?:[-+]\w*[oO]|--rcfile|--init-file) \S+ ?|[-+]\S* ?)*"
        if re.fullmatch(options, rest) and re.search(r"(?:^| )(?:[-+]\w*c|--command)", rest):
            return True
    return " " in word and any(map(_SCRIPT_OPTION.fullmatch, before[-1:]))


def _is_shell(word: str) -> bool:
    names = (word, os.path.realpath(shutil.which(word) or word))
    return any(_SHELL.fullmatch(Path(name).name) for name in names)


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
