"""Files on a local or mounted disk."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from errno import EINVAL, ENOTSUP
from pathlib import Path

import pyarrow as pa
from pyarrow import fs

from longtail.lake.storage import Storage


class Disk(Storage):
    """A file is written under a hidden name and then renamed, so it is replaced and never changed."""

    def __init__(self) -> None:
        super().__init__(fs.LocalFileSystem(), "")

    def list_folder(self, path: str, recursive: bool = False) -> list[fs.FileInfo]:
        try:
            return super().list_folder(path, recursive)
        except NotADirectoryError:
            # Nothing is inside a file, as on an object store.
            return []

    def open(self, path: str) -> pa.NativeFile:
        return pa.memory_map(path)

    def version(self, path: str) -> str:
        status = Path(path).stat()
        return f"{status.st_ino}-{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}"

    @contextmanager
    def create(self, path: str, durable: bool) -> Iterator[pa.NativeFile]:
        with _draft_of(Path(path), durable) as draft, pa.OSFile(str(draft), "wb") as stream:
            yield stream

    def touch(self, path: str) -> None:
        _make_folder(Path(path).parent, durable=True)
        Path(path).touch()

    def copy(self, source: str, target: str, durable: bool) -> None:
        with _draft_of(Path(target), durable) as draft:
            try:
                draft.hardlink_to(Path(source).resolve())
            except OSError:
                # The target is on another disk, or on one without hard links.
                shutil.copyfile(source, draft)


@contextmanager
def _draft_of(file: Path, durable: bool) -> Iterator[Path]:
    """Yield a hidden path, and rename what is written there to `file`."""
    _make_folder(file.parent, durable)
    draft = file.with_name(f".{file.name}.{uuid.uuid4().hex}")
    try:
        yield draft
        if durable:
            _sync(draft)
        draft.replace(file)
        if durable:
            _sync(file.parent)
    finally:
        # A rename between two links to one file leaves both, so this is needed after a success too.
        with suppress(OSError):
            draft.unlink()


def _make_folder(folder: Path, durable: bool) -> None:
    if folder.is_dir():
        return
    # A scratch folder's parents may come to hold durable files, so they are always synced.
    _make_folder(folder.parent, durable=True)
    folder.mkdir(exist_ok=True)
    if durable:
        _sync(folder.parent)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        # Some network mounts have no way to sync a folder.
        if error.errno not in (EINVAL, ENOTSUP):
            raise
    finally:
        os.close(descriptor)
