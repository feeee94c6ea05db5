"""What traces lack, by their own account: the lines `[##] pimfast | lacks=KIND place=PLACE`."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from pimfast._errors import listed
from pimfast._io.notes import Note, note
from pimfast._parse.lines import pairs_field

# The kind of note for each kind in a log. Others serve `pimfast model` alone.
_NOTES = {
    "ending": "ended early",
    "failed": "failed calls",
    "untraced": "untraced calls",
    "imported": "untraced calls",
    "runtime": "own runtime",
    "bypassing": "bypassed tracer",
    "managed": "managed memory",
    "mapped": "mapped memory",
    "devices": "several devices",
    "order": "unordered queue",
    "jobs": "lost records",
    "sizes": "unsized calls",
    "host": "no host calls",
}
_MOST_PLACES = 4


def lack_line(kind: str, place: str = "") -> str:
    return f"[##] pimfast | {pairs_field({'lacks': kind, 'place': place})}"


def omissions_in(remarks: Iterable[Mapping[str, str]]) -> list[Note]:
    """Return one note for each kind of thing that some traces lack."""
    places = defaultdict[str, list[str]](list)
    for remark in remarks:
        if kind := _NOTES.get(remark.get("lacks", "")):
            at_site = f"{remark.get('call')} at {remark.get('site')}"
            places[kind].append(remark.get("place", at_site))
    kinds = dict.fromkeys(kind for kind in _NOTES.values() if kind in places)
    return [note(kind, some_of(places[kind])) for kind in kinds]


def some_of(places: Iterable[str]) -> str:
    """List the first few of some places, and count the rest."""
    distinct = list(dict.fromkeys(places))
    n_more = len(distinct) - _MOST_PLACES
    return listed([*distinct[:_MOST_PLACES], *([f"{n_more} more"] if n_more > 0 else [])])
