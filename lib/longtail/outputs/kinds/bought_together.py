"""Items that share orders more often than chance and their own sales explain.

The similarity of j to i is w(i, j) / (w(i)^0.8 * w(j)^0.2) * (1 - chance / shared). w adds up the weights of
the orders that hold the items, `shared` counts those orders, and `chance` is the count that independent items
would have. The constants were chosen on the validation period of benchmarks/baskets.py.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np

from longtail.algorithms.neighbors import Matrix, Search, find_neighbors
from longtail.compute.cluster import Cluster
from longtail.dataset.events import NO_ORDER, Events
from longtail.dataset.ratings import Ratings
from longtail.dataset.shards import rows_of
from longtail.dataset.store_blocks import store_ratings
from longtail.feedback import Feedback
from longtail.kernels.baskets import count_buyers
from longtail.kernels.sparse import Rows, group, pointers, union
from longtail.lake.arrays import read_arrays, write_arrays
from longtail.lake.location import Location
from longtail.outputs.cells import Cells
from longtail.outputs.cut import Cut
from longtail.outputs.kinds.base import ShapedKind
from longtail.outputs.kinds.context import ListContext
from longtail.outputs.output import SIMILAR_ITEMS, Output
from longtail.outputs.settings import ShapedSettings
from longtail.outputs.similar_items import write_neighbors
from longtail.times import DAY

_POPULARITY_POWER = 0.2
# An order weighs less the more items it has, as it then says less about each pair, and the older it is.
_SIZE_POWER, _HALF_LIFE_DAYS, _LEAST_RECENCY = 0.5, 90, 0.01
_SPARE_CANDIDATES, _DEEPER_FOR_CUT = 100, 3


class BoughtTogetherSettings(ShapedSettings):
    """The items that share each item's orders. An item with too little evidence gets none."""

    kind: Literal["bought_together"] = "bought_together"


class BoughtTogether(ShapedKind):
    settings: BoughtTogetherSettings

    @property
    def output(self) -> Output:
        return self.table_like(SIMILAR_ITEMS)

    def prepare(self, ratings: Ratings, cells: Cells) -> dict[str, np.ndarray]:
        if not ratings.orders:
            raise self.refusal("", "bought_together needs order ids in the events; set input.order_column")
        return super().prepare(ratings, cells)

    def write(self, context: ListContext) -> None:
        ratings, folder, min_users = (
            context.ratings,
            self.output.folder(context.run),
            context.config.rules.min_users,
        )
        job = partial(_store, ratings, self.cut(context), min_users, context.now, folder)
        context.cluster.run_job("Reading orders", job, ratings.small)


def _store(ratings: Ratings, cut: Cut, min_users: int, now: int, folder: Location, cluster: Cluster) -> None:
    scratch = ratings.scratch.as_scratch() / "orders"
    draft = replace(ratings, folder=scratch, scratch=scratch, feedback=Feedback("explicit", 0, 1))
    orders = store_ratings(cluster, draft, partial(_orders_of, ratings, now))
    plain = Matrix.of_ratings(orders, "item")

    def weights(rows: Rows) -> np.ndarray:
        return np.maximum(rows.sums(np.square(rows.values)), 1e-12)

    def discounted(block: int) -> Rows:
        rows = plain.rows(block)
        return rows.with_values(rows.values * rows.spread(weights(rows) ** -_POPULARITY_POWER))

    depth = (3 * cut.n + _SPARE_CANDIDATES) * (1 if cut.takes_the_first else _DEEPER_FOR_CUT)
    search = Search("product", depth, min_support=min_users)
    found = find_neighbors(
        cluster, replace(plain, rows=discounted), search, scratch / "pairs", lambda: cut.allowed
    )

    def buyers_in(block: int) -> np.ndarray:
        baskets, buyers, _ = _baskets(ratings, block)
        order, pairs = (
            np.argsort(buyers, kind="stable"),
            Rows.stack([found.rows(part) for part in ratings.blocks]),
        )
        return np.asarray(count_buyers(baskets.take(order), buyers[order], pairs))

    # One customer's standing order must not be published as a pair.
    is_public = cluster.total("Counting buyers", buyers_in, ratings.blocks) >= min_users
    write_arrays(scratch / "public.arrow", flags=is_public)
    starts = pointers(np.array([found.read(block, ["indptr"])["indptr"][-1] for block in ratings.blocks]))

    def write(block: int) -> None:
        stored, counts = found.read(block), orders.item_counts.astype(float)
        rows, shared = rows_of(stored), stored["supports"]
        chance = (
            counts[rows.owners() + ratings.item_bounds[block]] * counts[rows.indices] / max(orders.raters, 1)
        )
        own = rows.spread(weights(plain.rows(block)) ** (2 * _POPULARITY_POWER - 1))
        # A pair must also lie a standard error above chance.
        kept = shared - chance > np.sqrt(chance)
        kept &= read_arrays(scratch / "public.arrow")["flags"][starts[block] : starts[block + 1]]
        scored, shared = rows.with_values(rows.values * own * (1 - chance / shared)).where(kept), shared[kept]
        order = np.lexsort((scored.indices, -scored.values, scored.owners()))
        ranked = Rows(scored.indptr, scored.indices[order], scored.values[order])
        write_neighbors(ratings, block, ranked, shared[order], cut, folder)

    cluster.map("Writing what is bought together", write, ratings.blocks)
    scratch.delete()


def _baskets(ratings: Ratings, block: int) -> tuple[Rows, np.ndarray, np.ndarray]:
    """Return the distinct items, the buyer and the time of each order of a block.

    Each order of a guest has a buyer of its own.
    """
    events = Events.stack([ratings.events(block), ratings.guest_events(block)])
    events = events.where(events.orders != NO_ORDER)
    distinct, numbers = np.unique(events.orders, return_inverse=True)
    indptr, order = group(numbers, len(distinct))
    firsts = order[indptr[:-1]]
    rows = union(ratings.item_count, Rows(indptr, events.items[order], events.values[order]))
    return rows, events.rows.owners()[firsts], events.times[firsts]


def _orders_of(ratings: Ratings, now: int, block: int) -> tuple[Rows, np.ndarray]:
    """Return a row of distinct items for each order of a block. Its values are the root of its weight."""
    rows, _, times = _baskets(ratings, block)
    ages = (now - times.astype(float)) / DAY * ratings.has_time
    weights = np.maximum(np.exp2(-ages / _HALF_LIFE_DAYS), _LEAST_RECENCY) * rows.lengths**-_SIZE_POWER
    return rows.with_values(rows.spread(np.sqrt(weights))), np.empty(0, np.int64)
