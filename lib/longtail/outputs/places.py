"""The places of some users' lists, as tables of numbers."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

MODEL, NEW, POPULAR, CONTROL = range(4)
OTHER_SOURCES = ("new", "popular", "control")


@dataclass(frozen=True)
class Lists:
    """Each table has the shape (users, places). Item -1 ends a list when nothing else may be served."""

    items: np.ndarray
    scores: np.ndarray
    origins: np.ndarray
    """Each place is from MODEL, NEW, POPULAR or CONTROL."""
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

    def take(self, rows: np.ndarray) -> Lists:
        return Lists(*(table[rows] for table in vars(self).values()))

    def reordered(self, order: np.ndarray) -> Lists:
        """Return the given places of each list, without reasons."""
        return Lists.of(*(np.take_along_axis(t, order, 1) for t in (self.items, self.scores, self.origins)))

    def equals_roughly(self, other: Lists) -> np.ndarray:
        """Return whose lists differ by no more than the rounding of their scores."""
        is_same = (self.items == other.items) & (self.origins == other.origins)
        is_same &= (self.because == other.because).all(axis=2)
        return np.asarray((is_same & np.isclose(self.scores, other.scores, atol=0)).all(axis=1))

    def put(self, rows: np.ndarray, other: Lists) -> None:
        for name, table in vars(other).items():
            getattr(self, name)[rows] = table
