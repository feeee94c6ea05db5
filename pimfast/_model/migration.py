"""Bringing the JSON of an earlier format to the present one."""

import json
import re
from typing import Any
from urllib.parse import unquote

_QUOTED_WORD = re.compile(r'"(?:[^"\\]|\\.)*"')
# The keys of prose and of sites, which are kept as they are.
_VERBATIM = ("api", "name", "description", "notes", "source", "site")
# The keys of objects whose own keys are the user's names, and so may be any of those.
_NAMED = ("parameters", "domain", "arguments", "next_state", "cpu_times")


def from_version_2(document: dict[str, Any]) -> dict[str, Any]:
    """Make records of a model's notes, and decode its words, which were spelt as in a log."""
    decoded: dict[str, Any] = _decoded(document, "")
    if isinstance(notes := document.get("notes"), list):
        decoded["notes"] = [{"text": text} for text in notes]
    return decoded


def _decoded(value: Any, key: str) -> Any:
    if isinstance(value, dict) and key in ("regions", "children"):
        return {unquote(name): _decoded(item, "") for name, item in value.items()}
    if isinstance(value, dict):
        is_prose = {name: name in _VERBATIM and key not in _NAMED for name in value}
        return {n: item if is_prose[n] else _decoded(item, n) for n, item in value.items()}
    if isinstance(value, list):
        items = [_decoded(item, key) for item in value]
        is_recoded = key == "categories" and items != value
        return sorted(items, key=str) if is_recoded else items
    if not isinstance(value, str) or "%" not in value:
        return value
    if key in ("categories", "kernel"):
        return unquote(value)
    return _QUOTED_WORD.sub(lambda word: re.sub(r"(%\w\w)+", _in_quotes, word[0]), value)


def _in_quotes(encoded: re.Match[str]) -> str:
    return json.dumps(unquote(encoded[0]), ensure_ascii=False)[1:-1]
