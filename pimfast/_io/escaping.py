"""Keeping names from traces and models as plain text in what pimfast writes."""

import re
from typing import TypeVar

Cell = TypeVar("Cell")


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def spreadsheet_safe(cell: Cell) -> Cell | str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if isinstance(cell, str) and re.match(r"(?!-\d+\Z)[-=+@\t\r]", cell):
        return f"'{cell}"
    return cell
