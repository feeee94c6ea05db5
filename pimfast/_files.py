"""Writing files so that a failure leaves the old one whole."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pimfast._errors import InputError, PimfastError

StrPath = str | os.PathLike[str]


@contextmanager
def atomic_path(path: StrPath) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block ends normally."""
    if Path(path).is_dir():
        raise InputError(f"{path}: is a folder; name a file to write")
    if Path(path).exists() and not Path(path).is_file():
        yield Path(path)  # A device or pipe must be written to, never replaced.
        return
    target = Path(path).resolve()
    temporary = target.with_name(f".{uuid.uuid4().hex[:12]}.partial")
    try:
        temporary.touch(exist_ok=False)
    except OSError as error:
        raise InputError(
            f"{path}: cannot write there ({error.strerror}); name an existing, writable folder"
        ) from error
    try:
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


def atomic_write(path: StrPath, text: str) -> None:
    with atomic_path(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def cache_folder(name: str) -> Path:
    """Return a folder, private to this user, for files that can be built again."""
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pimfast"
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    (root / name).mkdir(mode=0o700, exist_ok=True)
    return root / name
