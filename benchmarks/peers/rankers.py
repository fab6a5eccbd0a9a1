"""The peers of the quality benchmark, each with the space that it is tuned in.

A ranker draws its settings from a trial and returns the fit, not yet run: a cached trial costs nothing.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from implicit.cpu.als import AlternatingLeastSquares
from implicit.cpu.bpr import BayesianPersonalizedRanking
from implicit.nearest_neighbours import BM25Recommender
from optuna.trial import BaseTrial
from scipy import linalg, sparse
from scipy.linalg import lapack

from benchmarks.ranking import Scorer, dot_scorer, factor_matrix

Scale = tuple[float, float] | None
Fit = Callable[[sparse.csr_matrix], Scorer]


def draw_weighting(trial: BaseTrial, scale: Scale, binary: bool) -> Callable[..., sparse.csr_matrix]:
    """How ratings or counts become weights, and how far up the scale a rating must be to be kept."""
    power = 0.0 if binary else trial.suggest_float("power", 0, 4)
    if scale:
        low, high = scale
        lowest = low + (high - low) * trial.suggest_float("keep_from", 0, 0.75, step=0.125)
        return partial(_weights, lambda ratings: (ratings.data >= lowest) * (ratings.data / high) ** power)
    if binary or trial.suggest_categorical("counts", ["log", "share"]) == "log":
        return partial(_weights, lambda counts: np.log1p(counts.data) ** power)
    return partial(_weights, lambda counts: _share_of_favourite(counts) ** (power / 4))


def _share_of_favourite(counts: sparse.csr_matrix) -> np.ndarray:
    return counts.data / np.repeat(counts.max(axis=1).toarray().ravel(), np.diff(counts.indptr))


def _weights(strength: Callable[..., np.ndarray], ratings: sparse.csr_matrix) -> sparse.csr_matrix:
    weights = ratings.copy()
    weights.data = strength(ratings).astype(np.float32)
    weights.eliminate_zeros()
    # A mean of 1 keeps regularisation comparable between weightings.
    weights.data /= weights.data.mean()
    return weights


def ease_scores(weights: sparse.csr_matrix, regularization: float) -> np.ndarray:
    """Exact EASE (Steck 2019) through a users-by-users inverse, as these sets have fewer users than items.

    With K = XX' + lambda I and P = (X'X + lambda I)^-1, XP = K^-1 X and lambda P = I - X'K^-1 X.
    """
    by_item = weights.T.tocsr()
    gram = weights @ by_item.toarray()
    gram[np.diag_indices_from(gram)] += regularization
    upper, _ = lapack.spotri(linalg.cholesky(gram.T, overwrite_a=True, check_finite=False), overwrite_c=True)
    inverse = upper.T + np.triu(upper, 1)
    scores = by_item @ inverse
    diagonal = (1 - np.asarray(by_item.multiply(scores).sum(axis=1))) / regularization
    scores /= -diagonal
    scores[by_item.nonzero()] += by_item.data
    return scores.T


def ease(trial: BaseTrial) -> Fit:
    regularization = trial.suggest_float("regularization", 10, 5000, log=True)
    return lambda weights: ease_scores(weights, regularization).__getitem__


def bm25(trial: BaseTrial) -> Fit:
    model = BM25Recommender(
        K=trial.suggest_int("neighbours", 10, 1000, log=True),
        K1=trial.suggest_float("k1", 0.1, 200, log=True),
        B=trial.suggest_float("b", 0.003, 1, log=True),
        num_threads=1,
    )

    def fit(weights: sparse.csr_matrix) -> Scorer:
        model.fit(weights.astype(np.float64), show_progress=False)
        return lambda rows: (weights[rows] @ model.similarity).toarray()

    return fit


def implicit_als(trial: BaseTrial) -> Fit:
    alpha = trial.suggest_float("alpha", 0.3, 50, log=True)
    model = AlternatingLeastSquares(
        factors=16 * trial.suggest_int("rank/16", 1, 16, log=True),
        regularization=trial.suggest_float("regularization", 1, 500, log=True),
        iterations=15,
        num_threads=1,
        random_state=0,
    )

    def fit(weights: sparse.csr_matrix) -> Scorer:
        confidence = weights.copy()
        confidence.data = 1 + alpha * weights.data
        model.fit(confidence, show_progress=False)
        return dot_scorer(model.user_factors, model.item_factors)

    return fit


def bpr(trial: BaseTrial) -> Fit:
    model = BayesianPersonalizedRanking(
        factors=16 * trial.suggest_int("rank/16", 1, 16, log=True),
        learning_rate=trial.suggest_float("learning_rate", 0.003, 0.1, log=True),
        regularization=trial.suggest_float("regularization", 0.0005, 0.1, log=True),
        iterations=trial.suggest_int("epochs", 30, 300, log=True),
        num_threads=1,
        random_state=0,
    )

    def fit(weights: sparse.csr_matrix) -> Scorer:
        model.fit(weights, show_progress=False)
        return dot_scorer(model.user_factors, model.item_factors)

    return fit


def mllib_als(trial: BaseTrial) -> Fit:
    settings = {
        "rank": 8 * trial.suggest_int("rank/8", 1, 16, log=True),
        "alpha": trial.suggest_float("alpha", 0.3, 50, log=True),
        # MLlib multiplies this by each row's number of ratings.
        "regParam": trial.suggest_float("regularization", 0.003, 3, log=True),
    }

    def fit(weights: sparse.csr_matrix) -> Scorer:
        from benchmarks.peers.mllib import estimator
        from benchmarks.peers.session import shared_spark

        cells = weights.tocoo()
        ratings = pd.DataFrame({"user": cells.row, "item": cells.col, "rating": cells.data})
        spark = shared_spark()
        # One block, as the data sets are tuned side by side.
        als = estimator(implicit=True, blocks=1, **settings)
        model = als.fit(spark.createDataFrame(ratings).coalesce(1))
        users, items = (pd.RangeIndex(size) for size in weights.shape)
        return dot_scorer(
            factor_matrix(model.userFactors.toPandas(), users),
            factor_matrix(model.itemFactors.toPandas(), items),
        )

    return fit
