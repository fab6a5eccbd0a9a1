"""Writing `LAKE/ratings`, the table of the ratings that the latest run saw."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa

from longtail.dataset.ratings import Ratings
from longtail.kernels.sparse import Rows
from longtail.lake.arrays import read_each, write_arrays
from longtail.lake.location import Location
from longtail.lake.results import IngestResult
from longtail.lake.runs import Lake
from longtail.outputs.tables import named
from longtail.pipeline.context import Context
from longtail.times import NO_TIME

_HISTOGRAM_BINS = 201
_IDENTITY = ".identity"
"""Readers of Parquet skip a hidden file."""


def drafter(context: Context) -> Callable[[Ratings, int, Rows, np.ndarray], None]:
    """Return what drafts a block's part of the table. Whoever has the block in memory spares a reading."""
    return partial(_draft, _drafts(context), _is_latest(context))


def write_ratings(context: Context, ratings: Ratings, is_drafted: bool = False) -> list[tuple[float, int]]:
    """Write the table, unless the run is a backfill or a trial. Return a histogram of the values."""
    lake, identity, drafts = context.lake, context.run.request.identities.fit, _drafts(context)
    is_due = _is_latest(context) and not _holds(lake, identity, ratings)
    if not is_due and (source := context.reused("fit")):
        return source.result(IngestResult).histogram

    def draft_stored(block: int) -> None:
        users = ratings.users(block)
        _draft(drafts, is_due, ratings, block, users.rows, users.times)

    if not is_drafted:
        context.cluster.map("Writing ratings", draft_stored, ratings.blocks)
    if is_due:
        table = lake.root / "ratings"
        (table / _IDENTITY).delete()
        (drafts / "table").copy_to(table)
        for stale in table.children()[len(ratings.blocks) :]:
            stale.delete()
        (table / _IDENTITY).write_bytes(identity.encode())
    histograms = list(read_each([drafts / f"{block}.arrow" for block in ratings.blocks]))
    drafts.delete()
    counts, values = (np.sum([own[name] for own in histograms], axis=0) for name in ("counts", "values"))
    return [(float(f"{values[b] / counts[b]:.4g}"), int(counts[b])) for b in np.flatnonzero(counts)]


def _drafts(context: Context) -> Location:
    return context.run.work.as_scratch() / "ratings-table"


def _is_latest(context: Context) -> bool:
    dates = [run.order[0] for run, other in context.lake.requests().items() if not other.preview]
    is_backfill = max(dates, default="") > context.run.order[0]
    return not (is_backfill or context.run.request.preview or context.command.replay)


def _holds(lake: Lake, identity: str, ratings: Ratings) -> bool:
    """Return whether the table is whole, and was written from ratings of this identity."""
    folder = lake.root / "ratings"
    files = {file.name for file, info in folder.files().items() if info.size}
    wanted = {_IDENTITY, *(_part_name(block) for block in ratings.blocks)}
    return wanted <= files and (folder / _IDENTITY).read_bytes() == identity.encode()


def _part_name(block: int) -> str:
    return f"part-{block:05}.parquet"


def _draft(
    drafts: Location, with_table: bool, ratings: Ratings, block: int, rows: Rows, times: np.ndarray
) -> None:
    """Store a block's histogram, and its part of the table."""
    values, feedback = rows.values, ratings.feedback
    if with_table:
        columns = {
            "user_id": named(rows.owners(), ratings.user_ids.read(block, ["ids"])["ids"]),
            "item_id": named(rows.indices, ratings.items["ids"]),
            "rating": values,
            "timestamp": pa.array(times, pa.timestamp("ms", "UTC"), mask=times == NO_TIME),
        }
        # Each further row group would store all the ids again.
        part = drafts / "table" / _part_name(block)
        part.write_table(pa.table(columns), max(len(values), 1), plain=["timestamp"])
    places = (values - feedback.low) / feedback.span * 180 if feedback.explicit else feedback.level(values)
    bins = np.clip(places + 0.5, 0, _HISTOGRAM_BINS - 1).astype(np.intp)
    write_arrays(
        drafts / f"{block}.arrow",
        counts=np.bincount(bins, minlength=_HISTOGRAM_BINS),
        values=np.bincount(bins, values, _HISTOGRAM_BINS),
    )
