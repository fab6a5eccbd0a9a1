"""Whole columns as JSON and CSV text, with no Python per row."""

import json
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

Piece: TypeAlias = str | pa.Array
"""The same text in every row, or one text for each."""


def join(*pieces: Piece) -> pa.StringArray:
    merged: list[Piece] = []
    for piece in pieces:
        if isinstance(piece, str) and merged and isinstance(merged[-1], str):
            merged[-1] += piece
        else:
            merged.append(piece)
    return pc.binary_join_element_wise(*merged, "")


def offsets_of(texts: pa.StringArray) -> np.ndarray:
    return np.frombuffer(texts.buffers()[1], np.int32, len(texts) + 1, 4 * texts.offset)


def bytes_of(texts: pa.StringArray) -> memoryview:
    """All rows end to end, without a copy."""
    if not len(texts):
        return memoryview(b"")
    offsets = offsets_of(texts)
    return memoryview(texts.buffers()[2])[offsets[0] : offsets[-1]]


def escape_json(texts: pa.StringArray) -> pa.StringArray:
    codes = np.frombuffer(bytes_of(texts), np.uint8)
    present = np.unique(codes[(codes < ord(" ")) | (codes == ord('"')) | (codes == ord("\\"))])
    # The backslash sorts last and must go first: the other escapes add more of it.
    for character in map(chr, present[::-1]):
        texts = pc.replace_substring(texts, character, json.dumps(character)[1:-1])
    return texts


def quoted_list(lists: pa.ListArray, brackets: str, escape: Callable[[pa.Array], pa.Array]) -> list[Piece]:
    """Such as `["a","b"]`."""
    offsets = pc.subtract(lists.offsets, lists.offsets[0])
    inside = pc.binary_join(pa.ListArray.from_arrays(offsets, escape(lists.flatten())), '","')
    filled = np.diff(offsets) > 0
    quote = '"' if filled.all() else pc.if_else(filled, '"', "")
    return [brackets[0], quote, inside, quote, brackets[1]]


def json_value(column: pa.Array) -> list[Piece]:
    if pa.types.is_list(column.type):
        return quoted_list(column, "[]", escape_json)
    if pa.types.is_string(column.type):
        pieces = ['"', escape_json(column), '"']
        return [join(*pieces).fill_null("null")] if column.null_count else pieces
    if not pc.all(finite := pc.is_finite(column)).as_py():
        column = pc.if_else(finite, column, None)
    return [column.cast(pa.string()).fill_null("null")]


def json_object(batch: pa.RecordBatch) -> list[Piece]:
    pieces: list[Piece] = []
    for name in batch.column_names:
        pieces += ["," if pieces else "{", f'"{name}":', *json_value(batch[name])]
    return [*pieces, "}"]


def csv_rows(batch: pa.RecordBatch, header: bool = False) -> pa.Buffer:
    """Every string is quoted, so an empty one differs from a missing one."""
    sink = pa.BufferOutputStream()
    csv.write_csv(batch, sink, csv.WriteOptions(include_header=header, batch_size=4096))
    return sink.getvalue()
