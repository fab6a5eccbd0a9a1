"""The formats of exported files."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from longtail.errors import InputError
from longtail.stores import text
from longtail.stores.joining import bytes_of, join
from longtail.stores.settings import FilesSettings

_FORMULA_START = r"^(\s*[=+\-@]|[\t\r])"
# Without a call, a pipe or a sheet reference, `-5`, `+4915` and `@anna` can do nothing in a spreadsheet.
_FORMULA_ID = r"(?s)^\s*(=|[+\-@].*[(|!])"


def write_batches(batches: Iterable[pa.RecordBatch], file: pa.NativeFile, settings: FilesSettings) -> None:
    if settings.format == "parquet":
        _write_parquet(batches, file)
        return
    for number, batch in enumerate(batches):
        if settings.format == "csv":
            if number == 0:
                file.write(",".join(batch.column_names).encode() + b"\n")
            file.write(text.csv_rows(_for_csv(batch, settings)))
        else:
            file.write(bytes_of(join(*text.json_object(batch), "\n")))


def titles_for(titles: pa.Array, settings: FilesSettings) -> pa.Array:
    """In CSV, a `'` keeps a spreadsheet from reading a title as a formula."""
    if settings.format != "csv":
        return titles
    return pc.if_else(pc.match_substring_regex(titles, _FORMULA_START), _marked_as_text(titles), titles)


def _marked_as_text(texts: pa.StringArray) -> pa.StringArray:
    return pc.binary_replace_slice(texts, 0, 0, "'")


def _write_parquet(batches: Iterable[pa.RecordBatch], file: pa.NativeFile) -> None:
    remaining = iter(batches)
    first = next(remaining)
    with pq.ParquetWriter(file, first.schema) as writer:
        writer.write_batch(first)
        for batch in remaining:
            writer.write_batch(batch)


def _for_csv(batch: pa.RecordBatch, settings: FilesSettings) -> pa.RecordBatch:
    columns = {name: batch[name] for name in batch.column_names}
    for name, column in columns.items():
        if name.endswith("_id") and settings.formula_ids != "keep":
            columns[name] = _without_formulas(column, name, settings)
    return pa.record_batch(columns)


def _without_formulas(ids: pa.StringArray, name: str, settings: FilesSettings) -> pa.StringArray:
    content = bytes(bytes_of(ids))
    if not any(sign in content for sign in b"=(|!"):
        return ids
    formulas = pc.match_substring_regex(ids, _FORMULA_ID)
    if settings.formula_ids == "refuse" and formulas.true_count:
        raise InputError(
            f"{settings.path}: a spreadsheet would run the {name} {ids.filter(formulas)[0].as_py()!r} as a "
            "formula; set the store's format to jsonl or parquet, or its formula_ids to escape or keep"
        )
    return pc.if_else(formulas, _marked_as_text(ids), ids)
