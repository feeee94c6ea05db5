"""How the processes of a run ended, and what they had loaded, as each of them wrote down."""

from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from pimfast._trace.conventions import SdkConventions


def lacks_of_processes(
    file: Path, toolchain: Path, conventions: SdkConventions
) -> Iterator[tuple[str, str]]:
    """Yield the kind and the place of whatever the trace lacks for those reasons."""
    statuses, loaded = dict[str, str | None](), set[Path]()
    for line in file.read_text(errors="surrogateescape").splitlines() if file.exists() else ():
        match line.split():
            case "began", process:
                statuses[process] = None
            case "ended", process, status:
                statuses[process] = status
            case "loaded", path:
                loaded.add(Path(unquote(path, errors="surrogateescape")))
    for ending in dict.fromkeys(statuses.values()):
        if ending != "0":
            yield "ending", "a crash" if ending is None else f"status {ending}"
    own = (path for path in loaded if not path.is_relative_to(toolchain))
    yield from sorted({lack for path in own for lack in conventions.lacks_in(path)})
