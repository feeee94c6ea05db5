"""Call sites: `FILE:LINE`, then `<FILE:LINE` for each caller, innermost first."""

import re
from collections.abc import Iterable
from functools import lru_cache

_CALLER = re.compile(r"(?<=\d)<")
_CACHED_PAIRS = 2**14


def frames_of(site: str) -> list[str]:
    return _CALLER.split(site) if site else []


def joined_site(frames: Iterable[str]) -> str:
    return "<".join(frames)


def file_and_line(frame: str) -> tuple[str, int]:
    """Split a frame. One without a line, as other tracers write them, has line 0."""
    match = re.fullmatch(r"(.*):(\d{1,9})", frame)
    return (match[1], int(match[2])) if match else (frame, 0)


@lru_cache(_CACHED_PAIRS)
def same_site(one: str, other: str) -> bool:
    """Tell whether two sites agree as far as both go. One without callers covers all its uses."""
    pairs = zip(frames_of(one), frames_of(other), strict=False)
    return bool(one) == bool(other) and all(_same_frame(*pair) for pair in pairs)


def is_at_or_from(site: str, wanted: str) -> bool:
    """Tell whether a call is made at the wanted place, or by a function that is called there."""
    frames = frames_of(site)
    return any(same_site(joined_site(frames[start:]), wanted) for start in range(len(frames)))


def _same_frame(one: str, other: str) -> bool:
    """Compare two frames, one of which may have more leading folders."""
    shorter, longer = sorted((re.sub(r"^(\.\./)+", "", frame) for frame in (one, other)), key=len)
    return longer == shorter or longer.endswith(f"/{shorter}")
