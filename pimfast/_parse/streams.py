"""Files as chunks of UTF-8, however they were compressed or encoded."""

import bz2
import codecs
import gzip
import io
import itertools
import lzma
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, BinaryIO

from pimfast._errors import InputError
from pimfast._files import StrPath

STANDARD_INPUT = "-"
_CHUNK_B = 2**18
_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"\xfd7zXZ\x00": lzma.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.open,
}
_OTHER_FORMATS = {
    rb"PK\x03\x04": "a zip archive or a spreadsheet; unpack it, or save it as CSV",
    rb"\xd0\xcf\x11\xe0": "a spreadsheet; save it as CSV",
    rb"\x28\xb5\x2f\xfd": "compressed with zstd; unpack it, or use gzip, xz or bzip2",
    rb"(?s).{257}ustar[\x00 ]": "a tar archive; unpack it",
}
# UTF-32 comes first, since its little-endian mark begins with that of UTF-16.
_WIDE_ENCODINGS = {
    rb"\xff\xfe\x00\x00|\x00\x00\xfe\xff": "utf-32",
    rb"\xff\xfe|\xfe\xff": "utf-16",
    rb"([^\x00]\x00){4}": "utf-16-le",
    rb"(\x00[^\x00]){4}": "utf-16-be",
}


def display_name(path: StrPath) -> str:
    return "<stdin>" if os.fspath(path) == STANDARD_INPUT else os.fspath(path)


def read_chunks(
    path: StrPath, advance: Callable[[int], object] = lambda stored_bytes: None
) -> Iterator[bytes]:
    """Yield the text of a file, or of standard input for `-`. No chunk is empty."""
    try:
        with _open(path) as file:
            chunks = _decompress(iter(lambda: _read_counted(file, advance), b""))
            yield from filter(None, _to_line_feeds(_to_utf8(chunks, display_name(path))))
    except FileNotFoundError as error:
        raise InputError(f"{path}: no such file; check the path") from error
    except (EOFError, OSError, lzma.LZMAError, zlib.error) as error:
        cause = (
            f"cannot read it ({error.strerror}); name a readable file"
            if isinstance(error, OSError) and error.strerror
            else f"the compressed data is damaged or cut short ({error}); "
            "copy the file again, or unpack what is left of it"
        )
        raise InputError(f"{display_name(path)}: {cause}") from error


def peek(chunks: Iterator[bytes]) -> tuple[bytes, Iterator[bytes]]:
    """Return the first chunk, and all the chunks including it."""
    first = next(chunks, b"")
    return first, itertools.chain([first], chunks)


def _open(path: StrPath) -> AbstractContextManager[BinaryIO]:
    if os.fspath(path) == STANDARD_INPUT:
        return nullcontext(sys.stdin.buffer)
    return Path(path).open("rb")


def _read_counted(file: BinaryIO, advance: Callable[[int], object]) -> bytes:
    chunk = file.read(_CHUNK_B)
    advance(len(chunk))
    return chunk


class _ChunkFile(io.RawIOBase):
    """Presents chunks as a file, since a pipe cannot be rewound after a look at its start."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._rest = memoryview(b"")

    def read(self, size: int = -1, /) -> bytes:
        parts = []
        while size and (rest := self._rest or memoryview(next(self._chunks, b""))):
            parts.append(rest if size < 0 else rest[:size])
            self._rest = rest[len(parts[-1]) :]
            size -= len(parts[-1])
        return b"".join(parts)


def _decompress(chunks: Iterator[bytes]) -> Iterator[bytes]:
    start, chunks = peek(chunks)
    opener = next((o for magic, o in _DECOMPRESSORS.items() if re.match(magic, start)), None)
    if opener is None:
        yield from chunks
        return
    with opener(_ChunkFile(chunks)) as file:
        yield from iter(lambda: file.read(_CHUNK_B), b"")


def _to_utf8(chunks: Iterator[bytes], name: str) -> Iterator[bytes]:
    start, chunks = peek(chunks)
    for magic, remedy in _OTHER_FORMATS.items():
        if re.match(magic, start):
            raise InputError(f"{name}: is {remedy}")
    for magic, encoding in _WIDE_ENCODINGS.items():
        if re.match(magic, start):
            return (text.encode() for text in codecs.iterdecode(chunks, encoding, "replace"))
    return itertools.chain([next(chunks).removeprefix(codecs.BOM_UTF8)], chunks)


def _to_line_feeds(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Convert a file whose lines end in carriage returns alone, so that they are counted."""
    start, chunks = peek(chunks)
    if b"\r" in start and b"\n" not in start:
        return (chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n") for chunk in chunks)
    return chunks
