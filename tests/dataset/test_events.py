from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from longtail.dataset.events import Events
from longtail.dataset.ratings import SEEN
from longtail.dataset.splits import HELD, Split, hold_out
from longtail.feedback import Feedback
from tests.dataset.matrices import COUNTS, HERE, build

WEIGHTS = {"view": 1, "purchase": 5, "refund": 5, "dislike": -5, "impression": 0}
COLUMNS = ["user_id", "item_id", "rating", "timestamp", "event", "order_id"]


def shop(tmp_path, rows, blocks=1, feedback=COUNTS):
    frame = pd.DataFrame(rows, columns=COLUMNS[: len(rows[0])])
    return build(tmp_path, frame, blocks, feedback, weights=WEIGHTS)


def pairs(ratings, layer=None):
    found, items = {}, ratings.items["ids"].to_pylist()
    for block in ratings.blocks:
        rows = ratings.layer(layer).rows(block) if layer else ratings.users(block).rows
        users = ratings.user_ids.read(block)["ids"].to_pylist()
        for user, item, value in zip(rows.owners(), rows.indices, rows.values, strict=True):
            found[users[user], items[item]] = value
    return found


@pytest.mark.parametrize("blocks", [1, 3])
def test_returns_cancel_purchases_and_dislikes_pull_in_nothing(tmp_path, blocks):
    rows = [
        ("a", "kept", 3, 1, "purchase"),
        ("a", "kept", -1, 2, "refund"),
        ("a", "sent back", -1, 9, "refund"),
        ("a", "sent back", 1, 1, "purchase"),
        ("a", "viewed", 1, 1, "view"),
        ("a", "viewed", -1, 2, "refund"),
        ("b", "hated", 1, 1, "purchase"),
        ("b", "hated", 1, 2, "dislike"),
        ("b", "hated", 1, 3, "view"),
        ("b", "shown", 1, 3, "impression"),
    ]
    ratings = shop(tmp_path, rows, blocks)
    assert pairs(ratings) == {("a", "kept"): 10, ("a", "viewed"): 1}
    # What was sent back, with none kept, is never offered again, even if its purchase was before the log.
    assert set(pairs(ratings, SEEN)) == {("b", "hated"), ("a", "sent back"), ("a", "viewed")}
    assert ratings.returns == 3


def test_a_code_for_no_rating_is_seen_but_not_rated(tmp_path):
    rows = [("a", "x", -1, 1), ("a", "y", np.nan, 1), ("a", "z", 4, 1), ("a", "z", -1, 2)]
    ratings = shop(tmp_path, rows, feedback=Feedback("explicit", 1, 5, unrated=(-1,)))
    assert pairs(ratings) == {("a", "z"): 4}
    assert {("a", "x"), ("a", "y")} <= set(pairs(ratings, SEEN))


@pytest.mark.parametrize("blocks", [1, 4])
def test_guests_are_no_user_but_count_for_popularity_and_keep_their_orders(tmp_path, blocks):
    rows = [("", item, 1, 1, "purchase", order) for order, item in ["1x", "1y", "2x", "3x"]]
    ratings = shop(tmp_path, [*rows, ("a", "y", 1, 1, "purchase", "4")], blocks)
    assert pairs(ratings) == {("a", "y"): 5}
    assert (ratings.user_count, ratings.guest_rows, ratings.orders) == (1, 4, 4)
    assert ratings.popularity.tolist() == [3, 2]
    sizes = [size for block in ratings.blocks for size in np.diff(ratings.guest_events(block).indptr)]
    assert sorted(sizes) == [1, 1, 2]


def test_events_are_split_before_they_are_added_up(tmp_path):
    monday, wednesday, friday = 1, 3, 5
    rows = [
        ("a", "x", 1, monday, "view"),
        ("a", "x", 1, friday, "purchase"),
        ("a", "y", 1, wednesday, "view"),
    ]
    split = Split(method="time", share=0.3)
    train = hold_out(HERE, shop(tmp_path, rows), split, 0)
    assert pairs(train) == {("a", "x"): 1, ("a", "y"): 1}
    assert pairs(train, HELD) == {("a", "x"): 5}
    assert train.users(0).events.times.tolist() == [monday, wednesday]
    for changes, hits in (({}, []), ({"repeats": True}, [0]), ({"target_events": ("purchase",)}, [0])):
        assert split.model_copy(update=changes).hits(train, 0).indices.tolist() == hits


@given(
    st.lists(st.tuples(st.integers(0, 2), st.sampled_from([1, 2, -1, -3]), st.integers(0, 3)), max_size=25)
)
def test_netting_equals_a_plain_replay(log):
    weights, log = np.array([1, 5, -2, 0], np.float32), sorted(log, key=lambda event: event[0])
    stacks, against = defaultdict(list), {}
    for item, amount, name in log:
        if weights[name] and amount < 0:
            for earlier in reversed(stacks[item]):
                if earlier[1] >= abs(weights[name]):
                    taken = min(-amount, earlier[0])
                    earlier[0], amount = earlier[0] - taken, amount + taken
        elif weights[name] < 0:
            stacks[item], against[item] = [], -weights[name] * amount
        elif weights[name]:
            stacks[item].append([amount, weights[name]])
    totals = {item: sum(amount * weight for amount, weight in stack) for item, stack in stacks.items()}

    items, amounts, names = np.array(log, int).reshape(-1, 3).T
    arrays = items.astype(np.int32), amounts.astype(np.float32), np.arange(len(log)), names.astype(np.int16)
    events, disliked = Events(np.array([0, len(log)]), *arrays, np.zeros(len(log), np.uint64)).netted(weights)
    rows = events.added_up()[0]
    expected = {item: total for item, total in totals.items() if total > against.get(item, 0)}
    assert dict(zip(rows.indices.tolist(), rows.values.tolist(), strict=True)) == expected
    assert set(disliked.indices.tolist()) == set(against)
