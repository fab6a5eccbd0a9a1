"""Similarities between sparse rows are summed a row at a time, in a dense accumulator."""

from typing import Literal, NamedTuple

import numpy as np

from longtail.kernels.best import decode, key_of, score_of
from longtail.kernels.compiled import helper, kernel
from longtail.kernels.selection import bring_forward, pack_in_order
from longtail.kernels.sparse import Rows, pointers
from longtail.kernels.vectors import LANE, add_pair, load, lowest_bit, prefetch_coming_row, reaching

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
# Looking at this many tallies in a row costs as much as noting one that was touched.
_TALLIES_PER_NOTE = 8
# This many tallies are held against a floor at once, which then rises.
_STRETCH = 1024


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


@helper
def _note_contenders(
    tallies: np.ndarray,
    scales: np.ndarray,
    own_scale: float,
    shrinkage: float,
    floor: float,
    first: int,
    flags: np.ndarray,
    noted: np.ndarray,
) -> int:
    """Note the rows of a stretch whose shrunk sum may beat the floor, and return how many those are.

    Nearly all fall short, so they are tested many to an instruction. `tallies` is flat: each row has its
    count of shared columns, and then its sum. A contender's flag is that count, so an untouched row has 0.
    """
    bar, own, prior = np.float32(floor - _NOISE * abs(floor)), np.float32(own_scale), np.float32(shrinkage)
    for place in range(np.uint64(_STRETCH)):
        other = np.uint64(first) + place
        scale, cell = max(own, scales[other]), np.uint64(2) * other
        shared, total = scale * tallies[cell], scale * tallies[cell + np.uint64(1)]
        flags[place] = tallies[cell] if total * shared > bar * (shared + prior) else np.float32(0)
    count = 0
    for chunk in range(_STRETCH // LANE):
        contenders = reaching(load(flags, chunk, (0,)), np.float32(1))
        while contenders:
            noted[count] = first + chunk * LANE + lowest_bit(contenders)
            contenders, count = contenders & (contenders - 1), count + 1
    return count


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
    padded = -(-width // _STRETCH) * _STRETCH
    tallies = np.zeros((padded, 2), np.float32)  # shared columns, and the measure's sum
    scales, flags, cells = np.ones(padded, np.float32), np.empty(_STRETCH, np.float32), tallies.reshape(-1)
    scales[:width] = other_scales
    moments = np.zeros((width if formula == _PEARSON else 0, 5))
    touched = np.empty(width + 1, np.int32)
    indptr, indices, values = others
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
            prefetch_coming_row(others, rows.indices, entry)
            # A light row notes what it touches. Once that costs more than looking at all, it stops.
            work += _TALLIES_PER_NOTE * (indptr[column + 1] - indptr[column])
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
        for first in range(0, 1 if work < width else width, _STRETCH):
            if work >= width:
                bar = floor if formula == _PRODUCT else -np.inf
                count = _note_contenders(cells, scales, own_scale, shrinkage, bar, first, flags, touched)
            for found in touched[:count]:
                met, scale = np.float64(tallies[found, 0]), max(own_scale, other_scales[found])
                shared, similarity = scale * met, scale * np.float64(tallies[found, 1])
                tallies[found, 0] = tallies[found, 1] = 0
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
        if work >= width:
            cells[:] = 0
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
