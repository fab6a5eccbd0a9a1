"""These kernels pick a few of many: a list from ranked candidates, its reasons, and the latest likes."""

import numpy as np

from longtail.kernels.compiled import kernel
from longtail.kernels.sparse import Rows
from longtail.kernels.top_n import is_banned


@kernel
def pick_lists(
    candidates: np.ndarray,
    fallback: np.ndarray,
    banned: Rows,
    labels: Rows,
    limits: np.ndarray,
    held: Rows,
    n: int,
) -> np.ndarray:
    """Return the places of each user's first n distinct items that keep every label within its limit.

    Places count through the user's candidates and then on through `fallback`; -1 ends a short list.
    Each list starts out as if it had one item of every label in its row of `held`.
    """
    depth = candidates.shape[1]
    places = np.full((len(candidates), n), -1, np.int32)
    taken_by = np.full(len(labels.indptr) - 1, -1, np.int32)
    counted_for, counts = np.full(len(limits), -1, np.int32), np.zeros(len(limits), np.int32)
    for user in range(len(places)):
        for label in held.indices[held.indptr[user] : held.indptr[user + 1]]:
            counted_for[label], counts[label] = user, 1
        filled = 0
        for place in range(depth + len(fallback)):
            item = candidates[user, place] if place < depth else fallback[place - depth]
            if item < 0 or taken_by[item] == user or (place >= depth and is_banned(banned, user, item)):
                continue
            fits = True
            for entry in range(labels.indptr[item], labels.indptr[item + 1]):
                label = labels.indices[entry]
                if counted_for[label] != user:
                    counted_for[label], counts[label] = user, 0
                fits &= counts[label] < limits[label]
            if fits:
                for entry in range(labels.indptr[item], labels.indptr[item + 1]):
                    counts[labels.indices[entry]] += 1
                taken_by[item], places[user, filled] = user, place
                filled += 1
                if filled == n:
                    break
    return places


@kernel
def are_among(rows: Rows, lists: np.ndarray) -> np.ndarray:
    """Return whether each place of a table holds an item of the sorted row with the same number."""
    found = np.zeros(lists.shape, np.bool_)
    for row in range(len(lists)):
        for column in range(lists.shape[1]):
            found[row, column] = is_banned(rows, row, lists[row, column])
    return found


@kernel
def largest_terms(liked: Rows, terms: np.ndarray, count: int) -> np.ndarray:
    """Return the liked items with the largest positive terms, of shape (users, places, count), then -1."""
    items = np.full((len(liked.indptr) - 1, terms.shape[1], count), -1, np.int32)
    sizes = np.zeros(items.shape, np.float32)
    for user in range(len(items)):
        for entry in range(liked.indptr[user], liked.indptr[user + 1]):
            for column in range(terms.shape[1]):
                term, place = terms[entry, column], count
                while place > 0 and term > sizes[user, column, place - 1]:
                    place -= 1
                    if place + 1 < count:
                        sizes[user, column, place + 1] = sizes[user, column, place]
                        items[user, column, place + 1] = items[user, column, place]
                if place < count:
                    sizes[user, column, place], items[user, column, place] = term, liked.indices[entry]
    return items


@kernel
def last_few(indptr: np.ndarray, times: np.ndarray, ties: np.ndarray, count: int) -> np.ndarray:
    """Return what `places_from_end` does, but at most `count`, which spares sorting the rest of a row."""
    places, latest = np.full(len(times), count, np.int32), np.empty(count + 1, np.int64)
    for row in range(len(indptr) - 1):
        kept = 0
        for entry in range(indptr[row], indptr[row + 1]):
            place = kept
            while place and (times[entry], ties[entry]) > (times[latest[place - 1]], ties[latest[place - 1]]):
                latest[place], place = latest[place - 1], place - 1
            latest[place], kept = entry, min(kept + 1, count)
        for place in range(kept):
            places[latest[place]] = place
    return places
