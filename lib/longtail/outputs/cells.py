"""What a list's SQL sees of items and users: the columns of their files, and those from the history."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from longtail.arrays import one_chunk
from longtail.compute.cluster import Cluster
from longtail.dataset.events import NO_ORDER, Events
from longtail.dataset.ratings import Ratings
from longtail.dataset.timeline import newest_time
from longtail.errors import InputError
from longtail.times import DAY, NO_TIME

FROM_HISTORY = {
    "item": ("age_days", "recent_users"),
    "user": ("days_since_event", "days_since_order", "orders"),
}
RECENT_DAYS = 30
_FLAGS = {"item": "--items", "user": "--users"}


@dataclass(frozen=True)
class Cells:
    """A table of text under `item` and one under `user`. The first column of each holds the ids."""

    tables: Mapping[str, pa.Table]
    today: date
    from_history: Callable[[str, str, str], pa.Array]
    """It returns a column of `FROM_HISTORY`, given the setting that asks, the table and the name."""

    @classmethod
    def of_files(cls, items: pa.Table | None, users: pa.Table | None) -> Cells:
        """Return the files as they are, to try SQL on before there is a history."""
        blank = pa.nulls(1, pa.string())
        tables = {
            "item": items
            if items is not None and len(items)
            else pa.table({"item_id": blank, "title": blank}),
            "user": users if users is not None and len(users) else pa.table({"user_id": blank}),
        }
        return cls(tables, date.today(), lambda _, table, name: pa.nulls(len(tables[table]), pa.int32()))

    @classmethod
    def by_number(
        cls, cluster: Cluster, ratings: Ratings, items: pa.Table | None, users: pa.Table | None, today: date
    ) -> Cells:
        """Return a row for each item and user of the ratings. One that a file lacks has nulls."""
        user_ids = pa.concat_arrays([ratings.user_ids.read(block)["ids"] for block in ratings.blocks])
        by_item = _rows_for(ratings.items["ids"], "item_id", items)
        by_item = by_item.select([name for name in by_item.column_names if name != "title"])
        tables = {
            "item": by_item.add_column(1, "title", ratings.items["titles"]),
            "user": _rows_for(user_ids, "user_id", users),
        }
        return cls(tables, today, _HistoryColumns(cluster, ratings).column)

    def count(self, table: str) -> int:
        return len(self.tables[table])

    def column(self, setting: str, table: str, name: str) -> pa.Array:
        """Case does not matter, as in SQL. A file's own column hides one of the history."""
        cells = self.tables[table]
        names = [column.lower() for column in cells.column_names]
        if name.lower() in names:
            return one_chunk(cells[names.index(name.lower())])
        if name.lower() in FROM_HISTORY[table]:
            return self.from_history(setting, table, name.lower())
        has_file = set(names) - {f"{table}_id", "title"}
        advice = f"it has {', '.join(cells.column_names)}" if has_file else f"give {_FLAGS[table]}"
        raise InputError(
            f"{setting}: the {table}s file has no column {name!r}; {advice}. "
            f"The history adds {', '.join(FROM_HISTORY[table])}"
        )


def _rows_for(ids: pa.Array, key: str, file: pa.Table | None) -> pa.Table:
    if file is None:
        return pa.table({key: ids})
    return file.take(pc.index_in(ids, one_chunk(file[key]))).set_column(0, key, ids)


@dataclass(frozen=True)
class _HistoryColumns:
    """They are worked out only for a table that some SQL asks about. Days are whole, and rounded down."""

    cluster: Cluster
    ratings: Ratings

    def column(self, setting: str, table: str, name: str) -> pa.Array:
        if name != "orders" and not self.ratings.has_time:
            raise InputError(f"{setting}: {table}.{name} needs timestamps")
        if "order" in name and not self.ratings.purchase_names:
            raise InputError(f"{setting}: {table}.{name} needs purchases among the events")
        return (self._of_items if table == "item" else self._of_users)[name]

    @cached_property
    def _now(self) -> int:
        return newest_time(self.cluster, self.ratings)

    @property
    def _tasks(self) -> Cluster:
        return Cluster() if self.ratings.small else self.cluster

    @cached_property
    def _of_items(self) -> dict[str, pa.Array]:
        task = partial(_ItemFacts.of_block, self.ratings, self._now)
        facts = self._tasks.total("Describing items", task, self.ratings.blocks)
        return {"age_days": pa.array(facts.age_days), "recent_users": pa.array(facts.recent_users)}

    @cached_property
    def _of_users(self) -> dict[str, pa.Array]:
        task = partial(_user_facts, self.ratings, self._now)
        table = pa.concat_tables(self._tasks.map("Describing users", task, self.ratings.blocks))
        return {name: one_chunk(table[name]) for name in table.column_names}


@dataclass(frozen=True)
class _ItemFacts:
    age_days: np.ndarray
    """The days since the item's first event, or 0 without one."""
    recent_users: np.ndarray

    def __add__(self, other: _ItemFacts) -> _ItemFacts:
        return _ItemFacts(np.maximum(self.age_days, other.age_days), self.recent_users + other.recent_users)

    @classmethod
    def of_block(cls, ratings: Ratings, now: int, block: int) -> _ItemFacts:
        events, users = (
            Events.stack([ratings.events(block), ratings.guest_events(block)]),
            ratings.users(block),
        )
        events, ages = events.where(events.times != NO_TIME), np.zeros(ratings.item_count, np.int32)
        np.maximum.at(ages, events.items, ((now - events.times) // DAY).astype(np.int32))
        recent = users.rows.indices[users.times > now - RECENT_DAYS * DAY]
        return cls(ages, np.bincount(recent, minlength=ratings.item_count).astype(np.int32))


def _user_facts(ratings: Ratings, now: int, block: int) -> pa.Table:
    def days_since_latest(events: Events) -> pa.Array:
        latest = np.full(events.rows.height, NO_TIME)
        np.maximum.at(latest, events.rows.owners(), events.times)
        has_none = latest == NO_TIME
        return pa.array(((now - np.where(has_none, now, latest)) // DAY).astype(np.int32), mask=has_none)

    events = ratings.events(block)
    is_purchase = np.isin(ratings.event_names or ("",), ratings.purchase_names)
    ordered = events.where(is_purchase[events.names])
    # A day's purchases without an order id are one order.
    orders = np.where(ordered.orders == NO_ORDER, (ordered.times // DAY).astype(np.uint64), ordered.orders)
    lines = pa.table({"user": ordered.rows.owners(), "order": orders})
    buyers = lines.group_by(["user", "order"]).aggregate([])["user"].to_numpy()
    return pa.table(
        {
            "days_since_event": days_since_latest(events),
            "days_since_order": days_since_latest(ordered),
            "orders": np.bincount(buyers, minlength=events.rows.height).astype(np.int32),
        }
    )
