"""A file or folder on a disk or an object store, usable on the driver, in a task and without Spark."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from longtail.errors import InputError, LongtailError
from longtail.lake.disk import Disk
from longtail.lake.object_stores import S3, AzureBlobStorage, GoogleCloudStorage
from longtail.lake.parallel import in_parallel
from longtail.lake.ranges import SIGHTINGS, Part, process_cache
from longtail.lake.storage import Content, Storage

_SCHEME = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]+):/")
_URI = re.compile(r"[^/]+//(?P<authority>[^/]+)(?P<path>.*)")
# A secret key may hold a slash, which ends the authority early.
_CREDENTIALS = re.compile(r"^[^/]*:(?!\d+/).*@|\?\w+=")
# A scheme belongs here only once its storage has passed tests/conformance.
_OBJECT_STORES: dict[str, Callable[[str], Storage]] = {
    **dict.fromkeys(("s3", "s3a", "s3n"), S3),
    **dict.fromkeys(("gs", "gcs"), GoogleCloudStorage),
    **dict.fromkeys(("abfs", "abfss"), AzureBlobStorage),
}


class DamagedFileError(LongtailError):
    """A file that longtail wrote is empty, cut short or overwritten."""


@cache
def _connect(root: str) -> Storage:
    if not root:
        return Disk()
    scheme, authority = root.split("://")
    try:
        return _OBJECT_STORES[scheme](authority)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"cannot open {root}: {error}") from None


@dataclass(frozen=True, order=True)
class Location:
    """The name of a file or folder. It holds no connection and no credentials, so it can travel to tasks."""

    root: str
    """This is `scheme://authority`, or empty for the local filesystem."""
    path: str
    durable: bool = field(default=True, compare=False, repr=False)
    """Whether a file that is written here is synced to disk before it counts as written."""

    @classmethod
    def parse(cls, text: str | Path) -> Location:
        """Return the location of a path or URI. Storage that longtail does not support is refused."""
        text = str(text)
        if text.startswith("file:"):
            return cls.parse(unquote(urlsplit(text).path))
        if not (start := _SCHEME.match(text)):
            return cls("", Path(text).expanduser().resolve().as_posix())
        if (scheme := start[1].lower()) not in _OBJECT_STORES:
            raise InputError(
                f"{scheme}: paths are not supported; use a local or mounted folder, s3://, gs:// or abfss://"
            )
        if not (uri := _URI.fullmatch(text)):
            raise InputError(f"a {scheme}: path needs two slashes and a bucket, as in {scheme}://shop/lake")
        if _CREDENTIALS.search(uri["authority"] + uri["path"]):
            raise InputError(f"a {scheme}:// path holds credentials or options; give them in the environment")
        return cls(f"{scheme}://{uri['authority']}", uri["path"].rstrip("/"))

    def __str__(self) -> str:
        return self.root + self.path

    def __truediv__(self, name: str) -> Location:
        return Location(self.root, f"{self.path.rstrip('/')}/{name}", self.durable)

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def parent(self) -> Location:
        return Location(self.root, self.path.rpartition("/")[0])

    def as_scratch(self) -> Location:
        """Return this folder with syncing turned off for everything below it.

        A power cut may leave such files damaged, so use it only for files that a rerun writes again.
        """
        return replace(self, durable=False)

    @property
    def filesystem(self) -> fs.FileSystem:
        return self._storage.filesystem

    @property
    def native_path(self) -> str:
        """This is the path as `filesystem` spells it."""
        return self._storage.prefix + self.path

    @property
    def delta_options(self) -> dict[str, str]:
        """These let `deltalake` reach this storage. They may hold a key, so never store them."""
        return self._storage.delta_options

    @property
    def reads_at_once(self) -> int:
        """Requests to an object store mostly wait, so a task overlaps this many. A disk gains nothing."""
        return 8 if self.root else 1

    @property
    def _storage(self) -> Storage:
        return _connect(self.root)

    def info(self) -> fs.FileInfo:
        """Return the type, size and time. They equal what `entries` and `files` give for the same file."""
        return self._storage.info(self.native_path)

    def version(self) -> str:
        """Return a text that changes whenever this file's content does, even at the same size and time."""
        return self._storage.version(self.native_path)

    def exists(self) -> bool:
        return bool(self.info().type != fs.FileType.NotFound)

    def is_file(self) -> bool:
        return self._storage.is_file(self.native_path)

    def entries(self) -> dict[Location, fs.FileInfo]:
        """Return the files and folders directly inside, hidden ones too. A missing folder has none."""
        return self._by_location(self._storage.entries(self.native_path))

    def files(self, recursive: bool = False) -> dict[Location, fs.FileInfo]:
        """Return the files in this folder, hidden ones too, by path. A missing folder has none."""
        listing = self._storage.list_folder(self.native_path, recursive)
        return self._by_location([entry for entry in listing if entry.is_file])

    def _by_location(self, listing: list[fs.FileInfo]) -> dict[Location, fs.FileInfo]:
        start = len(self.native_path)
        by_name = {entry.path[start:].strip("/"): entry for entry in listing}
        return {self / name: by_name[name] for name in sorted(by_name)}

    def children(self) -> list[Location]:
        """Return the files and folders directly inside, by name, without hidden or half-written ones."""
        return [child for child in self.entries() if not child.name.startswith(".")]

    def delete(self) -> None:
        """Remove this file or folder if it exists."""
        kind = self.info().type
        if kind == fs.FileType.Directory:
            self.delete_folder()
        elif kind == fs.FileType.File:
            with suppress(FileNotFoundError):
                self._storage.delete_file(self.native_path)
            SIGHTINGS.forget()

    def delete_folder(self) -> None:
        """Remove this folder, without the requests that ask whether it is one."""
        with suppress(FileNotFoundError):
            self._storage.delete_folder(self.native_path)
        SIGHTINGS.forget()

    def delete_drafts(self) -> None:
        """Remove the hidden, half-written files that killed writers left anywhere in this folder."""
        for file in self.files(recursive=True):
            if file.name.startswith("."):
                file.delete()

    def copy_to(self, other: Location) -> None:
        """Copy this file, or this folder with all but its hidden files. What is missing copies nothing.

        A disk makes hard links and an object store copies on its servers, so no bytes pass through this
        process. The copies are independent all the same, as longtail replaces files and never changes them.
        """

        def copy(file: Location) -> None:
            target = replace(other, path=other.path + file.path.removeprefix(self.path))
            if file.root == target.root:
                self._storage.copy(file.native_path, target.native_path, target.durable)
            else:
                target.write_bytes(file.read_bytes())

        if self.is_file():
            files = [self]
        else:
            files = [file for file in self.files(recursive=True) if "/." not in file.path[len(self.path) :]]
        list(in_parallel(copy, files))
        SIGHTINGS.forget()

    def open(self) -> pa.NativeFile:
        """Open this file for random access. A local one is mapped, so a machine's tasks share its pages."""
        return self._storage.open(self.native_path)

    def open_stream(self, compression: str | None = None) -> pa.NativeFile:
        """Open this file to read it from its start. Its name never decides whether it is unpacked."""
        return self.filesystem.open_input_stream(self.native_path, compression=compression)

    def read(self, parse: Callable[[pa.NativeFile], Content], part: Hashable = None) -> Content:
        """Return what `parse` makes of the open file. If it fails as the file was replaced, it runs again.

        `part` names the arrays that `parse` returns. Of a remote file, this process then keeps them.
        """
        kept = Part(process_cache(self.durable), part) if part else None
        return self._storage.read(self.native_path, parse, kept)

    def create(self) -> AbstractContextManager[pa.NativeFile]:
        """Write a file that readers see whole or not at all, even if the writer dies or runs twice."""
        return self._storage.create(self.native_path, self.durable)

    def touch(self) -> None:
        """Make this an empty file with the present time. It needs no room on a disk."""
        self._storage.touch(self.native_path)

    def read_bytes(self) -> bytes:
        if not self.root:
            return Path(self.path).read_bytes()
        return self.read(lambda file: bytes(file.read()))

    def write_bytes(self, content: bytes) -> None:
        with self.create() as stream:
            stream.write(content)

    def read_json(self) -> Any:
        """Return the file's value, or raise `DamagedFileError` if it is not JSON."""
        try:
            if not self.root:
                return json.loads(self.read_bytes())
            return self.read(lambda file: json.loads(file.read()))
        except ValueError:
            raise DamagedFileError(f"{self}: is empty or damaged; restore it from a backup") from None

    def write_json(self, value: Any) -> None:
        self.write_bytes(json.dumps(value, indent=1, allow_nan=False).encode() + b"\n")

    def read_table(self, columns: list[str] | None = None, dictionaries: list[str] | None = None) -> pa.Table:
        """Read one Parquet file, and leave the columns named in `dictionaries` dictionary-encoded."""

        def parse(file: pa.NativeFile) -> pa.Table:
            # Buffering joins a remote file's column chunks into a few requests, which run in parallel.
            parquet = pq.ParquetFile(file, read_dictionary=dictionaries, pre_buffer=bool(self.root))
            return parquet.read(columns, use_threads=False)

        return self.read(parse)

    def write_table(
        self, table: pa.Table, row_group_size: int | None = None, plain: Sequence[str] = ()
    ) -> None:
        """Write one Parquet file. The columns in `plain` have too many distinct values for a dictionary."""
        encoded = [name for name in table.column_names if name not in plain] if plain else True
        # The least and greatest id of each page take several times as long as writing the ids.
        measured = [column.name for column in table.schema if not pa.types.is_dictionary(column.type)]
        with self.create() as stream:
            # Without Arrow's own schema, dictionary columns read back as plain strings everywhere.
            pq.write_table(
                table,
                stream,
                row_group_size,
                use_dictionary=encoded,
                write_statistics=measured,
                store_schema=False,
            )
