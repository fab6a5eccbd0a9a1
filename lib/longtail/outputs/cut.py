"""Cutting ranked items down to a list that is not made for a user, such as an item's neighbours."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from longtail.arrays import to_numpy
from longtail.dataset.ratings import Ratings
from longtail.kernels.sparse import Rows
from longtail.lake.runs import Run
from longtail.outputs.caps import Caps, places_in_row
from longtail.outputs.output import Output
from longtail.outputs.rerankers.boost import odds


def item_numbers(ratings: Ratings, ids: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """An unknown id is -1."""
    return to_numpy(pc.index_in(ids.cast(pa.string()), ratings.items["ids"]).fill_null(-1))


@dataclass(frozen=True)
class Cut:
    n: int
    allowed: np.ndarray
    """A flag for each item that may be listed."""
    caps: Caps
    boosts: np.ndarray | None = None
    distinct_from: tuple[tuple[Run, Output], ...] = ()
    """Lists by item that are written already. An item's list holds nothing that they hold for it."""

    @property
    def takes_the_first(self) -> bool:
        """Return whether each list is simply the first n of its ranking."""
        return not (self.caps or self.distinct_from or self.boosts is not None)

    def of(self, ranked: Rows, owners: np.ndarray | None = None) -> tuple[Rows, np.ndarray]:
        """Return the lists, and where their entries lie in `ranked`. `owners` has each row's item."""
        order = np.arange(len(ranked.indices))
        if self.boosts is not None:
            order = np.lexsort(
                (-odds(places_in_row(ranked) + 1, self.boosts[ranked.indices]), ranked.owners())
            )
            ranked = Rows(ranked.indptr, ranked.indices[order], ranked.values[order])
        kept = self.caps.first_fitting(ranked, self.n, owners)
        return ranked.where(kept), order[kept]

    def of_block(self, ratings: Ratings, block: int, neighbors: Rows) -> tuple[Rows, np.ndarray]:
        """Return the same for the ranked neighbours of a block of items."""
        owners = np.arange(*ratings.item_bounds[block : block + 2])
        is_free, width = np.ones(len(neighbors.indices), bool), np.int64(ratings.item_count)
        for run, output in self.distinct_from:
            table = output.file(run, block).read_table(["item_id", output.entry])
            shown = item_numbers(ratings, table["item_id"]) * width + item_numbers(
                ratings, table[output.entry]
            )
            is_free &= ~np.isin(neighbors.spread(owners) * width + neighbors.indices, shown)
        lists, entries = self.of(neighbors.where(is_free), owners)
        return lists, np.flatnonzero(is_free)[entries]
