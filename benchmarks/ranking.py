"""From a peer's scores to top-10 lists over the whole catalogue, less what each user has seen."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.metrics import TOP

Scorer = Callable[[np.ndarray], np.ndarray]
"""Rows of the users-by-items matrix to their dense scores."""
_SCORES_AT_ONCE = 1_000_000


class Interactions:
    """Training ratings as a matrix, with an empty row for any of `audience` who has none."""

    def __init__(self, ratings: pd.DataFrame, audience: pd.Series) -> None:
        self.users = pd.Index(np.union1d(ratings["user"].unique(), audience))
        self.items = pd.Index(np.sort(ratings["item"].unique()))
        self.audience = self.users.get_indexer(audience.unique())
        cells = (self.users.get_indexer(ratings["user"]), self.items.get_indexer(ratings["item"]))
        self.matrix = sparse.csr_matrix(
            (ratings["rating"].to_numpy(np.float32), cells), shape=(len(self.users), len(self.items))
        )
        self.popularity = self.matrix.getnnz(axis=0).astype(np.float32)

    def lists(self, scorer: Scorer) -> pd.DataFrame:
        """A user for whom the peer has no scores gets the most popular items."""
        step = max(1, _SCORES_AT_ONCE // len(self.items))
        chunks = (self.audience[start : start + step] for start in range(0, len(self.audience), step))
        top = np.vstack([self._top(rows, scorer(rows)) for rows in chunks])
        return pd.DataFrame(
            {
                "user": self.users[np.repeat(self.audience, TOP)],
                "item": self.items[top.ravel()],
                "rank": np.tile(np.arange(1, TOP + 1), len(top)),
            }
        )

    def _top(self, rows: np.ndarray, scores: np.ndarray) -> np.ndarray:
        scores[~scores.any(axis=1)] = self.popularity
        seen = self.matrix[rows].tocoo()
        scores[seen.row, seen.col] = -np.inf
        best = np.argpartition(-scores, TOP - 1, axis=1)[:, :TOP]
        return np.take_along_axis(best, np.argsort(-np.take_along_axis(scores, best, 1), axis=1), 1)


def dot_scorer(user_factors: np.ndarray, item_factors: np.ndarray) -> Scorer:
    return lambda rows: user_factors[rows] @ item_factors.T


def factor_matrix(factors: pd.DataFrame, ids: pd.Index) -> np.ndarray:
    """A table of id and features, as MLlib has them, in the order of `ids`. Absent ids get zeros."""
    features = np.stack(factors["features"].to_numpy())
    rows = ids.get_indexer(factors["id"])
    matrix = np.zeros((len(ids), features.shape[1]), np.float32)
    matrix[rows[rows >= 0]] = features[rows >= 0]
    return matrix
