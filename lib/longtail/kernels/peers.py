"""This walks from a user's items to the other users who have them, and on to those users' items.

Each entry of these sparse rows has two values, so that one walk serves two horizons.
"""

import numpy as np

from longtail.kernels.compiled import helper, kernel
from longtail.kernels.sparse import Rows
from longtail.kernels.vectors import add_pair

# Looking at this many peers in a row costs as much as noting one that was touched.
_PEERS_PER_NOTE = 8


@helper
def _add_row(sums: np.ndarray, rows: Rows, row: int, first: float, second: float) -> None:
    for link in range(np.uint64(rows.indptr[row]), np.uint64(rows.indptr[row + 1])):
        column = np.uint32(rows.indices[link])
        add_pair(sums, column, first * rows.values[link, 0], second * rows.values[link, 1])


@helper
def _row_dots(rows: Rows, row: int, table: np.ndarray) -> tuple[np.float32, np.float32]:
    """Row -1 runs from the last pointer to the first: it is empty."""
    first = second = np.float32(0)
    for link in range(np.uint64(rows.indptr[row]), np.uint64(rows.indptr[row + 1])):
        column = np.uint32(rows.indices[link])
        first += table[column, 0] * rows.values[link, 0]
        second += table[column, 1] * rows.values[link, 1]
    return first, second


@helper
def _column_dots(left: np.ndarray, right: np.ndarray) -> tuple[np.float32, np.float32]:
    """The two tables are flattened, so that the loop vectorises."""
    first = second = np.float32(0)
    for row in range(len(right) // 2):
        first += left[2 * row] * right[2 * row]
        second += left[2 * row + 1] * right[2 * row + 1]
    return first, second


@helper
def _length(rows: Rows, row: int) -> int:
    return max(rows.indptr[row + 1] - rows.indptr[row], 0)


@kernel
def peer_votes(
    history: Rows,
    holders: Rows,
    votes: Rows,
    votes_by_peer: Rows,
    totals: np.ndarray,
    selves: np.ndarray,
    lists: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the peers' votes for each listed item, and for all items, weighted by likeness to the user.

    `holders` and `votes` have a row of peers for each item, and the likeness is `history @ holders`. `totals`
    has the sum of each peer's votes. `selves` is each user's own number among the peers, or -1. Nobody is
    their own peer. The results have the shapes (2, users, places) and (2, users).
    """
    sums, overall = np.zeros((2, *lists.shape), np.float32), np.zeros((2, len(lists)), np.float32)
    # Each has a spare last row, for the number -1.
    likeness = np.zeros((len(totals) + 1, 2), np.float32)
    by_item = np.zeros((len(votes.indptr), 2), np.float32)
    touched, met_by = np.empty(len(totals) + 1, np.uint32), np.full(len(totals), -1, np.int32)
    for user in range(len(lists)):
        items, work = history.indices[history.indptr[user] : history.indptr[user + 1]], 0
        for entry, item in enumerate(items, history.indptr[user]):
            _add_row(likeness, holders, item, history.values[entry, 0], history.values[entry, 1])
            work += _length(holders, item)
        likeness[selves[user]] = 0
        if _PEERS_PER_NOTE * work >= len(totals):
            overall[0, user], overall[1, user] = _column_dots(likeness.reshape(-1), totals.reshape(-1))
            for place, item in enumerate(lists[user]):
                sums[0, user, place], sums[1, user, place] = _row_dots(votes, item, likeness)
            likeness.reshape(-1)[:] = 0
            continue

        # A light user has few peers. These are noted, and their votes counted from whichever end has fewer.
        count = cast = received = 0
        for item in items:
            for link in range(holders.indptr[item], holders.indptr[item + 1]):
                touched[count] = holders.indices[link]
                count += met_by[holders.indices[link]] != user
                met_by[holders.indices[link]] = user
        for peer in touched[:count]:
            overall[0, user] += likeness[peer, 0] * totals[peer, 0]
            overall[1, user] += likeness[peer, 1] * totals[peer, 1]
            cast += _length(votes_by_peer, peer)
        for item in lists[user]:
            received += _length(votes, item)
        casting = touched[: count if 2 * cast < received else 0]
        for peer in casting:
            _add_row(by_item, votes_by_peer, peer, likeness[peer, 0], likeness[peer, 1])
        for place, item in enumerate(lists[user]):
            found = (
                (by_item[item, 0], by_item[item, 1])
                if 2 * cast < received
                else _row_dots(votes, item, likeness)
            )
            sums[0, user, place], sums[1, user, place] = found
        for peer in casting:
            for link in range(votes_by_peer.indptr[peer], votes_by_peer.indptr[peer + 1]):
                by_item[votes_by_peer.indices[link], 0] = by_item[votes_by_peer.indices[link], 1] = 0
        for peer in touched[:count]:
            likeness[peer, 0] = likeness[peer, 1] = 0
    return sums, overall
