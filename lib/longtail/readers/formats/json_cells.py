"""A cell may hold JSON, as the properties of an analytics export do. Its keys become columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc

from longtail.readers.formats.json_lines import Pointers, extract, find_keys
from longtail.readers.formats.table import Batch, Row, Span, Table, as_text

_ROWS_SEARCHED = 5000


@dataclass(frozen=True)
class JsonCells(Table):
    outer: Table
    keys: tuple[tuple[int, Pointers], ...]
    """Each column that follows the outer table's has its outer column and its place in that column's JSON."""
    separator: str | None = field(repr=False)

    @property
    def description(self) -> str:
        return f"{self.outer.description}, with JSON in cells"

    def spans(self) -> Sequence[Span | None]:
        return self.outer.spans()

    def _batches(self, wanted: Sequence[int], span: Span | None, small: bool) -> Iterator[Batch]:
        width = len(self.outer.header)
        plain = [index for index in wanted if index < width]
        inside: dict[int, dict[int, Pointers]] = {}
        for index in (index for index in wanted if index >= width):
            column, pointers = self.keys[index - width]
            inside.setdefault(column, {})[index] = pointers
        for batch in self.outer.batches(sorted({*plain, *inside}), span, small):
            columns = {index: batch.columns[index] for index in plain}
            for column, keys in inside.items():
                found = extract(_as_lines(batch.columns[column]), list(keys.values()))[1]
                columns |= zip(keys, found, strict=True)
            yield replace(batch, columns=columns)


def with_json_cells(table: Table, rows: list[Row]) -> Table:
    """Return the table as it is if `rows`, which are its first, hold no JSON objects."""
    holders = [
        index
        for index, name in enumerate(table.names)
        if name and _are_objects([row[index] for row in rows if row[index] not in ("", "null", "[]", "{}")])
    ]
    if not holders:
        return table
    batch, header, keys = next(table.batches(holders)), table.header, []
    for index in holders:
        for name, pointers in find_keys(_as_lines(batch.columns[index][:_ROWS_SEARCHED])).items():
            header.append(table.names[index] + name.removeprefix("cell"))
            header[index] = "-"
            keys.append((index, pointers))
    return JsonCells(table.location, tuple(header), table, tuple(keys), getattr(table, "separator", None))


def _as_lines(column: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise('{"cell": ', as_text(column).fill_null(""), "}", "")


def _are_objects(cells: Row) -> bool:
    return sum(cell.lstrip("[ ").startswith(('{"', '{ "')) for cell in cells) > 0.8 * len(cells)
