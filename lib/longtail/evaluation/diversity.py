"""Diversity within a list is one less the mean cosine between its items' sets of raters."""

from collections.abc import Sequence

import numpy as np

from longtail.compute.cluster import Cluster
from longtail.evaluation.predictions import Predictions
from longtail.kernels.sparse import Rows, row_dots

_PAIRS = 5000


def diversities(cluster: Cluster, predictions: Sequence[Predictions]) -> list[float | None]:
    """Estimate each model's diversity from a sample of pairs. All must share their training ratings."""
    train, samples = predictions[0].train, [_pairs(one.lists) for one in predictions]
    items, numbers = np.unique(np.concatenate(samples), return_inverse=True)
    pairs, order = np.unique(numbers.reshape(-1, 2).astype(np.int32), axis=0, return_inverse=True)

    def shared_raters(block: int) -> np.ndarray:
        rows = train.users(block).rows
        raters: Rows = rows.transposed(train.item_count).take(items)
        raters = raters.with_values(np.ones(len(raters.values)))
        return np.asarray(row_dots(raters, raters, rows.height, pairs[:, 0], pairs[:, 1]), float)

    counts = np.maximum(train.item_counts[items], 1).astype(float)
    shared = cluster.total("Measuring diversity", shared_raters, train.blocks)
    cosines = shared / np.sqrt(counts[pairs].prod(axis=1))
    by_model = np.split(cosines[order.ravel()], np.cumsum([len(sample) for sample in samples])[:-1])
    return [float(1 - some.mean()) if len(some) else None for some in by_model]


def _pairs(lists: np.ndarray) -> np.ndarray:
    left, right = np.triu_indices(lists.shape[1], 1)
    lists = lists[: _PAIRS // max(len(left), 1) + 1]
    pairs = np.stack([lists[:, left].ravel(), lists[:, right].ravel()], axis=1)
    pairs = pairs[(pairs >= 0).all(axis=1)]
    return np.asarray(pairs[:: len(pairs) // (2 * _PAIRS) + 1])
