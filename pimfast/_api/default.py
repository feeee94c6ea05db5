"""The SDK of a log, model or platform that names none."""

from pimfast._api.upmem.machine import UPMEM

DEFAULT_API = UPMEM
