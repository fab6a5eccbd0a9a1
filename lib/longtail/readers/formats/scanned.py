"""A data file of a Delta or Iceberg table is read through its table's library."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from longtail.readers.formats.parquet import leaf_batches, leaves_of
from longtail.readers.formats.table import SAMPLE_ROWS, Batch, Span, Table
from longtail.readers.tables.data_file import DataFile


@dataclass(frozen=True)
class Scanned(Table):
    paths: tuple[tuple[str, ...], ...]
    entry: DataFile

    @classmethod
    def open(cls, entry: DataFile) -> "Scanned":
        leaves = leaves_of(entry.schema)
        return cls(entry.location, tuple(leaves), tuple(leaves.values()), entry)

    @property
    def description(self) -> str:
        return f"a data file of its {self.entry.kind} table"

    def _batches(self, wanted: Sequence[int], span: Span | None, small: bool) -> Iterator[Batch]:
        def pieces(columns: list[str]) -> Iterator[pa.RecordBatch]:
            for batch in self.entry.scan(columns):
                size = SAMPLE_ROWS if small else max(len(batch), 1)
                yield from (batch[start : start + size] for start in range(0, len(batch), size))

        return leaf_batches(self.paths, wanted, pieces)
