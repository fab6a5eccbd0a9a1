"""Spark's daemon for Python workers, which here also counts the bytes that tasks read from the lake.

A local file is mapped, so the system cannot count what is read of it. Each process instead notes what it
would fetch from an object store, with its cache and without: the Parquet files and the arrays that it asks
for. There an array is compressed, by as much as a sample from its middle is here.
"""

import os
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from pyspark import daemon

from longtail.lake import arrays
from longtail.lake.location import Location
from longtail.lake.ranges import process_cache

LOG_VARIABLE = "BENCHMARK_READS_LOG"
_SAMPLE_BYTES = 2**18


def note(with_cache: int, without: int) -> None:
    with Path(os.environ[LOG_VARIABLE]).open("a") as log:
        log.write(f"{with_cache} {without}\n")


def compressed_size(array: Any) -> int:
    if not isinstance(array, np.ndarray) or not array.size:
        return int(array.nbytes)
    flat, count = array.reshape(-1), _SAMPLE_BYTES // array.itemsize
    sample = flat[max(len(flat) - count, 0) // 2 :][:count]
    return len(arrays.CODEC.compress(sample.tobytes())) * len(flat) // len(sample)


def count_reads() -> None:
    read_arrays, read_table, sizes = arrays.read_arrays, Location.read_table, {}

    def fetched(found: arrays.Arrays, size: int) -> arrays.Arrays:
        note(size, 0)
        # The cache needs the sizes alone, and must not keep files mapped.
        return {name: np.broadcast_to(np.int8(0), array.nbytes) for name, array in found.items()}

    def counted_arrays(location: Location, piece: int | None = None, columns: Any = None) -> arrays.Arrays:
        found = read_arrays(location, piece, columns)
        key = location, location.version(), piece, None if columns is None else frozenset(columns)
        if key not in sizes:
            sizes[key] = sum(map(compressed_size, found.values()))
        note(0, sizes[key])
        process_cache(location.durable).get(key, partial(fetched, found, sizes[key]))
        return found

    def counted_table(location: Location, *arguments: Any, **options: Any) -> Any:
        note(*[location.info().size] * 2)
        return read_table(location, *arguments, **options)

    arrays.read_arrays, Location.read_table = counted_arrays, counted_table


if __name__ == "__main__":
    count_reads()
    daemon.manager()
