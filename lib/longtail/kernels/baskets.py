"""Counting the people behind pairs of items that share orders."""

import numpy as np

from longtail.kernels.compiled import kernel
from longtail.kernels.sparse import Rows


@kernel
def count_buyers(orders: Rows, buyers: np.ndarray, pairs: Rows) -> np.ndarray:
    """Return, for each entry of `pairs`, how many buyers have an order with both its row and its column.

    `buyers` has a number of 0 or more for each order, and the orders of one buyer follow each other.
    """
    counts, counted_for = np.zeros(len(pairs.indices), np.int32), np.full(len(pairs.indices), -1, np.int32)
    in_order = np.full(len(pairs.indptr) - 1, -1, np.int32)
    for order in range(len(buyers)):
        items = orders.indices[orders.indptr[order] : orders.indptr[order + 1]]
        for item in items:
            in_order[item] = order
        for item in items:
            for entry in range(pairs.indptr[item], pairs.indptr[item + 1]):
                if in_order[pairs.indices[entry]] == order and counted_for[entry] != buyers[order]:
                    counted_for[entry] = buyers[order]
                    counts[entry] += 1
    return counts
