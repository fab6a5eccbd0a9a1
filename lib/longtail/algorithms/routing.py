"""Each block is sent just the rows of the other side that it has ratings with.

With many blocks, each needs a small share of the other side's rows. If each read them all, the exchange would
grow with the square of the data. Sent this way, it is at most one row for each rating.
"""

import numpy as np

from longtail.compute.exchange import Exchange, split_by
from longtail.dataset.ratings import OTHER_SIDE, Block, Ratings, Side
from longtail.kernels.vectors import zeros_like_rows
from longtail.lake.arrays import Arrays

# A row that is sent is both written and read, and a write costs about as much as two reads.
_COST_OF_SENDING = 3


def is_sent(ratings: Ratings, side: Side) -> bool:
    """Return whether a side sends its rows, as it would cost more if each block read them all."""
    return _COST_OF_SENDING * ratings.count < (len(ratings.blocks) - 1) * ratings.bounds(side)[-1]


def send(block: Block, arrays: Arrays, exchange: Exchange) -> None:
    """Write a piece of the block's arrays for each block of the other side."""
    ratings, rows = block.ratings, block.with_global_indices(block.rows)
    readers = np.searchsorted(ratings.bounds(OTHER_SIDE[block.side]), rows.indices, side="right") - 1
    owners = rows.owners()
    # A row's entries are sorted, so those of one reader follow each other.
    is_first = (np.diff(readers, prepend=-1) != 0) | (np.diff(owners, prepend=-1) != 0)
    pieces = split_by(readers[is_first], len(ratings.blocks), rows=owners[is_first])
    first = np.int32(ratings.bounds(block.side)[block.number])
    for piece in pieces:
        piece |= {name: array[piece["rows"]] for name, array in arrays.items()}
        piece["rows"] = piece["rows"] + first
    exchange.send(block.number, pieces)


def receive(block: Block, exchange: Exchange) -> Arrays:
    """Return the arrays that were sent to a block, with a row for each number that its indices may be."""
    height = block.ratings.item_count if block.partners is None else len(block.partners)
    tables: Arrays = {}
    for piece in exchange.receive(block.number):
        rows = piece.pop("rows")
        tables = tables or {name: zeros_like_rows(array, height) for name, array in piece.items()}
        places = rows if block.partners is None else np.searchsorted(block.partners, rows)
        for name, table in tables.items():
            table[places] = piece[name]
    return tables
