"""Finding an SDK's description: by bundled name, in a user's file, or within a saved model."""

import os
from functools import cache
from importlib import resources

from pimfast._api.description import Api
from pimfast._api.reading import TRACING_KEYS, api_of, read_api
from pimfast._errors import InputError, suggest
from pimfast._io.checks import checked_path
from pimfast._io.document import Field
from pimfast._io.streams import as_utf8, read_chunks
from pimfast._io.types import StrPath

GENERIC = "generic"
_FILE = "description.toml"


@cache
def bundled_apis() -> tuple[str, ...]:
    folders = (
        folder for folder in (resources.files("pimfast") / "_api").iterdir() if folder.is_dir()
    )
    return tuple(sorted(f.name for f in folders if any(e.name == _FILE for e in f.iterdir())))


@cache
def bundled_api(name: str) -> Api:
    file = resources.files("pimfast") / "_api" / name / _FILE
    return read_api(file.read_text("utf-8"), f"{name}/{_FILE}")


def as_api(api: Api | StrPath) -> Api:
    """Accept a description, its path, or the name of a bundled one."""
    if isinstance(api, Api):
        return api
    if isinstance(api, str) and api in bundled_apis():
        return bundled_api(api)
    path = checked_path("api", api)
    if not os.path.exists(path):  # noqa: PTH110
        raise InputError(f"no description or bundled SDK {path!r}; {suggest(path, bundled_apis())}")
    found = read_api(b"".join(as_utf8(read_chunks(path))).decode(errors="replace"), path)
    if found.name in bundled_apis():
        found.document["name"].fail(f"{found.name} is a bundled SDK; choose another name")
    return found


def written_api(api: Api) -> object:
    """Return what a model file says of its SDK. A user's description goes along, without its C."""
    if api.name in bundled_apis():
        return api.name
    written = {key: entry.value for key, entry in api.document.entries() if key != "tracing"}
    if "functions" in written:
        written["functions"] = {
            name: {key: entry.value for key, entry in function.entries() if key not in TRACING_KEYS}
            for name, function in api.document["functions"].entries()
        }
    return written


def saved_api(field: Field) -> Api:
    if not isinstance(field.value, str):
        return api_of(field)
    if field.value not in bundled_apis():
        field.fail(f"unknown SDK {field.value!r}; {suggest(field.value, bundled_apis())}")
    return bundled_api(field.value)
