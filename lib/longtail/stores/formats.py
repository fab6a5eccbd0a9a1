"""Exported files are CSV, JSON lines or Parquet."""

import csv
import io
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from longtail.errors import InputError
from longtail.stores import text
from longtail.stores.joining import bytes_of, join
from longtail.stores.settings import FilesSettings

RUN = "run"
"""In the stores that commit table by table, this column says which run a row is from."""

_FORMULA_START = r"^(\s*[=+\-@]|[\t\r])"
# Without a call, a pipe or a sheet reference, `-5`, `+4915` and `@anna` can do nothing in a spreadsheet.
_FORMULA_ID = r"\s*(=|[+\-@].*[(|!])"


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


def safe_titles(titles: pa.StringArray, settings: FilesSettings) -> pa.StringArray:
    """Put a `'` before each title that a spreadsheet would read from CSV as a formula."""
    return _marked_as_text(titles, _FORMULA_START) if settings.format == "csv" else titles


def safe_ids(ids: pa.StringArray, column: str, settings: FilesSettings) -> pa.StringArray:
    """Treat the ids that a spreadsheet would run from CSV as `formula_ids` says."""
    if settings.format != "csv" or settings.formula_ids == "keep":
        return ids
    content = bytes(bytes_of(ids))
    if not any(sign in content for sign in b"=(|!"):
        return ids
    if settings.formula_ids == "escape":
        # An id that already looks escaped gets a mark as well, so that no two ids become one.
        return _marked_as_text(ids, f"(?s)^'*{_FORMULA_ID}")
    if len(formulas := ids.filter(pc.match_substring_regex(ids, f"(?s)^{_FORMULA_ID}"))):
        raise InputError(
            f"{settings.path}: a spreadsheet would run the {column} {formulas[0].as_py()!r} as a "
            "formula; set the store's format to jsonl or parquet, or its formula_ids to escape or keep"
        )
    return ids


def _marked_as_text(texts: pa.StringArray, pattern: str) -> pa.StringArray:
    return pc.if_else(
        pc.match_substring_regex(texts, pattern), pc.binary_replace_slice(texts, 0, 0, "'"), texts
    )


def _csv_header(names: list[str]) -> bytes:
    """Return the first line. Arrow would quote every name, which a plain header does not need."""
    line = io.StringIO()
    csv.writer(line, lineterminator="\n").writerow(names)
    return line.getvalue().encode()
