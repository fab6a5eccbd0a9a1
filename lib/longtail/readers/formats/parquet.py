"""Parquet is read by Arrow, and its nested fields become columns."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from longtail.arrays import to_numpy
from longtail.errors import InputError
from longtail.lake.location import Location
from longtail.readers import limits
from longtail.readers.formats.table import SAMPLE_ROWS, Batch, Span, Table, is_list, lists_of

_BATCH_CELLS = 2_000_000
_PIECE_ROWS = 2_000_000


@contextmanager
def _opened(location: Location) -> Iterator[pq.ParquetFile]:
    try:
        with location.filesystem.open_input_file(location.native_path) as file:
            footer = pq.read_metadata(file)
            groups = list(map(footer.row_group, range(footer.num_row_groups)))
            # Text stays in its dictionary, where a long value is held once however many rows repeat it.
            coded = [
                leaf.path
                for index, leaf in enumerate(footer.schema)
                if leaf.physical_type == "BYTE_ARRAY"
                and all("DELTA" not in str(group.column(index).encodings) for group in groups)
            ]
            options = {"coerce_int96_timestamp_unit": "ms", "buffer_size": 1 << 20, "pre_buffer": False}
            yield pq.ParquetFile(file, metadata=footer, read_dictionary=coded, **options)
    except (OSError, pa.ArrowInvalid) as error:
        raise InputError(f"{location}: is truncated or damaged Parquet: {str(error).strip()}") from None


def leaves_of(fields: Iterable[pa.Field]) -> dict[str, tuple[str, ...]]:
    """Return the path of each plain or nested column, by a name such as `items[].sku`."""

    def leaves(kind: pa.DataType, name: str, path: tuple[str, ...]) -> Iterator[tuple[str, tuple[str, ...]]]:
        if is_list(kind) and pa.types.is_struct(kind.value_type) and "[]" not in name:
            yield from leaves(kind.value_type, f"{name}[]", path)
        elif pa.types.is_struct(kind):
            for inner in kind:
                yield from leaves(inner.type, f"{name}.{inner.name}", (*path, inner.name))
        else:
            yield name, path

    return dict(leaf for field in fields for leaf in leaves(field.type, field.name, (field.name,)))


def leaf_batches(
    paths: Sequence[tuple[str, ...]],
    wanted: Sequence[int],
    read: Callable[[list[str]], Iterable[pa.RecordBatch]],
) -> Iterator[Batch]:
    """Yield the wanted leaves of the batches that `read` gives for their top-level columns."""
    done = 0
    for rows in read(list({paths[index][0]: None for index in wanted})):
        numbers, done = np.arange(done + 1, done + len(rows) + 1), done + len(rows)
        yield Batch({i: _column_at(rows.column(paths[i][0]), paths[i][1:]) for i in wanted}, numbers, done)


def _column_at(column: pa.Array, path: Sequence[str]) -> pa.Array:
    if is_list(column.type):
        return lists_of(to_numpy(column.value_lengths().fill_null(0)), _column_at(column.flatten(), path))
    if path:
        return _column_at(pc.struct_field(column, [path[0]]), path[1:])
    if pa.types.is_dictionary(column.type) and pa.types.is_string(column.type.value_type):
        lengths = pc.binary_length(column.dictionary)
        longest = pc.max(lengths).as_py() or 0
        if longest * len(column) > limits.BATCH_BYTES < (pc.sum(lengths.take(column.indices)).as_py() or 0):
            raise InputError(
                f"has cells of {longest:,} bytes, so {len(column):,} rows pass the limit of "
                f"{limits.BATCH_BYTES:,} bytes; an id may have {limits.ID_CHARACTERS} characters"
            )
    return column


@dataclass(frozen=True)
class Parquet(Table):
    paths: tuple[tuple[str, ...], ...]

    @classmethod
    def open(cls, location: Location) -> "Parquet":
        with _opened(location) as file:
            schema = file.schema_arrow
        if len(set(schema.names)) < len(schema.names):
            raise InputError("has two columns of one name; rename one")
        # pandas stores its index last, where a matrix needs it first.
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        leaves = leaves_of(sorted(schema, key=lambda field: field.name not in index))
        return cls(location, tuple(leaves), tuple(leaves.values()))

    @property
    def description(self) -> str:
        return "Parquet"

    def spans(self) -> Sequence[Span | None]:
        with _opened(self.location) as file:
            ends = np.cumsum(
                [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
            )
        starts = [0, *(np.flatnonzero(np.diff(ends // _PIECE_ROWS, prepend=0)[:-1]) + 1).tolist()]
        return list(zip(starts, [*starts[1:], len(ends)], strict=True))

    def _batches(self, wanted: Sequence[int], span: Span | None, small: bool) -> Iterator[Batch]:
        most = SAMPLE_ROWS if small else _BATCH_CELLS // len(wanted)
        return leaf_batches(self.paths, wanted, partial(self._read, span, most))

    def _read(self, span: Span | None, most_rows: int, tops: list[str]) -> Iterator[pa.RecordBatch]:
        with _opened(self.location) as file:
            groups = range(*(span or (0, file.num_row_groups)))
            sizes = [(one.total_byte_size, one.num_rows) for one in map(file.metadata.row_group, groups)]
            row_bytes = max((size // max(rows, 1) for size, rows in sizes), default=0) + 1
            size = max(min(most_rows, limits.BATCH_BYTES // 4 // row_bytes), 1)
            # Arrow cannot join the dictionaries of a nested column across row groups.
            nested = any(pa.types.is_nested(field.type) for field in file.schema_arrow if field.name in tops)
            for some in [[group] for group in groups] if nested or not groups else [groups]:
                yield from file.iter_batches(size, some, tops, use_threads=False)
