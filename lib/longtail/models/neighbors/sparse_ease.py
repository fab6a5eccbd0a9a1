from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from longtail.algorithms.links import store_summed_rows
from longtail.algorithms.neighbors import Matrix, Search, find_neighbors
from longtail.compute.cluster import Cluster
from longtail.dataset.ratings import MAX_USERS
from longtail.kernels.links import regress_on_neighbors
from longtail.kernels.sparse import Rows
from longtail.models.base import Facts, SettingValues
from longtail.models.neighbors.base import LinkModel
from longtail.settings import Section

if TYPE_CHECKING:
    from optuna import Trial

# The regressions cost items times neighbours squared, and scoring costs likes times links.
_FITTING_WORK, _SCORING_WORK = 2_500_000_000, 1_500_000_000
_NEIGHBORS, _LINKS = (40, 200), (100, 500)
_ITEM_POWER = 0.4
# A few likes cannot bear out many weights, and most items of a large catalogue have only a few.
_PER_LIKE_TIMES_ITEMS, _FEWEST_PER_LIKE = 500_000, 10


class SparseEaseSettings(Section):
    """Item-item weights over the whole catalogue."""

    regularization: float = Field(8, gt=0)
    """An item's ridge is this times its number of likes to the power 0.8."""
    damping: float = Field(0.2, ge=0, le=0.5)
    """In the fit, a user's row is divided by their number of ratings, relative to the mean, to this power."""
    popularity_discount: float = Field(0.1, ge=0, le=0.5)
    """A weight is divided by the ratio of its target's likes to its source's, to this power."""
    neighbors: int | None = Field(None, ge=1, le=2000)
    """How many items each item is regressed on. Unset: 200, falling to 50 at a million items. From 50,000
    items on, that is also at most 10 for each of its likes."""
    links: int | None = Field(None, ge=1, le=10_000)
    """Weights kept per item. Unset: 500, falling to 100 at 15 million likes."""
    solver_steps: int = Field(4, ge=1, le=1000)
    """Conjugate-residual steps per item."""


class SparseEase(LinkModel):
    """Each item is predicted from its nearest items by ridge regression, so no matrix is ever inverted."""

    name = "sparse_ease"
    settings: SparseEaseSettings

    def fit(self, cluster: Cluster) -> Facts:
        ratings, settings, scratch = self.ratings, self.settings, (self.folder / "gram").as_scratch()
        matrix = replace(Matrix.of_ratings(ratings, "item"), rows=self._scaled_likes)
        find_neighbors(cluster, matrix, self._search, scratch)
        links = settings.links or int(np.clip(_SCORING_WORK // max(ratings.likes, 1), *_LINKS))
        weights = self._weights_into
        store_summed_rows(cluster, "Fitting sparse_ease", weights, self.shards, ratings.item_count, links)
        scratch.delete_folder()
        return {}

    @property
    def _search(self) -> Search:
        if self.settings.neighbors:
            return Search("product", self.settings.neighbors, max_row=MAX_USERS)
        liked = max(int(np.count_nonzero(self.ratings.item_likes)), 1)
        count = int(np.clip((_FITTING_WORK / liked) ** 0.5, *_NEIGHBORS))
        per_like = max(_PER_LIKE_TIMES_ITEMS // liked, _FEWEST_PER_LIKE)
        return Search("product", count, max_row=MAX_USERS, per_entry=per_like)

    @cached_property
    def _likes(self) -> np.ndarray:
        """Return each item's likes, in units of the mean like, and at least 1."""
        return np.maximum(self.ratings.item_likes / np.float32(self.ratings.mean_strength), 1)

    def _scaled_likes(self, number: int) -> Rows:
        """Return a block of items as rows over all users."""
        ratings = self.ratings
        block = ratings.block("item", number)
        rows = block.rows
        counts = ratings.stored("user").gather("counts", block.partners)
        activity = np.maximum(counts, 1) * np.float32(max(ratings.raters, 1) / max(ratings.count, 1))
        strengths = ratings.feedback.strength(rows.values) / np.float32(ratings.mean_strength)
        likes = self._likes[slice(*ratings.item_bounds[number : number + 2])]
        scales = (activity**-self.settings.damping).astype(np.float32)[rows.indices] * rows.spread(
            likes**-_ITEM_POWER
        )
        return block.with_global_indices(rows.with_values(strengths * scales).where(strengths > 0))

    @cached_property
    def _gram(self) -> tuple[Rows, np.ndarray]:
        """Return the products between neighbours, and those of each item with itself."""
        stored = self.ratings.shards("item", self.folder / "gram")
        return Rows.stack([stored.rows(block) for block in stored.blocks]), stored.gather("squares")

    def _weights_into(self, block: int) -> Rows:
        """Return the weights whose targets are in this block, with a row for each source item."""
        settings, (first, stop) = self.settings, self.ratings.item_bounds[block : block + 2]
        gram, squares = self._gram
        diagonal = squares + np.float32(settings.regularization)
        weights = regress_on_neighbors(gram, diagonal, first, stop, settings.solver_steps)
        by_target, scales = (
            gram.between(first, stop),
            self._likes ** (_ITEM_POWER - settings.popularity_discount),
        )
        weights *= by_target.spread(scales[first:stop]) / scales[by_target.indices]
        by_source = by_target.with_values(weights).transposed(len(scales))
        return by_source._replace(indices=by_source.indices + np.int32(first))

    @classmethod
    def suggest(cls, trial: Trial) -> SettingValues:
        return {
            "regularization": trial.suggest_float("regularization", 1, 50, log=True),
            "damping": trial.suggest_float("damping", 0, 0.5),
            "popularity_discount": trial.suggest_float("popularity_discount", 0, 0.3),
        }
