"""This walks from a user's items to the other users who have them, and on to those users' items.

Each entry of these sparse rows has two values, so that one walk serves two horizons.
"""

import numpy as np

from longtail.kernels.compiled import helper, kernel
from longtail.kernels.sparse import Rows
from longtail.kernels.vectors import add_pair


@helper
def _add_row(sums: np.ndarray, rows: Rows, row: int, first: float, second: float) -> None:
    for link in range(np.uint64(rows.indptr[row]), np.uint64(rows.indptr[row + 1])):
        column = np.uint32(rows.indices[link])
        add_pair(sums, column, first * rows.values[link, 0], second * rows.values[link, 1])


@helper
def _length(rows: Rows, row: int) -> int:
    return max(rows.indptr[row + 1] - rows.indptr[row], 0)  # type: ignore[no-any-return]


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
    likeness, by_item = (
        np.zeros((len(totals) + 1, 2), np.float32),
        np.zeros((len(votes.indptr), 2), np.float32),
    )
    everyone = np.arange(len(totals)).astype(np.uint32)
    touched, met_by = np.empty(len(totals) + 1, np.uint32), np.full(len(totals), -1, np.int32)
    for user in range(len(lists)):
        entries, count, work = range(history.indptr[user], history.indptr[user + 1]), 0, 0
        for entry in entries:
            _add_row(
                likeness, holders, history.indices[entry], history.values[entry, 0], history.values[entry, 1]
            )
            work += _length(holders, history.indices[entry])
        likeness[selves[user]] = 0
        if work < len(totals):
            for entry in entries:
                item = history.indices[entry]
                for peer in holders.indices[holders.indptr[item] : holders.indptr[item + 1]]:
                    touched[count] = peer
                    count += met_by[peer] != user
                    met_by[peer] = user
        peers = touched[:count] if work < len(totals) else everyone

        first, second, cast, received = 0.0, 0.0, 0, 0
        for peer in peers:
            first += likeness[peer, 0] * totals[peer, 0]
            second += likeness[peer, 1] * totals[peer, 1]
            cast += _length(votes_by_peer, peer)
        overall[0, user], overall[1, user] = first, second
        for item in lists[user]:
            received += _length(votes, item)
        # The votes are counted from whichever end has fewer. Those that were cast are also wiped again.
        if 2 * cast < received:
            for peer in peers:
                _add_row(by_item, votes_by_peer, peer, likeness[peer, 0], likeness[peer, 1])
            for place, item in enumerate(lists[user]):
                sums[0, user, place], sums[1, user, place] = by_item[item, 0], by_item[item, 1]
            for peer in peers:
                for link in range(votes_by_peer.indptr[peer], votes_by_peer.indptr[peer + 1]):
                    by_item[votes_by_peer.indices[link], 0] = by_item[votes_by_peer.indices[link], 1] = 0
        else:
            for place, item in enumerate(lists[user]):
                sums[0, user, place], sums[1, user, place] = _row_dots(votes, item, likeness)
        for peer in peers:
            likeness[peer, 0] = likeness[peer, 1] = 0
    return sums, overall


@helper
def _row_dots(rows: Rows, row: int, table: np.ndarray) -> tuple[np.float32, np.float32]:
    """Row -1 runs from the last pointer to the first: it is empty."""
    first = second = np.float32(0)
    for link in range(np.uint64(rows.indptr[row]), np.uint64(rows.indptr[row + 1])):
        column = np.uint32(rows.indices[link])
        first += table[column, 0] * rows.values[link, 0]
        second += table[column, 1] * rows.values[link, 1]
    return first, second
