"""What a named list may hold: the items that each user may be served, and the groups of a trending list.

Ingest works this out while the items and users files are at hand, and stores it by item and user number:

state/lists/NAME/scope.arrow       the allowed items of each segment, and the groups of items
state/lists/NAME/users/B.arrow     the segment and the group of each user
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from longtail.arrays import one_chunk
from longtail.dataset.ratings import Ratings
from longtail.dataset.shards import Shards
from longtail.dataset.users import Users
from longtail.errors import InputError
from longtail.lake.arrays import read_arrays, write_arrays
from longtail.lake.location import Location
from longtail.outputs.conditions import MAX_SEGMENTS, Condition, Segments, find_column
from longtail.outputs.settings import ListSettings
from longtail.readers.infer.values import word

MAX_AUDIENCE_ITEMS = 10_000


@dataclass(frozen=True)
class Scope:
    ratings: Ratings
    name: str

    BY_USER: ClassVar = ("users", "offers")
    """These folders have a row for each user, which `forget` must blank."""

    @property
    def folder(self) -> Location:
        return self.ratings.root / "lists" / self.name

    @property
    def by_user(self) -> Shards:
        return self.ratings.shards("user", self.folder / "users")

    @cached_property
    def _masks(self) -> np.ndarray:
        return np.asarray(read_arrays(self.folder / "scope.arrow")["allowed"])

    def allowed(self, segment: int) -> np.ndarray:
        """Return a flag for each item."""
        return np.unpackbits(self._masks[segment], count=self.ratings.item_count).view(bool)

    def allowed_for_anyone(self) -> np.ndarray:
        return np.unpackbits(np.bitwise_or.reduce(self._masks), count=self.ratings.item_count).view(bool)

    def segments(self, users: Users) -> np.ndarray:
        return np.asarray(self.by_user.read(users.block, ["segments"])["segments"][users.places])

    def groups(self, table: str) -> pa.Table:
        """Return the `by` columns of a trending list: for each item in each group, or each group of users."""
        return (self.folder / f"{table}_groups.parquet").read_table()


def check_lists(lists: Mapping[str, ListSettings], items: pa.Table | None, users: pa.Table | None) -> None:
    """Refuse a list that names a wrong column, or too many segments, before any work is done."""
    items, users = (
        pa.table({f"{name}_id": pa.nulls(1, pa.string())}) if cells is None or not len(cells) else cells
        for name, cells in (("item", items), ("user", users))
    )
    for name, settings in lists.items():
        for table, column in settings.by_columns:
            find_column(f"lists.{name}.by", table, column, items if table == "item" else users)
        if settings.where:
            condition = Condition.parse(f"lists.{name}.where", settings.where)
            by = {column.lower() for table, column in settings.by_columns if table == "user"}
            if settings.kind not in ("for_user", "audience") and (
                others := set(condition.names("user")) - by
            ):
                raise InputError(
                    f"lists.{name}.where: a {settings.kind} list is the same for "
                    "every user, so it cannot name "
                    f"user.{min(others)}" + " unless `by` does too" * (settings.kind == "trending")
                )
            condition.evaluate(items, users)


def store_scopes(
    ratings: Ratings, lists: Mapping[str, ListSettings], items: pa.Table | None, users: pa.Table | None
) -> None:
    if not lists:
        return
    user_ids = pa.concat_arrays([ratings.user_ids.read(block)["ids"] for block in ratings.blocks])
    cells = {
        "item": _cells_of(ratings.items["ids"], "item_id", items),
        "user": _cells_of(user_ids, "user_id", users),
    }
    for name, settings in lists.items():
        _check_data(name, settings, ratings)
        scope, everything = Scope(ratings, name), np.packbits(np.ones((1, ratings.item_count), bool), axis=1)
        segments = Segments(np.zeros(ratings.user_count, np.int32), everything)
        if settings.where:
            segments = Condition.parse(f"lists.{name}.where", settings.where).evaluate(*cells.values())
        # Segments that allow the same items are served together.
        masks, merged = np.unique(segments.allowed, axis=0, return_inverse=True)
        write_arrays(scope.folder / "scope.arrow", allowed=masks)
        by_user = {"segments": merged.ravel()[segments.of_users].astype(np.int32)}
        if settings.kind == "trending":
            by_user["groups"] = _store_groups(scope, settings, cells, by_user["segments"])
        for block, (first, stop) in enumerate(pairwise(ratings.user_bounds)):
            scope.by_user.write(block, **{key: array[first:stop] for key, array in by_user.items()})
        if (
            settings.kind == "audience"
            and (count := int(scope.allowed_for_anyone().sum())) > MAX_AUDIENCE_ITEMS
        ):
            raise InputError(
                f"lists.{name}: is for {count:,} items, "
                f"past the limit of {MAX_AUDIENCE_ITEMS:,}; narrow its `where`"
            )


def _cells_of(ids: pa.Array, key: str, file: pa.Table | None) -> pa.Table:
    """Return the file's row for each id. One that the file lacks has nulls."""
    if file is None:
        return pa.table({key: ids})
    return file.take(pc.index_in(ids, one_chunk(file[key]))).set_column(0, key, ids)


def _check_data(name: str, settings: ListSettings, ratings: Ratings) -> None:
    if settings.kind == "bought_together" and not ratings.orders:
        raise InputError(
            f"lists.{name}: bought_together needs order ids in the events; set input.order_column"
        )
    if (settings.kind == "trending" or settings.exclude_days) and not ratings.has_time:
        raise InputError(
            f"lists.{name}: {'exclude_days' if settings.exclude_days else 'trending'} needs timestamps"
        )
    known = [event for event in ratings.event_names if event]
    for event in settings.exclude or ():
        if known and word(event) not in known:
            raise InputError(
                f"lists.{name}.exclude: no event is called {event!r}; there are {', '.join(known[:20])}"
            )


def _store_groups(
    scope: Scope, settings: ListSettings, cells: dict[str, pa.Table], segments: np.ndarray
) -> np.ndarray:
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
