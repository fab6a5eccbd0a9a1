"""A data file of a Delta or Iceberg table is read through its table's library."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from longtail.readers.formats.parquet import column_at, leaves_of
from longtail.readers.formats.table import SAMPLE_ROWS, Batch, Span, Table
from longtail.readers.tables.data_file import DataFile


@dataclass(frozen=True)
class Scanned(Table):
    paths: tuple[tuple[str, ...], ...]
    entry: DataFile

    @classmethod
    def open(cls, entry: DataFile) -> "Scanned":
        leaves = dict(
            leaf for column in entry.schema for leaf in leaves_of(column.type, column.name, (column.name,))
        )
        return cls(entry.location, tuple(leaves), tuple(leaves.values()), entry)

    @property
    def description(self) -> str:
        return f"a data file of its {self.entry.kind} table"

    def spans(self) -> Sequence[Span | None]:
        return [None]

    def _batches(self, wanted: Sequence[int], span: Span | None, small: bool) -> Iterator[Batch]:
        done = 0
        for batch in self.entry.scan(list({self.paths[index][0]: None for index in wanted})):
            size = SAMPLE_ROWS if small else max(len(batch), 1)
            for rows in (batch[start : start + size] for start in range(0, len(batch), size)):
                numbers, done = np.arange(done + 1, done + len(rows) + 1), done + len(rows)
                columns = {i: column_at(rows.column(self.paths[i][0]), self.paths[i][1:]) for i in wanted}
                yield Batch(columns, numbers, done)
