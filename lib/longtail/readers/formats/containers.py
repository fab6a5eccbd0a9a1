"""Zip archives, workbooks and JSON arrays are turned into plain text, and then read like any text file."""

import csv
import io
import json
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from longtail.errors import InputError
from longtail.lake.location import Location
from longtail.readers import limits
from longtail.readers.formats.table import Span
from longtail.readers.formats.text_file import TextChunk, TextFile

_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}


@dataclass(frozen=True)
class Container(TextFile, ABC):
    """Its `members` are read one after the other, and all but the first lose their `header_lines`."""

    members: tuple[str, ...] = ()
    header_lines: int = 0

    @abstractmethod
    def all_members(self) -> list[str]: ...

    def spans(self, separator: str | None = None) -> Sequence[Span | None]:
        return [None]

    def _chunks(self, separator: str | None, span: Span | None, size: int) -> Iterator[TextChunk]:
        for number, member in enumerate(self.members):
            skipped = self.header_lines if number else 0
            for chunk in TextFile._chunks(replace(self, members=(member,)), separator, None, size):
                text, skipped = b"".join(chunk.text.splitlines(True)[skipped:]) if skipped else chunk.text, 0
                if text:
                    yield TextChunk(text, chunk.end, chunk.last and member == self.members[-1])


@dataclass(frozen=True)
class Archive(Container):
    @property
    def description(self) -> str:
        return f"{self.encoding} text in a zip archive ({', '.join(self.members[:3])})"

    def all_members(self) -> list[str]:
        with _zip(self.location) as archive:
            return [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX/" not in name]

    @contextmanager
    def _open(self, start: int) -> Iterator[pa.NativeFile]:
        with _zip(self.location) as archive, archive.open(self.members[0]) as member:
            yield self._as_utf8(pa.PythonFile(member, "r"))


@contextmanager
def _zip(location: Location) -> Iterator[zipfile.ZipFile]:
    try:
        with (
            location.filesystem.open_input_file(location.native_path) as file,
            zipfile.ZipFile(file) as archive,
        ):
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError) as error:
        raise InputError(
            f"{location}: is a truncated, damaged or locked zip archive or workbook: {error}"
        ) from None


@dataclass(frozen=True)
class Workbook(Container):
    @property
    def description(self) -> str:
        return f"a workbook ({', '.join(self.members[:3])})"

    def all_members(self) -> list[str]:
        return list(_sheets(self.location, self.location.version()))

    @contextmanager
    def _open(self, start: int) -> Iterator[pa.NativeFile]:
        yield pa.BufferReader(_sheets(self.location, self.location.version())[self.members[0]])


@lru_cache(1)
def _sheets(location: Location, version: str) -> dict[str, bytes]:
    """Return each sheet as CSV. Working out a layout opens a file many times, so the last one is kept."""
    with location.open_stream() as stream:
        content = _whole(stream, "a workbook")
    sheets = {}
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        for name in book.sheet_names:
            text, rows = io.StringIO(), book.get_sheet_by_name(name, load_merged_cells=False).to_python()
            csv.writer(text).writerows(map(_cell_text, row) for row in rows)
            sheets[name] = text.getvalue().encode()
    except CalamineError as error:
        raise InputError(f"is a damaged or locked workbook: {error}") from None
    return sheets


def _cell_text(cell: object) -> object:
    """A workbook holds the id 7 as the number 7.0."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell


def open_container(location: Location, magic: bytes, encoding: str, section: str | None) -> Container | None:
    """Return None unless the file's first bytes are those of a zip archive or a workbook."""
    if magic.startswith(b"PK\x03\x04"):
        with _zip(location) as archive:
            if not _WORKBOOK_PARTS & set(archive.namelist()):
                return Archive(location, None, encoding, section)
            if sum(part.file_size for part in archive.infolist()) > 10 * limits.WHOLE_FILE_BYTES:
                raise InputError(
                    f"is a workbook that unpacks past the limit of {10 * limits.WHOLE_FILE_BYTES:,} bytes"
                )
    elif not magic.startswith(b"\xd0\xcf\x11\xe0"):
        return None
    return Workbook(location, None, "utf-8", section)


@dataclass(frozen=True)
class JsonArray(TextFile):
    """The file is an array of objects, or an object that holds one. Each element becomes a line."""

    document: TextFile

    @classmethod
    def of(cls, file: TextFile) -> "JsonArray":
        return cls(file.location, None, "utf-8", file.section, file)

    @property
    def description(self) -> str:
        return f"{self.document.description}, as one array"

    def spans(self, separator: str | None = None) -> Sequence[Span | None]:
        return [None]

    @contextmanager
    def _open(self, start: int) -> Iterator[pa.NativeFile]:
        yield pa.BufferReader(_json_lines(self.document, self.location.version()))


@lru_cache(1)
def _json_lines(file: TextFile, version: str) -> bytes:
    with file._open(0) as stream:
        content = _whole(stream, "one JSON array")
    try:
        document = json.loads(content.decode("utf-8-sig"))
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"is truncated or damaged JSON: {error}") from None
    arrays = document.values() if isinstance(document, dict) else [document]
    arrays = [
        array for array in arrays if isinstance(array, list) and all(isinstance(e, dict) for e in array[:1])
    ]
    if len(arrays) != 1:
        raise InputError("is JSON, but not one array of objects; write JSON lines, one object on each line")
    return "".join(json.dumps(element) + "\n" for element in arrays[0]).encode()


def _whole(stream: pa.NativeFile, kind: str) -> bytes:
    content = bytearray()
    while len(content) <= limits.WHOLE_FILE_BYTES and (more := stream.read(1 << 20)):
        content += more
    if len(content) > limits.WHOLE_FILE_BYTES:
        raise InputError(
            f"is {kind} past the limit of {limits.WHOLE_FILE_BYTES:,} bytes; export CSV or JSON lines"
        )
    return bytes(content)
