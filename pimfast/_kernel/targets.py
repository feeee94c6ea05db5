"""What the JSON files of all targets share. Each kind of target reads the rest itself."""

import os
from pathlib import Path
from typing import Protocol

from pimfast._errors import InputError, suggest
from pimfast._io.checks import checked_path
from pimfast._io.document import Field
from pimfast._io.json_files import read_json
from pimfast._io.types import StrPath

MAX_CYCLES = 100_000

_BUNDLED = Path(__file__).with_name("targets")
COMMON_KEYS = (
    "format_version",
    "kind",
    "description",
    "frequency_MHz",
    "measured_ratio",
    "operations",
)
_FORMAT_VERSION = 1
MAX_ENTRIES = 4096


class Target(Protocol):
    """What every kind of target says of itself."""

    @property
    def name(self) -> str: ...

    @property
    def measured_ratio(self) -> tuple[float, float]: ...


def bundled_targets() -> list[str]:
    return sorted(path.stem for path in _BUNDLED.glob("*.json"))


def target_document(target: StrPath) -> tuple[str, Field]:
    """Return the name and the content of a bundled target, or of a file."""
    written = checked_path("target", target)
    path = _BUNDLED / f"{written}.json" if written in bundled_targets() else Path(written)
    if not os.path.exists(path):  # noqa: PTH110
        raise InputError(
            f"{written!r} is neither a bundled target nor a file; "
            + suggest(written, bundled_targets())
        )
    document = Field(read_json(path), str(path))
    if document["format_version"].number() != _FORMAT_VERSION:
        raise InputError(f"{path}: the format is newer than this pimfast reads; upgrade pimfast")
    return path.stem, document


def measured_ratio(document: Field) -> tuple[float, float]:
    field = document.get("measured_ratio", [1, 1])
    bounds = [bound.number(0) for bound in field.elements()]
    if len(bounds) != 2 or not 0 < bounds[0] <= bounds[1]:
        field.fail("expected two positive numbers, the lower first")
    return bounds[0], bounds[1]


def whole_number_in(field: Field, least: int, most: int) -> int:
    number = field.number()
    if not (number.is_integer() and least <= number <= most):
        field.fail(f"expected a whole number from {least} to {most}, got {field.value}")
    return int(number)
