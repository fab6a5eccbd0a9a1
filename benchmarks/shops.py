"""Seeded event logs of a business that moves: items come and go, some have a rush, and customers buy again.

An item's appeal follows a power law, fades from its launch, and is raised for a week now and then. A user
comes on random days, and takes either something that they had before or an item on offer in that week, mostly
from three favourite aisles.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

AISLES = 100
DAY = 86_400
FIRST_TIMESTAMP = 1_640_995_200
CHUNK = 500_000
_LASTING_SHARE, _RUSH_SHARE, _RUSH, _LOYALTY = 0.3, 0.01, 10, 0.6


@dataclass(frozen=True)
class Shop:
    users: int
    items: int
    ratings: int
    """About this many events are drawn. An item that comes up twice in one visit counts once."""
    days: int
    basket: float
    """A visit has this many events on average. With more than one, visits are orders with ids."""
    repeats: float
    """This share of the events are on an item that the user had before."""
    item_days: int
    """An item's appeal halves in about this many days, unless it is one of those that last."""


class Shelves:
    """The items on offer in each week, in the order of their aisles."""

    def __init__(self, shop: Shop, rng: np.random.Generator) -> None:
        self.ids = rng.permutation(shop.items) + 1
        self.aisles = np.arange(shop.items) * AISLES // shop.items
        lasts = rng.random(shop.items) < _LASTING_SHARE
        launches = np.where(lasts, 0, rng.integers(-shop.item_days, shop.days, shop.items))
        ages = np.arange(0, shop.days, 7)[:, None] + 6 - launches
        appeal = (rng.permutation(shop.items) + np.sqrt(shop.items) / 4) ** -1.1
        half_lives = np.where(lasts, np.inf, rng.lognormal(np.log(shop.item_days), 0.5, shop.items))
        weekly = appeal * np.where(lasts, 1, 3) * (ages >= 0) * 0.5 ** (np.maximum(ages, 0) / half_lives)
        weekly *= np.where(rng.random(weekly.shape) < _RUSH_SHARE, _RUSH, 1)
        self._running = np.append(0, np.cumsum(weekly))

    def draw(self, days: np.ndarray, aisles: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return an item for each day, from its aisle, or from any where that is -1."""
        size, starts = len(self.ids), np.searchsorted(self.aisles, np.arange(AISLES + 1))
        first = days // 7 * size + np.where(aisles < 0, 0, starts[aisles])
        stop = days // 7 * size + np.where(aisles < 0, size, starts[aisles + 1])
        points = rng.uniform(self._running[first], self._running[stop])
        return (np.minimum(np.searchsorted(self._running, points, side="right"), stop) - 1) % size

    def items_file(self) -> pa.Table:
        brands = self.aisles * 20 + self.ids % 20
        return pa.table(
            {
                "item_id": self.ids,
                "title": [f"Item {number}" for number in self.ids],
                "aisle": [f"aisle{number}" for number in self.aisles],
                "brand": [f"brand{number}" for number in brands],
            }
        )


def _events(shop: Shop, shelves: Shelves, first: int, counts: np.ndarray, seed: int) -> pa.Table:
    rng = np.random.default_rng([seed, 1, first])
    users, visits = np.repeat(np.arange(len(counts)), counts), np.ceil(counts / shop.basket).astype(int)
    # Rare visitors come within some weeks, and regulars all along.
    spans = np.repeat(np.minimum(visits * 14, shop.days), visits) * DAY
    joined = np.repeat(rng.random(len(counts)), visits) * (shop.days * DAY - spans)
    visit_times = (joined + rng.random(len(spans)) * spans).astype(np.int64)
    orders = (np.cumsum(visits) - visits)[users] + rng.integers(visits[users])
    orders = orders[np.lexsort((visit_times[orders], users))]
    times = visit_times[orders]
    favourites = rng.integers(AISLES, size=(len(counts), 3))[users, rng.integers(3, size=len(users))]
    items = shelves.draw(times // DAY, np.where(rng.random(len(users)) < _LOYALTY, favourites, -1), rng)
    # A repeat copies any earlier event, so what was bought often is bought again more often.
    own, starts = np.arange(len(users)), (np.cumsum(counts) - counts)[users]
    earlier = starts + (rng.random(len(users)) * (own - starts)).astype(np.int64)
    copied = np.where(rng.random(len(users)) < shop.repeats, earlier, own)
    while (copied != copied[copied]).any():
        copied = copied[copied]
    items = shelves.ids[items[copied]]
    kept = np.sort(np.unique(orders * (shop.items + 1) + items, return_index=True)[1])
    table = pa.table({"user": first + users + 1, "item": items, "timestamp": FIRST_TIMESTAMP + times})
    if shop.basket > 1:
        table = table.append_column("order_id", pa.array((first + 1 << 24) + orders))
        table = table.append_column("quantity", pa.array(rng.geometric(0.8, len(users))))
    return table.take(kept)


def shelves_of(shop: Shop, seed: int = 0) -> Shelves:
    return Shelves(shop, np.random.default_rng([seed, 0]))


def chunks(shop: Shop, seed: int = 0) -> Iterator[pa.Table]:
    shelves, rng = shelves_of(shop, seed), np.random.default_rng([seed, 2])
    appetite = rng.lognormal(0, 0.9, shop.users)
    counts = 1 + rng.multinomial(shop.ratings - shop.users, appetite / appetite.sum())
    step = max(1, CHUNK * shop.users // shop.ratings)
    for first in range(0, shop.users, step):
        yield _events(shop, shelves, first, counts[first : first + step], seed)
