"""Items that many users want now, and more than they used to: overall, by category or by segment."""

from __future__ import annotations

import re
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, field_validator

from longtail.arrays import one_chunk
from longtail.dataset.ratings import Ratings
from longtail.errors import InputError
from longtail.kernels.sparse import Rows, pointers
from longtail.outputs.caps import places_in_row
from longtail.outputs.cells import Cells
from longtail.outputs.conditions import MAX_SEGMENTS
from longtail.outputs.kinds.base import ShapedKind
from longtail.outputs.kinds.context import ListContext
from longtail.outputs.output import Output
from longtail.outputs.scope import Scope
from longtail.outputs.settings import ShapedSettings
from longtail.outputs.tables import ROW_GROUP
from longtail.outputs.trends import Trends
from longtail.settings import Names

_OWN_COLUMNS = {"rank", "item_id", "user_id", "score", "run", "title"}


class TrendingSettings(ShapedSettings):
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


class Trending(ShapedKind):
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
            cells.column(f"lists.{self.name}.by", table, column)
        super().check_columns(cells)

    def prepare(self, ratings: Ratings, cells: Cells) -> dict[str, np.ndarray]:
        if not ratings.has_time:
            raise self.refusal("", "trending needs timestamps")
        by_user = super().prepare(ratings, cells)
        return by_user | {"groups": _store_groups(Scope(ratings, self.name), self.settings, cells, by_user)}

    def write(self, context: ListContext) -> None:
        scope, output = Scope(context.ratings, self.name), self.output
        item_groups, user_groups = (
            (scope.folder / f"{t}_groups.parquet").read_table() for t in ("item", "user")
        )
        trends = Trends.count(
            context, scope, self.settings.half_life_days, len(user_groups) if self.user_columns else 0
        )
        tables = [output.schema.empty_table()]
        # A lake of guests alone has no user, but it has the list for everyone.
        everyone = [] if self.user_columns else [{"segment": 0}]
        for number, described in enumerate(user_groups.to_pylist() or everyone):
            cut = self.cut(context, described["segment"], described.get("boost_segment", 0))
            ranked, members = _ranked(item_groups, *trends.ranking(number, cut.allowed))
            lists, entries = cut.of(ranked)
            columns = {
                "rank": places_in_row(lists) + 1,
                "item_id": context.ratings.items["ids"].take(lists.indices),
                "score": lists.values,
            }
            for (table, _), name in zip(self.settings.by_columns, self.settings.by_names, strict=True):
                groups, rows = (
                    (item_groups, members[entries])
                    if table == "item"
                    else (user_groups, np.full(len(entries), number))
                )
                columns[name] = groups[f"by {name}"].take(rows)
            tables.append(pa.table(columns).cast(output.schema))
        output.file(context.run, 0).write_table(pa.concat_tables(tables), ROW_GROUP)


def _ranked(item_groups: pa.Table, ranking: np.ndarray, scores: np.ndarray) -> tuple[Rows, np.ndarray]:
    """Split a ranking into a row for each group of items. Also return each entry's row in `item_groups`."""
    items, groups = item_groups["item"].to_numpy(), item_groups["group"].to_numpy()
    places = np.full(items.max(initial=0) + 1, -1)
    places[ranking] = np.arange(len(ranking))
    members = np.flatnonzero((groups >= 0) & (places[items] >= 0))
    members = members[np.lexsort((places[items[members]], groups[members]))]
    indptr, items = pointers(np.bincount(groups[members])), items[members]
    return Rows(indptr, items.astype(np.int32), scores[places[items]].astype(np.float32)), members


def _store_groups(
    scope: Scope, settings: TrendingSettings, cells: Cells, by_user: dict[str, np.ndarray]
) -> np.ndarray:
    """Store a row for each item and group that it is in, and one for each group of users.

    Return each user's.
    """
    setting = f"lists.{scope.name}.by"
    items, users = (
        pa.table({"item": np.arange(cells.count("item"))}),
        pa.table({"user": np.arange(cells.count("user"))}),
    )
    for (table, column), label in zip(settings.by_columns, settings.by_names, strict=True):
        text = cells.column(setting, table, column).cast(pa.string()).fill_null("")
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
    described = users.take(firsts)
    for name, segments in by_user.items():
        described = described.append_column(name.removesuffix("s"), pa.array(segments[firsts]))
    (scope.folder / "user_groups.parquet").write_table(described.drop_columns("user"))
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
