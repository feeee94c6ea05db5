"""The exceptions and the warning that pimfast raises."""

import difflib
import warnings
from collections.abc import Iterable


class PimfastError(Exception):
    """The root of every exception that pimfast raises on purpose."""


class InputError(PimfastError, ValueError):
    """The caller's mistake. The message says where, what and the remedy."""


class PimfastWarning(UserWarning):
    """Something was left out, approximated or extrapolated."""


def warn(message: str) -> None:
    warnings.warn(message, PimfastWarning, stacklevel=3)


def listed(names: Iterable[str]) -> str:
    """Join names as a sentence does: a, b and c."""
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last


def suggest(name: object, known: Iterable[str]) -> str:
    """Return the remedy for an unknown name: the nearest known one, or else all of them."""
    by_lower_case = {choice.lower(): choice for choice in sorted(known)}
    if nearest := difflib.get_close_matches(str(name).lower(), by_lower_case, n=1):
        return f"did you mean {by_lower_case[nearest[0]]!r}?"
    if not by_lower_case:
        return "there are none"
    return "choose from " + ", ".join(by_lower_case.values())
