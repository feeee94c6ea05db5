"""Reading JSON files, with errors that a user can act on."""

import bz2
import gzip
import json
import lzma
import zlib
from pathlib import Path
from typing import Any

from pimfast._errors import InputError
from pimfast._files import StrPath
from pimfast._model.limits import MAX_MODEL_FILE_B

_OPENERS: dict[str, Any] = {".xz": lzma.open, ".gz": gzip.open, ".bz2": bz2.open}


def read_json(path: StrPath) -> object:
    """Read UTF-8 or UTF-16, with or without a byte-order mark, plain or compressed."""
    try:
        with _OPENERS.get(Path(path).suffix, open)(path, "rb") as file:
            data = file.read(MAX_MODEL_FILE_B + 1)
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path}: cannot read it ({cause}); check the path") from None
    if len(data) > MAX_MODEL_FILE_B:
        raise InputError(f"{path}: larger than {MAX_MODEL_FILE_B >> 20} MiB; is it the right file?")
    try:
        return json.loads(data, object_pairs_hook=_without_duplicates)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}:{error.lineno}:{error.colno}: not valid JSON ({error.msg}); "
            "is it the right file, and was it cut short or edited?"
        ) from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON ({error}); is it the right file?") from None


def _without_duplicates(pairs: list[tuple[str, object]]) -> dict[str, object]:
    fields: dict[str, object] = {}
    for key, value in pairs:
        if key in fields:
            raise ValueError(f"the key {key!r} stands twice in one object")
        fields[key] = value
    return fields
