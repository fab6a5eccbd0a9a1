"""These kernels link items: by what follows what, and by regressions on neighbours."""

import numpy as np

from longtail.kernels.compiled import kernel
from longtail.kernels.sparse import Rows
from longtail.kernels.vectors import leading_dot, prefetch_coming_row

_CONVERGED = 1e-12


@kernel
def count_followers(sequences: Rows, starts: np.ndarray, positions: np.ndarray, window: int) -> tuple:
    """Return the arrays of sparse rows that give each item the sum of 1 / distance to the items after it.

    A row of `sequences` holds one user's items in time order. Item i stands at the entries
    `positions[starts[i] : starts[i + 1]]`.
    """
    items, width = sequences.indices, len(starts) - 1
    ends = np.empty(len(items), np.int64)
    room = 0
    for row in range(len(sequences.indptr) - 1):
        for entry in range(sequences.indptr[row], sequences.indptr[row + 1]):
            ends[entry] = min(sequences.indptr[row + 1], entry + 1 + window)
            room += ends[entry] - entry - 1
    indptr, sums = np.zeros(width + 1, np.int64), np.zeros(width, np.float32)
    indices, values = np.empty(room + 1, np.int32), np.empty(room, np.float32)
    filled = 0
    for item in range(width):
        for place in range(starts[item], starts[item + 1]):
            entry = positions[place]
            for later in range(entry + 1, ends[entry]):
                indices[filled] = items[later]
                filled += sums[items[later]] == 0
                sums[items[later]] += np.float32(1) / np.float32(later - entry)
        for link in range(indptr[item], filled):
            values[link], sums[indices[link]] = sums[indices[link]], 0
        indptr[item + 1] = filled
    return indptr, indices[:filled], values[:filled]


@kernel
def regress_on_neighbors(gram: Rows, diagonal: np.ndarray, first: int, stop: int, steps: int) -> np.ndarray:
    """Return a weight for each entry of the rows from `first` up to `stop` of a pruned, symmetric matrix.

    For row j with the columns N, the weights solve (gram[N, N] + diag(diagonal[N])) w = gram[j, N]. Pruning
    can leave that system indefinite, so it is solved by conjugate residuals, whose error cannot grow.
    """
    indptr, indices, values = gram
    weights = np.zeros(indptr[stop] - indptr[first], np.float32)
    most = 0
    for item in range(first, stop):
        most = max(most, indptr[item + 1] - indptr[item])
    # Entries outside the neighbourhood land in a spare row and column, which saves a branch.
    place_of = np.full(len(diagonal), most, np.uint32)
    system, vectors = np.zeros((most + 1, most + 1), np.float32), np.zeros((4, most), np.float32)
    residual, direction, residual_image, direction_image = 0, 1, 2, 3
    for item in range(first, stop):
        start, size = indptr[item], indptr[item + 1] - indptr[item]
        for row in range(size):
            place_of[indices[start + row]] = row
            for column in range(np.uint64(size)):
                system[row, column] = 0
        for row in range(size):
            neighbor = indices[start + row]
            prefetch_coming_row(gram, indices, start + row)
            for link in range(np.uint64(indptr[neighbor]), np.uint64(indptr[neighbor + 1])):
                column = place_of[np.uint32(indices[link])]
                system[row, column] = system[column, row] = values[link]
            system[row, row] = diagonal[neighbor]
        for row in range(size):
            place_of[indices[start + row]] = most
            vectors[residual, row] = values[start + row]
        energy = np.float32(0)
        enough = _CONVERGED * leading_dot(vectors, residual, vectors, residual, size)
        for step in range(steps):
            for row in range(size):
                vectors[residual_image, row] = leading_dot(system, row, vectors, residual, size)
            previous, energy = energy, leading_dot(vectors, residual, vectors, residual_image, size)
            if abs(energy) <= enough:
                break
            kept = energy / previous if step else np.float32(0)
            for row in range(size):
                vectors[direction, row] = vectors[residual, row] + kept * vectors[direction, row]
                vectors[direction_image, row] = (
                    vectors[residual_image, row] + kept * vectors[direction_image, row]
                )
            length = energy / leading_dot(vectors, direction_image, vectors, direction_image, size)
            for row in range(size):
                weights[start - indptr[first] + row] += length * vectors[direction, row]
                vectors[residual, row] -= length * vectors[direction_image, row]
    return weights


@kernel(writes=("total",))
def add_shares(indptr: np.ndarray, terms: np.ndarray, amounts: np.ndarray, total: np.ndarray) -> None:
    """Share each amount among its row's entries by their positive terms, and add that to `total`.

    `amounts` has the shape (rows, places), and `terms` and `total` have the shape (entries, places).
    """
    sums = np.empty(amounts.shape[1], np.float32)
    for row in range(len(amounts)):
        sums[:] = 1e-12
        for entry in range(indptr[row], indptr[row + 1]):
            for place in range(len(sums)):
                sums[place] += max(terms[entry, place], np.float32(0))
        for entry in range(indptr[row], indptr[row + 1]):
            for place in range(len(sums)):
                total[entry, place] += (
                    max(terms[entry, place], np.float32(0)) * amounts[row, place] / sums[place]
                )
