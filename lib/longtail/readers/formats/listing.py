"""Each line may list the items of one basket, or a user and that user's items."""

import csv
import hashlib
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from longtail.readers.formats.delimited import Delimited
from longtail.readers.formats.dialect import first_rows
from longtail.readers.formats.quoting import delimiter
from longtail.readers.formats.table import Batch, Row, Span, Table
from longtail.readers.formats.text_file import TextFile
from longtail.readers.infer.doubts import Doubt
from longtail.readers.infer.item_lists import share_a_vocabulary


@dataclass(frozen=True)
class Listing(Table):
    """The first column is the basket or the user, and the second is the list of items."""

    file: TextFile = field(repr=False)
    separator: str
    skip: int

    @classmethod
    def of(cls, table: Delimited, are_baskets: bool, has_header: bool | None) -> "Listing":
        separator = _ragged_separator(table) or table.separator
        if has_header is None:
            has_header = _numbers_its_columns(first_rows(table.file, separator)[0])
        names = ("line" if are_baskets else "first field", "fields")
        return cls(table.location, names, table.file, separator, int(has_header))

    @property
    def description(self) -> str:
        return f"{self.file.description}, with a list of items on each line"

    def spans(self) -> Sequence[Span | None]:
        return [None]

    def _batches(self, wanted: Sequence[int], span: Span | None, small: bool) -> Iterator[Batch]:
        done = 0
        for chunk in self.file.chunks(self.separator):
            reader = csv.reader(
                io.StringIO(chunk.text.decode(), newline=""), delimiter=delimiter(self.separator)
            )
            lines = [[cell.strip() for cell in line] for line in reader]
            lines = [[] if "".join(line[:1]).startswith(("sep=", "# ")) else line for line in lines]
            rows = np.arange(done + 1, done + len(lines) + 1)
            if self.names[0] == "line":
                owners = list(map(_basket_id, rows.tolist(), lines))
            else:
                owners, lines = ["".join(line[:1]) for line in lines], [line[1:] for line in lines]
            items = pa.array([list(filter(None, line)) for line in lines], pa.list_(pa.string()))
            above, done = max(self.skip - done, 0), done + len(lines)
            yield Batch({0: pa.array(owners, pa.string())[above:], 1: items[above:]}, rows[above:], done)


def _basket_id(number: int, items: Row) -> str:
    """A line keeps its id in a longer export, and the same line of another file has another."""
    return f"{number}-{hashlib.blake2b('|'.join(items).encode(), digest_size=6).hexdigest()}"


def evident_listing(table: Delimited) -> str | None:
    """Return `baskets` if the lines differ in length and any item may come first. Refuse other such files."""
    if not (separator := _ragged_separator(table)):
        return None
    lines = _filled_lines(table, separator)
    firsts = Counter(line[0] for line in lines)
    if (
        len(firsts) < len(lines)
        and share_a_vocabulary(lines)
        and not all(first.isdigit() for first in firsts)
    ):
        return "baskets"
    likelier = ("user_lists", "baskets") if len(firsts) == len(lines) else ("baskets", "user_lists")
    sizes = sorted(map(len, lines))
    raise Doubt(
        f"its rows differ in length, from {sizes[0]} to {sizes[-1]} fields, so each may list "
        "the items of a basket, or a user and that user's items",
        [{"layout": layout} for layout in likelier],
    )


def _filled_lines(table: Delimited, separator: str) -> list[Row]:
    return [list(filter(None, row)) for row in first_rows(table.file, separator) if any(row)]


def _ragged_separator(table: Delimited) -> str | None:
    for separator in dict.fromkeys([table.separator, *",; \t" * (len(table.names) == 1)]):
        rows = [row for row in first_rows(table.file, separator) if any(row)]
        if len(set(map(len, rows))) == 1 and rows[0][-1:] != rows[0]:
            # A spreadsheet pads short lines with blanks. A table with gaps has them anywhere.
            lines = _filled_lines(table, separator)
            if any(row[: len(line)] != line for row, line in zip(rows, lines, strict=True)):
                continue
            rows = lines if share_a_vocabulary(lines) and not any(map(_is_rating, lines[-1])) else rows
        widths = Counter(map(len, rows))
        if len(widths) > 2 and max(widths.values()) < 0.7 * widths.total():
            return separator
    return None


def _is_rating(cell: str) -> bool:
    return bool(re.fullmatch(r"-?\d\d?(?:[.,]\d+)?", cell))


def _numbers_its_columns(row: Row) -> bool:
    """Return whether a row is like `Item 1,Item 2,Item 3`."""
    stem = row[0].removesuffix("1")
    return len(row) > 2 and bool(stem) and row == [f"{stem}{number}" for number in range(1, len(row) + 1)]
