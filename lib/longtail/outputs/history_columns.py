"""The columns that a list's SQL gets from the history, such as `user.days_since_order`."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pyarrow as pa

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


@dataclass(frozen=True)
class HistoryColumns:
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
        return self.ratings.light_cluster(self.cluster)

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
