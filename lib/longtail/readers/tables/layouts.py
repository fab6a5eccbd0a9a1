"""A table has one set of columns, so one look at it decides how all its files are read."""

from collections.abc import Sequence
from dataclasses import replace

from longtail.lake.location import Location
from longtail.readers.files import Found
from longtail.readers.formats.json_cells import JsonCells
from longtail.readers.formats.scanned import Scanned
from longtail.readers.formats.table import SAMPLE_ROWS, Table
from longtail.readers.infer.layout import Layout, find_layout
from longtail.readers.reading import Reading
from longtail.readers.settings import InputSettings


def table_layouts(
    files: Sequence[Found], settings: InputSettings, kept: Sequence[Reading]
) -> dict[Location, Layout | None]:
    """Return the layout of each of these files that is part of a table. An empty one has None."""
    tables: dict[str, list[Found]] = {}
    for file in files:
        if file.table:
            tables.setdefault(file.table, []).append(file)
    layouts: dict[Location, Layout | None] = {}
    for own in tables.values():
        looks = (
            find_layout(file, settings, kept) for file in sorted(own, key=_worth_as_sample, reverse=True)
        )
        layout = next(filter(None, looks), None)
        layouts |= {file.location: layout and _for_file(layout, file) for file in own}
    return layouts


def _worth_as_sample(file: Found) -> tuple[int, int]:
    """A newer file has all of today's columns, and has to be read tonight anyway."""
    assert file.entry
    rows = SAMPLE_ROWS if file.entry.rows is None else file.entry.rows
    return min(rows, SAMPLE_ROWS), file.modified or 0


def _for_file(layout: Layout, file: Found) -> Layout | None:
    assert file.entry
    return None if file.entry.rows == 0 else replace(layout, table=_moved(layout.table, file))


def _moved(table: Table, file: Found) -> Table:
    if isinstance(table, JsonCells):
        return replace(table, location=file.location, outer=_moved(table.outer, file))
    assert file.entry and isinstance(table, Scanned)
    values = dict(file.partitions)
    constants = tuple((name, values[name]) for name, _ in table.constants)
    return replace(table, location=file.location, entry=file.entry, constants=constants)
