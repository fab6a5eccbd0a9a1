"""What `Location` needs from each kind of storage."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TypeVar

import pyarrow as pa
from pyarrow import fs

from longtail.errors import InputError, LongtailError
from longtail.lake.ranges import Part

Content = TypeVar("Content")

# Arrow's S3 and Azure clients, and `deltalake`, give the cause of an error only in its text.
_DENIED = re.compile(r"ACCESS_DENIED|AccessDenied|Authorization\w+Mismatch|403 Forbidden")


def is_denied(error: OSError) -> bool:
    return isinstance(error, PermissionError) or bool(_DENIED.search(str(error)))


def storage_failure(name: object, error: OSError) -> LongtailError:
    """Return what to raise for a source. Only an outage is worth a scheduler's retry, so only it exits 1."""
    kind = InputError if is_denied(error) or isinstance(error, FileNotFoundError) else LongtailError
    return kind(f"{name}: cannot be read: {' '.join(str(error).split())}")


class Storage(ABC):
    """An Arrow filesystem, with the operations that it lacks or that differ between kinds of storage.

    Every path here is spelt as `filesystem` spells it, which is with `prefix` in front.
    """

    def __init__(self, filesystem: fs.FileSystem, prefix: str) -> None:
        self.filesystem, self.prefix = filesystem, prefix

    @property
    def delta_options(self) -> dict[str, str]:
        """`deltalake` has clients of its own, which need these to reach the same server."""
        return {}

    def info(self, path: str) -> fs.FileInfo:
        return self.filesystem.get_file_info(path)

    def is_file(self, path: str) -> bool:
        return bool(self.info(path).is_file)

    def list_folder(self, path: str, recursive: bool = False) -> list[fs.FileInfo]:
        """Return every file in a folder, and such folders as the filesystem shows."""
        selector = fs.FileSelector(path, allow_not_found=True, recursive=recursive)
        return list(self.filesystem.get_file_info(selector))

    def entries(self, path: str) -> list[fs.FileInfo]:
        """Return every file and every folder that is directly inside a folder."""
        return self.list_folder(path)

    def delete_file(self, path: str) -> None:
        self.filesystem.delete_file(path)

    def delete_folder(self, path: str) -> None:
        self.filesystem.delete_dir(path)

    def read(self, path: str, parse: Callable[[pa.NativeFile], Content], part: Part | None) -> Content:
        """Open a file, and return what `parse` makes of it. A disk has the system's cache either way."""
        with self.open(path) as file:
            return parse(file)

    @abstractmethod
    def open(self, path: str) -> pa.NativeFile:
        """Open a file for random access."""

    @abstractmethod
    def version(self, path: str) -> str:
        """Return a text that changes whenever the file's content does."""

    @abstractmethod
    def create(self, path: str, durable: bool) -> AbstractContextManager[pa.NativeFile]:
        """Yield a stream whose content replaces the file in one step, if the block ends without an error."""

    @abstractmethod
    def touch(self, path: str) -> None:
        """Make an empty file, or give an empty file the present time."""

    @abstractmethod
    def copy(self, source: str, target: str, durable: bool) -> None:
        """Copy one file within this storage."""
