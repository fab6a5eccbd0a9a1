"""Plain text for the terminal."""

import re
from collections.abc import Sequence

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


def printable(text: str) -> str:
    """Ids and titles are the users' text: in a terminal, an escape sequence among them would be obeyed."""
    return _CONTROLS.sub(lambda control: control[0].encode("unicode_escape").decode(), text)


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Columns that hold only figures are set to the right."""
    cells = [[printable(str(cell)) for cell in row] for row in (header, *rows) if row]
    columns = list(zip(*cells, strict=True))
    figures = [
        all(re.fullmatch(r"[-\d.,± ]*", cell) for cell in column[bool(header) :]) for column in columns
    ]
    widths = [max(map(len, column)) for column in columns]
    for row in cells:
        padded = (
            c.rjust(w) if right else c.ljust(w) for c, w, right in zip(row, widths, figures, strict=True)
        )
        print("  ".join(padded).rstrip())
