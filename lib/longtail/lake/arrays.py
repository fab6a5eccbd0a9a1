"""Named NumPy and string arrays in one Arrow IPC file, which needs no pickle and is mapped when local.

A file holds one or more pieces. A piece is a record batch of one row with one list column per array, so
a task can fetch the piece and the arrays that it needs, and skip the rest. On an object store the arrays are
compressed, since bytes are dear there and nothing can be mapped.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from longtail.lake.location import DamagedFileError, Location
from longtail.lake.parallel import in_parallel

Arrays = dict[str, Any]
CODEC = pa.Codec("zstd", 1)


def write_arrays(location: Location, **arrays: Any) -> None:
    """Write a file of one piece."""
    write_pieces(location, [arrays])


def write_pieces(location: Location, pieces: Sequence[Mapping[str, Any]]) -> None:
    """Write pieces that have the same names and types. Their arrays may differ in the first dimension."""
    batches = [pa.record_batch({name: _wrap(a) for name, a in piece.items()}) for piece in pieces]
    options = pa.ipc.IpcWriteOptions(compression=CODEC if location.root else None)
    with location.create() as stream, pa.ipc.new_file(stream, batches[0].schema, options=options) as writer:
        for batch in batches:
            writer.write_batch(batch)


def read_arrays(
    location: Location, piece: int | None = None, columns: Collection[str] | None = None
) -> Arrays:
    """Return a piece's arrays: numbers as read-only NumPy arrays, and strings as Arrow arrays.

    Leave `piece` out for a file that has only one. With `columns`, only those of them that the file has are
    returned. From an object store no others are fetched, and what this process has fetched before costs only
    the request that finds it unchanged.
    """

    def parse(file: pa.NativeFile) -> Arrays:
        # When all of a file is wanted, its index needs no request of its own.
        reader = pa.ipc.open_file(file.read_buffer() if piece is None and columns is None else file)
        names = reader.schema.names
        wanted = [name for name in names if columns is None or name in columns]
        if location.root and 0 < len(wanted) < len(names):
            options = pa.ipc.IpcReadOptions(included_fields=[names.index(name) for name in wanted])
            reader = pa.ipc.open_file(file, options=options)
        batch = reader.get_batch(piece or 0) if wanted else {}
        return {name: _unwrap(batch[name].values) for name in wanted}

    try:
        return dict(location.read(parse, part=(piece, None if columns is None else frozenset(columns))))
    except pa.ArrowInvalid:
        raise DamagedFileError(f"{location}: is empty or damaged; restore it from a backup") from None


def read_each(
    files: Sequence[Location], piece: int | None = None, columns: Collection[str] | None = None
) -> Iterator[Arrays]:
    """Yield `read_arrays` of each file, in order. From an object store, a few are fetched ahead at once."""
    at_once = files[0].reads_at_once if files else 1
    return in_parallel(lambda file: read_arrays(file, piece, columns), files, at_once)


def text_array(texts: Sequence[str]) -> pa.Array:
    """Return what `pa.array(texts)` would, without its slow import of pandas."""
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
