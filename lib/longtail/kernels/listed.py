"""These kernels score each user's few listed items. A table of lists has item -1 in an empty place."""

import numpy as np

from longtail.kernels.compiled import kernel
from longtail.kernels.sparse import Rows
from longtail.kernels.vectors import Lanes, dot, load, prefetch_coming_row


@kernel
def link_terms(
    history: Rows, weights: Rows, width: int, lists: np.ndarray, by_entry: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return `history @ weights` at each user's listed items, and the largest single term of each such sum.

    The sums have one row per user, or stay apart in one row per entry of the history.
    """
    sums = np.zeros((len(history.indices) if by_entry else len(lists), lists.shape[1]), np.float32)
    largest = np.zeros(lists.shape, np.float32)
    # One place more than there are items: item -1, the end of a short list, lands there.
    column_of = np.full(width + 1, -1, np.int32)
    met = np.empty(width + 1, np.uint64)
    for user in range(len(lists)):
        for column in range(lists.shape[1]):
            column_of[lists[user, column]] = column
        for entry in range(history.indptr[user], history.indptr[user + 1]):
            source, strength = history.indices[entry], history.values[entry]
            if strength == 0:
                continue
            prefetch_coming_row(weights, history.indices, entry)
            # Without a branch: whether a link is listed cannot be predicted.
            count = np.uint64(0)
            for link in range(np.uint64(weights.indptr[source]), np.uint64(weights.indptr[source + 1])):
                met[count] = link
                count += np.uint64(column_of[np.uint32(weights.indices[link])] >= 0)
            row = entry if by_entry else user
            for place in range(count):
                column = column_of[np.uint32(weights.indices[met[place]])]
                term = strength * weights.values[met[place]]
                sums[row, column] += term
                largest[user, column] = max(largest[user, column], term)
        for column in range(lists.shape[1]):
            column_of[lists[user, column]] = -1
    return sums, largest


@kernel
def link_terms_backwards(
    history: Rows, incoming: Rows, sources: int, lists: np.ndarray, by_entry: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return what `link_terms` does, from the transposed weights.

    It follows the links into the listed items, and not those out of the history, so it suits long histories.
    """
    sums = np.zeros((len(history.indices) if by_entry else len(lists), lists.shape[1]), np.float32)
    largest = np.zeros(lists.shape, np.float32)
    place_of, met = np.full(sources, -1, np.int32), np.empty(sources + 1, np.uint64)
    for user in range(len(lists)):
        first, stop = history.indptr[user], history.indptr[user + 1]
        for entry in range(first, stop):
            place_of[history.indices[entry]] = entry - first
        for column in range(lists.shape[1]):
            # Item -1 runs from the last pointer to the first: it has no links.
            item, count = lists[user, column], np.uint64(0)
            for link in range(np.uint64(incoming.indptr[item]), np.uint64(incoming.indptr[item + 1])):
                met[count] = link
                count += np.uint64(place_of[np.uint32(incoming.indices[link])] >= 0)
            for place in range(count):
                entry = first + place_of[np.uint32(incoming.indices[met[place]])]
                term = history.values[entry] * incoming.values[met[place]]
                sums[entry if by_entry else user, column] += term
                largest[user, column] = max(largest[user, column], term)
        for entry in range(first, stop):
            place_of[history.indices[entry]] = -1
    return sums, largest


@kernel
def listed_dots(tastes: np.ndarray, table: np.ndarray, lists: np.ndarray, lanes: Lanes) -> np.ndarray:
    """Return the dot products of each user's tastes with their listed rows of `table`, or 0 for row -1.

    `tastes` has the shape (tastes, users, width), and the result (tastes, users, places).
    """
    dots = np.zeros((len(tastes), *lists.shape), np.float32)
    for user in range(len(lists)):
        for place in range(lists.shape[1]):
            if lists[user, place] >= 0:
                listed = load(table, lists[user, place], lanes)
                for taste in range(len(tastes)):
                    dots[taste, user, place] = dot(listed, load(tastes, taste * len(lists) + user, lanes))
    return dots
