"""Progress bars for work that may take long."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

_QUIET_SECONDS = 1.0


@contextmanager
def progress_bar(
    label: str, total: int | None, unit: str, *, enabled: bool
) -> Iterator[Callable[[int], object]]:
    """Yield a function that advances a bar on standard error. Quick work shows no bar."""
    if not enabled:
        yield lambda steps: None
        return
    from tqdm import tqdm

    is_large = unit == "B" or (total or 0) >= 10_000
    with tqdm(
        desc=label, total=total, unit=unit, unit_scale=is_large, delay=_QUIET_SECONDS, leave=False
    ) as bar:
        yield bar.update
