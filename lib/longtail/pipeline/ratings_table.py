"""Writing `LAKE/ratings`, the table of the ratings that the latest run saw."""

from __future__ import annotations

from functools import partial

import numpy as np
import pyarrow as pa

from longtail.compute.cluster import Sums
from longtail.dataset.ratings import Ratings
from longtail.lake.location import Location
from longtail.lake.results import IngestResult
from longtail.lake.runs import Lake
from longtail.outputs.tables import named
from longtail.pipeline.context import Context
from longtail.times import NO_TIME

_HISTOGRAM_BINS = 201
_IDENTITY = ".identity"
"""Readers of Parquet skip a hidden file."""


def write_ratings(context: Context, ratings: Ratings) -> list[tuple[float, int]]:
    """Write the table, unless the run is a backfill or a trial. Return a histogram of the values."""
    lake, request = context.lake, context.run.request
    dates = [run.order[0] for run, other in lake.requests().items() if not other.preview]
    is_backfill = max(dates, default="") > context.run.order[0]
    table: Location | None = lake.root / "ratings"
    if (
        is_backfill
        or request.preview
        or context.command.replay
        or _holds(lake, request.identities.fit, ratings)
    ):
        if source := context.reused("fit"):
            return source.result(IngestResult).histogram
        table = None
    if table:
        (table / _IDENTITY).delete()
    totals: Sums = context.cluster.total(
        "Writing ratings", partial(_describe, ratings, table), ratings.blocks
    )
    if table:
        for stale in table.children()[len(ratings.blocks) :]:
            stale.delete()
        (table / _IDENTITY).write_bytes(request.identities.fit.encode())
    counts, values = totals["counts"], totals["values"]
    return [(float(f"{values[b] / counts[b]:.4g}"), int(counts[b])) for b in np.flatnonzero(counts)]


def _holds(lake: Lake, identity: str, ratings: Ratings) -> bool:
    """Return whether the table is whole, and was written from ratings of this identity."""
    folder = lake.root / "ratings"
    files = {file.name for file, info in folder.files().items() if info.size}
    wanted = {_IDENTITY, *(_part_name(block) for block in ratings.blocks)}
    return wanted <= files and (folder / _IDENTITY).read_bytes() == identity.encode()


def _part_name(block: int) -> str:
    return f"part-{block:05}.parquet"


def _describe(ratings: Ratings, table: Location | None, block: int) -> Sums:
    users, feedback = ratings.users(block), ratings.feedback
    values = users.rows.values
    if table:
        columns = {
            "user_id": named(users.rows.owners(), ratings.user_ids.read(block)["ids"]),
            "item_id": named(users.rows.indices, ratings.items["ids"]),
            "rating": values,
            "timestamp": pa.array(users.times, pa.timestamp("ms", "UTC"), mask=users.times == NO_TIME),
        }
        (table / _part_name(block)).write_table(pa.table(columns), plain=["timestamp"])
    places = (values - feedback.low) / feedback.span * 180 if feedback.explicit else feedback.level(values)
    bins = np.clip(places + 0.5, 0, _HISTOGRAM_BINS - 1).astype(np.intp)
    return Sums(
        counts=np.bincount(bins, minlength=_HISTOGRAM_BINS), values=np.bincount(bins, values, _HISTOGRAM_BINS)
    )
