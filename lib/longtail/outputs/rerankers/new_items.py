"""New items get a share of all places, and an order of their own where a list has little else."""

from dataclasses import dataclass

import numpy as np

from longtail.dataset.users import Users
from longtail.kernels.hashing import uniforms
from longtail.models.content.lookalike import Lookalike
from longtail.outputs.choice import Choice
from longtail.outputs.places import NEW, PIN, Lists
from longtail.outputs.rerankers.base import Reranker


@dataclass(frozen=True)
class UnratedItems(Reranker):
    """A model knows nothing of unrated items, so a list that needs them orders them by their lookalikes."""

    model: Lookalike

    @staticmethod
    def are_needed(choice: Choice) -> np.ndarray:
        """Return for each user whether too few rated items are left to fill their list."""
        is_rated = choice.allowed & (choice.users.ratings.item_counts > 0)
        return np.asarray(is_rated.sum() - choice.banned.sums(is_rated[choice.banned.indices]) < choice.n)

    def rerank(self, choice: Choice, candidates: Lists) -> Lists:
        is_rated, rows = choice.users.ratings.item_counts > 0, np.flatnonzero(self.are_needed(choice))
        is_unrated = choice.allowed & ~is_rated
        if not (len(rows) and is_unrated.any()):
            return candidates
        some, depth, known = choice.take(rows), candidates.items.shape[1], candidates.take(rows)
        known = known.keeping(is_rated[known.items])
        items, scores = self.model.top(some.users, is_unrated, some.banned, depth)
        # The two models' scores do not compare, so one list shows only one kind.
        scores = np.where(known.items[:, :1] >= 0, np.float32(np.inf), scores)
        both = Lists.beside([known, Lists.of(items, scores, NEW)])
        candidates.put(rows, both.reordered(np.argsort(both.items < 0, axis=1, kind="stable")[:, :depth]))
        return candidates


@dataclass(frozen=True)
class NewItems(Reranker):
    """New items get the last places of some users' lists."""

    model: Lookalike
    share: float

    def places(self, users: Users, n: int) -> np.ndarray:
        """Return how many places of each user's list are meant for new items."""
        return np.asarray(self.share * n + uniforms(users.keys, self.model.plan.seed + 2), int)

    def rerank(self, choice: Choice, candidates: Lists) -> Lists:
        new, wanted, n = choice.allowed & self.model.is_new, self.places(choice.users, choice.n), choice.n
        rows = np.flatnonzero(wanted)
        if not (len(rows) and new.any()):
            return candidates
        items, scores = self.model.best_matches(
            choice.users.take(rows), new, choice.banned.take(rows), wanted.max()
        )
        items[np.arange(items.shape[1]) >= wanted[rows, None]] = -1
        counts = (items >= 0).sum(axis=1)
        row, place = np.nonzero(items >= 0)
        column = n - counts[row] + place
        # They follow no gap, where the model has nothing to say about the user.
        fits = candidates.items[rows[row], np.maximum(n - counts[row] - 1, 0)] >= 0
        fits &= candidates.origins[rows[row], column] != PIN
        where = rows[row[fits]], column[fits]
        candidates.items[where], candidates.origins[where] = items[row, place][fits], NEW
        candidates.scores[where] = np.where(column[fits] > 0, np.inf, scores[row, place][fits])
        return candidates
