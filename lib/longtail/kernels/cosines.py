"""The nearest rows of a table whose columns may be rare, like words, or full, like an embedding's."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from longtail.kernels.best import new_heaps, ranked
from longtail.kernels.compiled import kernel
from longtail.kernels.sparse import Rows
from longtail.kernels.top_n import Ranked, pad_columns, scan_scores

# BLAS multiplies a column that this share of the rows fill faster than a walk along its entries does.
_FULL_SHARE = 0.1
_BATCH_CELLS = 1 << 20


@dataclass(frozen=True)
class SearchTable:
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
        heaps, size = new_heaps(queries.height, n), max(_BATCH_CELLS // max(len(self.items), 1), 16)
        for first in range(0, queries.height if len(self.items) else 0, size):
            batch = queries.between(first, min(first + size, queries.height))
            products = _dense_part(batch, self.is_full) @ self.dense.T
            _add_products(batch, self.by_column, products)
            scan_scores(products, self.offsets, self.items, banned, first + np.arange(batch.height), heaps)
        items, products = ranked(heaps)
        return np.where(products > 0, items, -1), np.where(products > 0, products, np.float32(-np.inf))


def _dense_part(rows: Rows, is_full: np.ndarray) -> np.ndarray:
    rows, table = rows.where(is_full[rows.indices]), np.zeros((rows.height, is_full.sum()), np.float32)
    table[rows.owners(), (np.cumsum(is_full) - 1)[rows.indices]] = rows.values
    return table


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
