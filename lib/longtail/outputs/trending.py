"""Items that many users want now, and more than they used to: overall, by category or by segment."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
from scipy import sparse

from longtail.compute.cluster import Cluster, Sums
from longtail.kernels.sparse import Rows, pointers
from longtail.lake.runs import Run
from longtail.outputs.output import Output
from longtail.outputs.rules import Rules
from longtail.outputs.scope import Scope
from longtail.outputs.settings import ListSettings
from longtail.outputs.tables import ROW_GROUP
from longtail.times import DAY

_SLOWER = 8
"""The usual pace of an item is measured with a half-life this many times as long."""


def store_trending(
    cluster: Cluster, run: Run, output: Output, scope: Scope, settings: ListSettings, rules: Rules, now: int
) -> None:
    """An item scores recent * recent / (recent + usual), so a steady seller counts half."""
    ratings, item_groups, user_groups = scope.ratings, scope.groups("item"), scope.groups("user")
    by_user = any(table == "user" for table, _ in settings.by_columns)

    def count(block: int) -> Sums:
        users, guests = ratings.users(block), ratings.guest_events(block)
        groups = np.concatenate(
            [users.rows.spread(scope.by_user.read(block)["groups"]), np.full(len(guests.items), -by_user)]
        )
        counts = (groups >= 0) & np.concatenate(
            [users.strengths > 0, ratings.feedback.strength(guests.values) > 0]
        )
        items, times = (
            np.concatenate([users.rows.indices, guests.items]),
            np.concatenate([users.times, guests.times]),
        )
        ages = np.minimum((now - times[counts].astype(float)) / (settings.half_life_days * DAY), 400)
        places, shape = (groups[counts], items[counts]), (len(user_groups), ratings.item_count)
        recent, usual = np.exp2(-ages), np.exp2(-ages / _SLOWER) / _SLOWER
        return Sums(
            recent=sparse.csr_array((recent, places), shape), usual=sparse.csr_array((usual, places), shape)
        )

    sums, tables = cluster.total("Counting trends", count, ratings.blocks), [output.schema.empty_table()]
    members, groups = item_groups["item"].to_numpy(), item_groups["group"].to_numpy()
    for number, segment in enumerate(user_groups["segment"].to_pylist()):
        recent, usual = (sums[name][[number]].toarray()[0] for name in ("recent", "usual"))
        scores = np.where(
            rules.allowed & scope.allowed(segment), recent**2 / np.maximum(recent + usual, 1e-300), 0
        )
        entries = np.flatnonzero((groups >= 0) & (scores[members] > 0))
        entries = entries[np.lexsort((members[entries], -scores[members[entries]], groups[entries]))]
        lengths = np.bincount(groups[entries])
        ranked = Rows(
            pointers(lengths), members[entries].astype(np.int32), scores[members[entries]].astype(np.float32)
        )
        kept = rules.under_cap(ranked, settings.n)
        ranked, entries = ranked.where(kept), entries[kept]
        columns = {
            "rank": ranked.spread(-ranked.indptr[:-1]) + np.arange(1, len(entries) + 1),
            "score": ranked.values,
        }
        columns["item_id"] = ratings.items["ids"].take(ranked.indices)
        for (table, _), name in zip(settings.by_columns, settings.by_names, strict=True):
            described, rows = (
                (item_groups, entries) if table == "item" else (user_groups, np.full(len(entries), number))
            )
            columns[name] = described[f"by {name}"].take(rows)
        tables.append(pa.table(columns).select(output.column_names).cast(output.schema))
    output.file(run, 0).write_table(pa.concat_tables(tables), ROW_GROUP)
