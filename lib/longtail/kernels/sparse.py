"""Compressed sparse rows are kept in plain arrays."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from longtail.kernels.compiled import kernel


class Rows(NamedTuple):
    indptr: np.ndarray
    """Row r has the entries from `indptr[r]` up to `indptr[r + 1]`. The type is int64."""
    indices: np.ndarray
    """This has the column of each entry, as int32."""
    values: np.ndarray
    """This has the value of each entry, as float32."""

    @classmethod
    def from_scipy(cls, matrix: Any) -> Rows:
        matrix = matrix.tocsr()
        matrix.sort_indices()
        return cls(
            matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data.astype(np.float32)
        )

    @classmethod
    def stack(cls, parts: list[Rows]) -> Rows:
        return cls(
            pointers(np.concatenate([part.lengths for part in parts])),
            np.concatenate([part.indices for part in parts]),
            np.concatenate([part.values for part in parts]),
        )

    @classmethod
    def beside(cls, parts: list[Rows], first_columns: np.ndarray) -> Rows:
        """Join matrices of equal height, from left to right."""
        indptr = np.sum([part.indptr for part in parts], axis=0)
        joined = cls(indptr, np.empty(indptr[-1], np.int32), np.empty(indptr[-1], np.float32))
        free = indptr[:-1].copy()
        for part, first in zip(parts, first_columns, strict=False):
            _append(part, int(first), free, joined.indices, joined.values)
        return joined

    @classmethod
    def empty(cls, height: int) -> Rows:
        return cls(np.zeros(height + 1, np.int64), np.empty(0, np.int32), np.empty(0, np.float32))

    @classmethod
    def one_each(cls, columns: np.ndarray) -> Rows:
        return cls(np.arange(len(columns) + 1), columns.astype(np.int32), np.ones(len(columns), np.float32))

    @classmethod
    def from_lists(cls, columns: np.ndarray, values: np.ndarray) -> Rows:
        """Make rows from two tables of one shape, in which column -1 is an empty place."""
        real = columns >= 0
        return cls(pointers(real.sum(axis=1)), columns[real], values[real].astype(np.float32))

    @property
    def height(self) -> int:
        return len(self.indptr) - 1

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.indptr)

    def owners(self) -> np.ndarray:
        """Return the row of each entry."""
        return np.repeat(np.arange(self.height, dtype=np.int32), self.lengths)

    def _lengths_of(self, rows: np.ndarray) -> np.ndarray:
        return np.asarray((self.indptr[rows + 1] - self.indptr[rows]) * (rows >= 0))

    def entries(self, rows: np.ndarray) -> np.ndarray:
        """Return the positions of these rows' entries."""
        lengths = self._lengths_of(rows)
        return np.repeat(self.indptr[rows] - pointers(lengths)[:-1], lengths) + np.arange(lengths.sum())

    def take(self, rows: np.ndarray) -> Rows:
        """Return these rows. Row -1 is empty."""
        entries = self.entries(rows)
        return Rows(pointers(self._lengths_of(rows)), self.indices[entries], self.values[entries])

    def between(self, first: int, stop: int) -> Rows:
        entries = slice(self.indptr[first], self.indptr[stop])
        return Rows(
            self.indptr[first : stop + 1] - entries.start, self.indices[entries], self.values[entries]
        )

    def where(self, keep: np.ndarray) -> Rows:
        return Rows(*_filter(self, keep))

    def first(self, count: int) -> Rows:
        """Return at most `count` entries of each row."""
        lengths = np.minimum(self.lengths, count)
        indptr = pointers(lengths)
        entries = np.repeat(self.indptr[:-1] - indptr[:-1], lengths) + np.arange(indptr[-1])
        return Rows(indptr, self.indices[entries], self.values[entries])

    def holds(self, lists: np.ndarray, width: int) -> np.ndarray:
        """Return whether each row has each of the columns listed for it."""
        own = self.owners() * np.int64(width + 1) + self.indices
        return np.isin(np.arange(self.height)[:, None] * (width + 1) + lists, own)

    def find(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the entry of each (row, column) pair, or -1 where there is none. The rows must be sorted."""
        keys = np.append((self.owners().astype(np.int64) << 32) + self.indices, np.iinfo(np.int64).max)
        wanted = (rows.astype(np.int64) << 32) + columns
        entries = np.searchsorted(keys, wanted)
        return np.where(keys[entries] == wanted, entries, -1)

    def with_values(self, values: np.ndarray) -> Rows:
        return Rows(self.indptr, self.indices, values.astype(np.float32, copy=False))

    def sums(self, values: np.ndarray | None = None) -> np.ndarray:
        """Return the sum of each row, in float64."""
        values = self.values if values is None else values
        totals = np.zeros((self.height, *values.shape[1:]))
        filled = np.flatnonzero(self.lengths)
        totals[filled] = np.add.reduceat(values, self.indptr[filled], dtype=np.float64)
        return totals

    def means(self) -> np.ndarray:
        return self.sums() / np.maximum(self.lengths, 1)

    def spread(self, per_row: np.ndarray) -> np.ndarray:
        """Return each row's number, once for each of its entries."""
        return np.repeat(per_row, self.lengths)

    def centered(self) -> Rows:
        return self.with_values(self.values - self.spread(self.means().astype(np.float32)))

    def normalized(self) -> Rows:
        """Return the rows scaled to length 1. Rows of zeros stay so."""
        norms = np.sqrt(self.sums(np.square(self.values, dtype=np.float64)))
        return self.with_values(self.values / self.spread(np.where(norms > 0, norms, 1).astype(np.float32)))

    def transposed(self, width: int) -> Rows:
        return Rows(*_transpose(self.indptr, self.indices, self.values, width))

    def to_scipy(self, width: int) -> Any:
        from scipy.sparse import csr_array

        return csr_array((self.values, self.indices, self.indptr), shape=(self.height, width), copy=True)


def pointers(lengths: np.ndarray) -> np.ndarray:
    indptr = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=indptr[1:])
    return indptr


def union(width: int, *parts: Rows) -> Rows:
    """Return the sorted, distinct columns of each row in any of these matrices, which are of one height."""
    matrices = [rows.with_values(np.ones(len(rows.values))).to_scipy(width) for rows in parts]
    total = sum(matrices[1:], matrices[0])
    total.sum_duplicates()
    return Rows.from_scipy(total)


def group(labels: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Sort stably by counting. Return where each label's run starts, and the positions in label order."""
    indptr = pointers(np.bincount(labels, minlength=count))
    order = np.empty(len(labels), np.int64)
    _place(labels.astype(np.int32, copy=False), indptr[:-1].copy(), order)
    return indptr, order


@kernel
def _filter(rows: Rows, keep: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    indptr = np.zeros(len(rows.indptr), np.int64)
    indices, values = np.empty(len(keep), np.int32), np.empty(len(keep), np.float32)
    kept = 0
    for row in range(len(indptr) - 1):
        for entry in range(rows.indptr[row], rows.indptr[row + 1]):
            indices[kept], values[kept] = rows.indices[entry], rows.values[entry]
            kept += keep[entry]
        indptr[row + 1] = kept
    return indptr, indices[:kept], values[:kept]


@kernel(writes=("free", "indices", "values"))
def _append(part: Rows, first_column: int, free: np.ndarray, indices: np.ndarray, values: np.ndarray) -> None:
    for row in range(len(free)):
        shift = free[row] - part.indptr[row]
        for entry in range(part.indptr[row], part.indptr[row + 1]):
            indices[entry + shift], values[entry + shift] = (
                part.indices[entry] + first_column,
                part.values[entry],
            )
        free[row] = part.indptr[row + 1] + shift


@kernel(writes=("free", "order"))
def _place(labels: np.ndarray, free: np.ndarray, order: np.ndarray) -> None:
    for position in range(len(labels)):
        order[free[labels[position]]] = position
        free[labels[position]] += 1


@kernel
def _transpose(
    indptr: np.ndarray, indices: np.ndarray, values: np.ndarray, width: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    # Shifted by one, so that filling turns each column's start into the next column's.
    starts = np.zeros(width + 2, np.int64)
    for column in indices:
        starts[column + 2] += 1
    for column in range(width):
        starts[column + 2] += starts[column + 1]
    rows, moved = np.empty(len(indices), np.int32), np.empty(len(indices), np.float32)
    for row in range(len(indptr) - 1):
        for entry in range(indptr[row], indptr[row + 1]):
            place = starts[indices[entry] + 1]
            rows[place], moved[place] = row, values[entry]
            starts[indices[entry] + 1] = place + 1
    return starts[: width + 1], rows, moved


@kernel
def row_dots(
    left: Rows, right: Rows, width: int, left_rows: np.ndarray, right_rows: np.ndarray
) -> np.ndarray:
    """Return the dot product of each pair of rows. It is fastest when equal left rows follow each other."""
    out = np.zeros(len(left_rows), np.float32)
    dense = np.zeros(width, np.float32)
    for pair in range(len(out)):
        row = left_rows[pair]
        if pair == 0 or row != left_rows[pair - 1]:
            for entry in range(left.indptr[row], left.indptr[row + 1]):
                dense[left.indices[entry]] = left.values[entry]
        # Row -1 runs from the last pointer to the first: it is empty.
        for entry in range(right.indptr[right_rows[pair]], right.indptr[right_rows[pair] + 1]):
            out[pair] += dense[right.indices[entry]] * right.values[entry]
        if pair + 1 < len(out) and row != left_rows[pair + 1]:
            for entry in range(left.indptr[row], left.indptr[row + 1]):
                dense[left.indices[entry]] = 0
    return out
