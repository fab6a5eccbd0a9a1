"""A run stores each model's metrics on a split, their uncertainty, and its results by segment."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from longtail.compute.cluster import Cluster
from longtail.evaluation.diversity import diversities
from longtail.evaluation.estimates import estimate
from longtail.evaluation.metrics import measure, ndcg, recall_of
from longtail.evaluation.predictions import Predictions
from longtail.lake.results import Band, ModelDetails

Metrics = dict[str, dict[str, float]]
"""The keys are the model, and then the metric."""


def all_metrics(cluster: Cluster, predictions: Mapping[str, Predictions]) -> Metrics:
    metrics = {name: measure(one) for name, one in predictions.items()}
    for (name, one), diversity in zip(
        predictions.items(), diversities(cluster, list(predictions.values())), strict=True
    ):
        if diversity is not None:
            metrics[name][f"diversity@{one.lists.shape[1]}"] = diversity
    return metrics


def details(
    predictions: Predictions, popular: Predictions, plain_rule: Predictions | None = None
) -> ModelDetails:
    scores, counts = ndcg(predictions), predictions.train.item_counts

    def band(low: int, high: int, values: np.ndarray) -> Band:
        return Band.model_validate({"from": low, "to": high - 1, **dict(estimate(values))})

    return ModelDetails(
        ndcg=estimate(scores),
        lead_over_popular=estimate(scores - ndcg(popular)),
        lead_over_plain_rule=estimate(scores - ndcg(plain_rule)) if plain_rule else None,
        ndcg_by_user_activity=[
            band(low, high, scores[(low <= predictions.activity) & (predictions.activity < high)])
            for low, high in _bands(predictions.activity)
        ],
        recall_by_item_popularity=[
            band(low, high, recall_of(predictions, (low <= counts) & (counts < high)))
            for low, high in _bands(counts[predictions.relevant.indices])
        ],
    )


def _bands(counts: np.ndarray) -> list[tuple[int, int]]:
    """Return ranges of numbers of training ratings: none, and then quarters of the rest."""
    warm = counts[counts > 0]
    edges = [0] if (counts == 0).any() else []
    edges += [1, *np.quantile(warm, [0.25, 0.5, 0.75], method="higher"), warm.max() + 1] if len(warm) else [1]
    bands = pairwise(np.unique(edges).tolist())
    return [(low, high) for low, high in bands if ((low <= counts) & (counts < high)).any()]
