"""Each block is sent just the rows of the other side that it has ratings with.

With many blocks, each needs a small share of the other side's rows. If each read them all, the exchange would
grow with the square of the data. Sent this way, it is at most one row for each rating.
"""

from dataclasses import dataclass

import numpy as np

from longtail.compute.cluster import Cluster, Sums
from longtail.compute.exchange import Exchange
from longtail.dataset.ratings import OTHER_SIDE, Block, Ratings, Side
from longtail.kernels.vectors import zeros_like_rows
from longtail.lake.arrays import Arrays, read_arrays, write_arrays
from longtail.lake.location import Location

# A row that is sent is both written and read, and a write costs about as much as two reads.
_COST_OF_SENDING = 3


@dataclass(frozen=True)
class Routes:
    ratings: Ratings
    folder: Location
    senders: frozenset[Side]
    """These sides send their rows. Those of any other are cheaper to read whole."""

    @classmethod
    def plan(cls, cluster: Cluster, ratings: Ratings, folder: Location) -> "Routes":
        """Store which rows of each block every block of the other side needs."""
        blocks = len(ratings.blocks)
        if blocks <= _COST_OF_SENDING:
            return cls(ratings, folder, frozenset())

        def store(number: int) -> Sums:
            counts = Sums()
            for side in OTHER_SIDE:
                readers, rows = _readers_and_rows(ratings.block(side, number))
                cuts = np.searchsorted(readers, np.arange(1, blocks))
                write_arrays(folder / side / f"{number}.arrow", rows=rows, cuts=cuts)
                counts[side] = len(rows)
            return counts

        needed = cluster.total("Planning the exchange", store, ratings.blocks)
        sparse = (s for s in OTHER_SIDE if _COST_OF_SENDING * needed[s] < blocks * ratings.bounds(s)[-1])
        return cls(ratings, folder, frozenset(sparse))

    def send(self, block: Block, arrays: Arrays, folder: Location) -> None:
        """Write a piece of the block's arrays for each block of the other side."""
        route = read_arrays(self.folder / block.side / f"{block.number}.arrow")
        first = np.int32(self.ratings.bounds(block.side)[block.number])
        pieces = [
            {"rows": rows + first} | {name: array[rows] for name, array in arrays.items()}
            for rows in np.split(route["rows"], route["cuts"])
        ]
        Exchange(folder, len(self.ratings.blocks)).send(block.number, pieces)

    def receive(self, block: Block, folder: Location) -> Arrays:
        """Return the arrays that were sent to a block, with a row for each number that its indices may be."""
        height = self.ratings.item_count if block.partners is None else len(block.partners)
        tables: Arrays = {}
        for piece in Exchange(folder, len(self.ratings.blocks)).receive(block.number):
            rows = piece.pop("rows")
            tables = tables or {name: zeros_like_rows(array, height) for name, array in piece.items()}
            places = rows if block.partners is None else np.searchsorted(block.partners, rows)
            for name, table in tables.items():
                table[places] = piece[name]
        return tables


def _readers_and_rows(block: Block) -> tuple[np.ndarray, np.ndarray]:
    """Return each distinct pair of a block of the other side and a row that it has a rating with, sorted."""
    rows, bounds = block.with_global_indices(block.rows), block.ratings.bounds(OTHER_SIDE[block.side])
    readers = np.searchsorted(bounds, rows.indices, side="right") - 1
    height = max(rows.height, 1)
    pairs = np.unique(readers * height + rows.owners())
    return pairs // height, (pairs % height).astype(np.int32)
