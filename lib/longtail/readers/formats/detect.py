"""A file is opened as a table, whatever its format."""

import re
from collections.abc import Callable
from dataclasses import replace

from longtail.errors import InputError
from longtail.readers import limits
from longtail.readers.files import Found
from longtail.readers.formats.delimited import Blocks, Delimited
from longtail.readers.formats.dialect import HeaderTest, find_separator, find_table, first_rows, is_heading
from longtail.readers.formats.json_lines import JsonLines
from longtail.readers.formats.parquet import Parquet
from longtail.readers.formats.scanned import Scanned
from longtail.readers.formats.table import Row, Table
from longtail.readers.formats.text_file import SAMPLE_BYTES, TextFile
from longtail.readers.infer.names import plain
from longtail.readers.infer.numbers import filled, is_number, is_numeric
from longtail.readers.settings import FileSettings

_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}
_COMPRESSIONS |= {b"BZh%d1AY" % level: "bz2" for level in range(1, 10)}
_FOREIGN = {
    b"PK\x03\x04": "a zip archive or a workbook",
    b"\xd0\xcf\x11\xe0": "a workbook",
    b"\xfd7zXZ": "an xz archive",
    b"Obj\x01": "Avro",
    b"ORC\n": "ORC",
    b"SQLi": "a SQLite database",
}
_MARKUP = re.compile(rb"\s*<(?:!doctype|html|\?xml)", re.I)
_JSON = re.compile(rb'\s*(?:(?P<array>\[\s*[{\[\]])|\{\s*["}])')
_JSON_BELOW = re.compile(rb'(?:.*\n){1,5}?\s*\{\s*"[^"\n]*"\s*:')


def differs_from_data(first: Row, below: list[Row]) -> bool:
    """Return whether a first row has words above every column of numbers."""
    above_numbers = [name for name, *cells in zip(first, *below, strict=True) if is_numeric(cells, 0.9)]
    return not any(map(is_number, above_numbers)) and bool(filled(above_numbers))


def open_table(
    found: Found,
    settings: FileSettings,
    section: str | None,
    is_header: HeaderTest,
    is_other_header: Callable[[Row, list[Row]], bool] = differs_from_data,
    default_separator: str | None = None,
) -> Table | None:
    """Return None if the file is empty. `default_separator` holds unless another gives a known header."""
    if found.entry:
        return _with_partitions(Scanned.open(found.entry), found)
    location = found.location
    try:
        with location.filesystem.open_input_stream(location.native_path, compression=None) as stream:
            magic = stream.read(8)
    except OSError as error:
        raise InputError(f"cannot be read: {error}") from None
    for start, kind in _FOREIGN.items():
        if magic.startswith(start):
            raise InputError(f"is {kind}; unpack it, or export CSV, JSON lines or Parquet")
    table: Table
    if magic.startswith(b"PAR1") and (location.name.endswith(".parquet") or not magic[4:5].isalnum()):
        table = Parquet.open(location)
    else:
        compression = next((name for start, name in _COMPRESSIONS.items() if magic.startswith(start)), None)
        file = TextFile(location, compression, settings.encoding, section)
        head = next((chunk.text for chunk in file.chunks(size=SAMPLE_BYTES) if chunk.text.strip()), None)
        if head is None:
            return None
        if head.count(b"\0") > len(head) // 4:
            raise file.wrong_encoding()
        if _MARKUP.match(head):
            raise InputError("is a web page or XML; export CSV, JSON lines or Parquet")
        if json := _JSON.match(head):
            if json["array"]:
                raise InputError("is one JSON array; write JSON lines, one object on each line")
            table = JsonLines.open(file)
        elif _JSON_BELOW.match(head):
            raise InputError(f"line 1 is not JSON: {head.splitlines()[0].decode()[:80]!r}; remove it")
        else:
            separator = settings.separator or find_separator(file, head, is_header) or ","
            if default_separator and not find_table(first_rows(file, separator), is_header)[2]:
                separator = default_separator
            table = _open_delimited(file, separator, settings.header, is_header, is_other_header)
    return _with_partitions(table, found)


def _with_partitions(table: Table, found: Found) -> Table:
    _check_width(len(table.names))
    own = set(map(plain, table.names))
    return replace(table, constants=tuple(p for p in found.partitions if any(own) and plain(p[0]) not in own))


def _check_width(width: int) -> None:
    if width > limits.COLUMNS:
        raise InputError(f"has {width:,} columns, past the limit of {limits.COLUMNS:,}")


def _open_delimited(
    file: TextFile,
    separator: str,
    header: bool | None,
    is_header: HeaderTest,
    is_other_header: Callable[[Row, list[Row]], bool],
) -> Delimited:
    rows = first_rows(file, separator)
    _check_width(max(map(len, rows)))
    if len(rows) > 1 and is_heading(rows[0]) and len(rows[1]) > 1:
        return Blocks(file.location, ("",) * (len(rows[1]) + 1), file, separator, 0)
    start, width, known = find_table(rows, is_header if header is not False else lambda row: False)
    first, below = rows[start], [row for row in rows[start + 1 :] if any(row)]
    if below and len(first) > 1 and all(len(row) == len(first) + 1 for row in below):
        if not any(row[-1] for row in below):
            first, width = [*first, ""], len(first) + 1
        elif not known or [row[0] for row in below] == [str(n + 1) for n in range(len(below))]:
            first, width = ["", *first], len(first) + 1  # R gives its row names no column name.
    elif known and below and not first[-1] and all(len(row) == width - 1 for row in below):
        first, width = first[:-1], width - 1
    if header is None:
        whole = [row for row in below if len(row) == width]
        header = known or (len(first) == width and is_other_header(first, whole))
    names = tuple(first) if header else ("",) * width
    return Delimited(file.location, names, file, separator, start + header)
