"""The plain rule is the baseline for lists: what one line of SQL would serve."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from longtail.compute.cluster import Cluster
from longtail.dataset.ratings import Ratings
from longtail.dataset.timeline import newest_time
from longtail.dataset.users import Users
from longtail.kernels.sparse import Rows, pointers
from longtail.kernels.top_n import Ranked
from longtail.models.base import Plan
from longtail.models.ordered import OrderedModel
from longtail.times import DAY

HALF_LIVES = (0.5, 2.0, 7.0, 30.0)
"""These are in days. The baseline is whichever does best, in hindsight."""
_OWN_SLOWER = 15


class PlainRule(OrderedModel):
    """What is popular lately. Where a list allows repeats, the user's own items come first.

    It stores nothing, so that it can be tried on a finished run.
    """

    name = "plain_rule"

    def __init__(self, ratings: Ratings, plan: Plan, half_life: float, now: int, counts: np.ndarray) -> None:
        super().__init__(ratings, plan)
        self.half_life, self.now, self._counts = half_life, now, counts

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.ratings, self.plan, self.half_life, self.now, self._counts)

    @cached_property
    def item_scores(self) -> np.ndarray:
        return self._counts

    def top(self, users: Users, allowed: np.ndarray, banned: Rows, n: int) -> Ranked:
        popular = super().top(users, allowed, banned, n)[0]
        own = self._own_items(users, allowed, banned)
        others = Rows.from_lists(np.where(own.holds(popular, len(allowed)), -1, popular), popular)
        merged = Rows.beside([own.first(n), others], np.zeros(2, np.int64)).first(n)
        items = np.full_like(popular, -1)
        items[np.arange(n) < merged.lengths[:, None]] = merged.indices
        return items, np.where(items >= 0, 1 / np.arange(1, n + 1), -np.inf).astype(np.float32)

    def _own_items(self, users: Users, allowed: np.ndarray, banned: Rows) -> Rows:
        """Return the items of each user that may be served again, the most used lately first."""
        if (banned.find(users.rows.owners(), users.rows.indices) >= 0).all():
            return Rows.empty(len(users))
        events, width = users.events, np.int64(len(allowed))
        pairs = events.rows.owners() * width + events.items
        counts = self.plan.split.is_liked(events.values, self.ratings) & allowed[events.items]
        counts &= banned.find(events.rows.owners(), events.items) < 0
        pairs, numbers = np.unique(pairs[counts], return_inverse=True)
        weights = np.bincount(numbers, _faded(events.times[counts], self.now, _OWN_SLOWER * self.half_life))
        owners, items = np.divmod(pairs, width)
        order = np.lexsort((-self._counts[items], -weights, owners))
        indptr = pointers(np.bincount(owners, minlength=len(users)))
        return Rows(indptr, items[order].astype(np.int32), weights[order].astype(np.float32))


def plain_rules(cluster: Cluster, ratings: Ratings, plan: Plan) -> list[PlainRule]:
    """Return the rule with each of HALF_LIVES. Without times they are all the same."""
    cluster = ratings.light_cluster(cluster)
    now = newest_time(cluster, ratings)

    def count(block: int) -> np.ndarray:
        counts = np.zeros((len(HALF_LIVES), ratings.item_count))
        for events in (ratings.events(block), ratings.guest_events(block)):
            liked = plan.split.is_liked(events.values, ratings)
            items, times = events.items[liked], events.times[liked]
            for row, half_life in zip(counts, HALF_LIVES, strict=True):
                row += np.bincount(items, _faded(times, now, half_life), ratings.item_count)
        return counts

    counts = cluster.total("Counting for the plain rule", count, ratings.blocks)
    return [PlainRule(ratings, plan, days, now, row) for days, row in zip(HALF_LIVES, counts, strict=True)]


def _faded(times: np.ndarray, now: int, half_life: float) -> np.ndarray:
    """A trace of every event stays, so that items of long ago keep their order."""
    return np.exp2(np.clip((times.astype(float) - now) / (half_life * DAY), -900, 0))
