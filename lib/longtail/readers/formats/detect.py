"""A file is opened as a table, whatever its format."""

import re
from collections.abc import Callable
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import PurePath

from longtail.errors import InputError
from longtail.readers import limits
from longtail.readers.files import NOT_DATA, Found
from longtail.readers.formats.containers import Archive, Container, JsonArray, Workbook, open_container
from longtail.readers.formats.delimited import Blocks, Delimited
from longtail.readers.formats.dialect import HeaderTest, find_separator, find_table, first_rows, is_heading
from longtail.readers.formats.json_lines import JsonLines
from longtail.readers.formats.parquet import Parquet
from longtail.readers.formats.scanned import Scanned
from longtail.readers.formats.table import Row, Table
from longtail.readers.formats.text_file import SAMPLE_BYTES, TextFile
from longtail.readers.infer.doubts import Doubt
from longtail.readers.infer.names import listed, plain
from longtail.readers.infer.numbers import filled, is_number, is_numeric
from longtail.readers.settings import FileSettings

_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}
_COMPRESSIONS |= {b"BZh%d1AY" % level: "bz2" for level in range(1, 10)}
_FOREIGN = {
    b"\xfd7zXZ": "an xz archive",
    b"Obj\x01": "Avro",
    b"ORC\n": "ORC",
    b"SQLi": "a SQLite database",
}
_MARKUP = re.compile(rb"\s*<(?:!doctype|html|\?xml)", re.I)
_JSON_OBJECT = re.compile(rb'\s*\{\s*["}]')
_JSON_DOCUMENT = re.compile(rb'\s*(?:\[\s*[{\[\]]|\{[ \t]*\r?\n\s*")')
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
        with location.open_stream() as stream:
            magic = stream.read(8)
    except OSError as error:
        raise InputError(f"cannot be read: {error}") from None
    for start, kind in _FOREIGN.items():
        if magic.startswith(start):
            raise InputError(f"is {kind}; unpack it, or export CSV, JSON lines or Parquet")
    if magic.startswith(b"PAR1") and (location.name.endswith(".parquet") or not magic[4:5].isalnum()):
        return _with_partitions(Parquet.open(location), found)

    def open_text(file: TextFile) -> Table | None:
        file = _as_lines(file)
        head = next((chunk.text for chunk in file.chunks(size=SAMPLE_BYTES) if chunk.text.strip()), None)
        if head is None:
            return None
        if head.count(b"\0") > len(head) // 4:
            raise file.wrong_encoding()
        if _JSON_OBJECT.match(head):
            return JsonLines.open(file)
        if _JSON_BELOW.match(head):
            raise InputError(f"line 1 is not JSON: {head.splitlines()[0].decode()[:80]!r}; remove it")
        separator = settings.separator or find_separator(file, head, is_header) or ","
        if default_separator and not find_table(first_rows(file, separator), is_header)[2]:
            separator = default_separator
        separator = "," if isinstance(file, Workbook) else separator
        return _open_delimited(file, separator, settings.header, is_header, is_other_header)

    if container := open_container(location, magic, settings.encoding, section):
        table = _open_members(container, settings.member, open_text, is_header)
    else:
        compression = next((name for start, name in _COMPRESSIONS.items() if magic.startswith(start)), None)
        table = open_text(TextFile(location, compression, settings.encoding, section))
    return table and _with_partitions(table, found)


def _as_lines(file: TextFile) -> TextFile:
    """Return the file itself, unless it is one JSON document."""
    start = file.start()
    if _MARKUP.match(start):
        raise InputError("is a web page or XML; export CSV, JSON lines or Parquet")
    if isinstance(file, Archive) and start.startswith((b"PK\x03\x04", b"PAR1\x15", *_COMPRESSIONS)):
        raise InputError(f"its member {file.members[0]!r} is not plain text; unpack the archive")
    return JsonArray.of(file) if _JSON_DOCUMENT.match(start) else file


def _open_members(
    container: Container,
    wanted: str | None,
    open_text: Callable[[TextFile], Table | None],
    is_header: HeaderTest,
) -> Table | None:
    """Open the wanted members, or else those with a known header, as one table. They must be alike."""
    every = [name for name in container.all_members() if not NOT_DATA.search(name.rpartition("/")[2])]
    chosen = [
        n for n in every if not wanted or n == wanted or fnmatchcase(n, wanted) or n.endswith(f"/{wanted}")
    ]
    if wanted and not chosen:
        raise InputError(f"{container.section}.member names {wanted!r}, but it holds {listed(every)}")
    tables, failures = {}, {}
    for name in chosen:
        try:
            if table := open_text(replace(container, members=(name,))):
                tables[name] = table
        except InputError as error:
            failures[name] = error
    known = {name: table for name, table in tables.items() if is_header(list(table.names))}
    tables = tables if wanted else known or tables
    # A member that cannot be read may be one of those that count, unless it is of another kind.
    endings = {PurePath(name).suffix for name in tables}
    for name, failure in failures.items():
        if not tables or PurePath(name).suffix in endings:
            raise InputError(f"{failure} (in its member {name!r})")
    first, *others = tables.values() or [None]
    if first is None or not others:
        return first
    assert isinstance(first, Delimited | JsonLines)
    if any(repr(other) != repr(first) for other in others) or not isinstance(first.file, Container):
        cause, section = f"holds several tables, {listed(list(tables))}", container.section
        choices = [{"member": name} for name in tables if section == "input"]
        raise (
            Doubt(cause, choices, f"{section}.member to one of them")
            if section
            else Doubt(f"{cause}; keep one")
        )
    lines = first.skip if isinstance(first, Delimited) else 0
    return replace(first, file=replace(first.file, members=tuple(tables), header_lines=lines))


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
