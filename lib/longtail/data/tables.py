"""Lists of ids, such as blocked items or users to forget."""

from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from longtail.data import names
from longtail.data.batch import Table
from longtail.data.formats import open_table
from longtail.data.ids import check_length, id_strings
from longtail.data.layout import blaming
from longtail.data.paths import find_files
from longtail.data.settings import FileSettings
from longtail.data.sniffing import Row
from longtail.errors import InputError


def read_ids(source: str, kind: Literal["user", "item"]) -> pa.Array:
    """The distinct ids of a file with one on each line, or with a header that names their column."""
    patterns = (*(names.USER if kind == "user" else names.ITEM), "ids?")

    def is_header(row: Row) -> bool:
        return any(names.is_named(cell, *patterns) for cell in row) and not any(
            map(str.isdigit, "".join(row[:1]))
        )

    found = [pa.array([], pa.string())]
    for file in find_files(source):
        with blaming(file.location):
            try:
                table = open_table(
                    file.location, FileSettings(), "", is_header, lambda first, below: False, ","
                )
                found += _read(table, kind, patterns) if table else []
            except InputError as error:
                raise InputError(
                    str(error).replace("set .encoding", "save it as UTF-8").partition(", for ex")[0]
                ) from None
    ids = pc.unique(pa.concat_arrays(found).drop_null())
    return ids.filter(pc.not_equal(ids, ""))


def _read(table: Table, kind: str, patterns: tuple[str, ...]) -> list[pa.Array]:
    advice = f"write one id on each line, or name their column {kind}_id"
    columns = names.candidates(table.names, patterns, range(len(table.names)))
    if len(columns) != 1:
        rows = table.sample()
        other = names.ITEM if kind == "user" else names.USER
        if any(any(row[1:]) or "\t" in row[0] for row in rows) or (len(table.names) > 1 and any(table.names)):
            raise InputError(f"has several columns; {advice}")
        if names.is_named(table.names[0] or (rows[0][0] if rows else ""), *other[:3]):
            raise InputError(f"does not list {kind}s; {advice}")
        columns = [0]
    found = []
    for batch in table.batches(columns):
        for row in batch.malformed:
            raise InputError(f"row {row.row}: {row.reason}; {advice}")
        found.append(id_strings(batch.columns[columns[0]]))
        check_length(found[-1])
    return found
