"""In every metric here, gains are binary, and a user counts if they have a relevant held-out item."""

from collections.abc import Callable

import numpy as np

from longtail import plugins
from longtail.evaluation.predictions import Predictions

Metric = Callable[[Predictions], np.ndarray]
HEAD_SHARE = 0.2
"""The most rated fifth of the catalogue is the head; the rest is the long tail."""


def _ranks(predictions: Predictions) -> np.ndarray:
    return np.arange(1, predictions.lists.shape[1] + 1)


def _attainable(predictions: Predictions) -> np.ndarray:
    return np.asarray(np.minimum(predictions.relevant.lengths, predictions.lists.shape[1]))


def ndcg(predictions: Predictions) -> np.ndarray:
    discounts = 1 / np.log2(_ranks(predictions) + 1)
    return np.asarray(predictions.hits @ discounts / discounts.cumsum()[_attainable(predictions) - 1])


def average_precision(predictions: Predictions) -> np.ndarray:
    hits = predictions.hits
    return np.asarray(
        (hits * hits.cumsum(axis=1) / _ranks(predictions)).sum(axis=1) / _attainable(predictions)
    )


def _served(predictions: Predictions) -> np.ndarray:
    return np.asarray(predictions.lists[predictions.lists >= 0])


def coverage(predictions: Predictions) -> np.ndarray:
    return np.isin(np.flatnonzero(predictions.train.catalogue), _served(predictions))


def novelty(predictions: Predictions) -> np.ndarray:
    """Return bits of surprise: -log2 of the share of the users with training ratings who have the item."""
    return np.asarray(
        -np.log2(
            np.maximum(predictions.train.item_counts[_served(predictions)], 1)
            / max(predictions.train.raters, 1)
        )
    )


def long_tail_share(predictions: Predictions) -> np.ndarray:
    train = predictions.train
    return ~np.isin(
        _served(predictions), train.by_popularity[: int(np.ceil(HEAD_SHARE * train.catalogue.sum()))]
    )


def recall_of(predictions: Predictions, items: np.ndarray) -> np.ndarray:
    """Return whether each relevant pair whose item is flagged in `items` was listed, in no order."""
    found = np.count_nonzero(predictions.hits & items[predictions.lists])
    return np.arange(np.count_nonzero(items[predictions.relevant.indices])) < found


RANKING: dict[str, Metric] = {
    "ndcg": ndcg,
    "precision": lambda predictions: predictions.hits.mean(axis=1),
    "recall": lambda predictions: predictions.hits.sum(axis=1) / predictions.relevant.lengths,
    "map": average_precision,
    "mrr": lambda predictions: (predictions.hits / _ranks(predictions)).max(axis=1),
    "hit_rate": lambda predictions: predictions.hits.sum(axis=1) > 0,
    "coverage": coverage,
    "novelty": novelty,
    "long_tail_share": long_tail_share,
    "cold_user_ndcg": lambda predictions: ndcg(predictions)[predictions.activity == 0],
    "cold_item_recall": lambda predictions: recall_of(predictions, predictions.train.item_counts == 0),
}
"""Each function returns the numbers whose mean is the metric."""


def ranking_metrics() -> dict[str, Metric]:
    """Return our metrics, followed by those in the entry point group `longtail.metrics`."""
    added = [name for name in plugins.installed("metrics") if name not in RANKING]
    return RANKING | {name: plugins.load("metrics", name) for name in added}


def measure(predictions: Predictions) -> dict[str, float]:
    """Return the metrics by name, except those that the model cannot have or that no held-out row informs."""
    metrics: dict[str, float] = {}
    for group, (count, absolute, squared) in predictions.errors.items():
        prefix = "" if group == "all" else f"{group}_"
        if count:
            metrics |= {
                f"{prefix}rmse": float(np.sqrt(squared / count)),
                f"{prefix}mae": float(absolute / count),
            }
    for name, metric in ranking_metrics().items() if len(predictions.lists) else ():
        if len(values := np.atleast_1d(metric(predictions))):
            metrics[f"{name}@{predictions.lists.shape[1]}"] = float(values.mean())
    return metrics
