"""Opening behaviour models and platforms, from files or by bundled name."""

import json
import os
from dataclasses import replace
from functools import cache
from importlib import resources
from pathlib import Path
from typing import Any, cast

from pimfast._api.default import DEFAULT_API
from pimfast._api.description import Api
from pimfast._api.loading import saved_api
from pimfast._errors import InputError, option, suggest
from pimfast._io.document import Field
from pimfast._io.files import input_files
from pimfast._io.json_files import read_json
from pimfast._io.types import StrPath
from pimfast._model.behaviour import BehaviourModel
from pimfast._model.migration import from_version_2
from pimfast._model.platform import Platform
from pimfast._model.reading import read_behaviour, read_platform
from pimfast._model.saving import FORMAT_VERSION


def load(path: StrPath) -> BehaviourModel | Platform:
    """Open a behaviour model or a platform. Files hold data only: loading one never runs code.

    Args:
        path: A saved model or platform, which may be compressed; a model that dfatool exported;
            or the name of a bundled platform, such as "default".

    Returns:
        A `BehaviourModel` or a `Platform`, whichever the file holds.

    Examples:
        >>> pimfast.load("default").name
        'default'
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"expected the path of a model file, got {type(path).__name__}")
    if isinstance(path, str) and path in bundled_platforms() and not Path(path).is_file():
        return bundled_platform(path)
    files = input_files(path)
    return replace(_read(path), inputs=files, own_file=files[0] if files else None)


def _read(path: StrPath) -> BehaviourModel | Platform:
    document = Field(read_json(path), str(path))
    if "format_version" not in document:
        if "name" in document and "parameters" in document:
            from pimfast._model.dfatool import read_dfatool

            return read_dfatool(DEFAULT_API, document)
        raise InputError(
            f"{path}: not a model; make one with `pimfast learn` or `pimfast calibrate`"
        )
    version = document["format_version"].number(least=1)
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path}: format_version {version:g} is newer than this pimfast reads "
            f"({FORMAT_VERSION}); upgrade pimfast"
        )
    if version <= 2:
        try:
            document = replace(document, value=from_version_2(cast(Any, document.value)))
        except RecursionError:
            document.fail("it is nested too deeply")
    kind = document["kind"].text()
    if kind not in ("behaviour", "platform"):
        document["kind"].fail(f"expected 'behaviour' or 'platform', got {kind!r}")
    api = saved_api(document["api"]) if "api" in document else DEFAULT_API
    return read_behaviour(api, document) if kind == "behaviour" else read_platform(api, document)


def bundled_platforms(api: str | None = None) -> list[str]:
    """Return the names of all bundled platforms, or of those for one SDK."""
    folder = resources.files("pimfast") / "_platforms"
    return sorted(
        file.name.removesuffix(".json")
        for file in folder.iterdir()
        if file.name.endswith(".json")
        and (not api or json.loads(file.read_bytes()).get("api", DEFAULT_API.name) == api)
    )


@cache
def bundled_platform(name: str) -> Platform:
    with resources.as_file(resources.files("pimfast") / "_platforms" / f"{name}.json") as file:
        return replace(as_platform(file), inputs=(), own_file=None)


def as_behaviour(app: BehaviourModel | StrPath) -> BehaviourModel:
    """Accept a behaviour model or the path of one."""
    model = app if isinstance(app, BehaviourModel | Platform) else load(app)
    if not isinstance(model, BehaviourModel):
        raise InputError(f"{app}: this is a platform; give a model from `pimfast learn`")
    return model


def as_platform(platform: Platform | StrPath | None, api: Api | None = None) -> Platform:
    """Accept a platform, its path, the name of a bundled one, or None for the SDK's default."""
    if platform is None:
        api = api or DEFAULT_API
        if not api.default_platform:
            raise InputError(
                f"no platform is bundled for the SDK {api.name}; make one with "
                f"`pimfast calibrate`, and give it as {option('platform')}"
            )
        platform = api.default_platform
    if isinstance(platform, str) and not Path(platform).suffix and not Path(platform).exists():
        names = bundled_platforms()
        if platform not in names:
            raise InputError(
                f"no file or bundled platform {platform!r}; {suggest(platform, names)}"
            )
    model = platform if isinstance(platform, BehaviourModel | Platform) else load(platform)
    if not isinstance(model, Platform):
        raise InputError(
            f"{platform}: this is a behaviour model; give one from `pimfast calibrate`"
        )
    if api and model.api.name != api.name:
        raise InputError(
            f"platform {model.name} is for the SDK {model.api.name}, and these calls are "
            f"{api.name}'s; give a platform that was calibrated on that SDK"
        )
    return model
