"""Similarities between sparse rows are summed a row at a time, in a dense accumulator."""

from typing import Literal

import numpy as np

from longtail.kernels.best import entry_score, key_of, offer
from longtail.kernels.compiled import helper, kernel
from longtail.kernels.sparse import Rows
from longtail.kernels.vectors import LANE, add_pair, prefetch

Measure = Literal["centered", "pearson", "cosine", "jaccard", "msd"]
_PRODUCT, _JACCARD, _MSD, _PEARSON = range(4)
FORMULAS = {
    "product": _PRODUCT,
    "centered": _PRODUCT,
    "cosine": _PRODUCT,
    "jaccard": _JACCARD,
    "msd": _MSD,
    "pearson": _PEARSON,
}
# Below this, a similarity is the rounding error of an exact zero.
_NOISE = 1e-6
_AHEAD, _LINES = 4, 4


def prepared(rows: Rows, measure: Measure | Literal["product"]) -> Rows:
    """Return the values that `offer_neighbors` expects for this measure."""
    if measure == "centered":
        return rows.centered().normalized()
    return rows.normalized() if measure == "cosine" else rows


@helper
def _correlation(count: float, moments: np.ndarray) -> float:
    mine, theirs, my_squares, their_squares, products = moments
    my_spread = count * my_squares - mine * mine
    their_spread = count * their_squares - theirs * theirs
    if my_spread <= 1e-10 * count * my_squares or their_spread <= 1e-10 * count * their_squares:
        return 0.0
    return float((count * products - mine * theirs) / np.sqrt(my_spread * their_spread))


@kernel(writes=("heaps", "supports"))
def offer_neighbors(
    rows: Rows,
    first_row: int,
    others: Rows,
    first_other: int,
    other_lengths: np.ndarray,
    allowed: np.ndarray,
    formula: int,
    shrinkage: float,
    min_support: int,
    above: float,
    ceiling: float,
    max_row: int,
    heaps: np.ndarray,
    supports: np.ndarray,
) -> None:
    """Offer every other row that shares a column with a row to that row's heap.

    `others` is transposed: its row c lists the other rows that have column c. Labels are global numbers.
    Of a longer row, the first `max_row` entries stand for all, and its sums and supports are scaled up.
    """
    width = len(other_lengths)
    tallies = np.zeros((width, 2), np.float32)  # shared columns, and the measure's sum
    moments = np.zeros((width if formula == _PEARSON else 0, 5))
    touched = np.empty(width + 1, np.int32)
    indptr, indices, values = others
    last = len(rows.indices) - 1
    for row in range(len(heaps)):
        work = count = 0
        length = rows.indptr[row + 1] - rows.indptr[row]
        scale = max(length / max_row, 1.0)
        for entry in range(rows.indptr[row], rows.indptr[row] + min(length, max_row)):
            mine, column = rows.values[entry], rows.indices[entry]
            start, stop = np.uint64(indptr[column]), np.uint64(indptr[column + 1])
            # Each column starts somewhere new in memory, so the coming ones are fetched early.
            prefetch(indptr, rows.indices[min(entry + 4 * _AHEAD, last)] // LANE, (0,))
            coming = indptr[rows.indices[min(entry + _AHEAD, last)]] // LANE
            for line in range(coming, coming + _LINES):
                prefetch(indices, line, (0,))
                prefetch(values, line, (0,))
            # A light row notes what it touches. Once that costs more than looking at all, it stops.
            work += indptr[column + 1] - indptr[column]
            if work < width:
                for link in range(start, stop):
                    touched[count] = indices[link]
                    count += tallies[indices[link], 0] == 0
            if formula == _MSD:
                for link in range(start, stop):
                    add_pair(tallies, indices[link], 1, (mine - values[link]) * (mine - values[link]))
                continue
            if formula != _PEARSON:
                for link in range(start, stop):
                    add_pair(tallies, indices[link], 1, mine * values[link])
                continue
            for link in range(start, stop):
                other, left, right = np.uint32(indices[link]), np.float64(mine), np.float64(values[link])
                tallies[other, 0] += np.float32(1)
                for place, term in enumerate((left, right, left * left, right * right, left * right)):
                    moments[other, place] += term

        floor = max(above, entry_score(heaps, row) - _NOISE)
        for position in range(count if work < width else width):
            found = touched[position] if work < width else position
            met = np.float64(tallies[found, 0])
            shared, similarity = scale * met, scale * np.float64(tallies[found, 1])
            tallies[found, 0] = tallies[found, 1] = 0
            # Nearly all fall short of the heap. One test for that is predictable; the several below are not.
            if formula == _PRODUCT and similarity * shared <= floor * (shared + shrinkage):
                continue
            if shared == 0:
                continue
            shared = min(shared, other_lengths[found])
            if formula == _JACCARD:
                similarity = shared / (length + other_lengths[found] - shared)
            elif formula == _MSD:
                similarity = 1 / (1 + similarity / (scale * met))
            elif formula == _PEARSON:
                similarity = _correlation(met, moments[found])
                for place in range(5):
                    moments[found, place] = 0
            label = first_other + found
            if met >= min_support and abs(similarity) > _NOISE and label != first_row + row:
                similarity = min(similarity, ceiling) * shared / (shared + shrinkage)
                if similarity > above and allowed[found]:
                    offer(heaps, row, key_of(similarity, label), supports, np.int32(shared + 0.5))
                    floor = max(above, entry_score(heaps, row) - _NOISE)


@kernel(writes=("gram",))
def add_gram(rows: Rows, columns: Rows, gram: np.ndarray) -> None:
    """Add the lower triangle of X'X, given X by rows (sorted) and by columns."""
    for column in range(len(gram)):
        sums = gram[column]
        for entry in range(columns.indptr[column], columns.indptr[column + 1]):
            row, mine = columns.indices[entry], columns.values[entry]
            for link in range(np.uint64(rows.indptr[row]), np.uint64(rows.indptr[row + 1])):
                other = np.uint32(rows.indices[link])
                if other > column:
                    break
                sums[other] += mine * rows.values[link]
