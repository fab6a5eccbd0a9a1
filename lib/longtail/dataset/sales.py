"""Money: what each purchase brought in, after returns.

sales/B.arrow   sparse rows with times: an entry for each purchase of a block's users, with its revenue
"""

import numpy as np

from longtail.dataset.events import Events
from longtail.dataset.ratings import Ratings
from longtail.dataset.shards import rows_of
from longtail.history.keys import combined
from longtail.kernels.sparse import Rows
from longtail.readers.infer.values import DEFAULT_EVENTS, RETURNS

SALES = "sales"


def purchase_names(names: tuple[str, ...], weights: np.ndarray) -> tuple[str, ...]:
    """Return which of the events' names stand for a purchase. The first name is "", for none.

    Beside the usual names, one of the user's own counts if no event weighs more. So does the lack of a name.
    """

    def is_purchase(name: str, weight: float) -> bool:
        if name in DEFAULT_EVENTS:
            return DEFAULT_EVENTS[name] == DEFAULT_EVENTS["purchase"]
        return not name or (name not in RETURNS and 0 < weight == weights[1:].max())

    return tuple(name for name, weight in zip(names, weights, strict=True) if is_purchase(name, weight))


def store_sales(draft: Ratings, block: int, events: Events, prices: np.ndarray) -> None:
    """Store the revenue of raw events, which are sorted by item. One without a price has its item's."""
    if "prices" in draft.items:
        prices = np.where(np.isnan(prices), draft.items["prices"][events.items], prices)
    # A return takes back units at the price that was paid, so the prices ride along in place of the orders.
    events = events._replace(orders=np.nan_to_num(prices).astype(np.float64).view(np.uint64))
    moves_goods = np.isin(draft.event_names, [*draft.purchase_names, *RETURNS])
    kept = events.netted(moves_goods.astype(np.float32))[0]
    revenue = (kept.values * kept.orders.view(np.float64)).astype(np.float32)
    sales = kept._replace(values=revenue).where(revenue > 0)
    draft.layer(SALES).write(block, **sales.rows._asdict(), times=sales.times)


def sales_of(ratings: Ratings, block: int) -> Events:
    """Return the purchases of a block's users, with their revenue as their value."""
    if not (ratings.has_prices and ratings.is_whole):
        nothing = Rows.empty(ratings.user_bounds[block + 1] - ratings.user_bounds[block])
        return Events.one_per_pair(nothing, np.empty(0, np.int64))
    arrays = ratings.layer(SALES).read(block)
    return Events.one_per_pair(rows_of(arrays), arrays["times"])


def revenue_of(ratings: Ratings, block: int, events: Events) -> np.ndarray:
    """Return the revenue of each of some events. Of those with one user, item and time, the first has all."""
    sales, revenue = sales_of(ratings, block), np.zeros(len(events.items))
    sales = sales.where(sales.times >= events.times.min(initial=np.iinfo(np.int64).max))
    moments, firsts = np.unique(_moments(events), return_index=True)
    sold = _moments(sales)
    is_found = np.isin(sold, moments)
    np.add.at(revenue, firsts[np.searchsorted(moments, sold[is_found])], sales.values[is_found])
    return revenue


def _moments(events: Events) -> np.ndarray:
    return combined(*(part.astype(np.uint64) for part in (events.rows.owners(), events.items, events.times)))
