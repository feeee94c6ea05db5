"""The exceptions and the warning that pimfast raises."""

import difflib
import inspect
import warnings
from collections.abc import Iterable
from contextvars import ContextVar
from itertools import takewhile
from traceback import walk_stack

ON_COMMAND_LINE = ContextVar("on_command_line", default=False)


class PimfastError(Exception):
    """The root of every exception that pimfast raises on purpose."""


class InputError(PimfastError, ValueError):
    """The caller's mistake. The message says where, what and the remedy."""


class PimfastWarning(UserWarning):
    """Something was left out, approximated or extrapolated."""


def warn(message: str) -> None:
    """Warn, and point at the user's own line."""
    callers = (
        frame.f_globals.get("__name__", "") for frame, _ in walk_stack(inspect.currentframe())
    )
    n_own = sum(1 for _ in takewhile(lambda name: name.startswith("pimfast."), callers))
    warnings.warn(str(message), PimfastWarning, stacklevel=n_own + 1)


def option(argument: str, flag: str = "") -> str:
    """Name a setting as this caller writes it: as an argument in Python, or as a command's flag."""
    if not ON_COMMAND_LINE.get():
        return f"`{argument}`"
    return flag or f"--{argument.replace('_', '-')}"


def listed(names: Iterable[str]) -> str:
    """Join names as a sentence does: a, b and c."""
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def counted(count: object, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def nearest(name: object, known: Iterable[str]) -> str | None:
    """Return the known name that this one may be a misspelling of."""
    by_lower_case = {choice.lower(): choice for choice in sorted(known)}
    close = difflib.get_close_matches(str(name).lower(), by_lower_case, n=1)
    return by_lower_case[close[0]] if close else None


def suggest(name: object, known: Iterable[str]) -> str:
    """Return the remedy for an unknown name: the nearest known one, or else all of them."""
    choices = sorted(map(str, set(known)))
    if (meant := nearest(name, choices)) is not None:
        return f"did you mean {meant!r}?"
    return f"choose from {', '.join(choices)}" if choices else "there are none"
