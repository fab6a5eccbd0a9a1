import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

from longtail.dataset.build_blocks import Catalog, EngineSettings, build_ratings
from longtail.dataset.erasure import erase_from_ratings
from longtail.dataset.item_features import ItemFeatures
from longtail.dataset.sales import purchase_names, revenue_of, sales_of
from longtail.dataset.scatter import RowSource
from longtail.kernels.hashing import hash_ids
from longtail.lake.location import Location
from tests.dataset.matrices import COUNTS, HERE, source_of

WEIGHTS = {"": 1, "view": 1, "purchase": 5, "refund": 5}
ROWS = [
    ("a", "cup", 1, 1, "view", 4.0),
    ("a", "cup", 3, 2, "purchase", 4.0),
    ("a", "cup", -1, 3, "refund", None),
    ("a", "cup", 1, 4, "purchase", 2.5),
    ("b", "cup", 2, 1, "purchase", None),
    ("b", "pot", 1, 1, "purchase", None),
    ("c", "pot", 1, 1, "purchase", 30.0),
    ("c", "pot", -1, 2, "refund", 25.0),
]


def priced_shop(tmp_path, blocks):
    frame = pd.DataFrame(ROWS, columns=["user_id", "item_id", "rating", "timestamp", "event", "price"])
    table = source_of(frame).read().append_column("price", pa.array(frame.price, pa.float32()))
    items = pa.table({"item_id": ["cup"], "title": ["Cup"]})
    catalog = Catalog(items, ItemFeatures(sparse.csr_matrix((1, 0), dtype=np.float32), []), np.array([5.0]))
    sources, place = [RowSource(lambda: table, len(table))], Location.parse(tmp_path)
    engine = EngineSettings(blocks=blocks)
    return build_ratings(HERE, sources, catalog, COUNTS, True, engine, place / "a", place / "b", WEIGHTS.get)


def revenues(ratings):
    found = {}
    for block in ratings.blocks:
        events, users = ratings.events(block), ratings.user_ids.read(block)["ids"].to_pylist()
        revenue = revenue_of(ratings, block, events)
        assert revenue.sum() == sales_of(ratings, block).values.sum()
        rows = zip(events.rows.owners(), events.times, revenue, strict=True)
        found |= {(users[user], time): amount for user, time, amount in rows if amount}
    return found


@pytest.mark.parametrize("blocks", [1, 3])
def test_a_purchase_earns_its_own_price_or_its_items_for_the_units_that_were_kept(tmp_path, blocks):
    ratings = priced_shop(tmp_path, blocks)
    assert revenues(ratings) == {("a", 2): 8, ("a", 4): 2.5, ("b", 1): 10}
    erase_from_ratings(HERE, ratings, hash_ids(pa.array(["a"])), [])
    assert revenues(ratings) == {("b", 1): 10}


@pytest.mark.parametrize(
    ("weights", "purchases"),
    [
        ({}, ()),
        ({"view": 1, "addtocart": 3}, ()),
        ({"view": 9, "purchase": 5, "refund": 5}, ("purchase",)),
        ({"looked": 1, "paid": 4, "refund": 4}, ("paid",)),
    ],
)
def test_which_events_are_purchases(weights, purchases):
    assert purchase_names(("", *weights), np.array([1, *weights.values()])) == ("", *purchases)
