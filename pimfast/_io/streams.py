"""Reading files, however they were compressed or encoded."""

import codecs
import itertools
import json
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import BinaryIO, NamedTuple

from pimfast._errors import InputError
from pimfast._io.checks import checked_path
from pimfast._io.types import StrPath

STANDARD_INPUT = "-"

_CHUNK_B = 2**18
_TABLE_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_NOT_TEXT = {
    rb"PK\x03\x04": "a zip archive or a spreadsheet; unpack it, or save it as CSV",
    rb"NVIDIA Tegra Profiler Report": "a report of Nsight Systems; run `nsys export --type sqlite`",
    rb"\xd0\xcf\x11\xe0": "a spreadsheet; save it as CSV",
    rb"(?s).{257}ustar[\x00 ]": "a tar archive; unpack it",
}


def display_name(path: StrPath) -> str:
    return "<stdin>" if os.fspath(path) == STANDARD_INPUT else os.fspath(path)


def read_chunks(
    path: StrPath, advance: Callable[[int], object] = lambda stored_bytes: None
) -> Iterator[bytes]:
    """Yield the unpacked bytes of a file, or of standard input for `-`. No chunk is empty."""
    name = display_name(checked_path("the file to read", path))
    start, chunks = peek(_unpacked_chunks(path, advance))
    for magic, remedy in _NOT_TEXT.items():
        if re.match(magic, start):
            raise InputError(f"{name}: is {remedy}")
    yield from filter(None, chunks)


class OpenedFile(NamedTuple):
    name: str
    # The first chunk, as UTF-8.
    start: bytes
    chunks: Iterator[bytes]


def open_file(path: StrPath, advance: Callable[[int], object] = lambda _: None) -> OpenedFile:
    """Begin to read a file, so that its start can tell what it holds."""
    start, chunks = peek(read_chunks(path, advance))
    return OpenedFile(display_name(path), b"".join(as_utf8(iter([start]))), chunks)


def peek(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """Return the first chunk, and all the chunks including it."""
    first = next(chunks, b"")
    return first, itertools.chain([first], chunks)


def lines_of(chunks: Iterator[bytes]) -> Iterator[bytes]:
    unfinished = b""
    for chunk in chunks:
        *lines, unfinished = (unfinished + chunk).split(b"\n")
        yield from lines
    yield unfinished


def decode_table(content: bytes) -> str:
    """Decode a whole file that a spreadsheet may have saved, in Unicode or Windows-1252."""
    import chardet

    found = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_TABLE_ENCODINGS)
    return content.decode(found["encoding"] or "utf-8", "replace")


def as_utf8(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Convert a stream in any form of Unicode. Statistics would be misled by binary output."""
    start, chunks = peek(chunks)
    encoding = json.detect_encoding(start)
    if encoding.startswith("utf-8"):
        return itertools.chain([next(chunks).removeprefix(codecs.BOM_UTF8)], chunks)
    return (text.encode() for text in codecs.iterdecode(chunks, encoding, "replace"))


def _unpacked_chunks(path: StrPath, advance: Callable[[int], object]) -> Iterator[bytes]:
    from xopen import xopen

    try:
        with _open_nameless(path) as stored:
            unpacked, done_B = xopen(stored, "rb", threads=0), 0
            while chunk := unpacked.read(_CHUNK_B):
                position_B = stored.tell() if stored.seekable() else done_B + len(chunk)
                advance(position_B - done_B)
                done_B = position_B
                yield chunk
    except FileNotFoundError as error:
        raise InputError(f"{path}: no such file; check the path") from error
    except MemoryError:
        raise
    except Exception as error:  # Each decompressor has an exception of its own.
        cause = (
            f"cannot read it ({error.strerror}); name a readable file"
            if isinstance(error, OSError) and error.strerror
            else f"the compressed data is damaged or cut short ({error}); "
            "copy the file again, or unpack what is left of it"
        )
        raise InputError(f"{display_name(path)}: {cause}") from error


def _open_nameless(path: StrPath) -> AbstractContextManager[BinaryIO]:
    """Open a file so that xopen goes by its content: a name may promise a compression it lacks."""
    if os.fspath(path) == STANDARD_INPUT:
        return nullcontext(sys.stdin.buffer)
    with open(path, "rb") as named:  # noqa: PTH123
        return os.fdopen(os.dup(named.fileno()), "rb")
