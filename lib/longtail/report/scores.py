"""The stored metrics, arranged for reading."""

from __future__ import annotations

from dataclasses import dataclass

from longtail.evaluation.estimates import Interval
from longtail.lake.results import EvaluateResult, ModelDetails

_GROUPS = {
    "Ranking": {
        "ndcg": "NDCG",
        "precision": "Precision",
        "recall": "Recall",
        "map": "MAP",
        "mrr": "MRR",
        "hit_rate": "Hit rate",
    },
    "Reach": {
        "coverage": "Coverage",
        "long_tail_share": "Long-tail share",
        "novelty": "Novelty",
        "diversity": "Diversity",
    },
    "Rating error": {"rmse": "RMSE", "mae": "MAE"},
    "Cold users": {"cold_user_ndcg": "NDCG", "cold_user_rmse": "RMSE", "cold_user_mae": "MAE"},
    "Cold items": {"cold_item_recall": "Recall", "cold_item_rmse": "RMSE", "cold_item_mae": "MAE"},
}


@dataclass(frozen=True)
class Standing:
    ndcg: Interval
    lead: Interval
    """Over the baseline, user by user."""


def baseline_of(evaluation: EvaluateResult) -> tuple[str, ModelDetails]:
    """Return the plain rule or, where the split was not cut at one moment, `popular`."""
    if rule := evaluation.plain_rule:
        return "plain rule", rule.details
    return "popular", evaluation.details["popular"]


def standings(evaluation: EvaluateResult) -> dict[str, Standing]:
    """Return the models and the baseline best first, or none if no user had a relevant held-out item."""
    found = {
        name: Standing(Interval.of(own.ndcg), Interval.of(own.lead_over_plain_rule or own.lead_over_popular))
        for name, own in (evaluation.details | dict([baseline_of(evaluation)])).items()
        if own.ndcg.count
    }
    return dict(sorted(found.items(), key=lambda pair: -pair[1].ndcg.mean))


@dataclass(frozen=True)
class MetricRow:
    key: str
    label: str
    values: dict[str, float]
    """Of the models that have this metric."""

    @property
    def best(self) -> float | None:
        """None where no model stands out."""
        values = set(self.values.values())
        return (min if self.key.endswith(("rmse", "mae")) else max)(values) if len(values) > 1 else None


def metric_groups(metrics: dict[str, dict[str, float]]) -> dict[str, list[MetricRow]]:
    """Return every stored metric, under a heading. One that has no label here goes by its key."""
    keys = {key.partition("@")[0]: key for one in metrics.values() for key in one}
    other = {name: name for name in keys if not any(name in labels for labels in _GROUPS.values())}

    def row(name: str, label: str) -> MetricRow:
        key = keys[name]
        values = {model: one[key] for model, one in metrics.items() if key in one}
        return MetricRow(key, label + key.removeprefix(name), values)

    groups = {
        heading: [row(name, label) for name, label in labels.items() if name in keys]
        for heading, labels in (_GROUPS | {"Other": other}).items()
    }
    return {heading: rows for heading, rows in groups.items() if rows}
