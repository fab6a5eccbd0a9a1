"""Small conversions of Arrow columns that every layer needs."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def one_chunk(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def to_numpy(array: pa.Array) -> np.ndarray:
    return np.asarray(array.to_numpy(zero_copy_only=False))


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    return to_numpy(pc.match_substring_regex(text, pattern).fill_null(False))


def compact(column: pa.Array | pa.ChunkedArray) -> pa.DictionaryArray:
    """Keep only the ids in use, in order of appearance. Parquet would store the others too."""
    ids = one_chunk(column)
    used = ids.indices.dictionary_encode()
    return pa.DictionaryArray.from_arrays(used.indices, ids.dictionary.take(used.dictionary), safe=False)


def compacted(table: pa.Table) -> pa.Table:
    """Return the table with each column in one chunk, and each dictionary cut to the values in use."""
    columns = [compact(c) if pa.types.is_dictionary(c.type) else one_chunk(c) for c in table.columns]
    return pa.table(columns, names=table.column_names)
