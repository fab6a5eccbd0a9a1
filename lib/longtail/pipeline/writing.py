"""Taking a lake for writing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from longtail.compute import session
from longtail.compute.cluster import Cluster
from longtail.config import Config
from longtail.errors import InputError
from longtail.lake.leases import EVERYTHING, lease
from longtail.lake.records import FORMAT
from longtail.lake.runs import Lake
from longtail.pipeline.context import Command, Night
from longtail.pipeline.migration import migrate


@contextmanager
def writing(
    lake: Lake, config: Config, cluster: Cluster, scope: str = EVERYTHING
) -> Iterator[Callable[[], None]]:
    """Hold a lease on a lake of today's format, and yield the function that confirms it before a commit.

    If bad input stops the first run, the folder is left as it was.
    """
    is_new = not lake.root.exists()
    try:
        with lease(
            lake.root, scope if lake.format == FORMAT else EVERYTHING, config.lake.wait_seconds
        ) as confirm:
            is_first = lake.claim()
            migrate(lake, cluster, confirm)
            try:
                yield confirm
            except InputError:
                if is_first and not lake.runs():
                    lake.unclaim()
                raise
    except InputError:
        if is_new and not lake.root.root:
            with suppress(OSError):
                Path(lake.root.path).rmdir()
        raise


@contextmanager
def leased(
    command: Command, config: Config, cluster: Cluster | None = None, scope: str = EVERYTHING
) -> Iterator[Night]:
    """Take the lake for a command that makes no run. Tasks go to Spark unless a cluster is given."""
    lake, cluster = Lake.at(command.out), cluster or session.spark_cluster(config.spark)
    with writing(lake, config, cluster, scope) as confirm:
        yield Night(command, lake, config, cluster, confirm)
