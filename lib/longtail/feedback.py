"""The feedback says what the numbers in the ratings mean."""

from dataclasses import dataclass
from typing import Literal

import numpy as np


@dataclass(frozen=True)
class Feedback:
    kind: Literal["explicit", "implicit"]
    low: float
    high: float
    """These are the ends of the scale or, for implicit feedback, the least and greatest value of an event."""
    unrated: tuple[float, ...] = ()
    """These codes, such as -1 or 99, mean seen but not rated."""

    @property
    def explicit(self) -> bool:
        return self.kind == "explicit"

    @property
    def span(self) -> float:
        return self.high - self.low or 1.0

    def level(self, values: np.ndarray) -> np.ndarray:
        """Return what similarities and rating models work on: a rating as it is, a count by its logarithm."""
        return values if self.explicit else self.strength(values)

    def strength(self, values: np.ndarray) -> np.ndarray:
        """Return how much each rating speaks for items like it: 0 for a dislike, 1 for the top of the scale.

        It is the square of the height up the scale, but ratings below the middle are dislikes. Counts grow
        with their logarithm.
        """
        if not self.explicit:
            return np.log2(1 + np.maximum(values, 0), dtype=np.float32)
        if self.low == self.high:
            return np.ones(len(values), np.float32)
        height = ((values - self.low) / self.span).astype(np.float32)
        return np.asarray(height * height * (height >= 0.5))
