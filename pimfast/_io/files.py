"""Writing files so that a failure leaves the old one whole, and nothing else behind."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from pimfast._errors import InputError, PimfastError
from pimfast._io.checks import checked_path
from pimfast._io.signals import cleanup_before_termination
from pimfast._io.types import StrPath


@contextmanager
def atomic_path(path: StrPath) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block ends normally."""
    if os.path.isdir(checked_path("the file to write", path) or "."):  # noqa: PTH112
        raise InputError(f"{path}: is a folder; name a file to write")
    if os.path.exists(path) and not Path(path).is_file():  # noqa: PTH110
        yield Path(path)  # A device or pipe must be written to, never replaced.
        return
    target = Path(path).resolve()
    # It ends as the target does, so that writers choose the same compression.
    temporary = target.with_name(f".{uuid.uuid4().hex[:12]}.partial{Path(path).suffix[:8]}")
    if not os.access(target.parent, os.W_OK) or not target.parent.is_dir():
        raise InputError(f"{path}: cannot write there; name an existing, writable folder")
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


def check_writable(path: StrPath) -> None:
    """Refuse a place that cannot be written, before any work goes into what is to stand there."""
    if os.path.isdir(path):  # noqa: PTH112
        raise InputError(f"{path}: is a folder; name a file to write")
    if not os.access(path if os.path.exists(path) else Path(path).parent, os.W_OK):  # noqa: PTH110
        raise InputError(f"{path}: cannot write there; name an existing, writable folder")


def open_compressing(path: Path) -> BinaryIO:
    """Open a file to write. A name that ends in .gz, .xz, .bz2 or .zst makes it compressed."""
    from xopen import xopen

    return xopen(path, "wb", threads=0)


def atomic_write(path: StrPath, text: str) -> None:
    with atomic_path(path) as temporary, open_compressing(temporary) as file:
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
