"""Plain references on dense matrices, where NaN means unknown."""

import numpy as np
from hypothesis import strategies as st

from longtail.kernels.sparse import Rows

seeds = st.integers(0, 10**6)
MEASURES = ["centered", "pearson", "cosine", "jaccard", "msd"]


def holey(random, height=None, width=None, density=None):
    """Values from 1 to 5 that are exact in float32 and seldom equal."""
    shape = height or random.integers(1, 14), width or random.integers(1, 14)
    values = random.uniform(1, 5, shape).astype(np.float32).astype(float)
    return np.where(random.random(shape) < (density or random.random()), values, np.nan)


def rows_of(matrix):
    known = ~np.isnan(matrix)
    indptr = np.concatenate([[0], known.sum(axis=1).cumsum()]).astype(np.int64)
    return Rows(indptr, np.nonzero(known)[1].astype(np.int32), matrix[known].astype(np.float32))


def dense_of(rows, width):
    matrix = np.full((len(rows.indptr) - 1, width), np.nan)
    for row in range(len(matrix)):
        entries = slice(rows.indptr[row], rows.indptr[row + 1])
        matrix[row, rows.indices[entries]] = rows.values[entries]
    return matrix


def zeroed(matrix):
    return np.nan_to_num(matrix)


def similarity(one, other, measure):
    """As methods define it, and 0 where it is undefined."""
    both = ~np.isnan(one) & ~np.isnan(other)
    if not both.any():
        return 0.0
    if measure == "jaccard":
        return both.sum() / (~np.isnan(one) | ~np.isnan(other)).sum()
    if measure == "msd":
        return 1 / (1 + np.mean((one[both] - other[both]) ** 2))
    if measure == "pearson":
        one, other = one[both], other[both]
    if measure != "cosine":
        one, other = one - np.nanmean(one), other - np.nanmean(other)
    one, other = zeroed(one), zeroed(other)
    norms = np.linalg.norm(one) * np.linalg.norm(other)
    return one @ other / norms if norms > 1e-12 else 0.0


def similarities(matrix, measure, shrinkage=0, min_support=1):
    """Between rows, and the numbers of shared columns."""
    known = (~np.isnan(matrix)).astype(int)
    supports = known @ known.T
    table = np.array([[similarity(one, other, measure) for other in matrix] for one in matrix])
    table *= supports / np.maximum(supports + shrinkage, 1) * (supports >= min_support)
    np.fill_diagonal(table, 0)
    return table, supports


def best(scores, n):
    """Each row's columns with the highest finite scores, the lower column first on a tie; then -1."""
    lists = [sorted(np.flatnonzero(np.isfinite(row)), key=lambda c: (-row[c], c))[:n] for row in scores]
    return np.array([row + [-1] * (n - len(row)) for row in lists])
