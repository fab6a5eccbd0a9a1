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
from longtail.kernels.sparse import Rows, group, union
from longtail.lake.location import Location
from longtail.outputs.kinds.base import ListKind
from longtail.outputs.kinds.context import ListContext
from longtail.outputs.output import SIMILAR_ITEMS, Output
from longtail.outputs.rules import Rules
from longtail.outputs.scope import Cells
from longtail.outputs.settings import ListSettings
from longtail.outputs.similar_items import write_neighbors
from longtail.times import DAY

_POPULARITY_POWER = 0.2
# An order weighs less the more items it has, as it then says less about each pair, and the older it is.
_SIZE_POWER, _HALF_LIFE_DAYS, _LEAST_RECENCY = 0.5, 90, 0.01
_FEWEST_ORDERS = 2
_SPARE_CANDIDATES = 100


class BoughtTogetherSettings(ListSettings):
    """The items that share each item's orders. An item with too little evidence gets none."""

    kind: Literal["bought_together"] = "bought_together"


class BoughtTogether(ListKind):
    settings: BoughtTogetherSettings

    @property
    def output(self) -> Output:
        return self.table_like(SIMILAR_ITEMS)

    def prepare(self, ratings: Ratings, cells: Cells) -> None:
        if not ratings.orders:
            raise self.refusal("", "bought_together needs order ids in the events; set input.order_column")
        super().prepare(ratings, cells)

    def write(self, context: ListContext) -> None:
        ratings, rules, folder = (
            context.ratings,
            self.rules_for_anyone(context),
            self.output.folder(context.run),
        )
        job = partial(_store, ratings, rules, self.settings.n, context.now, folder)
        context.cluster.each("Reading orders", [job], ratings.small)


def _store(ratings: Ratings, rules: Rules, n: int, now: int, folder: Location, cluster: Cluster) -> None:
    scratch = ratings.scratch.as_scratch() / "orders"
    draft = replace(ratings, folder=scratch, scratch=scratch, feedback=Feedback("explicit", 0, 1))
    orders = store_ratings(cluster, draft, partial(_orders_of, ratings, now))
    plain = Matrix.of_ratings(orders, "item")

    def weights(rows: Rows) -> np.ndarray:
        return np.maximum(rows.sums(np.square(rows.values)), 1e-12)

    def discounted(block: int) -> Rows:
        rows = plain.rows(block)
        return rows.with_values(rows.values * rows.spread(weights(rows) ** -_POPULARITY_POWER))

    search = Search("product", 3 * n + _SPARE_CANDIDATES, min_support=_FEWEST_ORDERS)
    found = find_neighbors(
        cluster, replace(plain, rows=discounted), search, scratch / "pairs", lambda: rules.allowed
    )

    def write(block: int) -> None:
        stored, counts = found.read(block), orders.item_counts.astype(float)
        rows, shared = rows_of(stored), stored["supports"]
        chance = (
            counts[rows.owners() + ratings.item_bounds[block]] * counts[rows.indices] / max(orders.raters, 1)
        )
        own = rows.spread(weights(plain.rows(block)) ** (2 * _POPULARITY_POWER - 1))
        # A pair must also lie a standard error above chance.
        kept = shared - chance > np.sqrt(chance)
        scored, shared = rows.with_values(rows.values * own * (1 - chance / shared)).where(kept), shared[kept]
        order = np.lexsort((scored.indices, -scored.values, scored.owners()))
        ranked = Rows(scored.indptr, scored.indices[order], scored.values[order])
        write_neighbors(ratings, block, ranked, shared[order], rules, n, folder)

    cluster.map("Writing what is bought together", write, ratings.blocks)
    scratch.delete()


def _orders_of(ratings: Ratings, now: int, block: int) -> tuple[Rows, np.ndarray]:
    """Return a row of distinct items for each order of a block. Its values are the root of its weight."""
    events = Events.stack([ratings.events(block), ratings.guest_events(block)])
    events = events.where(events.orders != NO_ORDER)
    distinct, numbers = np.unique(events.orders, return_inverse=True)
    indptr, order = group(numbers, len(distinct))
    rows = union(ratings.item_count, Rows(indptr, events.items[order], events.values[order]))
    ages = (now - events.times[order[indptr[:-1]]].astype(float)) / DAY * ratings.has_time
    weights = np.maximum(np.exp2(-ages / _HALF_LIFE_DAYS), _LEAST_RECENCY) * rows.lengths**-_SIZE_POWER
    return rows.with_values(rows.spread(np.sqrt(weights))), np.empty(0, np.int64)
