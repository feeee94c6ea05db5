"""Writing rows as aligned text, HTML or CSV."""

import csv
import html
from collections.abc import Iterable, Sequence
from typing import TextIO

from pimfast._io.escaping import printable, spreadsheet_safe


def aligned_lines(
    header: Sequence[str], rows: Iterable[Sequence[str]], align: str = ""
) -> list[str]:
    """Lay out a table as text. `align` has `<` or `>` for each column; the rest go left."""
    lines = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    sides = align.ljust(len(header), "<")
    return [
        "  ".join(
            f"{cell:{side}{width}}" for cell, side, width in zip(line, sides, widths, strict=True)
        ).rstrip()
        for line in lines
    ]


def html_text(text: str) -> str:
    """Escape text for a notebook, which would also read what stands between `$` as mathematics."""
    return html.escape(printable(text)).replace("$", "<span>$</span>")


def html_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{html_text(cell)}</{tag}>' for cell in cells)}</tr>"

    body = "".join(line("td", row) for row in rows)
    return f"<table><thead>{line('th', header)}</thead><tbody>{body}</tbody></table>"


def write_csv(file: TextIO, header: Iterable[str] | None, rows: Iterable[Iterable[object]]) -> None:
    writer = csv.writer(file, lineterminator="\n")
    if header is not None:
        writer.writerow(map(spreadsheet_safe, header))
    writer.writerows(map(spreadsheet_safe, row) for row in rows)
