"""Neighbours vote on a prediction."""

import numpy as np

from longtail.kernels.best import VACANT, key_of, label_of, offer
from longtail.kernels.compiled import kernel
from longtail.kernels.sparse import Rows


@kernel
def vote(
    neighbors: Rows,
    width: int,
    known: Rows,
    targets: np.ndarray,
    partners: np.ndarray,
    k: int,
    weighted: bool,
) -> np.ndarray:
    """Return for each (target, partner) the average of the partner's values over the k neighbours of the
    target that are nearest among those with such a value. NaN where there is none.

    For item neighbourhoods a target is an item and `known` is by user; for user neighbourhoods, the
    reverse. Known rows are sorted. Fastest when equal targets follow each other.
    """
    out = np.full(len(targets), np.nan, np.float32)
    similarities = np.zeros(width, np.float32)
    heap = np.empty((1, k), np.int64)
    for pair in range(len(out)):
        target = targets[pair]
        if pair == 0 or target != targets[pair - 1]:
            for link in range(neighbors.indptr[target], neighbors.indptr[target + 1]):
                similarities[neighbors.indices[link]] = neighbors.values[link]
        for place in range(k):
            heap[0, place] = VACANT
        start = known.indptr[partners[pair]]
        for entry in range(start, known.indptr[partners[pair] + 1]):
            similarity = similarities[np.uint32(known.indices[entry])]
            if similarity > 0:
                offer(heap, 0, key_of(similarity, entry - start))
        total = weights = 0.0
        for key in heap[0]:
            if key != VACANT:
                entry = start + label_of(key)
                weight = similarities[known.indices[entry]] if weighted else 1.0
                total += weight * known.values[entry]
                weights += weight
        if weights > 0:
            out[pair] = total / weights
        if pair + 1 < len(out) and target != targets[pair + 1]:
            for link in range(neighbors.indptr[target], neighbors.indptr[target + 1]):
                similarities[neighbors.indices[link]] = 0
    return out


@kernel
def shared_votes(liked: Rows, neighbors: Rows, likes: Rows, width: int, lists: np.ndarray) -> np.ndarray:
    """Return for each liked and each listed item the votes for the latter from neighbours who like both."""
    out = np.zeros((len(liked.indices), lists.shape[1]), np.float32)
    theirs = np.zeros(width + 1, np.float32)
    for user in range(len(lists)):
        for link in range(neighbors.indptr[user], neighbors.indptr[user + 1]):
            start, stop = likes.indptr[neighbors.indices[link]], likes.indptr[neighbors.indices[link] + 1]
            for entry in range(start, stop):
                theirs[likes.indices[entry]] = likes.values[entry]
            for entry in range(liked.indptr[user], liked.indptr[user + 1]):
                weight = neighbors.values[link] * liked.values[entry] * theirs[liked.indices[entry]]
                if weight > 0:
                    for column in range(lists.shape[1]):
                        out[entry, column] += weight * theirs[lists[user, column]]
            for entry in range(start, stop):
                theirs[likes.indices[entry]] = 0
    return out
