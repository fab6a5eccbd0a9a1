"""New items get the last places of some users' lists."""

from dataclasses import dataclass

import numpy as np

from longtail.dataset.users import Users
from longtail.kernels.hashing import uniforms
from longtail.models.base import Model
from longtail.outputs.choice import Choice
from longtail.outputs.places import NEW, Lists
from longtail.outputs.rerankers.base import Reranker


@dataclass(frozen=True)
class NewItems(Reranker):
    model: Model
    """It matches new items to users."""
    is_new: np.ndarray
    share: float

    def places(self, users: Users, n: int) -> np.ndarray:
        """Return how many places of each user's list are meant for new items."""
        return np.asarray(self.share * n + uniforms(users.keys, self.model.plan.seed + 2), int)

    def rerank(self, choice: Choice, candidates: Lists) -> Lists:
        new, wanted, n = choice.allowed & self.is_new, self.places(choice.users, choice.n), choice.n
        rows = np.flatnonzero(wanted)
        if not (len(rows) and new.any()):
            return candidates
        items, scores = self.model.top(choice.users.take(rows), new, choice.banned.take(rows), wanted.max())
        items[np.arange(items.shape[1]) >= wanted[rows, None]] = -1
        counts = (items >= 0).sum(axis=1)
        row, place = np.nonzero(items >= 0)
        column = n - counts[row] + place
        # They follow no gap, where the model has nothing to say about the user.
        fits = candidates.items[rows[row], np.maximum(n - counts[row] - 1, 0)] >= 0
        where = rows[row[fits]], column[fits]
        candidates.items[where], candidates.origins[where] = items[row, place][fits], NEW
        candidates.scores[where] = np.where(column[fits] > 0, np.inf, scores[row, place][fits])
        return candidates
