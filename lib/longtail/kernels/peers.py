"""This walks from a user's items to the other users who have them, and on to those users' items."""

import numpy as np

from longtail.kernels.compiled import kernel
from longtail.kernels.sparse import Rows


@kernel
def peer_votes(
    history: Rows, holders: Rows, votes: np.ndarray, totals: np.ndarray, selves: np.ndarray, lists: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the peers' votes for each listed item, and for all items, weighted by likeness to the user.

    `holders` has a row of peers for each item, and the likeness is `history @ holders`. `votes` has a weight
    for each entry of `holders`, and `totals` their sum for each peer. `selves` is each user's own number
    among the peers, or -1. Nobody is their own peer.
    """
    sums, overall = np.zeros(lists.shape, np.float32), np.zeros(len(lists), np.float32)
    likeness = np.zeros(len(totals), np.float32)
    for user in range(len(lists)):
        total = 0.0
        for entry in range(history.indptr[user], history.indptr[user + 1]):
            item = history.indices[entry]
            for link in range(holders.indptr[item], holders.indptr[item + 1]):
                peer = holders.indices[link]
                term = history.values[entry] * holders.values[link] * (peer != selves[user])
                likeness[peer] += term
                total += term * totals[peer]
        overall[user] = total
        for place in range(lists.shape[1] if total > 0 else 0):
            # Item -1 runs from the last pointer to the first: it has no holders.
            item, vote = lists[user, place], np.float32(0)
            for link in range(np.uint64(holders.indptr[item]), np.uint64(holders.indptr[item + 1])):
                vote += likeness[np.uint32(holders.indices[link])] * votes[link]
            sums[user, place] = vote
        for entry in range(history.indptr[user], history.indptr[user + 1]):
            item = history.indices[entry]
            for link in range(holders.indptr[item], holders.indptr[item + 1]):
                likeness[holders.indices[link]] = 0
    return sums, overall
