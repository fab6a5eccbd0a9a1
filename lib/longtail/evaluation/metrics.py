"""Every metric. Gains are binary, and a user counts if they have a relevant held-out item."""

from collections.abc import Callable

import numpy as np

from longtail.evaluation.judging import Verdicts

HEAD_SHARE = 0.2
"""The most rated fifth of the catalogue is the head; the rest is the long tail."""


def _ranks(verdicts: Verdicts) -> np.ndarray:
    return np.arange(1, verdicts.lists.shape[1] + 1)


def _attainable(verdicts: Verdicts) -> np.ndarray:
    return np.asarray(np.minimum(verdicts.relevant.lengths, verdicts.lists.shape[1]))


def ndcg(verdicts: Verdicts) -> np.ndarray:
    discounts = 1 / np.log2(_ranks(verdicts) + 1)
    return np.asarray(verdicts.hits @ discounts / discounts.cumsum()[_attainable(verdicts) - 1])


def average_precision(verdicts: Verdicts) -> np.ndarray:
    hits = verdicts.hits
    return np.asarray((hits * hits.cumsum(axis=1) / _ranks(verdicts)).sum(axis=1) / _attainable(verdicts))


def _served(verdicts: Verdicts) -> np.ndarray:
    return np.asarray(verdicts.lists[verdicts.lists >= 0])


def coverage(verdicts: Verdicts) -> np.ndarray:
    return np.isin(np.flatnonzero(verdicts.train.catalogue), _served(verdicts))


def novelty(verdicts: Verdicts) -> np.ndarray:
    """Bits of surprise: -log2 of the share of the users with training ratings who have the item."""
    return np.asarray(
        -np.log2(np.maximum(verdicts.train.item_counts[_served(verdicts)], 1) / max(verdicts.train.raters, 1))
    )


def long_tail_share(verdicts: Verdicts) -> np.ndarray:
    train = verdicts.train
    return ~np.isin(
        _served(verdicts), train.by_popularity[: int(np.ceil(HEAD_SHARE * train.catalogue.sum()))]
    )


def recall_of(verdicts: Verdicts, items: np.ndarray) -> np.ndarray:
    """For each relevant held-out pair whose item is marked in `items`, in no order: whether it was listed."""
    found = np.count_nonzero(verdicts.hits & items[verdicts.lists])
    return np.arange(np.count_nonzero(items[verdicts.relevant.indices])) < found


RANKING: dict[str, Callable[[Verdicts], np.ndarray]] = {
    "ndcg": ndcg,
    "precision": lambda verdicts: verdicts.hits.mean(axis=1),
    "recall": lambda verdicts: verdicts.hits.sum(axis=1) / verdicts.relevant.lengths,
    "map": average_precision,
    "mrr": lambda verdicts: (verdicts.hits / _ranks(verdicts)).max(axis=1),
    "hit_rate": lambda verdicts: verdicts.hits.sum(axis=1) > 0,
    "coverage": coverage,
    "novelty": novelty,
    "long_tail_share": long_tail_share,
    "cold_user_ndcg": lambda verdicts: ndcg(verdicts)[verdicts.activity == 0],
    "cold_item_recall": lambda verdicts: recall_of(verdicts, verdicts.train.item_counts == 0),
}
"""Each gives the numbers whose mean is the metric."""


def measure(verdicts: Verdicts) -> dict[str, float]:
    """Without the metrics that the model cannot have, or that no held-out row speaks to."""
    metrics: dict[str, float] = {}
    for group, (count, absolute, squared) in (verdicts.errors or {}).items():
        prefix = "" if group == "all" else f"{group}_"
        if count:
            metrics |= {
                f"{prefix}rmse": float(np.sqrt(squared / count)),
                f"{prefix}mae": float(absolute / count),
            }
    for name, metric in RANKING.items() if len(verdicts.lists) else ():
        if len(values := metric(verdicts)):
            metrics[f"{name}@{verdicts.lists.shape[1]}"] = float(values.mean())
    return metrics
