"""Reading JSON files, with errors that a user can act on."""

import json
from collections.abc import Iterable

from pimfast._errors import InputError
from pimfast._io.streams import read_chunks
from pimfast._io.types import StrPath
from pimfast._limits import MAX_MODEL_FILE_B


def read_json(path: StrPath) -> object:
    """Read UTF-8 or UTF-16, with or without a byte-order mark, plain or compressed."""
    return parse_json(read_chunks(path), path)


def parse_json(chunks: Iterable[bytes], path: StrPath) -> object:
    data = bytearray()
    for chunk in chunks:
        data += chunk
        if len(data) > MAX_MODEL_FILE_B:
            limit_MiB = MAX_MODEL_FILE_B >> 20
            raise InputError(f"{path}: larger than {limit_MiB} MiB; is it the right file?")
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
