"""The cached folders of libraries and programs that build and run traced applications."""

import fcntl
import hashlib
import os
import re
import shutil
import stat
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from pimfast._errors import InputError, PimfastError
from pimfast._io.files import cache_folder
from pimfast._io.programs import find_compiler
from pimfast._io.shipped import write_files


def require_linux() -> None:
    if sys.platform != "linux":
        raise PimfastError("tracing needs Linux; trace there and copy the log to this machine")


def required_compiler() -> list[str]:
    compiler = find_compiler("CXX")
    if compiler is None:
        raise PimfastError(
            "tracing needs a C++ compiler; install g++, or set CXX (see `pimfast doctor`)"
        )
    return compiler


def prepared_prefix(files: dict[str, bytes], key: object, build: Callable[[Path], None]) -> Path:
    """Set a toolchain up once for each content and key; in place, since it holds its own path."""
    digest = hashlib.sha256(ascii(key).encode())
    for name, content in files.items():
        digest.update(name.encode() + content)
    prefix = _toolchains_folder() / digest.hexdigest()[:16]
    (prefix.parent / "builds").mkdir(mode=0o700, exist_ok=True)
    with prefix.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "ready").exists():
            shutil.rmtree(prefix, ignore_errors=True)
            write_files(files, prefix)
            for program in prefix.glob("bin/*"):
                program.chmod(0o755)
            build(prefix)
            (prefix / "ready").touch()
    return prefix


def suits_makefiles(path: Path) -> bool:
    return not re.search(r"""[\s:,;"'`$\\#&|<>()*?[]""", str(path))


def _toolchains_folder() -> Path:
    """Return the user's cache, or a private temporary folder where the cache will not do."""
    with suppress(OSError):
        cache = cache_folder("toolchain").resolve()
        if suits_makefiles(cache) and os.access(cache, os.W_OK):
            return cache
    folder = Path(tempfile.gettempdir()).resolve() / f"pimfast-toolchain-{os.getuid()}"
    with suppress(FileExistsError):
        folder.mkdir(mode=0o700)
    status = folder.lstat()
    is_private = status.st_uid == os.getuid() and status.st_mode == stat.S_IFDIR | 0o700
    if not (is_private and suits_makefiles(folder)):
        raise InputError(
            f"neither the cache nor {folder} can hold the toolchain; set XDG_CACHE_HOME to a "
            "writable folder without spaces or punctuation in its path"
        )
    return folder
