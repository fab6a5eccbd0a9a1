"""What a reranker is given, and what it answers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from longtail.dataset.users import Users
from longtail.kernels.sparse import Rows
from longtail.outputs.places import Lists


@dataclass(frozen=True)
class Choice:
    """Some users, and what their lists may be chosen from."""

    users: Users
    allowed: np.ndarray
    """A flag for each item."""
    banned: Rows
    """A sorted row of items for each user."""
    n: int
    """The length of the lists."""

    def take(self, rows: np.ndarray) -> Choice:
        return Choice(self.users.take(rows), self.allowed, self.banned.take(rows), self.n)


class Reranker(ABC):
    """The cut that follows the rerankers skips repeated items, and items that break a cap."""

    def depth(self, n: int) -> int:
        """Return how many of the model's candidates it needs for lists of this length."""
        return n

    @abstractmethod
    def rerank(self, choice: Choice, candidates: Lists) -> Lists:
        """Return the candidates in their new order. Any that it adds must be allowed, and not banned."""
