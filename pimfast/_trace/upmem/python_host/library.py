"""Calling the host library. Traced calls go through the bridge, with Python's file and line."""

from __future__ import annotations

import ctypes
import os
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from ctypes import POINTER, Structure, byref, c_bool, c_char_p, c_int, c_uint32, c_void_p
from functools import lru_cache
from pathlib import Path
from traceback import walk_stack
from typing import Any

_MAX_FRAMES = 12
_PACKAGE = Path(__file__).parent
_library = ctypes.CDLL(str(_PACKAGE.parents[1] / "libexec/libpimfast-bridge.so"))
_library.dpu_error_to_string.restype = c_char_p
_library.fopen.restype = c_void_p


class DpuError(Exception):
    """A call of the SDK has failed, or cannot be made."""


class Set(Structure):
    """`dpu_set_t`. The last two fields hold a DPU, or a number of ranks and their list."""

    _fields_ = (("kind", c_int), ("first", c_void_p), ("second", c_void_p))


class Symbol(Structure):
    _fields_ = (("address", c_uint32), ("size", c_uint32))


_PROGRESS = (("count", c_uint32), ("next_index", c_uint32), ("has_next", c_bool), ("next", Set))


class _RankIterator(Structure):
    _fields_ = (("set", POINTER(Set)), *_PROGRESS)


class _DpuIterator(Structure):
    _fields_ = (("ranks", _RankIterator), *_PROGRESS)


_library.dpu_set_rank_iterator_from.restype = _RankIterator
_library.dpu_set_dpu_iterator_from.restype = _DpuIterator
Callback = ctypes.CFUNCTYPE(c_int, Set, c_uint32, c_void_p)


def members(whole: Set, kind: str) -> Iterator[Set]:
    """Yield each "rank" or each "dpu" of a set."""
    iterator = getattr(_library, f"dpu_set_{kind}_iterator_from")(byref(whole))
    while iterator.has_next:
        yield Set.from_buffer_copy(iterator.next)
        getattr(_library, f"dpu_set_{kind}_iterator_next")(byref(iterator))


def call(function: str, *arguments: Any) -> None:
    """Make a traced call, on behalf of the application's innermost line and its callers."""
    places = [(frame.f_code.co_filename, line) for frame, line in walk_stack(sys._getframe(1))]
    own = [place for place in places if _is_application(place[0])] or places[-1:]
    # The recorder adds the last line's number itself.
    *inner, (file, line) = own[:_MAX_FRAMES]
    site = _kept("".join(f"{name}:{number}<" for name, number in inner) + file)
    _check(getattr(_library, f"pimfast_{function}")(site, line, *arguments))


@lru_cache(maxsize=None)
def _is_application(path: str) -> bool:
    is_python = path.startswith((sysconfig.get_path("stdlib"), "<frozen"))
    return Path(path).parent != _PACKAGE and (not is_python or "site-packages" in path)


@lru_cache(maxsize=None)
def _kept(site: str) -> bytes:
    """Encode a site, and keep its text alive for asynchronous calls."""
    return os.fsencode(site)


def find_symbol(program: c_void_p, name: str) -> Symbol | None:
    symbol = Symbol()
    return None if _library.dpu_get_symbol(program, name.encode(), byref(symbol)) else symbol


def read_log(dpu: Set) -> str:
    with tempfile.NamedTemporaryFile("r", errors="replace") as file:
        stream = c_void_p(_library.fopen(os.fsencode(file.name), b"w"))
        error = _library.dpu_log_read(dpu, stream)
        _library.fclose(stream)
        _check(error)
        return file.read()


def _check(error: int) -> None:
    if error:
        raise DpuError(_library.dpu_error_to_string(error).decode())
