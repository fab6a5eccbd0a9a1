"""A fit by sweeps can go on from last night's items, and then needs only a few."""

from typing import ClassVar, Self

import numpy as np

from longtail.dataset.ratings import Block
from longtail.models.base import Facts, Model, SettingValues

_MOST_GROWTH = 1.1


class SweptFacts(Facts):
    settings: SettingValues


class WarmStarted(Model):
    """The fit of a subclass that calls `sweeps` returns `SweptFacts`."""

    warm_sweeps: ClassVar[int] = 2

    @property
    def last_night(self) -> Self | None:
        """Return last night's model if this fit can start from it. For a split it has seen too much."""
        if self.plan.last_night is None or not self.ratings.is_whole:
            return None
        before = type(self)(self.plan.last_night, self.plan)
        return before if before.fitted else None

    def sweeps(self, iterations: int) -> int:
        """Return the number of sweeps: few if last night had these settings and about these ratings."""
        before = self.last_night
        if before is None or before.facts.get("settings") != self.settings.model_dump():
            return iterations
        fewer, more = sorted([before.ratings.count, self.ratings.count])
        return min(iterations, self.warm_sweeps) if more <= _MOST_GROWTH * fewer else iterations

    def rows_of(self, items: Block) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows of a later night's block whose items this model has, and their numbers here."""
        _, rows, numbers = np.intersect1d(items.keys, self.ratings.items["keys"], return_indices=True)
        return rows, numbers
