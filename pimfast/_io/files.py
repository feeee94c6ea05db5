"""Writing files so that no input is lost, and a failure leaves the old file whole."""

import itertools
import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, cast

from pimfast._errors import InputError, PimfastError
from pimfast._io.checks import checked_path
from pimfast._io.signals import cleanup_before_termination
from pimfast._io.streams import STANDARD_INPUT
from pimfast._io.types import StrPath


@contextmanager
def atomic_path(path: StrPath, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block ends normally."""
    check_output(path, inputs)
    if os.path.exists(path) and not Path(path).is_file():  # noqa: PTH110
        yield Path(path)  # A device or pipe must be written to, never replaced.
        return
    target = Path(path).resolve()
    # It ends as the target does, so that writers choose the same compression.
    temporary = target.with_name(f".{uuid.uuid4().hex[:12]}.partial{Path(path).suffix[:8]}")
    with cleanup_before_termination():
        try:
            temporary.touch(exist_ok=False)
            yield temporary
            with temporary.open("rb") as file:
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, temporary)
            temporary.replace(target)
        except OSError as error:
            raise PimfastError(
                f"{path}: writing failed ({error.strerror or error}); any older file is unchanged"
            ) from error
        finally:
            temporary.unlink(missing_ok=True)


def check_output(path: StrPath, inputs: Iterable[Path] = ()) -> None:
    """Refuse a place that cannot be written, or that holds one of the `inputs` under any name.

    Every write goes through this guard. Slow work also asks it before it begins.
    """
    if os.path.isdir(checked_path("the file to write", path) or "."):  # noqa: PTH112
        raise InputError(f"{path}: is a folder; name a file to write")
    exists, folder = os.path.exists(path), Path(os.path.realpath(path)).parent  # noqa: PTH110
    if not (os.access(path, os.W_OK) if exists else os.access(f"{folder}/.", os.W_OK)):
        raise InputError(f"{path}: cannot write there; name an existing, writable folder")
    if exists and any(file.exists() and file.samefile(path) for file in inputs):
        raise InputError(f"{path}: is also an input, which would be lost; name another output file")


def input_files(*given: object) -> tuple[Path, ...]:
    """Return the files that some arguments name, or that they were made from."""
    files: list[Path] = []
    for item in given:
        if isinstance(item, str | os.PathLike):
            path = "/dev/stdin" if item == STANDARD_INPUT else item
            if os.path.isfile(path):  # noqa: PTH113
                files.append(Path(path).resolve())
        elif isinstance(item, Mapping | list | tuple):
            files += input_files(*(item.values() if isinstance(item, Mapping) else item))
        elif hasattr(type(item), "inputs"):
            files += cast(Any, item).inputs
    return tuple(files)


def unused_path(wanted: Path, content: bytes | None = None) -> Path:
    """Return a path for a file that the user did not name: `wanted`, or that with a number.

    A file that holds the very `content` already loses nothing, and so counts as unused.
    """
    numbered = (wanted.with_stem(f"{wanted.stem}-{number}") for number in itertools.count(2))
    return next(
        path
        for path in itertools.chain([wanted], numbered)
        if not os.path.lexists(path)
        or (content and path.is_file() and path.read_bytes() == content)
    )


def write_unnamed(wanted: Path, write: Callable[[Path], object]) -> Path:
    """Let `write` make a file that the user did not name, and return where it went."""
    with temporary_folder() as folder:
        write(folder / wanted.name)
        content = (folder / wanted.name).read_bytes()
    with atomic_path(path := unused_path(wanted, content)) as temporary:
        temporary.write_bytes(content)
    return path


def open_compressing(path: Path) -> BinaryIO:
    """Open a file to write. A name that ends in .gz, .xz, .bz2 or .zst makes it compressed."""
    from xopen import xopen

    return xopen(path, "wb", threads=0)


def atomic_write(path: StrPath, text: str, inputs: Iterable[Path] = ()) -> None:
    with atomic_path(path, inputs) as temporary, open_compressing(temporary) as file:
        file.write(text.encode())


@contextmanager
def temporary_folder() -> Iterator[Path]:
    with cleanup_before_termination(), tempfile.TemporaryDirectory(prefix="pimfast-") as folder:
        yield Path(folder).absolute()


def cache_folder(name: str) -> Path:
    """Return a folder, private to this user, for files that can be built again."""
    from platformdirs import user_cache_path

    root = user_cache_path("pimfast")
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    (root / name).mkdir(mode=0o700, exist_ok=True)
    return root / name
