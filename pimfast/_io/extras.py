"""Imports of optional libraries."""

import importlib
from typing import Any

from pimfast._errors import PimfastError


def require(module: str, extra: str) -> Any:
    """Import an optional module, or say which extra provides it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise PimfastError(
            f"this needs {module.partition('.')[0]}, which cannot be imported ({error}); install "
            f"the extra pimfast[{extra}]: run `pip install '.[{extra}]'` in pimfast's source folder"
        ) from error
