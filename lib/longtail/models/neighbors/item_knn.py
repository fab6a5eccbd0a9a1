from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from longtail.algorithms.neighbors import Matrix, Search, find_neighbors
from longtail.compute.cluster import Cluster
from longtail.dataset.users import Users, pick
from longtail.kernels.sparse import Rows
from longtail.kernels.voting import vote
from longtail.models.base import Model, SettingValues
from longtail.models.baseline import Baseline
from longtail.models.neighbors.base import LinkModel
from longtail.models.neighbors.settings import (
    ItemMeasureSettings,
    NeighborhoodFacts,
    NeighborhoodSettings,
    suggest_neighborhood,
    with_fallback,
)

if TYPE_CHECKING:
    from optuna import Trial

# Past this many ratings, storing every neighbour takes longer than the search, for next to no accuracy.
_EXACT_RATINGS, _LONGEST_ON_LARGE_DATA = 1_000_000, 1000


class ItemKnnSettings(NeighborhoodSettings, ItemMeasureSettings):
    """Neighbourhoods of items."""

    ranking_neighbors: int = Field(100, ge=1)
    """In lists, a liked item speaks for this many of its nearest items."""


class ItemKnn(LinkModel):
    """This predicts from the k items most similar to i among those that u rated (Sarwar et al. 2001).

    It ranks by the sum of similarities to the user's liked items.
    """

    name = "item_knn"
    settings: ItemKnnSettings
    predicts_ratings = True

    @cached_property
    def _baseline(self) -> Baseline:
        return Baseline(self.ratings, self.plan)

    def needs(self, cluster: Cluster) -> Sequence[Model]:
        return [self._baseline] if self.rates else []

    @property
    def search(self) -> Search:
        if not self.rates:
            return self.settings.search(self.ratings, self.settings.ranking_neighbors)
        search = self.settings.stored_search(self.ratings, self.ratings.item_count)
        if self.settings.stored_neighbors is None and self.ratings.count > _EXACT_RATINGS:
            return replace(search, count=min(search.count, max(_LONGEST_ON_LARGE_DATA, self.settings.k)))
        return search

    def fit(self, cluster: Cluster) -> NeighborhoodFacts:
        find_neighbors(cluster, Matrix.of_ratings(self.ratings, "item"), self.search, self.shards.folder)
        return {"similarity": self.search.measure}

    def ranking_links(self, stored: Rows) -> Rows:
        return stored.first(self.settings.ranking_neighbors)

    def predict(self, users: Users, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        if not self.rates:
            return super().predict(users, rows, items)
        known, aggregation = users.levels, self.settings.aggregation
        baseline = self._baseline.predict(users, rows, items)
        centers: np.ndarray | float = 0.0
        if aggregation == "baseline":
            known = known.with_values(
                known.values - self._baseline.predict(users, known.owners(), known.indices)
            )
            centers = baseline
        elif aggregation == "centered":
            means = self.ratings.stored("item").gather("means")
            known, centers = known.with_values(known.values - means[known.indices]), pick(means, items)
        votes = np.full(len(items), np.nan, np.float32)
        for block, pairs, targets in self.shards.locate(items):
            order = np.argsort(targets, kind="stable")
            votes[pairs[order]] = vote(
                self.shards.rows(block),
                self.ratings.item_count,
                known,
                targets[order].astype(np.int32),
                rows[pairs[order]].astype(np.int32),
                self.settings.k,
                aggregation != "mean",
            )
        return with_fallback(votes, centers, baseline)

    @classmethod
    def suggest(cls, trial: Trial) -> SettingValues:
        return suggest_neighborhood(trial, "ranking_neighbors")

    @classmethod
    def suggest_for_ratings(cls, trial: Trial) -> SettingValues:
        return suggest_neighborhood(trial, "k")
