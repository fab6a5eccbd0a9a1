"""Small real runs to report on."""

from datetime import date

import pyarrow.parquet as pq

from longtail.compute.cluster import Cluster
from longtail.pipeline.context import Command
from longtail.pipeline.runner import execute


def run_on(folder, ratings, *settings, items=None, day=1, step="run", force=False):
    """A run in `folder`/lake on these tables alone, whatever earlier runs read."""
    pq.write_table(ratings, folder / "ratings.parquet")
    if items:
        pq.write_table(items, folder / "items.parquet")
    command = Command(
        str(folder / "lake"),
        [str(folder / "ratings.parquet")],
        str(folder / "items.parquet") if items else None,
        assignments=["input.history=replace", *settings],
        day=date(2025, 3, day),
        force=force,
    )
    return execute(step, command, Cluster())


def report_of(run):
    return (run.folder / "report.html").read_bytes().decode()
