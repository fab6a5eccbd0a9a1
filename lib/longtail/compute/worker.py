"""What runs around each task in a Spark worker's Python process."""

import gc
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple, TypeVar
from zipimport import zipimporter

import pyarrow as pa

from longtail.compute.failures import crash_report, format_traceback
from longtail.compute.threads import one_blas_thread, thread_pools
from longtail.errors import LongtailError
from longtail.lake.ranges import SIGHTINGS

Item = TypeVar("Item")
Result = TypeVar("Result")

OWN_WORKERS = {
    "LONGTAIL_WORKER": "1",
    # By default glibc gives each large array new pages from the system, whose faults take a tenth of a fit.
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
}
"""The environment of workers that run only longtail's tasks. Any other worker is left as it was found."""


class Refusal(NamedTuple):
    """A task returns this for an error that a retry cannot mend, such as bad input."""

    error: LongtailError
    traceback: str


def run_task(task: Callable[[Item], Result], item: Item) -> Result | Refusal:
    """Run one task. An unexpected error is raised, so that Spark tries the task again."""
    _freeze_imports()
    try:
        with one_blas_thread(), _one_arrow_thread(), SIGHTINGS.during_task():
            return task(item)
    except LongtailError as error:
        return Refusal(error, format_traceback(error))
    except Exception as error:
        raise crash_report(error) from None
    finally:
        _drop_zip_importers()


def _drop_zip_importers() -> None:
    """Forget the importers of zip files, which Python makes anew when it needs one.

    Before each task Spark has every cached importer read its archive's index again, which is most of what
    an empty stage costs.
    """
    for path, importer in list(sys.path_importer_cache.items()):
        if isinstance(importer, zipimporter):
            del sys.path_importer_cache[path]


@contextmanager
def _one_arrow_thread() -> Iterator[None]:
    """Spark runs one task on each core."""
    threads = pa.cpu_count()
    pa.set_cpu_count(1)
    try:
        yield
    finally:
        pa.set_cpu_count(threads)


@cache
def _freeze_imports() -> None:
    """Spark collects garbage after every task, and walking all imported modules each time doubles a stage."""
    if "LONGTAIL_WORKER" in os.environ:
        thread_pools()
        gc.freeze()
