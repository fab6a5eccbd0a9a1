"""The places of some users' lists, as tables of numbers."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from longtail.kernels.sparse import Rows

MODEL, NEW, POPULAR, CONTROL, PIN = range(5)
OTHER_SOURCES = ("new", "popular", "control", "pin")


@dataclass(frozen=True)
class Lists:
    """Each table has the shape (users, places). Item -1 ends a list when nothing else may be served."""

    items: np.ndarray
    scores: np.ndarray
    """Among candidates, infinity marks one that the model did not score."""
    origins: np.ndarray
    """Each place is from MODEL, NEW, POPULAR, CONTROL or PIN."""
    because: np.ndarray
    """The likes that count most for each place, then -1. It has the shape (users, places, reasons)."""

    @classmethod
    def empty(cls, users: int, places: int, reasons: int = 0) -> Lists:
        shape = users, places
        because = np.full((*shape, reasons), -1, np.int32)
        return cls(
            np.full(shape, -1, np.int32), np.zeros(shape, np.float32), np.zeros(shape, np.int8), because
        )

    @classmethod
    def of(cls, items: np.ndarray, scores: np.ndarray, origins: np.ndarray | int) -> Lists:
        """Return lists that have no reasons yet."""
        return cls(
            items, scores, np.full(items.shape, origins, np.int8), np.empty((*items.shape, 0), np.int32)
        )

    @classmethod
    def beside(cls, parts: Sequence[Lists]) -> Lists:
        """Return each user's places from all the parts, one part after another."""
        return cls(*map(np.hstack, zip(*(vars(part).values() for part in parts), strict=True)))

    @property
    def lengths(self) -> np.ndarray:
        return np.asarray((self.items >= 0).sum(axis=1))

    @property
    def rows(self) -> Rows:
        return Rows.from_lists(self.items, self.scores)

    def take(self, rows: np.ndarray) -> Lists:
        return Lists(*(table[rows] for table in vars(self).values()))

    def put(self, rows: np.ndarray, other: Lists) -> None:
        for name, table in vars(other).items():
            getattr(self, name)[rows] = table

    def reordered(self, order: np.ndarray) -> Lists:
        """Return the given places of each list, without reasons."""
        return Lists.of(*(np.take_along_axis(t, order, 1) for t in (self.items, self.scores, self.origins)))

    def keeping(self, keep: np.ndarray) -> Lists:
        """Return the lists with only these places, moved to the front."""
        kept = Lists.of(np.where(keep, self.items, np.int32(-1)), self.scores, self.origins)
        return kept.reordered(np.argsort(kept.items < 0, axis=1, kind="stable"))
