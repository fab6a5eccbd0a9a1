"""Named NumPy and string arrays in one Arrow IPC file: no pickle, and no copy when read locally.

A file holds one or more pieces. A piece is a record batch of one row with one list column per array, so
a task can fetch the piece meant for it and skip the rest.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from longtail.lake.location import Location

Arrays = dict[str, Any]


def write_arrays(location: Location, **arrays: Any) -> None:
    write_pieces(location, [arrays])


def write_pieces(location: Location, pieces: Sequence[Mapping[str, Any]]) -> None:
    batches = [pa.record_batch({name: _wrap(a) for name, a in piece.items()}) for piece in pieces]
    with location.create() as stream, pa.ipc.new_file(stream, batches[0].schema) as writer:
        for batch in batches:
            writer.write_batch(batch)


def read_arrays(location: Location, piece: int = 0) -> Arrays:
    """Numbers come back as read-only NumPy arrays, strings as Arrow arrays."""
    with location.open() as file:
        batch = pa.ipc.open_file(file).get_batch(piece)
    return {name: _unwrap(batch[name].values) for name in batch.schema.names}


def text_array(texts: Sequence[str]) -> pa.Array:
    """`pa.array(texts)` without its import of pandas."""
    encoded = [text.encode(errors="replace") for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.StringArray.from_buffers(len(texts), pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded)))


def _wrap(array: Any) -> pa.Array:
    if isinstance(array, np.ndarray):
        values = _view(array)
        for length in reversed(array.shape[1:]):
            values = pa.FixedSizeListArray.from_arrays(values, length)
        array = values
    return pa.LargeListArray.from_arrays(_view(np.array([0, len(array)], np.int64)), array)


def _view(array: np.ndarray) -> pa.Array:
    flat = np.ascontiguousarray(array).reshape(-1)
    if flat.dtype == bool:
        return pa.array(flat)
    return pa.Array.from_buffers(pa.from_numpy_dtype(flat.dtype), flat.size, [None, pa.py_buffer(flat)])


def _unwrap(array: pa.Array) -> Any:
    shape = [len(array)]
    while pa.types.is_fixed_size_list(array.type):
        shape.append(array.type.list_size)
        array = array.values
    if pa.types.is_string(array.type) or pa.types.is_large_string(array.type):
        return array
    # `to_numpy` imports pandas, which costs a lookup a third of its second.
    if pa.types.is_boolean(array.type):
        return np.from_dlpack(array.cast(pa.uint8())).view(bool).reshape(shape)
    return np.from_dlpack(array).reshape(shape)
