"""Writing the lines of a trace."""

import re
import zlib
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, unquote

import numpy as np
from numpy.typing import NDArray

from pimfast._io.escaping import printable
from pimfast._io.types import Floats, NamedArrays
from pimfast._io.units import plain_cells

_LONGEST_KERNEL = 80


def as_word(text: object) -> str:
    """Write %XX for the characters that structure a trace line, as the recorder does."""
    return _escaped(str(text), r"[\s\x00-\x1f\x7f-\x9f|@%=\[]")


def call_field(name: str, kernel: str, site: str) -> str:
    """Write `CALL.KERNEL @ SITE`. A site is kept as its log spelt it."""
    label = f"{name}.{as_word(kernel)}" if kernel else name
    return _escaped(printable(f"{label} @ {site}" if site else label), r"\|")


def short_kernel(name: str) -> str:
    """Shorten a name of hundreds of characters, as templates make them. A digest keeps it apart."""
    if len(name) <= _LONGEST_KERNEL:
        return name
    library, digest = re.match(r"\w+::|", name), zlib.crc32(name.encode(errors="replace"))
    assert library
    plain = library[0] + re.sub(r"(?:\w+|\(anonymous namespace\))::", "", name)
    return f"{plain[: _LONGEST_KERNEL - 24]}~{digest:08x}"


def pairs_field(values: Mapping[str, object]) -> str:
    """Write `KEY=VALUE` pairs as a log has them."""
    return " ".join(f"{as_word(key)}={as_word(value)}" for key, value in values.items())


def is_uniform(column: NDArray[Any]) -> bool:
    return not any(column.strides) or bool((column == column.flat[0]).all())


def lines_of_pairs(
    start: str, columns: NamedArrays, n_rows: int, end: str = "", last: Floats | None = None
) -> NDArray[np.object_]:
    """Write `start` and the pairs of each row. `end` is a format for the row's value in `last`."""
    fields, cells = [], []
    for key, column in columns.items():
        if is_uniform(column):
            fields.append(pairs_field({key: plain_cells(column.flat[:1])[0]}).replace("%", "%%"))
            continue
        fields.append(f"{as_word(key).replace('%', '%%')}=%s")
        own = plain_cells(column)
        if column.dtype.kind == "U":
            own = list(map({word: as_word(word) for word in set(own)}.get, own))
        cells.append(own)
    if last is not None and is_uniform(last):
        end = (end % last[0]).replace("%", "%%")
    elif last is not None:
        cells.append(last.tolist())
    template = f"{start.replace('%', '%%')}{' '.join(fields)}{end}"
    rows = zip(*cells, strict=True) if cells else [()] * n_rows
    return np.fromiter(map(template.__mod__, rows), object, n_rows)


def marker_line(mark: str, name: str, values: Mapping[str, object]) -> str:
    return f"{mark} {as_word(name)} | {pairs_field(values)}".rstrip()


def _escaped(text: str, characters: str) -> str:
    return re.sub(characters, lambda found: quote(found[0]), text)


def pairs_in(text: str) -> dict[str, str]:
    return {key: unquote(word) for key, word in re.findall(r"(\S+)=(\S*)", text)}
