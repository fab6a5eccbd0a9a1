"""Batches are turned into CSV and JSON a column at a time.

Arrow writes the CSV. It has no JSON writer, and the JSON libraries need a Python object for every value,
which makes them several times slower than joining columns of text.
"""

import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from longtail.stores.joining import TextPart, bytes_of, join, offsets_of

_CSV_OPTIONS = csv.WriteOptions(include_header=False, batch_size=8192)


def replace(texts: pa.StringArray, escapes: dict[str, str]) -> pa.StringArray:
    """Apply `escapes` in order. Most columns need none, and a search is far cheaper than a rewrite."""
    content = bytes(bytes_of(texts))
    for character, escape in escapes.items():
        if character.encode() in content:
            texts = pc.replace_substring(texts, character, escape)
    return texts


def json_object(batch: pa.RecordBatch) -> list[TextPart]:
    """Return the parts that `join` makes into one JSON object for each row."""
    pieces: list[TextPart] = []
    for name in batch.column_names:
        pieces += ["," if pieces else "{", f"{json.dumps(name)}:", *_json_value(batch[name])]
    return [*pieces, "}"]


def json_array(lists: pa.ListArray) -> pa.StringArray:
    """Return each list of strings as text such as `["a","b"]`."""
    return join(*_json_strings(lists))


def json_lists(batch: pa.RecordBatch, starts: np.ndarray) -> pa.StringArray:
    """Return each list as a JSON array of its rows. `starts` is true at the first row of each."""
    opening = pc.if_else(starts, "[", ",")
    rows = join(opening, *json_object(batch), _sign_where(np.append(starts[1:], True), "]"))
    # A list's rows already lie end to end.
    bounds = offsets_of(rows)[np.append(starts, True)]
    return pa.StringArray.from_buffers(len(bounds) - 1, pa.py_buffer(bounds), rows.buffers()[2])


def csv_rows(batch: pa.RecordBatch) -> pa.Buffer:
    """Return CSV without a header. Every string is quoted, and a list is a JSON array."""
    columns = [json_array(column) if pa.types.is_list(column.type) else column for column in batch.columns]
    sink = pa.BufferOutputStream()
    csv.write_csv(pa.record_batch(columns, batch.column_names), sink, _CSV_OPTIONS)
    return sink.getvalue()


def escape_quotes(texts: pa.StringArray) -> pa.StringArray:
    return replace(texts, {"\\": "\\\\", '"': '\\"'})


def _escape_json(texts: pa.StringArray) -> pa.StringArray:
    codes = np.frombuffer(bytes_of(texts), np.uint8)
    controls = map(chr, np.unique(codes[codes < ord(" ")]))
    return replace(escape_quotes(texts), {control: json.dumps(control)[1:-1] for control in controls})


def _json_strings(lists: pa.ListArray) -> list[TextPart]:
    offsets = np.asarray(lists.offsets)
    escaped = pa.ListArray.from_arrays(offsets - offsets[0], _escape_json(lists.flatten()))
    quote = _sign_where(np.diff(offsets) > 0, '"')
    return ["[", quote, pc.binary_join(escaped, '","'), quote, "]"]


def _json_value(column: pa.Array) -> list[TextPart]:
    if pa.types.is_list(column.type):
        return _json_strings(column)
    if pa.types.is_string(column.type) or pa.types.is_date(column.type):
        quote = _sign_where(np.asarray(column.is_valid()), '"')
        return [quote, _escape_json(column.cast(pa.string())).fill_null("null"), quote]
    if not pc.all(finite := pc.is_finite(column)).as_py():
        column = pc.if_else(finite, column, None)
    return [column.cast(pa.string()).fill_null("null")]


def _sign_where(rows: np.ndarray, sign: str) -> TextPart:
    """Return a one-byte sign for the chosen rows, and nothing for the others."""
    if rows.all():
        return sign
    offsets = np.append(0, np.cumsum(rows)).astype(np.int32)
    return pa.StringArray.from_buffers(
        len(rows), pa.py_buffer(offsets), pa.py_buffer(sign.encode() * len(rows))
    )
