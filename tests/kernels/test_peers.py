import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from longtail.kernels.peers import peer_votes
from longtail.kernels.sparse import Rows


@pytest.mark.parametrize("seed", range(5))
def test_peer_votes_equal_two_dense_products_without_the_user(seed):
    random = np.random.default_rng(seed)
    history, holders = (random.random(shape) * (random.random(shape) < 0.3) for shape in ((8, 12), (12, 9)))
    votes, selves = random.random(holders.shape) * (holders > 0), random.integers(-1, 9, 8)
    lists = random.integers(-1, 12, (8, 5)).astype(np.int32)
    rows = [Rows.from_scipy(sparse.csr_array(matrix)) for matrix in (history, holders, votes)]
    sums, overall = peer_votes(*rows[:2], rows[2].values, votes.sum(axis=0, dtype=np.float32), selves, lists)
    expected = (history @ holders * (np.arange(9) != selves[:, None])) @ votes.T
    assert_allclose(sums, np.take_along_axis(expected, lists, 1) * (lists >= 0), atol=1e-5)
    assert_allclose(overall, expected.sum(axis=1), atol=1e-5)
