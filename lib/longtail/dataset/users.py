"""Some users with their ratings, which is what a model scores."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, TypeVar, cast

import numpy as np

from longtail.dataset.events import Events
from longtail.dataset.shards import Shards, rows_of
from longtail.dataset.stored import StoredRatings
from longtail.kernels.hashing import pair_uniforms
from longtail.kernels.sorting import places_from_end
from longtail.kernels.sparse import Rows
from longtail.lake.arrays import Arrays

TIE_SEED = 1 << 40
USER_FEATURES = "user_features"
Stored = TypeVar("Stored")


@dataclass(frozen=True)
class Users:
    """Some users of one block, with their ratings."""

    ratings: StoredRatings
    block: int
    places: np.ndarray
    """Their rows in the block's shards."""
    rows: Rows
    times: np.ndarray
    """The time of the latest event behind each rating."""
    given_events: Events | None = None
    """The events of users who are not in the block, such as a new visitor."""
    given_features: Rows | None = None
    """The features of such users."""
    _files: dict[Hashable, Any] = field(default_factory=dict, repr=False, compare=False)
    """What was read of the block. All who are taken from these users share it."""

    @classmethod
    def nobody(cls, ratings: StoredRatings) -> Users:
        """Return one user of whom nothing is known."""
        rows, times = Rows.empty(1), np.empty(0, np.int64)
        return cls(ratings, 0, np.array([-1]), rows, times, Events.one_per_pair(rows, times), rows)

    def _once(self, key: Hashable, read: Callable[[int], Stored]) -> Stored:
        if key not in self._files:
            self._files[key] = read(self.block)
        return cast(Stored, self._files[key])

    def block_of(self, shards: Shards) -> Arrays:
        """Return their block's arrays, which are read once for all its batches."""
        return self._once(shards, shards.read)

    def rows_in(self, shards: Shards) -> Rows:
        """Return each user's sparse row of these shards."""
        return rows_of(self.block_of(shards)).take(self.places)

    def __len__(self) -> int:
        return len(self.places)

    def take(self, rows: np.ndarray) -> Users:
        """Row -1 is a user without ratings."""
        return Users(
            self.ratings,
            self.block,
            np.append(self.places, -1)[rows],
            self.rows.take(rows),
            self.times[self.rows.entries(rows)],
            None if self.given_events is None else self.given_events.take(rows),
            None if self.given_features is None else self.given_features.take(rows),
            self._files,
        )

    def batches(self, most_users: int, most_ratings: int) -> Iterator[tuple[np.ndarray, Users]]:
        """Consecutive rows, and those users; at least one batch, which may be empty."""
        if not len(self):
            yield np.arange(0), self
        start = 0
        while start < len(self):
            room = np.searchsorted(self.rows.indptr, self.rows.indptr[start] + most_ratings, side="right") - 1
            rows = np.arange(start, max(start + 1, min(start + most_users, int(room))))
            yield rows, self.take(rows)
            start += len(rows)

    @cached_property
    def keys(self) -> np.ndarray:
        return pick(self._once("keys", partial(self.ratings.keys, "user")), self.places)

    @property
    def levels(self) -> Rows:
        return self.rows.with_values(self.ratings.feedback.level(self.rows.values))

    @cached_property
    def strengths(self) -> np.ndarray:
        return self.ratings.feedback.strength(self.rows.values)

    @cached_property
    def events_by_item(self) -> Events:
        """Each user's events, by item and then by time. A star rating is one event."""
        if self.given_events is not None:
            return self.given_events
        if self.ratings.feedback.explicit or not self.ratings.event_names:
            return Events.one_per_pair(self.rows, self.times)
        return self._once("events", self.ratings.events).take(self.places)

    @cached_property
    def events(self) -> Events:
        """Each user's events in time order."""
        return self.events_by_item.in_time_order()

    @property
    def features(self) -> Rows:
        """A row per user from the users file, `ratings.user_feature_count` wide."""
        if self.given_features is not None:
            return self.given_features
        if not self.ratings.user_feature_count:
            return Rows.empty(len(self))
        stored = self.ratings.shards("user", self.ratings.user_folder / USER_FEATURES)
        return self.rows_in(stored)

    def with_events(self, events: Events) -> Users:
        """Return these users with an entry for each event, so that a rule for ratings can pick events."""
        return Users(self.ratings, self.block, self.places, events.rows, events.times)

    def without_history(self) -> Users:
        """Return these users with their features alone, so that no model knows them."""
        return replace(self.take(np.full(len(self), -1)), given_features=self.features)

    def draws(self, seed: int) -> np.ndarray:
        """Return a uniform number per rating, from the seed and the (user, item) pair."""
        rows = self.rows
        return np.asarray(
            pair_uniforms(rows.indptr, rows.indices, self.keys, self.ratings.items["keys"], seed)
        )

    @cached_property
    def ages(self) -> np.ndarray:
        """For each rating, how many of its user's came later. A hash of the pair orders equal times."""
        return np.asarray(places_from_end(self.rows.indptr, self.times, self.draws(TIE_SEED)))

    @cached_property
    def liked(self) -> Rows:
        """The items that speak for others like them, with their strengths."""
        return self.rows.with_values(self.strengths).where(self.strengths > 0)

    def likes_among(self, lists: np.ndarray) -> np.ndarray:
        """Return a row for each entry of `liked`, with 1 where its user's list holds that very item."""
        return np.asarray(lists[self.liked.owners()] == self.liked.indices[:, None], np.float32)


def pick(table: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Rows of a table; zeros for row -1."""
    if not len(table):
        return np.zeros(rows.shape + table.shape[1:], table.dtype)
    picked = table[rows]
    picked[rows < 0] = 0
    return picked
