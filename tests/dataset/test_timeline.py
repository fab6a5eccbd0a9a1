from dataclasses import replace

import pandas as pd
import pytest

from longtail.dataset.nights import ratings_until
from longtail.dataset.timeline import newest_time
from tests.dataset.matrices import COUNTS, HERE, build


@pytest.mark.parametrize("blocks", [1, 3])
def test_the_newest_time_is_known_without_a_pass_over_the_events(tmp_path, blocks):
    rows = [("ann", "tea", 1, 10), ("bob", "tea", 1, 30), ("bob", "jam", 1, 20), ("", "jam", 1, 40)]
    whole = build(
        tmp_path, pd.DataFrame(rows, columns=["user_id", "item_id", "rating", "timestamp"]), blocks, COUNTS
    )
    for ratings, newest in ((ratings_until(HERE, whole, 25), 20), (whole, 40)):
        assert newest_time(HERE, replace(ratings, newest=None)) == newest
        ratings.stored("user").folder.delete()
        assert newest_time(HERE, ratings) == newest
