"""A fit by sweeps can go on from the items of an earlier night, and then needs only a few."""

from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np

from longtail.compute.cluster import Cluster
from longtail.dataset.ratings import Block, Ratings
from longtail.models.base import Facts, Model, SettingValues

_MOST_GROWTH = 1.1


class SweptFacts(Facts):
    settings: SettingValues


class WarmStarted(Model):
    """The fit of a subclass that calls `sweeps` returns `SweptFacts`."""

    warm_sweeps: ClassVar[int] = 2

    @property
    def predecessor(self) -> Self | None:
        """Return the model that this fit starts from. For a split, last night's has seen too much."""
        last_night, earlier = self.plan.last_night, self.plan.earlier
        if last_night and self.ratings.is_whole and (before := type(self)(last_night, self.plan)).fitted:
            return before
        if earlier and earlier.count < self.ratings.count and self._is_near(earlier):
            return type(self)(earlier, self.plan)
        return None

    def needs(self, cluster: Cluster) -> Sequence[Model]:
        return [before] if (before := self.predecessor) else []

    def sweeps(self, iterations: int) -> int:
        """Return the number of sweeps: few if its predecessor had these settings and about these ratings."""
        before = self.predecessor
        if before is None or before.facts.get("settings") != self.settings.model_dump():
            return iterations
        return min(iterations, self.warm_sweeps) if self._is_near(before.ratings) else iterations

    def _is_near(self, other: Ratings) -> bool:
        fewer, more = sorted([other.count, self.ratings.count])
        return more <= _MOST_GROWTH * fewer

    def rows_of(self, items: Block) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows of a later night's block whose items this model has, and their numbers here."""
        _, rows, numbers = np.intersect1d(items.keys, self.ratings.items["keys"], return_indices=True)
        return rows, numbers
