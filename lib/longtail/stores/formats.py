"""Exported files are CSV, JSON lines or Parquet."""

import csv
import io
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.parquet as pq

from longtail.stores import text
from longtail.stores.joining import bytes_of, join
from longtail.stores.settings import FilesSettings

RUN = "run"
"""In the stores that commit table by table, this column says which run a row is from."""


def write_batches(batches: Iterable[pa.RecordBatch], file: pa.NativeFile, settings: FilesSettings) -> None:
    """Write one or more batches as one file."""
    if settings.format == "parquet":
        write_parquet(batches, file)
        return
    for number, batch in enumerate(batches):
        if settings.format == "csv":
            if number == 0:
                file.write(_csv_header(batch.column_names))
            file.write(text.csv_rows(batch))
        else:
            file.write(bytes_of(join(*text.json_object(batch), "\n")))


def write_parquet(batches: Iterable[pa.RecordBatch], file: pa.NativeFile) -> int:
    """Write one or more batches as one Parquet file, and return the number of rows."""
    remaining = iter(batches)
    first = next(remaining)
    rows = len(first)
    with pq.ParquetWriter(file, first.schema) as writer:
        writer.write_batch(first)
        for batch in remaining:
            writer.write_batch(batch)
            rows += len(batch)
    return rows


def with_run(batch: pa.RecordBatch, run: str) -> pa.RecordBatch:
    """Return the batch with the run's name in every row."""
    return batch.append_column(RUN, pa.repeat(run, len(batch)))


def _csv_header(names: list[str]) -> bytes:
    """Return the first line. Arrow would quote every name, which a plain header does not need."""
    line = io.StringIO()
    csv.writer(line, lineterminator="\n").writerow(names)
    return line.getvalue().encode()
