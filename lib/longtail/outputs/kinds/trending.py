"""Items that many users want now, and more than they used to: overall, by category or by segment."""

from __future__ import annotations

import re
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, field_validator
from scipy import sparse

from longtail.arrays import one_chunk
from longtail.compute.cluster import Cluster, Sums
from longtail.dataset.ratings import Ratings
from longtail.errors import InputError
from longtail.kernels.sparse import Rows, pointers
from longtail.lake.runs import Run
from longtail.outputs.conditions import MAX_SEGMENTS, find_column
from longtail.outputs.kinds.base import ListKind
from longtail.outputs.kinds.context import ListContext
from longtail.outputs.output import Output
from longtail.outputs.rules import Rules
from longtail.outputs.scope import Cells, Scope
from longtail.outputs.settings import ListSettings
from longtail.outputs.tables import ROW_GROUP
from longtail.settings import Names
from longtail.times import DAY

_SLOWER = 8
"""The usual pace of an item is measured with a half-life this many times as long."""
_OWN_COLUMNS = {"rank", "item_id", "user_id", "score", "run", "title"}


class TrendingSettings(ListSettings):
    """What is wanted now, overall or for each value of `by`."""

    kind: Literal["trending"] = "trending"
    by: Names = ()
    """The columns, such as `item.category` or `user.country`, whose values each get a list."""
    half_life_days: float = Field(3, gt=0)
    """An event counts half after this many days."""

    @field_validator("by")
    @classmethod
    def _names_columns(cls, by: tuple[str, ...]) -> tuple[str, ...]:
        if not all(re.fullmatch(r"(item|user)\..+", column) for column in by) or len(set(by)) < len(by):
            raise ValueError("expected distinct columns such as item.category or user.country")
        return by

    @property
    def by_columns(self) -> list[tuple[str, str]]:
        """These are the table and the name of each column in `by`."""
        return [(column[:4], column[5:].strip('"')) for column in self.by]

    @property
    def by_names(self) -> list[str]:
        """These are their names in the output. One that would clash gets its table in front."""
        names = [re.sub(r"\W+", "_", name.lower()) for _, name in self.by_columns]
        return [
            f"{table}_{name}" if names.count(name) > 1 or name in _OWN_COLUMNS else name
            for (table, _), name in zip(self.by_columns, names, strict=True)
        ]


class Trending(ListKind):
    settings: TrendingSettings

    @property
    def output(self) -> Output:
        names = tuple(self.settings.by_names)
        columns = (
            ("rank", "integer"),
            ("item_id", "text"),
            ("score", "real"),
            *((by, "text") for by in names),
        )
        return Output(self.name, names, columns, f"lists/{self.name}")  # type: ignore[arg-type]

    @property
    def is_restless(self) -> bool:
        return True

    @property
    def user_columns(self) -> list[str]:
        return [column.lower() for table, column in self.settings.by_columns if table == "user"]

    def check_columns(self, cells: Cells) -> None:
        for table, column in self.settings.by_columns:
            find_column(f"lists.{self.name}.by", table, column, cells[table])
        super().check_columns(cells)

    def prepare(self, ratings: Ratings, cells: Cells) -> None:
        if not ratings.has_time:
            raise self.refusal("", "trending needs timestamps")
        super().prepare(ratings, cells)
        scope = Scope(ratings, self.name)
        segments = scope.by_user.gather("segments")
        scope.store_by_user(segments=segments, groups=_store_groups(scope, self.settings, cells, segments))

    def write(self, context: ListContext) -> None:
        scope = Scope(context.ratings, self.name)
        _store(context.cluster, context.run, self.output, scope, self.settings, context.rules, context.now)


def _store(
    cluster: Cluster,
    run: Run,
    output: Output,
    scope: Scope,
    settings: TrendingSettings,
    rules: Rules,
    now: int,
) -> None:
    """An item scores recent * recent / (recent + usual), so a steady seller counts half."""
    ratings = scope.ratings
    item_groups, user_groups = ((scope.folder / f"{t}_groups.parquet").read_table() for t in ("item", "user"))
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


def _store_groups(scope: Scope, settings: TrendingSettings, cells: Cells, segments: np.ndarray) -> np.ndarray:
    """Store a row for each item and group that it is in, and one for each group of users.

    Return each user's.
    """
    setting = f"lists.{scope.name}.by"
    items, users = (
        pa.table({"item": np.arange(len(cells["item"]))}),
        pa.table({"user": np.arange(len(segments))}),
    )
    for (table, column), label in zip(settings.by_columns, settings.by_names, strict=True):
        text = one_chunk(cells[table][find_column(setting, table, column, cells[table])]).fill_null("")
        if table == "user":
            users = users.append_column(f"by {label}", text)
        else:
            # An item of several categories, such as `Action|Comedy`, trends in each.
            labels = pc.split_pattern(text.take(items["item"].combine_chunks()), "|")
            items = items.take(pc.list_parent_indices(labels))
            items = items.append_column(f"by {label}", pc.utf8_trim_whitespace(labels.flatten()))
    (scope.folder / "item_groups.parquet").write_table(
        items.append_column("group", pa.array(_numbered(items)))
    )
    groups = _numbered(users)
    numbers, firsts = np.unique(groups, return_index=True)
    firsts = firsts[numbers >= 0]
    if len(firsts) > MAX_SEGMENTS:
        raise InputError(
            f"{setting}: makes {len(firsts):,} groups of users, past the limit of {MAX_SEGMENTS:,}"
        )
    described = users.take(firsts).append_column("segment", pa.array(segments[firsts])).drop_columns("user")
    (scope.folder / "user_groups.parquet").write_table(described)
    return groups


def _numbered(table: pa.Table) -> np.ndarray:
    """Number the distinct rows of the `by` columns in their sort order. A row with a blank cell gets -1."""
    codes, is_blank = np.zeros(len(table), np.int64), np.zeros(len(table), bool)
    for text in table.columns[1:]:
        ranks = pc.rank(one_chunk(text), tiebreaker="dense").to_numpy().astype(np.int64)
        codes = np.unique(codes * (len(table) + 1) + ranks, return_inverse=True)[1]
        is_blank |= pc.equal(text, "").to_numpy()
    numbers = np.full(len(table), -1, np.int32)
    numbers[~is_blank] = np.unique(codes[~is_blank], return_inverse=True)[1]
    return numbers
