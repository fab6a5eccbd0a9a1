"""The items file and the users file give each id its attributes."""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from longtail.arrays import matches, one_chunk, to_numpy
from longtail.compute.cluster import Cluster
from longtail.errors import InputError
from longtail.readers.dataframes import as_files
from longtail.readers.files import find_files
from longtail.readers.formats.detect import open_table
from longtail.readers.formats.table import SAMPLE_ROWS, Row, Table, as_text
from longtail.readers.ids import check_length, id_strings, refuse_float_ids, without_point
from longtail.readers.infer import names
from longtail.readers.infer.layout import blaming
from longtail.readers.infer.numbers import is_number
from longtail.readers.settings import AttributesSettings, ItemsSettings, UsersSettings
from longtail.readers.survey import source_name
from longtail.readers.variants import one_row_for_each_id, with_product_cells

Kind = Literal["item", "user"]

_IDS = {
    "item": (
        *names.ITEM_ID,
        "ids?",
        *names.ITEM_CODE,
        *names.OTHER_ID,
        *names.ITEM,
        *names.ITEM_NAME,
        "name",
    ),
    "user": (*names.USER_ID, "ids?", *names.USER_WORD, *names.SESSION, "name"),
}
_TITLES = (*names.TITLE, f"(?!stock){names.ITEM_WORD}")
_LEAST_MATCHED = 0.01


def read_catalog(source: str, settings: ItemsSettings, cluster: Cluster | None = None) -> pa.Table:
    """Return `item_id` (unique), `title`, then the other columns as strings, null where blank."""
    return _read_all(source, settings, "item", cluster)


def read_users(source: str, settings: UsersSettings, cluster: Cluster | None = None) -> pa.Table:
    """Return `user_id` (unique), then the other columns as strings, null where blank."""
    return _read_all(source, settings, "user", cluster)


def refuse_unmatched(name: str, ids: pa.Array, rated: pa.Array, kind: Kind) -> int:
    """Return how many of the distinct `rated` ids are among a file's `ids`. Almost none is an error."""
    matched = int(pc.sum(pc.is_in(rated, one_chunk(ids))).as_py() or 0)
    # A short file of the right ids, such as this week's offers, is no mistake.
    if matched < _LEAST_MATCHED * len(rated) and matched < len(ids) / 2:
        raise InputError(
            f"{name}: has only {matched:,} of the {len(rated):,} {kind}s in the ratings. Its ids are like "
            f"{ids[0].as_py()!r} and theirs like {rated[0].as_py()!r}; "
            f"set {kind}s.id_column or input.{kind}_column"
        )
    return matched


def _read_all(source: str, settings: AttributesSettings, kind: Kind, cluster: Cluster | None) -> pa.Table:
    told = {
        names.plain(n or "")
        for n in (settings.id_column, getattr(settings, "title_column", ""), *settings.columns)
    }
    patterns = [pattern for pattern in (*_IDS[kind], *names.TITLE) if pattern not in names.OTHER_ID]

    def is_header(row: Row) -> bool:
        known = sum(names.is_named(names.plain(c), *patterns) or names.plain(c) in told - {""} for c in row)
        return known > 1 or (
            known == 1 and not is_number(row[0]) and (sum(map(bool, row)) > 1 or len(row) == 1)
        )

    pieces, rows, size = [], 0, 0
    with as_files(source, cluster, settings.max_rows + 1) as path:
        for found in find_files(path):
            with blaming(found.location):
                table = open_table(found, settings, f"{kind}s", is_header)
                for piece in _read(table, settings, kind) if table else ():
                    rows, size = rows + len(piece), size + piece.nbytes
                    for limit, amount in (("rows", rows), ("megabytes", size / 1e6)):
                        if amount > (most := getattr(settings, f"max_{limit}")):
                            raise InputError(
                                f"is past the limit of {most:,} {limit}; raise {kind}s.max_{limit}"
                            )
                    pieces.append(piece)
    with blaming(source_name(source)):
        if not rows:
            raise InputError(f"is empty of {kind}s")
        whole = _rows_with_ids(pa.concat_tables(pieces, promote_options="default").combine_chunks(), kind)
        if whole[1][-1].as_py().lower() in names.TOTALS and not (kind == "item" and whole[2][-1].is_valid):
            whole = whole[:-1]
        if settings.float_ids is None:
            refuse_float_ids(whole[1][:SAMPLE_ROWS].to_pylist(), f"set {kind}s.float_ids=integer or keep")
        elif settings.float_ids == "integer":
            whole = whole.set_column(1, f"{kind}_id", without_point(whole[1]))
        return one_row_for_each_id(whole, kind, source_name(source))


def _header(table: Table, settings: AttributesSettings, kind: Kind) -> list[str]:
    width, told = len(table.header), list(settings.columns)
    if len(told) > width:
        raise InputError(
            f"has {width} columns, but {kind}s.columns names {len(told)}; check {kind}s.separator"
        )
    if told and not set(map(names.plain, told)) <= set(map(names.plain, table.header)):
        return told + [table.header[index] or f"column{index + 1}" for index in range(len(told), width)]
    if any(table.names):
        return table.header
    rows = table.sample()
    if width > 1 and rows and not any(map(str.isdigit, rows[0][0])) and settings.header is None:
        raise InputError(
            f"has no known header; set {kind}s.id_column, or {kind}s.columns such as {kind},name,kind"
        )
    titled = kind == "item" and width > 1 and sum(is_number(row[1]) for row in rows) <= len(rows) / 2
    return [kind, *(["title"] * titled), *(f"column{index + 1}" for index in range(1 + titled, width))]


def _column(
    header: Sequence[str], told: str | None, patterns: Sequence[str], skip: int, setting: str
) -> int | None:
    if told:
        return names.position(header, told, setting)
    found = names.candidates(
        header, patterns, [i for i, name in enumerate(header) if i != skip and "[]" not in name]
    )
    # An items file may well list an artist's or a series' id too, but its own comes first.
    return found[0] if found and found[0] <= 1 else names.only(header, found, setting)


def _read(table: Table, settings: AttributesSettings, kind: Kind) -> Iterator[pa.Table]:
    """Yield the row numbers under the name "", the ids, the titles of items, and the other columns."""
    header = _header(table, settings, kind)
    patterns = (f"{kind}(?:id)?", "id", *_IDS[kind]) if names.plain(header[0]) == "id" else _IDS[kind]
    key = _column(header, settings.id_column, patterns, -1, f"{kind}s.id_column")
    if key is None and header[0]:
        firsts = [row[0] for row in table.sample()]
        advice = f"={header[0]!r}, or to another" if len(set(firsts)) == len(firsts) else ""
        raise InputError(f"found no id column among {names.listed(header)}; set {kind}s.id_column{advice}")
    key = key or 0
    chosen: dict[str, int | None] = {f"{kind}_id": key}
    if isinstance(settings, ItemsSettings):
        title = _column(header, settings.title_column, _TITLES, key, "items.title_column")
        chosen["title"] = key if title is None and names.is_named(header[key], *names.TITLE) else title
    for index, name in enumerate(header):
        # A name of symbols alone is as plain as the empty name of an index column.
        is_row_number = names.is_named(name, names.ROW_NUMBER) and bool(names.plain(name) or not name)
        if index not in chosen.values() and name != "-" and not is_row_number:
            while name in chosen:
                name += "_"
            chosen[name] = index
    for batch in table.batches(range(len(header))):
        for row in batch.malformed:
            raise InputError(
                f"row {row.row}: {row.reason} in {row.text[:80]!r}; mend it, or check {kind}s.separator"
            )
        cells = batch.columns | {key: id_strings(batch.columns[key]), None: pa.nulls(len(batch.rows))}
        columns = {name: as_text(cells[index]) for name, index in chosen.items()}
        # RecBole marks the columns whose labels are separated by spaces.
        columns |= {
            n: pc.replace_substring(c, " ", "|") for n, c in columns.items() if n.endswith(":token_seq")
        }
        # The copy is for older Arrow, whose if_else mishandles a slice.
        columns = {
            name: pc.if_else(pc.not_equal(text, ""), pa.concat_arrays([text]), None)
            for name, text in columns.items()
        }
        check_length(columns[f"{kind}_id"])
        is_filled = np.any([to_numpy(column.is_valid()) for column in columns.values()], axis=0)
        yield pa.table({"": batch.rows} | columns, metadata={"id": header[key]}).filter(is_filled)


def _rows_with_ids(table: pa.Table, kind: Kind) -> pa.Table:
    """A row without an id is an error, but among variants it is a picture or a product without a code."""
    id_name, variants = table.schema.metadata[b"id"].decode(), None
    if kind == "item":
        variants = with_product_cells(table)
        table = variants or table
    ids = one_chunk(table[1])
    no_id = to_numpy(ids.is_null()) | matches(ids, r"""^\{["']""")
    if no_id.any() and (variants is None or no_id.all()):
        raise InputError(
            f"row {table[0][int(no_id.argmax())]} has no id in {id_name!r}; mend it or set {kind}s.id_column"
        )
    return table.filter(~no_id) if no_id.any() else table
