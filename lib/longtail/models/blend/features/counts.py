"""These features count an item's ratings, for a blend that learns from one hold-out."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from longtail.dataset.users import pick
from longtail.models.base import Fitted, Model
from longtail.models.blend.candidates import Candidates
from longtail.models.blend.features.base import Columns, FeatureGroup
from longtail.models.blend.generators import trend_model
from longtail.models.blend.shape import learns_from_nights


class Popularity(FeatureGroup):
    """This compares an item's popularity with that of the items that the user likes."""

    @property
    def is_default(self) -> bool:
        return not learns_from_nights(self.plan)

    @cached_property
    def _log_popularity(self) -> np.ndarray:
        return np.log1p(self.ratings.item_counts, dtype=np.float32) / 2

    def columns(self, candidates: Candidates) -> Columns:
        liked = candidates.users.liked
        usual = liked.with_values(self._log_popularity[liked.indices]).means().astype(np.float32)
        relative = pick(self._log_popularity, candidates.items) - usual[:, None]
        return {
            "popularity": relative,
            "distance from usual popularity": relative**2,
            "number of likes": np.log1p(liked.lengths)[:, None],
        }


class Trend(FeatureGroup):
    """This gives the share of an item's likes that are recent."""

    @property
    def applies(self) -> bool:
        return self.ratings.has_time

    @property
    def is_default(self) -> bool:
        return not learns_from_nights(self.plan)

    @property
    def models(self) -> Sequence[Fitted]:
        return [self._recent]

    @cached_property
    def _recent(self) -> Model:
        return trend_model(self.ratings, self.plan)

    def columns(self, candidates: Candidates) -> Columns:
        recent = self._recent.score(candidates.users, candidates.items)
        likes = pick(self.ratings.item_likes, candidates.items)
        return {"recent popularity": np.log((recent + 0.1) / (likes + 2))}
