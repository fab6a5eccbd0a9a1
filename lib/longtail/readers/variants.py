"""An items file or a users file may give one id several rows. These functions leave one row for each id."""

import logging

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from longtail.arrays import one_chunk, to_numpy
from longtail.errors import InputError
from longtail.readers.attributes import column_labels, holds_labels

_log = logging.getLogger(__name__)
_LABELLED_SHARE = 0.1
"""If this share of the ids have rows with different labels, the file has a row for each label."""


def with_product_cells(table: pa.Table) -> pa.Table | None:
    """Give each variant the cells that only its product's first row holds. Return None without such rows.

    handle  title  sku  colour        handle  title  sku  colour
    ring    Ring   p0   gold          ring    Ring   p0   gold
    ring           p1   silver   ->   ring    Ring   p1   silver
    ring                              ring    Ring
    """
    is_first = _is_filled(table["title"])
    if is_first.all() or not is_first[0] or is_first.sum() < 2:
        return None
    products = np.cumsum(is_first) - 1
    firsts = np.flatnonzero(is_first)[products]

    def names_the_product(column: pa.ChunkedArray) -> bool:
        if column.null_count or not column.take(firsts).equals(column):
            return False
        return len(column.unique()) == products[-1] + 1

    if not any(map(names_the_product, table.columns[1:])):
        return None
    if names_the_product(table["item_id"]):
        return table.filter(is_first)
    columns = {
        name: column.take(firsts) if name != "item_id" and not _is_filled(column)[~is_first].any() else column
        for name, column in zip(table.column_names, table.columns, strict=True)
    }
    return pa.table(columns)


def one_row_for_each_id(table: pa.Table, kind: str, source: str) -> pa.Table:
    """Join the labels of an id's rows, or else keep its last row. The first column holds row numbers."""
    rows, ids = to_numpy(one_chunk(table[0])), one_chunk(table[1]).dictionary_encode()
    table, codes = table.remove_column(0).replace_schema_metadata(), to_numpy(ids.indices)
    last = np.zeros(len(ids.dictionary), np.int64)
    np.maximum.at(last, codes, np.arange(len(codes)))
    if len(last) == len(codes):
        in_order = (np.diff(rows) == 1).all() and len(rows)
        return table.replace_schema_metadata({"first_row": str(rows[0])} if in_order else {})
    kept, overruled = table.take(last), np.zeros(len(codes), bool)
    for position, name in enumerate(table.column_names[1:], 1):
        cells = one_chunk(table[name])
        text = cells.fill_null("")
        differs = to_numpy(pc.not_equal(text, text.take(last[codes])))
        if (kind, name) == ("item", "title"):
            kept = kept.set_column(position, name, _one_title(cells, ids, rows))
        elif len(np.unique(codes[differs])) > max(_LABELLED_SHARE * len(last), 1) and holds_labels(
            name, cells
        ):
            kept = kept.set_column(position, name, _joined_labels(cells, codes))
        else:
            overruled |= differs
    if count := overruled.sum():
        example = ids[int(overruled.argmax())].as_py()
        _log.warning(
            "%s: %d row(s) gave way to a later row of the same %s, such as %r", source, count, kind, example
        )
    return kept


def _is_filled(column: pa.ChunkedArray) -> np.ndarray:
    return to_numpy(one_chunk(column).is_valid())


def _one_title(titles: pa.Array, ids: pa.DictionaryArray, rows: np.ndarray) -> pa.Array:
    """Two titles for one id suggest the wrong id column, and are an error. A blank is no title."""
    codes, titled = to_numpy(ids.indices), np.flatnonzero(titles.is_valid())
    last = np.full(len(ids.dictionary), -1)
    np.maximum.at(last, codes[titled], titled)
    differs = to_numpy(pc.not_equal(titles.take(titled), titles.take(last[codes[titled]])))
    for clash in titled[differs][:1]:
        raise InputError(
            f"the item {ids[clash].as_py()!r} has rows that differ in 'title', {rows[clash]} and "
            f"{rows[last[codes[clash]]]}; keep one, or set items.id_column"
        )
    return titles.take(pa.array(last, mask=last < 0))


def _joined_labels(cells: pa.Array, codes: np.ndarray) -> pa.Array:
    labels = column_labels(cells)
    pairs = pa.table({"id": codes[to_numpy(pc.list_parent_indices(labels))], "label": labels.flatten()})
    grouped = pairs.group_by("id", use_threads=False).aggregate([("label", "distinct")])
    joined = pc.binary_join(one_chunk(grouped["label_distinct"]), "|")
    return joined.take(pc.index_in(pa.array(np.arange(codes.max() + 1)), one_chunk(grouped["id"])))
