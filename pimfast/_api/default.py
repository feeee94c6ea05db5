"""The SDK of every log, model and platform that names none."""

from pimfast._api.upmem.machine import UPMEM
from pimfast._api.upmem.profiles import profiled_calls

__all__ = ["DEFAULT_API", "profiled_calls"]

DEFAULT_API = UPMEM
