"""Lists of ids and of pairs name blocked items, users to forget and per-user exclusions."""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from longtail.errors import InputError
from longtail.readers.files import find_files
from longtail.readers.formats.delimited import Delimited
from longtail.readers.formats.detect import open_table
from longtail.readers.formats.table import SAMPLE_ROWS, Row, Table
from longtail.readers.ids import check_length, id_strings, refuse_float_ids
from longtail.readers.infer import names
from longtail.readers.infer.layout import blaming
from longtail.readers.infer.numbers import is_number
from longtail.readers.settings import FileSettings

_ITEM = (*names.ITEM, *names.ITEM_NAME)
_FLOAT_ADVICE = "write it so, or give the ids as Parquet strings"
_PAIR_ADVICE = "write a user id and an item id on each line, or name their columns user_id and item_id"


def read_ids(source: str, kind: Literal["user", "item"] = "item") -> pa.Array:
    """Return the distinct ids of a file with one on each line, or with a header that names their column."""
    own, other = (names.USER, names.ITEM_ID) if kind == "user" else (names.ITEM, names.USER_ID)
    patterns = (*(names.USER_ID if kind == "user" else names.ITEM_ID), "ids?", *own)
    advice = f"write one id on each line, or name their column {kind}_id"

    def is_header(row: Row) -> bool:
        return names.has_named(row, *patterns, *other) and not is_number(row[0])

    found = [pa.array([], pa.string())]
    for file in find_files(source):
        with blaming(file.location):
            table = open_table(file, FileSettings(), None, is_header, lambda first, below: False, ",")
            if table is None:
                continue
            columns = names.candidates(table.names, patterns, range(len(table.names)))
            if len(columns) != 1:
                if any(any(row[1:]) or "\t" in row[0] for row in table.sample()):
                    raise InputError(f"has several columns; {advice}")
                columns = [0]
            has_other = any(names.is_named(name, *other) for name in table.names)
            if has_other and not names.is_named(table.names[columns[0]], *own):
                raise InputError(f"does not list {kind}s; {advice}")
            if has_other and kind == "item":
                raise InputError(f"pairs items with users, so it is no list of items; {advice}")
            found += (ids for _, (ids,) in _id_columns(table, columns, advice))
    ids = pc.unique(pa.concat_arrays(found))
    return ids.filter(pc.not_equal(ids, ""))


def read_pairs(source: str) -> Iterator[pa.Table]:
    """Yield `user_id` and `item_id` from the columns that a header names, or else the first two."""

    def is_header(row: Row) -> bool:
        return names.has_named(row, *names.USER) and names.has_named(row, *_ITEM)

    for file in find_files(source):
        with blaming(file.location):
            if (table := open_table(file, FileSettings(), None, is_header)) is None:
                continue
            for rows, ids in _id_columns(table, _pair_columns(table.names), _PAIR_ADVICE):
                has_user, has_item = (pc.not_equal(column, "") for column in ids)
                if (half := pc.xor(has_user, has_item).index(True).as_py()) >= 0:
                    raise InputError(f"row {rows[half]}: has only one id; {_PAIR_ADVICE}")
                if len(pairs := pa.table(ids, names=["user_id", "item_id"]).filter(has_user)):
                    yield pairs


def _pair_columns(header: Sequence[str]) -> list[int]:
    if not any(header) and len(header) > 1:
        return [0, 1]
    everything = range(len(header))
    users = names.candidates(header, names.USER, everything)
    items = names.candidates(header, (*_ITEM, *names.OTHER_ID), [i for i in everything if i not in users])
    if len(users) != 1 or len(items) != 1:
        raise InputError(f"its columns are {names.listed(header)}; {_PAIR_ADVICE}")
    return users + items


def _id_columns(
    table: Table, columns: Sequence[int], advice: str
) -> Iterator[tuple[np.ndarray, list[pa.Array]]]:
    """Yield row numbers and ids, "" where blank. A bad row stops the run, since no rule may be skipped."""
    for batch in table.batches(columns):
        for row in batch.malformed:
            raise InputError(f"row {row.row}: {row.reason}; {advice}")
        ids = [id_strings(batch.columns[index]).fill_null("") for index in columns]
        for column in ids:
            check_length(column)
            if isinstance(table, Delimited):
                refuse_float_ids(column[:SAMPLE_ROWS].to_pylist(), _FLOAT_ADVICE)
        yield batch.rows, ids
