"""Content models score items by their features, so an item needs no ratings."""

from abc import abstractmethod
from functools import cached_property

import numpy as np

from longtail.dataset.users import Users
from longtail.kernels.cosines import SearchTable
from longtail.kernels.sparse import Rows, row_dots
from longtail.kernels.top_n import Ranked, top_sums
from longtail.models.base import Model


class ContentModel(Model):
    """It stores nothing, since a user's taste follows from their own ratings when it is asked for."""

    def lacks(self) -> str | None:
        return None if self.ratings.features[1] else "item features: give --items, or set items.features"

    @property
    def width(self) -> int:
        return self.ratings.features[1]

    @cached_property
    def directions(self) -> Rows:
        return self.ratings.features[0].normalized()

    @property
    def vectors(self) -> Rows:
        """Return the row of each item that a taste is multiplied with."""
        return self.directions

    @abstractmethod
    def tastes(self, users: Users) -> tuple[Rows, np.ndarray]:
        """Return each user's weights on the features, and a constant."""

    def mixed(self, weights: Rows, vectors: Rows) -> Rows:
        """Return `weights @ vectors`."""
        return Rows.from_scipy(weights.to_scipy(vectors.height) @ vectors.to_scipy(self.width))

    def _candidates(self, allowed: np.ndarray) -> np.ndarray:
        """Return the most rated of the allowed items, and as many unrated ones."""
        ratings, limit = self.ratings, self.plan.max_candidates
        return np.union1d(
            ratings.head(allowed, limit), ratings.head(allowed & (ratings.item_counts == 0), limit)
        )

    def _by_feature(self, allowed: np.ndarray) -> Rows:
        """Return the candidates that have each feature."""
        candidates, chosen = self._candidates(allowed), np.full(len(allowed), -1)
        chosen[candidates] = candidates
        return self.vectors.take(chosen).transposed(self.width)

    def search_table(self, allowed: np.ndarray) -> SearchTable:
        return SearchTable.of(self.directions, self.width, self._candidates(allowed))

    def top(self, users: Users, allowed: np.ndarray, banned: Rows, n: int) -> Ranked:
        weights, constants = self.tastes(users)
        items, scores = top_sums(weights, self._by_feature(allowed), allowed, banned, n)
        return np.where(scores > 0, items, -1), np.where(
            scores > 0, scores + constants[:, None], np.float32(-np.inf)
        )

    def predict(self, users: Users, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        weights, constants = self.tastes(users)
        return np.asarray(
            constants[rows]
            + row_dots(weights, self.vectors, self.width, rows.astype(np.int32), items.astype(np.int32))
        )

    def score(self, users: Users, lists: np.ndarray) -> np.ndarray:
        return self.predict(users, np.repeat(np.arange(len(lists)), lists.shape[1]), lists.ravel()).reshape(
            lists.shape
        )

    def reasons(self, users: Users, lists: np.ndarray) -> np.ndarray:
        """Each term is the strength of a like times its cosine with the item."""
        liked, n = users.liked, lists.shape[1]
        cosines = row_dots(
            self.directions,
            self.directions,
            self.width,
            np.repeat(liked.indices, n),
            lists[liked.owners()].ravel(),
        )
        return np.asarray(cosines.reshape(-1, n) * liked.values[:, None])

    def related(self, items: np.ndarray, allowed: np.ndarray, n: int) -> Ranked:
        """Items are related by the cosine of their features."""
        return self.search_table(allowed).nearest(self.directions.take(items), Rows.one_each(items), n)
