"""Reading some arrays of a remote object, through a cache that lives as long as this process."""

import io
import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from typing import Any, NamedTuple

import pyarrow as pa

from longtail.errors import InputError
from longtail.lake.parallel import in_parallel

# Up to this size, one request for the whole object is quicker than several for its parts.
_SMALL_OBJECT = 256 * 2**10
# An Arrow file's index is at its end, and takes several small reads.
_TAIL = 16 * 2**10
_REQUEST_BYTES = 16 * 2**20
_ENTRY_OVERHEAD = 512
_SCRATCH_SHARE = 0.25


class ArrayCache:
    """Keeps the most recently used sets of named arrays, up to a total size."""

    def __init__(self, capacity: int) -> None:
        self._capacity, self._used = capacity, 0
        self._kept: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable, fetch: Callable[[], Any]) -> Any:
        with self._lock:
            if key in self._kept:
                self._kept.move_to_end(key)
                return self._kept[key][0]
        arrays = fetch()
        size = sum(array.nbytes for array in arrays.values()) + _ENTRY_OVERHEAD
        with self._lock:
            if key not in self._kept and size <= self._capacity:
                self._kept[key] = arrays, size
                self._used += size
                while self._used > self._capacity:
                    self._used -= self._kept.popitem(last=False)[1][1]
        return arrays


@cache
def process_cache(durable: bool) -> ArrayCache:
    """Return this process's cache for durable files, or for scratch files.

    Scratch files are many and short-lived, and in one cache they would push out the blocks that every stage
    reads. Both are kept in memory, so that no user's data outlives the job.
    """
    megabytes = os.environ.get("LONGTAIL_CACHE_MB", "512")
    if not megabytes.isdecimal():
        raise InputError(f"LONGTAIL_CACHE_MB is {megabytes!r}; give a whole number of megabytes")
    return ArrayCache(int(int(megabytes) * 2**20 * (1 - _SCRATCH_SHARE if durable else _SCRATCH_SHARE)))


class RemoteObject(NamedTuple):
    """One version of an object, with two ways to open it: to read from its start, and for `read_at` alone."""

    store: Hashable
    path: str
    size: int
    version: str
    open: Callable[[], pa.NativeFile]
    open_for_ranges: Callable[[], pa.NativeFile]
    download: Callable[[], bytes]
    """This fetches all of it in as few requests as the store allows."""


class Sightings:
    """Remembers the objects that a task has looked up, which nobody else changes while it runs."""

    def __init__(self) -> None:
        self._seen: dict[Hashable, RemoteObject] | None = None

    @contextmanager
    def during_task(self) -> Iterator[None]:
        self._seen = {}
        try:
            yield
        finally:
            self._seen = None

    def get(self, key: Hashable, find: Callable[[], RemoteObject]) -> RemoteObject:
        if (seen := self._seen) is None:
            return find()
        return seen.get(key) or seen.setdefault(key, find())

    def forget(self) -> None:
        if self._seen is not None:
            self._seen = {}


SIGHTINGS = Sightings()


class Part(NamedTuple):
    """Some arrays of an object. They are kept by the object's version, and so are never stale."""

    kept_in: ArrayCache
    name: Hashable

    def read(self, remote: RemoteObject, parse: Callable[[pa.NativeFile], Any]) -> Any:
        key = remote.store, remote.path, remote.version, self.name
        return self.kept_in.get(key, lambda: parse(pa.PythonFile(_RangedObject(remote), "r")))


class _RangedObject(io.RawIOBase):
    def __init__(self, remote: RemoteObject) -> None:
        self._size, self._position, self._download = remote.size, 0, remote.download
        self._open = cache(remote.open_for_ranges)
        self._tail_start = 0 if self._size <= _SMALL_OBJECT else self._size - _TAIL

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        return bytes(self.read_buffer(size).to_pybytes())

    def read_buffer(self, size: int = -1) -> pa.Buffer:
        start = self._position
        stop = self._position = self._size if size < 0 else min(start + size, self._size)
        if start >= self._tail_start:
            return self._tail[start - self._tail_start : stop - self._tail_start]
        return self._fetch(start, stop)

    @cached_property
    def _tail(self) -> pa.Buffer:
        return self._fetch(self._tail_start, self._size)

    def _fetch(self, start: int, stop: int) -> pa.Buffer:
        is_whole = stop - start == self._size
        fits_one_request = 0 < self._size <= _REQUEST_BYTES
        content = self._download() if is_whole and fits_one_request else self._fetch_in_parts(start, stop)
        if len(content) != stop - start:
            raise OSError("an object ended before its stated size")
        return pa.py_buffer(content)

    def _fetch_in_parts(self, start: int, stop: int) -> bytes:
        file = self._open()

        def part(offset: int) -> bytes:
            return bytes(file.read_at(min(_REQUEST_BYTES, stop - offset), offset))

        return b"".join(in_parallel(part, range(start, stop, _REQUEST_BYTES), 4))
