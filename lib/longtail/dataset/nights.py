"""Past nights: what was known on each, and what people did next.

A night is named by the time of the newest event that it knew. Nights end at midnight in UTC.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from longtail.compute.cluster import Cluster
from longtail.dataset.events import Events
from longtail.dataset.ratings import Ratings
from longtail.dataset.splits import Split
from longtail.dataset.store_blocks import UserBlock, derive
from longtail.dataset.users import Users
from longtail.kernels.sparse import Rows
from longtail.times import DAY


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
    """Return the days on which users had events, in order."""

    def count(block: int) -> dict[int, Day]:
        events = ratings.events(block)
        days, positions = np.unique(events.times // DAY, return_inverse=True)
        visits = np.unique(events.rows.owners() * np.int64(len(days)) + positions)
        newest = days * DAY
        np.maximum.at(newest, positions, events.times)
        columns = np.bincount(positions), np.bincount(visits % max(len(days), 1)), newest
        return {int(day): Day(*map(int, row)) for day, *row in zip(days, *columns, strict=True)}

    events, visitors, newest = Counter[int](), Counter[int](), dict[int, int]()
    for days in (Cluster() if ratings.small else cluster).map("Counting visits", count, ratings.blocks):
        for number, day in days.items():
            events[number] += day.events
            visitors[number] += day.visitors
            newest[number] = max(newest.get(number, day.newest), day.newest)
    return [Day(events[number], visitors[number], newest[number]) for number in sorted(newest)]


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
    days = events.times // DAY
    return events.where(days == events.rows.spread(np.minimum.reduceat(days, events.indptr[:-1])))
