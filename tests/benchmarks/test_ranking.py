import numpy as np
import pandas as pd

from benchmarks.ranking import Interactions


def test_lists_skip_seen_items_and_give_strangers_the_popular_ones():
    ratings = pd.DataFrame({"user": [1] * 12 + [2], "item": [*range(100, 112), 111], "rating": 1})
    interactions = Interactions(ratings, audience=pd.Series([2, 3]))
    scores = np.outer([1, 1, 0], np.arange(12.0))
    lists = interactions.lists(scores.__getitem__).groupby("user")["item"].apply(list)
    assert lists[2] == list(range(110, 100, -1))
    assert lists[3][0] == 111
