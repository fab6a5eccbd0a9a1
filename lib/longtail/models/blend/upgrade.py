"""Blends that earlier releases stored are brought to today's form here, as they are read."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from longtail.models.blend.rankers import Linear, Network, Ranker

_FORMAT_1_SHARES = {
    "ease": 1.0,
    "faded_ease": 0.4,
    "ials": 0.4,
    "item_knn": 0.15,
    "sequence": 0.4,
    "content": 0.1,
    "trend": 0.125,
}


def _is_format_1(facts: Any) -> bool:
    return "generators" not in facts


def upgraded_facts(facts: Any) -> Any:
    """Format 1 stored only linear weights, some of them under other names."""
    if not _is_format_1(facts):
        return facts
    weights = {
        name.replace(", bent", ", asinh").replace("latest ease", "faded_ease"): weight
        for name, weight in facts["weights"].items()
    }
    features = ["scores", "popularity", "trend", "rating"]
    changes = {"weights": weights, "generators": _FORMAT_1_SHARES, "features": features, "setup": ""}
    return {**facts, **changes, "ranker": Linear.name}


def rankers_among_facts(facts: Any) -> list[Ranker]:
    """Format 1 had no file of rankers, as its weights were the one ranker."""
    return [Linear(np.array(list(facts["weights"].values()), np.float32))] if _is_format_1(facts) else []


def without_absent_features(ranker: Ranker, is_present: Sequence[bool]) -> Ranker:
    """Formats 1 and 2 could have weights for features that the data lacks, which counted as 0."""
    kept = np.array(is_present, bool)
    if isinstance(ranker, Linear):
        return Linear(ranker.weights[kept])
    if isinstance(ranker, Network):
        layers = ranker.layers
        return Network(layers._replace(direct=layers.direct[kept], hidden=layers.hidden[kept]))
    return ranker
