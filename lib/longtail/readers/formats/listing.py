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
from longtail.readers.infer.shapes import ENOUGH_ROWS

_TITLE_LINES = 5


@dataclass(frozen=True)
class Listing(Table):
    """The first column is the basket or the user, and the second is the list of items."""

    file: TextFile = field(repr=False)
    separator: str
    skip: int
    starts_with_counts: bool

    @classmethod
    def of(cls, table: Delimited, are_baskets: bool, has_header: bool | None) -> "Listing":
        separator = _ragged_separator(table) or table.separator
        lines = [_fields(row) for row in first_rows(table.file, separator)]
        names = ("line" if are_baskets else "first field", "fields")
        skip = 0 if has_header is False else _lines_above(lines, bool(has_header))
        return cls(table.location, names, table.file, separator, skip, _start_with_counts(lines))

    @property
    def description(self) -> str:
        return f"{self.file.description}, with a list of items on each line from row {self.skip + 1}"

    def _batches(self, wanted: Sequence[int], span: Span | None, small: bool) -> Iterator[Batch]:
        done = 0
        for chunk in self.file.chunks(self.separator):
            text = io.StringIO(chunk.text.decode(), newline="")
            reader = csv.reader(text, delimiter=delimiter(self.separator))
            lines = [[cell.strip() for cell in line[self.starts_with_counts :]] for line in reader]
            rows = np.arange(done + 1, done + len(lines) + 1)
            if self.names[0] == "line":
                owners = list(map(_basket_id, rows.tolist(), lines))
            else:
                owners = ["".join(line[:1]) for line in lines]
                lines = [line[1:] if _fields(line) else [] for line in lines]
            items = pa.array(map(_fields, lines), pa.list_(pa.string()))
            above, done = max(self.skip - done, 0), done + len(lines)
            yield Batch({0: pa.array(owners, pa.string())[above:], 1: items[above:]}, rows[above:], done)


def _basket_id(number: int, items: Row) -> str:
    """A line keeps its id in a longer export, and the same line of another file has another."""
    return f"{number}-{hashlib.blake2b('|'.join(items).encode(), digest_size=6).hexdigest()}"


def _fields(row: Row) -> Row:
    """Return the filled fields of a row. A comment has none."""
    return [] if "".join(row[:1]).startswith(("sep=", "# ")) else list(filter(None, row))


def evident_listing(table: Delimited) -> str | None:
    """Return `baskets` if the lines differ in length and any item may come first. Refuse other such files."""
    if not (separator := _ragged_separator(table)):
        return None
    lines = _lists(first_rows(table.file, separator))
    firsts = {line[0] for line in lines}
    if len(firsts) < len(lines) and share_a_vocabulary(lines) and not _are_numbers(lines):
        return "baskets"
    likelier = ("user_lists", "baskets") if len(firsts) == len(lines) else ("baskets", "user_lists")
    sizes = sorted(map(len, lines))
    raise Doubt(
        f"its rows differ in length, from {sizes[0]} to {sizes[-1]} fields, so each may list "
        "the items of a basket, or a user and that user's items",
        [{"layout": layout} for layout in likelier],
    )


def _are_numbers(lines: list[Row]) -> bool:
    """Users and items may both be numbered from 1, so numbers that recur show nothing."""
    return sum(line[0].isdigit() for line in lines) > len(lines) / 2


def _lists(rows: list[Row]) -> list[Row]:
    lines = list(map(_fields, rows))
    start = int(_start_with_counts(lines))
    return [line[start:] for line in lines if line[start:]]


def _start_with_counts(lines: list[Row]) -> bool:
    lines = list(filter(None, lines))
    counted = [line[0] for line in lines if line[0] == str(len(line) - 1)]
    return len(set(counted)) > 2 and len(counted) >= 0.9 * len(lines)


def _ragged_separator(table: Delimited) -> str | None:
    for separator in dict.fromkeys([table.separator, *",; \t" * (len(table.names) == 1)]):
        rows = [row for row in first_rows(table.file, separator) if any(row)]
        # A spreadsheet pads short lines with blanks. A table with gaps has them anywhere.
        is_padded = all(all(row[: sum(map(bool, row))]) for row in rows)
        lines = _lists(rows)
        # A row of a table has at least a user and an item.
        are_lists = share_a_vocabulary(lines) or sum(len(line) == 1 for line in lines) > len(lines) / 10
        if is_padded and are_lists and not any(map(_is_rating, lines[-1])):
            rows = lines
        widths = Counter(map(len, rows))
        if len(widths) > 2 and max(widths.values()) < 0.7 * widths.total():
            return separator
    return None


def _is_rating(cell: str) -> bool:
    return bool(re.fullmatch(r"-?\d\d?(?:[.,]\d+)?", cell))


def _lines_above(lines: list[Row], has_header: bool) -> int:
    """Return how many lines of titles or column names lie above the lists. No field of theirs comes again."""
    counts, skip = Counter(cell for line in lines for cell in line), 0
    strangers = [bool(line) and all(counts[cell] == 1 for cell in line) for line in lines]
    forms = {_form(cell) for line in lines[_TITLE_LINES:] for cell in line}
    is_long = sum(map(bool, lines)) >= ENOUGH_ROWS
    for number, line in enumerate(lines[:_TITLE_LINES]):
        if not line:
            continue
        stands_apart = is_long and not lines[number + 1] and all(lines[_TITLE_LINES:ENOUGH_ROWS])
        looks_different = is_long and not forms.issuperset(map(_form, line))
        is_title = strangers[number] and (stands_apart or looks_different)
        if is_title or _numbers_its_columns(line) or (has_header and not skip):
            skip = number + 1
        elif strangers[number] and is_long and sum(strangers) == 1 and not skip:
            cause = f"its first line, {','.join(line)[:40]!r}, may be a title"
            raise Doubt(cause, [{"header": "true"}, {"header": "false"}])
        else:
            break
    return skip


def _form(cell: str) -> tuple[bool, bool]:
    return " " in cell, any(map(str.isdigit, cell))


def _numbers_its_columns(line: Row) -> bool:
    """Return whether a line is like `Item 1,Item 2,Item 3`, perhaps after a column of counts or users."""
    return any(
        len(row) > 2 and row[0] != "1" and row == [f"{row[0][:-1]}{n + 1}" for n in range(len(row))]
        for row in (line, line[1:])
    )
