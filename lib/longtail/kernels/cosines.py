"""The nearest rows of a table whose columns may be rare, like words, or full, like an embedding's."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from longtail.kernels.best import VACANT, entry_score, key_of, new_heaps, offer, ranked
from longtail.kernels.compiled import kernel
from longtail.kernels.sparse import Rows
from longtail.kernels.top_n import Ranked, is_banned, pad_columns, scan_scores
from longtail.kernels.vectors import leading_dot

# BLAS multiplies a column that this share of the rows fill faster than a walk along its entries does.
_FULL_SHARE = 0.1
_BATCH_CELLS = 1 << 20


class SearchTable(NamedTuple):
    """Candidate rows, split into a dense table of the full columns and the entries of the others."""

    items: np.ndarray
    offsets: np.ndarray
    """This is 0, or -inf for the padding of `items`."""
    is_full: np.ndarray
    dense: np.ndarray
    by_column: Rows

    @classmethod
    def of(cls, vectors: Rows, width: int, candidates: np.ndarray) -> SearchTable:
        items, offsets = pad_columns(candidates, np.zeros(len(candidates)))
        rows = vectors.take(np.where(offsets == 0, items, -1))
        is_full = np.bincount(rows.indices, minlength=width) > _FULL_SHARE * len(candidates)
        by_column = rows.where(~is_full[rows.indices]).transposed(width)
        return cls(items, offsets, is_full, _dense_part(rows, is_full), by_column)

    def nearest(self, queries: Rows, banned: Rows, n: int) -> Ranked:
        """Return the n candidates with the largest positive products with each query."""
        heaps, full = new_heaps(queries.height, n), _dense_part(queries, self.is_full)
        is_settled = np.zeros(queries.height, bool)
        _offer_met(queries, full, self, banned, heaps, is_settled)
        unsettled, size = np.flatnonzero(~is_settled), max(_BATCH_CELLS // max(len(self.items), 1), 16)
        for first in range(0, len(unsettled), size):
            rows = unsettled[first : first + size]
            products, heaps[rows] = full[rows] @ self.dense.T, VACANT
            _add_products(queries.take(rows), self.by_column, products)
            scan_scores(products, self.offsets, self.items, banned, rows, heaps)
        items, products = ranked(heaps)
        return np.where(products > 0, items, -1), np.where(products > 0, products, np.float32(-np.inf))


def _dense_part(rows: Rows, is_full: np.ndarray) -> np.ndarray:
    rows, table = rows.where(is_full[rows.indices]), np.zeros((rows.height, is_full.sum()), np.float32)
    table[rows.owners(), (np.cumsum(is_full) - 1)[rows.indices]] = rows.values
    return table


@kernel(writes=("heaps", "is_settled"))
def _offer_met(
    queries: Rows,
    full: np.ndarray,
    table: SearchTable,
    banned: Rows,
    heaps: np.ndarray,
    is_settled: np.ndarray,
) -> None:
    """Offer each query the candidates that share a rare column with it, if those are few.

    That settles its search if no other candidate could get in by the full columns alone.
    """
    (items, _, _, dense, by_column), width = table, full.shape[1]
    sums, met_by = np.zeros(len(items), np.float32), np.full(len(items), -1, np.int32)
    met, longest = np.empty(len(items), np.int32), np.float32(0)
    for other in range(len(items)):
        longest = max(longest, leading_dot(dense, other, dense, other, width))
    for row in range(len(heaps)):
        entries, work, count = range(queries.indptr[row], queries.indptr[row + 1]), 0, 0
        for entry in entries:
            work += by_column.indptr[queries.indices[entry] + 1] - by_column.indptr[queries.indices[entry]]
        reach = np.sqrt(longest * leading_dot(full, row, full, row, width))
        if reach > 0 and work > _FULL_SHARE * len(items):
            continue
        for entry in entries:
            column = queries.indices[entry]
            for link in range(by_column.indptr[column], by_column.indptr[column + 1]):
                other = by_column.indices[link]
                if met_by[other] != row:
                    met[count], met_by[other], sums[other] = (
                        other,
                        row,
                        leading_dot(full, row, dense, other, width),
                    )
                    count += 1
                sums[other] += queries.values[entry] * by_column.values[link]
        for other in met[:count]:
            if sums[other] >= entry_score(heaps, row) and not is_banned(banned, row, items[other]):
                offer(heaps, row, key_of(sums[other], items[other]))
        is_settled[row] = reach == 0 or entry_score(heaps, row) > 1.0001 * reach


@kernel(writes=("products",))
def _add_products(queries: Rows, by_column: Rows, products: np.ndarray) -> None:
    for row in range(len(products)):
        for entry in range(queries.indptr[row], queries.indptr[row + 1]):
            column = queries.indices[entry]
            for other in range(by_column.indptr[column], by_column.indptr[column + 1]):
                products[row, by_column.indices[other]] += queries.values[entry] * by_column.values[other]


@kernel
def products_within(vectors: Rows, width: int, groups: np.ndarray) -> np.ndarray:
    """Return the products of every two rows of each group, of shape (groups, size, size). Row -1 is zero."""
    size = groups.shape[1]
    products = np.zeros((len(groups), size, size), np.float32)
    dense = np.zeros(width, np.float32)
    for group in range(len(groups)):
        for left in range(size):
            start, stop = vectors.indptr[groups[group, left]], vectors.indptr[groups[group, left] + 1]
            for entry in range(start, stop):
                dense[vectors.indices[entry]] = vectors.values[entry]
            for right in range(left + 1):
                row, total = groups[group, right], np.float32(0)
                # Row -1 runs from the last pointer to the first: it is empty.
                for entry in range(vectors.indptr[row], vectors.indptr[row + 1]):
                    total += dense[vectors.indices[entry]] * vectors.values[entry]
                products[group, left, right] = products[group, right, left] = total
            for entry in range(start, stop):
                dense[vectors.indices[entry]] = 0
    return products
