"""`item_knn`, `user_knn` and the table of similar items share these settings."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field

from longtail.algorithms.neighbors import Search
from longtail.dataset.ratings import MAX_USERS, Ratings
from longtail.kernels.similarity import Measure
from longtail.models.base import Facts, SettingValues
from longtail.settings import Section

if TYPE_CHECKING:
    from optuna import Trial

_STORED_NEIGHBORS = 100_000_000
_FEWEST_STORED = 100


class NeighborhoodFacts(Facts):
    similarity: str


class MeasureSettings(Section):
    similarity: Measure | None = None
    """Unset: `centered`, or `cosine` for implicit feedback and where all ratings are equal."""
    shrinkage: float | None = Field(None, ge=0)
    """A similarity from n co-ratings is multiplied by n / (n + shrinkage). Unset: 100, or 3 for events."""
    min_support: int = Field(2, ge=1)
    """The fewest co-ratings that make a neighbour."""
    max_links: int = Field(10_000, ge=2)
    """One user, such as a bot, links an item to at most about this many others; and one item a user."""

    def search(self, ratings: Ratings, count: int) -> Search:
        measure = self.similarity or (
            "centered" if ratings.feedback.explicit and ratings.varied else "cosine"
        )
        # A cosine of events already grows with shared users, so strong shrinkage leaves only bestsellers.
        usual = 100 if ratings.feedback.explicit else 3
        shrinkage = usual if self.shrinkage is None else self.shrinkage
        return Search(measure, count, shrinkage, self.min_support, self.max_links)


class ItemMeasureSettings(MeasureSettings):
    max_users: int = Field(MAX_USERS, ge=2)
    """The neighbours of an item with more users are estimated from a sample of this many."""

    def search(self, ratings: Ratings, count: int) -> Search:
        return replace(super().search(ratings, count), max_row=self.max_users)


class NeighborhoodSettings(MeasureSettings):
    """Prediction from the nearest neighbours."""

    shrinkage: float | None = Field(100, ge=0)
    """A similarity from n co-ratings is multiplied by n / (n + shrinkage)."""
    k: int = Field(40, ge=1, le=10_000)
    """How many neighbours vote: the nearest among those with a rating to give."""
    aggregation: Literal["mean", "weighted", "centered", "baseline"] = "baseline"
    """A plain average; weighted by similarity; that of deviations from the mean; or from `baseline`."""
    stored_neighbors: int | None = Field(None, ge=1)
    """The longest stored list. Unset: 100 million over the number of rows; for items of large data, 1,000."""

    def stored_search(self, ratings: Ratings, rows: int) -> Search:
        return self.search(
            ratings, self.stored_neighbors or max(_STORED_NEIGHBORS // rows, _FEWEST_STORED, self.k)
        )


def with_fallback(votes: np.ndarray, centers: np.ndarray | float, baseline: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(votes), baseline, centers + votes).astype(np.float32)


def suggest_neighborhood(trial: Trial, count_setting: str) -> SettingValues:
    return {
        "similarity": trial.suggest_categorical("similarity", ["centered", "cosine", "jaccard"]),
        "shrinkage": trial.suggest_float("shrinkage", 1, 500, log=True),
        count_setting: trial.suggest_int(count_setting, 10, 300, log=True),
    }
