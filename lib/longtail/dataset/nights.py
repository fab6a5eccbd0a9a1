"""Past nights: what was known on each, and what people did next.

A night is named by the time of the newest event that it knew. Nights end at midnight in UTC.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from longtail.compute.cluster import Cluster
from longtail.dataset.events import Events
from longtail.dataset.ratings import Ratings
from longtail.dataset.splits import Split
from longtail.dataset.store_blocks import UserBlock, derive
from longtail.dataset.timeline import day_numbers
from longtail.dataset.users import Users
from longtail.kernels.sparse import Rows


@dataclass(frozen=True)
class Day:
    events: int
    visitors: int
    newest: int
    """This is the time of the day's last event."""


@dataclass(frozen=True)
class PastNight:
    """This is one of several past nights of the same ratings, which hold the later events too."""

    ratings: Ratings
    times: tuple[int, ...]
    """These are the times of all those nights, in order."""
    number: int

    @property
    def time(self) -> int:
        return self.times[self.number]


def days_of(cluster: Cluster, ratings: Ratings) -> list[Day]:
    """Return the days on which users had events, in order. They are counted once for any ratings."""
    file = ratings.scratch / "days.json"
    if not file.is_file():
        inner = ratings.light_cluster(cluster)
        blocks = inner.map("Counting visits", partial(_count_days, ratings), ratings.blocks)
        file.write_json(_by_day(*np.hstack(blocks))[1:].T.tolist())
    return [Day(*row) for row in file.read_json()]


def _count_days(ratings: Ratings, block: int) -> np.ndarray:
    events = ratings.events(block)
    days = day_numbers(events.times)
    order = np.argsort((events.rows.owners().astype(np.int64) << 32) + days)
    days, owners = days[order], events.rows.owners()
    starts_visit = (np.diff(days, prepend=-1) != 0) | (np.diff(owners, prepend=-1) != 0)
    return _by_day(days, np.ones(len(days)), starts_visit, events.times[order])


def _by_day(days: np.ndarray, events: np.ndarray, visitors: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return a table with a column for each day, and these four as its rows: added up, or the latest."""
    event_counts = np.bincount(days, events)
    newest = np.zeros(len(event_counts), np.int64)
    np.maximum.at(newest, days, times)
    table = np.arange(len(newest)), event_counts, np.bincount(days, visitors), newest
    return np.array([row[event_counts > 0].astype(np.int64) for row in table])


def users_until(users: Users, time: int) -> Users:
    """Return these users with the events that they had at that time."""
    events = users.events_by_item
    events = events.where(events.times <= time)
    return Users(users.ratings, users.block, users.places, *events.added_up(), events)


def ratings_until(cluster: Cluster, ratings: Ratings, time: int) -> Ratings:
    """Return the ratings as they were at that time. Users and items keep their numbers."""

    def make(draft: Ratings) -> UserBlock:
        def block(number: int) -> tuple[Rows, np.ndarray]:
            users = users_until(ratings.users(number), time)
            draft.store_events(number, users.events_by_item, users.rows)
            return users.rows, users.times

        return block

    return derive(cluster, ratings, f"until-{time}", make, depth=ratings.depth + 1)


def next_visits(
    ratings: Ratings, split: Split, after: int, until: int, most_users: int
) -> Iterator[tuple[Users, Rows]]:
    """Yield, block by block, users who had a hit between two times, and the hits of their first such day.

    Users lie in hash order, so the first `most_users` are a fair sample.
    """
    for block in ratings.blocks:
        events = ratings.events(block)
        events = events.where((events.times > after) & (events.times <= until))
        events = events.where(split.is_liked(events.values, ratings) & split.is_target(events.names, ratings))
        rows = np.flatnonzero(np.diff(events.indptr))[:most_users]
        if len(rows):
            yield ratings.users(block).take(rows), _first_day(events.take(rows)).added_up()[0]
        if not (most_users := most_users - len(rows)):
            return


def _first_day(events: Events) -> Events:
    """Keep each user's first day, since a later visit would have met a newer list. No row may be empty."""
    days = day_numbers(events.times)
    return events.where(days == events.rows.spread(np.minimum.reduceat(days, events.indptr[:-1])))
