"""Imports of optional libraries."""

import importlib
from typing import Any

from pimfast._errors import PimfastError


def require(module: str, extra: str) -> Any:
    """Import an optional module, or say which extra provides it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        # Naming the package serves those too who installed a wheel, and so have no source folder.
        package = module.partition(".")[0]
        raise PimfastError(
            f"this needs {package}, which cannot be imported ({error}); run "
            f"`pip install {package}`, or install pimfast with its extra, as pimfast[{extra}]"
        ) from error
