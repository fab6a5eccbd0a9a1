import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from longtail.kernels.baskets import count_buyers
from tests.kernels.dense import holey, rows_of


@given(st.integers(0, 1000))
def test_a_buyer_counts_once_for_a_pair_that_shares_one_of_their_orders(seed):
    random = np.random.default_rng(seed)
    orders, pairs = holey(random, 15, 6, 0.5), holey(random, 6, 6, 0.6)
    buyers = np.sort(random.integers(0, 5, 15, np.int32))
    expected = [len(set(buyers[(orders[:, i] > 0) & (orders[:, j] > 0)])) for i, j in np.argwhere(pairs > 0)]
    assert count_buyers(rows_of(orders), buyers, rows_of(pairs)).tolist() == expected
