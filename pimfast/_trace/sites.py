"""Turning the recorder's call sites into short FILE:LINE ones."""

import os
import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import quote, unquote

from pimfast._errors import warn


def as_word(text: object) -> str:
    """Write %XX for the characters that structure a trace line, as the recorder does."""
    return re.sub(r"[\s\x00-\x1f|@%=\[]", lambda found: quote(found[0]), str(text))


def tidy_site(site: str, folder: Path) -> str:
    """Look up an address in the debug information, and make the file relative to `folder`."""
    file, _, line = unquote(site, errors="surrogateescape").rpartition(":")
    if line.startswith("0x"):
        file, line = _source_of(file, line)
    path = Path(os.path.normpath(file))
    return f"{as_word(path.relative_to(folder) if path.is_relative_to(folder) else path)}:{line}"


def _source_of(binary: str, address: str) -> tuple[str, str]:
    if shutil.which("addr2line"):
        result = subprocess.run(["addr2line", "-e", binary, address], capture_output=True)
        if found := re.match(r"(.+):([1-9]\d*)\b", os.fsdecode(result.stdout)):
            return found[1], found[2]
    warn(
        f"{binary}: no source lines found, so call sites are addresses, which change with every "
        "build; build it under `pimfast exec`, or with -g and binutils installed"
    )
    return binary, str(int(address, 16))
