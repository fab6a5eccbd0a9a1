"""A file or folder on any filesystem, usable on the driver, in a task and without Spark."""

from __future__ import annotations

import json
import re
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from longtail.errors import InputError

_URI = re.compile(r"(?P<scheme>[a-zA-Z][a-zA-Z0-9+.-]+)://(?P<authority>[^/]*)(?P<path>.*)")
# A secret key may hold a slash, which ends the authority early.
_CREDENTIALS = re.compile(r"^[^/]*:(?!\d+/).*@|\?\w+=")
_ARROW_SCHEMES = {"s3a": "s3", "s3n": "s3"}
# These stores show an object only once it is whole. Elsewhere a file is renamed into place.
_OBJECT_STORES = {"s3", "gcs", "abfs"}


@cache
def _connect(root: str) -> tuple[fs.FileSystem, str]:
    if not root:
        return fs.LocalFileSystem(), ""
    scheme, rest = root.split("://")
    try:
        filesystem, prefix = fs.FileSystem.from_uri(f"{_ARROW_SCHEMES.get(scheme, scheme)}://{rest}/")
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"cannot open {root}: {error}") from None
    return filesystem, prefix.rstrip("/")


@dataclass(frozen=True, order=True)
class Location:
    root: str
    """`scheme://authority`, or empty for the local filesystem."""
    path: str

    @classmethod
    def parse(cls, text: str | Path) -> Location:
        text = str(text)
        if text.startswith("file:"):
            return cls.parse(unquote(urlsplit(text).path))
        if not (uri := _URI.fullmatch(text)):
            return cls("", Path(text).expanduser().resolve().as_posix())
        if _CREDENTIALS.search(uri["authority"] + uri["path"]):
            raise InputError(
                f"a {uri['scheme']}:// path holds credentials or options; give them in the environment"
            )
        return cls(f"{uri['scheme']}://{uri['authority']}", uri["path"].rstrip("/"))

    def __str__(self) -> str:
        return self.root + self.path

    def __truediv__(self, name: str) -> Location:
        return Location(self.root, f"{self.path.rstrip('/')}/{name}")

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def parent(self) -> Location:
        return Location(self.root, self.path.rpartition("/")[0])

    @property
    def filesystem(self) -> fs.FileSystem:
        return _connect(self.root)[0]

    @property
    def native_path(self) -> str:
        """The path as `filesystem` spells it."""
        return _connect(self.root)[1] + self.path

    def info(self) -> fs.FileInfo:
        return self.filesystem.get_file_info(self.native_path)

    def exists(self) -> bool:
        return bool(self.info().type != fs.FileType.NotFound)

    def children(self) -> list[Location]:
        """Files and folders directly inside, by name, without half-written files; none if this is missing."""
        listing = self.filesystem.get_file_info(fs.FileSelector(self.native_path, allow_not_found=True))
        return sorted(self / entry.base_name for entry in listing if not entry.base_name.startswith("."))

    def delete(self) -> None:
        """Remove this file or folder if it exists."""
        with suppress(FileNotFoundError):
            kind = self.info().type
            if kind == fs.FileType.Directory:
                self.filesystem.delete_dir(self.native_path)
            elif kind == fs.FileType.File:
                self.filesystem.delete_file(self.native_path)

    def copy_to(self, other: Location) -> None:
        """This folder, with all that it holds."""
        for child in self.children():
            if child.info().is_file:
                (other / child.name).write_bytes(child.read_bytes())
            else:
                child.copy_to(other / child.name)

    def delete_drafts(self) -> None:
        """Remove the hidden, half-written files that killed writers left anywhere in this folder."""
        selector = fs.FileSelector(self.native_path, allow_not_found=True, recursive=True)
        for entry in self.filesystem.get_file_info(selector):
            if entry.is_file and entry.base_name.startswith("."):
                self.filesystem.delete_file(entry.path)

    def open(self) -> pa.NativeFile:
        """For random access. A local file is mapped, so tasks on one machine share its pages."""
        return self.filesystem.open_input_file(self.native_path) if self.root else pa.memory_map(self.path)

    @contextmanager
    def create(self) -> Iterator[pa.NativeFile]:
        """Write a file that readers see whole or not at all, even if the writer dies or runs twice."""
        if self.filesystem.type_name in _OBJECT_STORES:
            # Closing a stream publishes it, so nothing is sent until the writer has succeeded.
            buffer = pa.BufferOutputStream()
            yield buffer
            with self.filesystem.open_output_stream(self.native_path, compression=None) as stream:
                stream.write(buffer.getvalue())
            return
        draft = self.parent / f".{self.name}.{uuid.uuid4().hex}"
        self.filesystem.create_dir(self.parent.native_path)
        try:
            with self.filesystem.open_output_stream(draft.native_path, compression=None) as stream:
                yield stream
            self.filesystem.move(draft.native_path, self.native_path)
        except BaseException:
            draft.delete()
            raise

    def read_bytes(self) -> bytes:
        with self.filesystem.open_input_stream(self.native_path, compression=None) as stream:
            return bytes(stream.read())

    def write_bytes(self, content: bytes) -> None:
        with self.create() as stream:
            stream.write(content)

    def read_json(self) -> Any:
        return json.loads(self.read_bytes())

    def write_json(self, value: Any) -> None:
        self.write_bytes(json.dumps(value, indent=1, allow_nan=False).encode() + b"\n")

    def read_table(self, columns: list[str] | None = None, dictionaries: list[str] | None = None) -> pa.Table:
        """One Parquet file, with the columns named in `dictionaries` left dictionary-encoded."""
        with self.open() as file:
            return pq.ParquetFile(file, read_dictionary=dictionaries).read(columns, use_threads=False)

    def write_table(
        self, table: pa.Table, row_group_size: int | None = None, plain: Sequence[str] = ()
    ) -> None:
        """Columns in `plain` have too many distinct values for a dictionary."""
        encoded = [name for name in table.column_names if name not in plain] if plain else True
        with self.create() as stream:
            # Without Arrow's own schema, dictionary columns read back as plain strings everywhere.
            pq.write_table(table, stream, row_group_size, use_dictionary=encoded, store_schema=False)
