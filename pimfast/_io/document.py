"""Typed access to parsed JSON, with errors that say where in the file the fault lies."""

import sys
from dataclasses import dataclass
from typing import NoReturn

from pimfast._errors import InputError, suggest


@dataclass(frozen=True)
class Field:
    value: object
    file: str
    where: str = ""
    remedy: str = "the file is damaged or was edited; mend it, or make it again"

    def fail(self, what: str) -> NoReturn:
        where = self.where.lstrip(".") or "top level"
        raise InputError(f"{self.file}: {where}: {what} ({self.remedy})")

    def __contains__(self, key: str) -> bool:
        return isinstance(self.value, dict) and key in self.value

    def __getitem__(self, key: str) -> "Field":
        if key not in self._object():
            self.fail(f"the key {key!r} is missing")
        return self.get(key, None)

    def get(self, key: str, default: object) -> "Field":
        return Field(
            self._object().get(key, default), self.file, f"{self.where}.{key}", self.remedy
        )

    def allow(self, *keys: str) -> None:
        """Refuse other keys: a misspelt one would silently drop part of the model."""
        for key in self._object():
            if key not in keys:
                self.fail(f"unknown key {key!r}; {suggest(key, keys)}")

    def entries(self) -> list[tuple[str, "Field"]]:
        return [(key, self[key]) for key in self._object()]

    def elements(self) -> list["Field"]:
        if not isinstance(self.value, list):
            self._expected("a list")
        return [
            Field(value, self.file, f"{self.where}[{n}]", self.remedy)
            for n, value in enumerate(self.value)
        ]

    def text(self) -> str:
        if not isinstance(self.value, str):
            self._expected("text")
        return self.value

    def truth(self) -> bool:
        if not isinstance(self.value, bool):
            self._expected("true or false")
        return self.value

    def number(self, least: float = -sys.float_info.max) -> float:
        if isinstance(self.value, bool) or not isinstance(self.value, int | float):
            self._expected("a number")
        if not least <= self.value <= sys.float_info.max:
            self._expected("a finite number" if least < 0 else f"a number of at least {least}")
        return float(self.value)

    def _object(self) -> dict[str, object]:
        if not isinstance(self.value, dict):
            self._expected("an object")
        return self.value

    def _expected(self, kind: str) -> NoReturn:
        found = type(self.value).__name__ if isinstance(self.value, list | dict) else self.value
        self.fail(f"expected {kind}, got {found!r:.40}")
