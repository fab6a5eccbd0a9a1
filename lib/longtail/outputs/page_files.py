"""Writing the lists by user of a run, all in one stage."""

from __future__ import annotations

from contextlib import ExitStack

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from longtail.arrays import to_numpy
from longtail.compute.cluster import Sums
from longtail.dataset.ratings import Ratings
from longtail.dataset.users import Users
from longtail.lake.runs import Run
from longtail.outputs.carrying import Carried
from longtail.outputs.output import unknown_user_output
from longtail.outputs.page import Page
from longtail.outputs.tables import ROW_GROUP

_CHUNK_PLACES = 2_000_000


def write_block(
    run: Run, ratings: Ratings, page: Page, only_users: np.ndarray | None, carried: Carried | None, block: int
) -> Sums:
    """Write each list's file for a block of users. Return counts of the first list's rows."""
    users, ids = ratings.users(block), ratings.user_ids.read(block)["ids"]
    resting = {lists.output.name: lists.rotation.resting(users) for lists in page.lists if lists.rotation}
    # Erased users keep their rows, without an id.
    is_served = to_numpy(pc.not_equal(ids, "")) & (only_users is None or np.isin(users.keys, only_users))
    if not is_served.all():
        users, ids = users.take(np.flatnonzero(is_served)), ids.filter(is_served)
    earlier = carried.lists(page, users, ids) if carried else None
    places = sum(lists.maker.serve.n for lists in page.lists)
    totals = Sums(rows=0, users=0, model_rows=0, new_rows=0, non_finite=0)
    with ExitStack() as files:
        writers: list[pq.ParquetWriter] = []
        for rows, some in users.batches(_CHUNK_PLACES // places, len(users.rows.values)):
            standing = earlier and (earlier[0][rows], [lists.take(rows) for lists in earlier[1]])
            tables = page.tables(some, ids.take(rows), resting, standing)
            for lists, table in zip(page.lists, tables, strict=True) if not writers else ():
                stream = files.enter_context(lists.output.file(run, block).create())
                writers.append(
                    files.enter_context(pq.ParquetWriter(stream, table.schema, store_schema=False))
                )
            for writer, table in zip(writers, tables, strict=True):
                writer.write_table(table, ROW_GROUP)
            totals += _count(tables, page.lists[0].maker.model.name)
    return totals


def write_unknown_user(run: Run, ratings: Ratings, page: Page) -> None:
    """Write what each list holds for a user whom the run does not know."""
    tables = page.tables(Users.nobody(ratings), pa.array([""]))
    for lists, table in zip(page.lists, tables, strict=True):
        output = unknown_user_output(lists.output)
        output.file(run, 0).write_table(table.select(output.column_names))


def _count(tables: list[pa.Table], model: str) -> Sums:
    counted = pc.value_counts(tables[0]["source"].cast(pa.string())).to_pylist()
    sources = {row["values"]: row["counts"] for row in counted}
    return Sums(
        rows=len(tables[0]),
        users=int(np.count_nonzero(tables[0]["rank"].to_numpy() == 1)),
        model_rows=sources.get(model, 0),
        new_rows=sources.get("new", 0),
        non_finite=sum(int(np.count_nonzero(~np.isfinite(table["score"].to_numpy()))) for table in tables),
    )
