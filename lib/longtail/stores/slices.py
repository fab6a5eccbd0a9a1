"""Cutting a publication into work for tasks, without ever cutting a list."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from longtail.lake.location import Location
from longtail.stores.publication import Publication

KEYS = {"recommendations": "user_id", "similar_items": "item_id", "unknown_user": None}
"""Each table, and the column that says whose list a row is in. `unknown_user` is one list."""

_ENTRY = [("rank", pa.int32()), ("item_id", pa.string()), ("score", pa.float32()), ("source", pa.string())]
_NEIGHBOR = [("neighbor_id", pa.string()), ("similarity", pa.float32()), ("support", pa.int32())]
_SCHEMAS = {
    "recommendations": pa.schema([("user_id", pa.string()), *_ENTRY, ("because", pa.list_(pa.string()))]),
    "similar_items": pa.schema([("item_id", pa.string()), ("rank", pa.int32()), *_NEIGHBOR]),
    "unknown_user": pa.schema(_ENTRY),
}
_BATCH_ROWS = 65_536


@dataclass(frozen=True)
class Slice:
    """The lists that start in one row group of one file."""

    table: str
    file: Location
    group: int
    rows: int

    def batches(self, rows: int = _BATCH_ROWS) -> Iterator[pa.RecordBatch]:
        """Whole lists, about `rows` rows at a time."""
        schema = _SCHEMAS[self.table]
        return (batch.select(schema.names).cast(schema) for batch in self._whole_lists(rows))

    def _whole_lists(self, rows: int) -> Iterator[pa.RecordBatch]:
        with self.file.open() as source:
            file = pq.ParquetFile(source)
            if (key := KEYS[self.table]) is None:
                yield from file.read().combine_chunks().to_batches()
                return
            held: list[pa.RecordBatch] = []
            for batch in self._own_rows(file, key, rows):
                # The last list may go on in the next batch.
                if cut := pc.index(batch[key], batch[key][-1]).as_py():
                    yield pa.concat_batches([*held, batch[:cut]])
                    held = []
                held.append(batch[cut:])
            if held:
                yield pa.concat_batches(held)

    def _own_rows(self, file: pq.ParquetFile, key: str, rows: int) -> Iterator[pa.RecordBatch]:
        earlier, last = self._key_before(file, key), None
        for batch in file.iter_batches(rows, [self.group], use_threads=False):
            if batch[key][0] == earlier:
                batch = batch.filter(pc.not_equal(batch[key], earlier))
            if len(batch):
                last = batch[key][-1]
                yield batch
        if last is None:
            return
        for batch in file.iter_batches(1024, range(self.group + 1, file.num_row_groups), use_threads=False):
            if batch[key][0] != last:
                return
            yield batch.filter(pc.equal(batch[key], last))

    def _key_before(self, file: pq.ParquetFile, key: str) -> pa.Scalar | None:
        for group in reversed(range(self.group)):
            if len(keys := file.read_row_group(group, [key], use_threads=False)[key]):
                return keys[-1]
        return None


def _files_of(publication: Publication) -> dict[str, Sequence[Location]]:
    return {
        "recommendations": publication.recommendations,
        "similar_items": publication.similar_items,
        "unknown_user": [publication.unknown_user],
    }


def share_out(publication: Publication, tasks: int) -> list[list[Slice]]:
    """At most `tasks` shares of about equal rows. Only the files' footers are read."""
    slices = []
    for table, files in _files_of(publication).items():
        for file in files:
            with file.open() as source:
                footer = pq.read_metadata(source)
            sizes = [footer.row_group(group).num_rows for group in range(footer.num_row_groups)]
            sizes = sizes if KEYS[table] else [footer.num_rows]
            slices += [Slice(table, file, group, rows) for group, rows in enumerate(sizes) if rows]
    shares: list[list[Slice]] = [[] for _ in range(min(tasks, len(slices)))]
    loads = np.zeros(len(shares), np.int64)
    for piece in sorted(slices, key=lambda piece: -piece.rows):
        lightest = loads.argmin()
        shares[lightest].append(piece)
        loads[lightest] += piece.rows
    return shares
