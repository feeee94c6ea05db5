"""Writing the lines of a trace."""

import re
from collections.abc import Mapping
from urllib.parse import quote

from pimfast._io.escaping import printable


def as_word(text: object) -> str:
    """Write %XX for the characters that structure a trace line, as the recorder does."""
    return _escaped(str(text), r"[\s\x00-\x1f|@%=\[]")


def as_logged(text: str) -> str:
    """Write a name that was read from a log, and so has its %XX already."""
    return _escaped(printable(text), r"\|")


def pairs_field(values: Mapping[str, object]) -> str:
    """Write `KEY=VALUE` pairs whose words are as in a log."""
    pairs = (as_logged(f"{key}={value}") for key, value in values.items())
    return " ".join(_escaped(pair, r"\s") for pair in pairs)


def marker_line(mark: str, name: str, values: Mapping[str, object]) -> str:
    return f"{mark} {as_logged(name)} | {pairs_field(values)}".rstrip()


def _escaped(text: str, characters: str) -> str:
    return re.sub(characters, lambda found: quote(found[0]), text)
