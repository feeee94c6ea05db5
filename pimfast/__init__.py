"""Predict the SDK calls, cost and placement of UPMEM applications without the hardware."""

import importlib as _importlib
import typing as _typing

import lazy_loader as _lazy_loader

# __init__.pyi lists the public names. Each loads on first use, so that predicting never pays for
# the imports of learning.
_load, _, __all__ = _lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> _typing.Any:
    if name == "__version__":
        return _importlib.import_module("importlib.metadata").version("pimfast")
    globals()[name] = _load(name)
    return globals()[name]


def __dir__() -> list[str]:
    return list(__all__)
