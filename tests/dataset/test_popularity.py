import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from longtail.dataset.popularity import Votes
from longtail.times import DAY
from tests.dataset.matrices import COUNTS, HERE, build


def counts(folder, rows, blocks):
    frame = pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp"]).assign(rating=1.0)
    ratings = build(folder, frame.assign(timestamp=(18_000 + frame.timestamp) * DAY), blocks, COUNTS)

    def tally(block):
        votes = Votes.of(ratings, block)
        return votes.tally(np.ones(len(votes.items)))

    return dict(
        zip(ratings.items["ids"].to_pylist(), HERE.total("", tally, ratings.blocks).counts(), strict=True)
    )


@pytest.mark.parametrize("blocks", [1, 3])
def test_new_accounts_count_where_returning_users_agree(tmp_path, blocks):
    rows = [(f"u{user}", f"old{day}", day) for user in range(100) for day in range(30)]
    rows += [(f"u{user}", "launch", 30) for user in range(100)]
    rows += [(f"new{user}", "launch", 30) for user in range(40)]
    # Coming back to the same item proves nothing.
    rows += [(f"bot{user}", "pushed", day) for user in range(300) for day in (28, 30)]
    found = counts(tmp_path, rows, blocks)
    assert found["launch"] == 140 and found["old5"] == 100 and 0 < found["pushed"] < 1


def test_where_nobody_has_come_back_every_vote_counts(tmp_path):
    assert counts(tmp_path, [(f"u{user}", f"i{user % 2}", 0) for user in range(7)], 2) == {"i0": 4, "i1": 3}


@pytest.mark.parametrize("item_count", [5, 2_000_000])
def test_groups_are_counted_apart_or_combined(item_count):
    items, groups = np.array([0, 0, 1, 1, 2]), np.array([0, 2, 2, 2, -1])
    votes = Votes(item_count, items, items, items, items, np.ones(5, bool))
    tally = votes.tally(np.arange(1.0, 6), groups, 3)
    assert_allclose(tally.counts(2)[:3], [2, 7, 0])
    assert_allclose(tally.combined(np.array([10, 1, 0.5]))[:3], [11, 3.5, 0])
