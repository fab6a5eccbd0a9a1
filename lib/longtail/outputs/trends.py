"""How much each item is wanted now, and more than it used to be, overall and in each group of users.

No score rests on fewer people than `rules.min_users`. With 3, an item's latest votes of today, last week and
last month all count as of last month, and an item with two votes has no score.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from longtail.compute.cluster import Sums
from longtail.dataset.popularity import GUEST, Tally, Votes, fade
from longtail.outputs.earlier import positions_in
from longtail.outputs.kinds.context import ListContext
from longtail.outputs.scope import Scope
from longtail.times import DAY

_SLOWER = 8
"""The usual pace of an item is measured with a half-life this many times as long."""
_FEWEST_IN_GROUP = 10
"""A group has trends of its own if this many of its users were active within that longer half-life."""
_EVERYONE = 0


@dataclass(frozen=True)
class Trends:
    """Row 0 of each tally is for everyone, and the groups follow."""

    recent: Tally
    usual: Tally
    active_users: np.ndarray

    @classmethod
    def count(cls, context: ListContext, scope: Scope, half_life_days: float, group_count: int) -> Trends:
        cluster, blocks = context.cluster, context.ratings.blocks
        ballot = _Ballot(scope, context.now, half_life_days * DAY, group_count)
        latest = cluster.total(
            "Finding trends", partial(ballot.latest, context.config.rules.min_users), blocks
        )
        return cls(**cluster.total("Counting trends", partial(ballot.tallies, *latest.oldest()), blocks))

    def ranking(self, group: int, allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the group's own trending items and then everyone's, with scores that never rise."""
        overall = own = self._scores(_EVERYONE) * allowed
        if group + 1 < len(self.active_users) and self.active_users[group + 1] >= _FEWEST_IN_GROUP:
            own = self._scores(group + 1) * allowed
        items = np.flatnonzero(overall)
        items = items[np.lexsort((-overall[items], -own[items]))]
        return items, np.minimum.accumulate(np.where(own > 0, own, overall)[items])

    def _scores(self, row: int) -> np.ndarray:
        """An item scores recent * recent / (recent + usual), so a steady seller counts half."""
        recent, usual = self.recent.counts(row), self.usual.counts(row)
        return np.asarray(recent**2 / np.maximum(recent + usual, 1e-300))


@dataclass(frozen=True)
class _Latest:
    """The times of the latest votes for each key, sorted by key and then with the latest first."""

    keys: np.ndarray
    times: np.ndarray
    count: int

    @classmethod
    def among(cls, keys: np.ndarray, times: np.ndarray, count: int) -> _Latest:
        order = np.lexsort((~times, keys))
        kept = order[np.arange(len(keys)) - np.searchsorted(keys[order], keys[order]) < count]
        return cls(keys[kept], times[kept], count)

    def __add__(self, other: _Latest) -> _Latest:
        return self.among(np.append(self.keys, other.keys), np.append(self.times, other.times), self.count)

    def oldest(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the keys that have the full count of votes, and the time of the oldest of those."""
        is_last = np.arange(len(self.keys)) - np.searchsorted(self.keys, self.keys) == self.count - 1
        return self.keys[is_last], self.times[is_last]


@dataclass(frozen=True)
class _Ballot:
    scope: Scope
    now: int
    half_life: float
    group_count: int

    @property
    def _active_since(self) -> float:
        return self.now - _SLOWER * self.half_life

    def _votes(self, block: int) -> tuple[Votes, list[np.ndarray]]:
        """Return the votes, and each one's row among everyone and among the groups, or -1."""
        votes = Votes.of(self.scope.ratings, block)
        rows = [np.full(len(votes.items), _EVERYONE)]
        if self.group_count:
            groups = np.append(self.scope.by_user.read(block)["groups"], -1)[votes.voters]
            rows.append(np.where((groups >= 0) & (votes.voters != GUEST), groups + 1, -1))
        return votes, [np.where(votes.strengths > 0, row, -1) for row in rows]

    def latest(self, count: int, block: int) -> _Latest:
        """A key stands for a row and an item. In a group, only an item that is still wanted gets one."""
        votes, rows = self._votes(block)
        counted = [(row == _EVERYONE) | ((row > 0) & (votes.times > self._active_since)) for row in rows]
        keys = [
            (row * np.int64(votes.item_count) + votes.items)[kept]
            for row, kept in zip(rows, counted, strict=True)
        ]
        return _Latest.among(
            np.concatenate(keys), np.concatenate([votes.times[kept] for kept in counted]), count
        )

    def tallies(self, keys: np.ndarray, latest_times: np.ndarray, block: int) -> Sums:
        votes, rows = self._votes(block)
        height, parts = self.group_count + 1, []
        for row in rows:
            places = positions_in(keys, row * np.int64(votes.item_count) + votes.items)
            ages = self.now - np.minimum(votes.times, np.append(latest_times, 0)[places]).astype(float)
            counted = np.where((row >= 0) & (places >= 0), row, -1)
            is_active = (row > 0) & (votes.times > self._active_since)
            _, active = np.unique(votes.voters[is_active], return_index=True)
            parts.append(
                Sums(
                    recent=votes.tally(fade(ages, self.half_life), counted, height),
                    usual=votes.tally(fade(ages, _SLOWER * self.half_life) / _SLOWER, counted, height),
                    active_users=np.bincount(row[is_active][active], minlength=height),
                )
            )
        return sum(parts[1:], parts[0])
