"""Finding the users who are most likely to want each of some items."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from longtail.compute.cluster import Cluster
from longtail.dataset.users import Users
from longtail.models.base import Model
from longtail.models.content.base import ContentModel
from longtail.models.content.lookalike import Lookalike
from longtail.outputs.own_events import EventFilter
from longtail.outputs.rules import Rules
from longtail.outputs.scope import Scope

MAX_AUDIENCE_ITEMS = 10_000
_BATCH_CELLS = 4_000_000
_TIE_BREAK = 1e-5


@dataclass(frozen=True)
class _Best:
    """The best users of each item so far, by their number. Both tables have the shape (items, at most n)."""

    users: np.ndarray
    scores: np.ndarray
    n: int

    def __add__(self, other: _Best) -> _Best:
        users, scores = np.hstack([self.users, other.users]), np.hstack([self.scores, other.scores])
        order = np.lexsort((users, -scores))[:, : self.n]
        return _Best(np.take_along_axis(users, order, 1), np.take_along_axis(scores, order, 1), self.n)

    @classmethod
    def among(cls, users: np.ndarray, scores: np.ndarray, n: int) -> _Best:
        """`scores` has the shape (items, users)."""
        if len(users) <= n:
            return cls(np.broadcast_to(users, scores.shape), scores, n)
        places = np.argpartition(-scores, n, axis=1)[:, :n]
        return cls(users[places], np.take_along_axis(scores, places, 1), n)


@dataclass(frozen=True)
class Audiences:
    model: Model
    items: np.ndarray
    """Their numbers, sorted."""
    n: int
    rules: Rules
    scope: Scope | None = None
    exclude: EventFilter | None = None
    now: int = 0

    def find(self, cluster: Cluster) -> tuple[pa.Table, np.ndarray]:
        """Return the rows of all audiences, and the number of each row's item."""
        ratings = self.model.ratings
        best = cluster.total("Finding audiences", self._best_in, ratings.blocks)
        rows, places = np.nonzero(np.isfinite(best.scores))
        users, user_ids = best.users[rows, places], np.empty(len(rows), object)
        for block, positions, own in ratings.user_ids.locate(users):
            user_ids[positions] = ratings.user_ids.read(block)["ids"].take(own).to_pylist()
        columns = {
            "item_id": ratings.items["ids"].take(self.items[rows]),
            "rank": (places + 1).astype(np.int32),
            "user_id": pa.array(user_ids, pa.string()),
            "score": best.scores[rows, places].astype(np.float32),
        }
        return pa.table(columns), self.items[rows]

    def _best_in(self, block: int) -> _Best:
        ratings, n = self.model.ratings, self.n
        best = _Best(np.empty((len(self.items), 0), np.int64), np.empty((len(self.items), 0), np.float32), n)
        everyone = ratings.users(block)
        everyone = everyone.take(np.flatnonzero(everyone.liked.lengths * len(self.items)))
        for _, users in everyone.batches(_BATCH_CELLS // max(len(self.items), 1), _BATCH_CELLS):
            if len(users):
                scores = np.where(self._is_open(users), self._scores(users), np.float32(-np.inf))
                best += _Best.among(
                    users.places + ratings.user_bounds[block], np.ascontiguousarray(scores.T), n
                )
        return best

    @cached_property
    def _lookalike(self) -> Lookalike | None:
        return None if isinstance(self.model, ContentModel) else Lookalike.beside(self.model)

    def _scores(self, users: Users) -> np.ndarray:
        scores = self._by_model(users)
        if self._lookalike and (is_new := self._lookalike.is_new[self.items]).any():
            inherited = self._lookalike.score(users, np.tile(self.items[is_new], (len(users), 1)))
            # Among users who like nothing of the kind, the more active come first.
            scores[:, is_new] = inherited + _TIE_BREAK * np.log1p(users.liked.lengths)[:, None]
        return scores

    def _by_model(self, users: Users) -> np.ndarray:
        """Vectors come first, since a ranker's scores compare only within one user's list."""
        if (vectors := self.model.user_vectors(users)) is not None:
            return np.asarray(vectors @ self._item_vectors.T)
        return self.model.score(users, np.tile(self.items, (len(users), 1)))

    @cached_property
    def _item_vectors(self) -> np.ndarray:
        return np.asarray(self.model.item_vectors())[self.items]

    def _is_open(self, users: Users) -> np.ndarray:
        is_open = np.ones((len(users), len(self.items)), bool)
        if self.scope:
            segments, of_users = np.unique(self.scope.segments(users), return_inverse=True)
            is_open = np.stack([self.scope.allowed(segment)[self.items] for segment in segments])[of_users]
        banned = self.rules.banned(users, self.exclude.items(users, self.now) if self.exclude else users.rows)
        places = np.searchsorted(self.items, banned.indices).clip(max=len(self.items) - 1)
        is_chosen = self.items[places] == banned.indices
        is_open[banned.owners()[is_chosen], places[is_chosen]] = False
        return is_open
