"""These heaps keep the best few of many scores.

A score and its label share one int64 key that orders by score and then by the lower label, so ties fall
the same way whatever order they arrive in. Each row of a `heaps` array is a min-heap of such keys.
"""

import numpy as np

from longtail.kernels.compiled import helper, kernel

VACANT = np.iinfo(np.int64).min
_LOW_BITS = 0x7FFFFFFF


def new_heaps(rows: int, count: int) -> np.ndarray:
    return np.full((rows, max(count, 1)), VACANT)


@helper
def key_of(score: float, label: int) -> int:
    bits = np.int64(np.float32(score).view(np.int32))
    return ((bits ^ ((bits >> 31) & _LOW_BITS)) << 32) | (_LOW_BITS - label)  # type: ignore[return-value]


@helper
def score_of(key: int) -> float:
    bits = key >> 32
    return np.int32(bits ^ ((bits >> 31) & _LOW_BITS)).view(np.float32)  # type: ignore[return-value]


@helper
def entry_score(heaps: np.ndarray, row: int) -> float:
    """Return the score that a newcomer has to reach."""
    if heaps[row, 0] == VACANT:
        return np.float32(-np.inf)  # type: ignore[return-value]
    return score_of(heaps[row, 0])


@helper
def label_of(key: int) -> int:
    return _LOW_BITS - (key & _LOW_BITS)


@helper
def offer(heaps: np.ndarray, row: int, key: int) -> None:
    """Replace the row's worst key if `key` is better."""
    if key <= heaps[row, 0]:
        return
    size, place = heaps.shape[1], 0
    while 2 * place + 1 < size:
        child = 2 * place + 1
        child += heaps[row, min(child + 1, size - 1)] < heaps[row, child]
        if heaps[row, child] >= key:
            break
        heaps[row, place] = heaps[row, child]
        place = child
    heaps[row, place] = key


def decode(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the labels and scores of keys. A vacant place has label -1 and score -inf."""
    labels, scores = np.empty(keys.shape, np.int32), np.empty(keys.shape, np.float32)
    _decode(keys.reshape(-1), labels.reshape(-1), scores.reshape(-1))
    return labels, scores


@kernel(writes=("labels", "scores"))
def _decode(keys: np.ndarray, labels: np.ndarray, scores: np.ndarray) -> None:
    for place, key in enumerate(keys):
        labels[place] = -1 if key == VACANT else label_of(key)
        scores[place] = -np.inf if key == VACANT else score_of(key)


def ranked(heaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's labels and scores, best first."""
    return decode(np.sort(heaps, axis=1)[:, ::-1])
