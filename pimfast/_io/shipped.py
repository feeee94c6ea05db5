"""Files that ship inside the package."""

from collections.abc import Iterator
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path


def shipped_files(folder: str) -> dict[str, bytes]:
    """Read a folder of the package, which an editable install does not have on disk as one."""
    root = resources.files("pimfast")
    for part in folder.split("/"):
        root = root / part
    return dict(sorted(_walk(root, "")))


def write_files(files: dict[str, bytes], folder: Path) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def _walk(folder: Traversable, prefix: str) -> Iterator[tuple[str, bytes]]:
    for entry in folder.iterdir():
        if entry.is_file():
            yield prefix + entry.name, entry.read_bytes()
        elif entry.name != "__pycache__":
            yield from _walk(entry, f"{prefix}{entry.name}/")
