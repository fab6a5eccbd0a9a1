from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from longtail.algorithms.neighbors import Matrix, Search, find_neighbors, neighbors_of
from longtail.compute.cluster import Cluster
from longtail.dataset.shards import Shards, rows_of
from longtail.dataset.users import Users
from longtail.kernels.listed import link_terms
from longtail.kernels.sparse import Rows
from longtail.kernels.top_n import Ranked, top_sums
from longtail.kernels.voting import shared_votes, vote
from longtail.models.base import Model, SettingValues
from longtail.models.baseline import Baseline
from longtail.models.neighbors.settings import (
    NeighborhoodFacts,
    NeighborhoodSettings,
    suggest_neighborhood,
    with_fallback,
)

if TYPE_CHECKING:
    from optuna import Trial


class UserKnnSettings(NeighborhoodSettings):
    """Neighbourhoods of users."""


class UserKnn(Model):
    """This predicts from the k users most similar to u among those who rated i (Resnick et al. 1994).

    It ranks by the likes of the user's k nearest users, weighted by similarity.
    """

    name = "user_knn"
    settings: UserKnnSettings
    predicts_ratings = True

    @cached_property
    def _baseline(self) -> Baseline:
        return Baseline(self.ratings, self.plan)

    @property
    def _shards(self) -> Shards:
        return self.ratings.shards("user", self.folder / "user_links")

    def needs(self, cluster: Cluster) -> Sequence[Model]:
        return [self._baseline] if self.rates else []

    @property
    def _search(self) -> Search:
        if self.rates:
            return self.settings.stored_search(self.ratings, self.ratings.user_count)
        return self.settings.search(self.ratings, self.settings.k)

    def fit(self, cluster: Cluster) -> NeighborhoodFacts:
        find_neighbors(cluster, Matrix.of_ratings(self.ratings, "user"), self._search, self._shards.folder)
        return {"similarity": self._search.measure}

    def _neighbors(self, users: Users, count: int) -> Rows:
        """Return a row of nearest users for each of `users`. Those of new visitors are searched for now."""
        stored = rows_of(users.block_of(self._shards)).first(count)
        visitors = np.flatnonzero((users.places < 0) & (users.rows.lengths > 0))
        if not len(visitors):
            return stored.take(users.places)
        found = neighbors_of(
            users.take(visitors).levels, Matrix.of_ratings(self.ratings, "user"), self._search
        )
        places = users.places.copy()
        places[visitors] = stored.height + np.arange(len(visitors))
        return Rows.stack([stored, found.first(count)]).take(places)

    def erase_users(self, block: int, erased: np.ndarray) -> None:
        self._shards.blank_rows(block, erased)

    def _nearest(self, users: Users) -> tuple[Rows, Rows]:
        """Return each user's neighbours, as rows of the second result, which holds their likes."""
        neighbors = self._neighbors(users, self.settings.k)
        distinct, numbers = np.unique(neighbors.indices, return_inverse=True)
        likes = [
            self.ratings.users(block).take(rows).liked for block, _, rows in self._shards.locate(distinct)
        ]
        return neighbors._replace(indices=numbers.astype(np.int32)), Rows.stack([Rows.empty(0), *likes])

    def top(self, users: Users, allowed: np.ndarray, banned: Rows, n: int) -> Ranked:
        return top_sums(*self._nearest(users), allowed, banned, n)

    def score(self, users: Users, lists: np.ndarray) -> np.ndarray:
        return np.asarray(link_terms(*self._nearest(users), self.ratings.item_count, lists, False)[0])

    def reasons(self, users: Users, lists: np.ndarray) -> np.ndarray:
        return np.asarray(shared_votes(users.liked, *self._nearest(users), self.ratings.item_count, lists))

    def predict(self, users: Users, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        if not self.rates:
            return super().predict(users, rows, items)
        ratings, aggregation = self.ratings, self.settings.aggregation
        neighbors, votes = self._neighbors(users, ratings.user_count), np.full(len(items), np.nan, np.float32)
        for number, pairs, local_items in ratings.stored("item").locate(items):
            block = ratings.block("item", number)
            known = block.levels
            if aggregation == "baseline":
                known = known.with_values(known.values - self._baseline.expected(block))
            elif aggregation == "centered":
                known = known.with_values(
                    known.values - ratings.stored("user").gather("means", block.partners)[known.indices]
                )
            votes[pairs] = vote(
                neighbors,
                ratings.user_count,
                block.with_global_indices(known),
                rows[pairs].astype(np.int32),
                local_items.astype(np.int32),
                self.settings.k,
                aggregation != "mean",
            )
        baseline = self._baseline.predict(users, rows, items)
        centers = {"baseline": baseline, "centered": users.levels.means()[rows]}.get(aggregation, 0.0)
        return with_fallback(votes, centers, baseline)

    @classmethod
    def suggest(cls, trial: Trial) -> SettingValues:
        return suggest_neighborhood(trial, "k")
