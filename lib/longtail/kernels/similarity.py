"""Similarities between sparse rows are summed a row at a time, in a dense accumulator."""

from typing import Literal, NamedTuple

import numpy as np

from longtail.kernels.best import decode, key_of, score_of
from longtail.kernels.compiled import helper, kernel
from longtail.kernels.selection import bring_forward, pack_in_order
from longtail.kernels.sparse import Rows, pointers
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


class Nearest(NamedTuple):
    """The nearest rows that each row has met so far. Those of row r start at `starts[r]`, in no order."""

    starts: np.ndarray
    sizes: np.ndarray
    floors: np.ndarray
    """A further neighbour must be nearer than this."""
    keys: np.ndarray
    supports: np.ndarray

    @classmethod
    def with_room(cls, room: np.ndarray, above: float) -> "Nearest":
        """Memory is not touched until it is filled, so rows with few neighbours cost little."""
        starts, sizes, floors = (
            pointers(room),
            np.zeros(len(room), np.int64),
            np.full(len(room), float(above)),
        )
        return cls(starts, sizes, floors, np.empty(starts[-1], np.int64), np.empty(starts[-1], np.int32))

    def in_order(self) -> tuple[Rows, np.ndarray]:
        """Return the neighbours, nearest first, and their supports. This uses the arrays up."""
        pack_in_order(self.starts, self.sizes, self.keys, self.supports)
        indptr = pointers(self.sizes)
        return Rows(indptr, *decode(self.keys[: indptr[-1]])), self.supports[: indptr[-1]]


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


@kernel(writes=("nearest",))
def offer_neighbors(
    rows: Rows,
    first_row: int,
    lengths: np.ndarray,
    others: Rows,
    first_other: int,
    other_lengths: np.ndarray,
    other_scales: np.ndarray,
    allowed: np.ndarray,
    formula: int,
    shrinkage: float,
    min_support: int,
    above: float,
    ceiling: float,
    nearest: Nearest,
) -> None:
    """Offer every other row that shares a column with a row to that row's nearest.

    `others` is transposed: its row c lists the other rows that have column c. Labels are global numbers.
    Either may hold just the first entries of a row that has `lengths`. A pair has then met only in the share
    that both hold, so its sum and its support are scaled up by the larger of the two scales.
    """
    width = len(other_lengths)
    tallies = np.zeros((width, 2), np.float32)  # shared columns, and the measure's sum
    moments = np.zeros((width if formula == _PEARSON else 0, 5))
    touched = np.empty(width + 1, np.int32)
    indptr, indices, values = others
    last = len(rows.indices) - 1
    most = width
    for size in nearest.sizes:
        most = max(most, width + size)
    keys, supports = np.empty(most, np.int64), np.empty(most, np.int32)
    for row in range(len(lengths)):
        work = count = 0
        length, room = lengths[row], nearest.starts[row + 1] - nearest.starts[row]
        own_scale = length / max(rows.indptr[row + 1] - rows.indptr[row], 1)
        for entry in range(rows.indptr[row], rows.indptr[row + 1]):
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

        floor, size, kept = nearest.floors[row], nearest.sizes[row], nearest.starts[row]
        for place in range(size):
            keys[place], supports[place] = nearest.keys[kept + place], nearest.supports[kept + place]
        for position in range(count if work < width else width):
            found = touched[position] if work < width else position
            met, scale = np.float64(tallies[found, 0]), max(own_scale, other_scales[found])
            shared, similarity = scale * met, scale * np.float64(tallies[found, 1])
            tallies[found, 0] = tallies[found, 1] = 0
            # Nearly all fall short of the floor. One test for that is predictable; the several below are not.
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
                if similarity > floor and allowed[found]:
                    keys[size], supports[size] = key_of(similarity, label), np.int32(shared + 0.5)
                    size += 1
                    if size >= 2 * room:
                        bring_forward(keys, supports, size, room)
                        size, floor = room, max(above, score_of(keys[room - 1]) - _NOISE)
        if size > room:
            bring_forward(keys, supports, size, room)
            size, floor = room, max(above, score_of(keys[room - 1]) - _NOISE)
        nearest.floors[row], nearest.sizes[row] = floor, size
        for place in range(size):
            nearest.keys[kept + place], nearest.supports[kept + place] = keys[place], supports[place]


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
