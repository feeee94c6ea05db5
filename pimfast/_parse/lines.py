"""Writing the lines of a trace."""

import re
from collections.abc import Mapping
from urllib.parse import quote, unquote

from pimfast._io.escaping import printable


def as_word(text: object) -> str:
    """Write %XX for the characters that structure a trace line, as the recorder does."""
    return _escaped(str(text), r"[\s\x00-\x1f\x7f-\x9f|@%=\[]")


def call_field(name: str, kernel: str, site: str) -> str:
    """Write `CALL.KERNEL @ SITE`. A site is kept as its log spelt it."""
    label = f"{name}.{as_word(kernel)}" if kernel else name
    return _escaped(printable(f"{label} @ {site}" if site else label), r"\|")


def pairs_field(values: Mapping[str, object]) -> str:
    """Write `KEY=VALUE` pairs as a log has them."""
    return " ".join(f"{as_word(key)}={as_word(value)}" for key, value in values.items())


def marker_line(mark: str, name: str, values: Mapping[str, object]) -> str:
    return f"{mark} {as_word(name)} | {pairs_field(values)}".rstrip()


def _escaped(text: str, characters: str) -> str:
    return re.sub(characters, lambda found: quote(found[0]), text)


def pairs_in(text: str) -> dict[str, str]:
    return {key: unquote(word) for key, word in re.findall(r"(\S+)=(\S*)", text)}
