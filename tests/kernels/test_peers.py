import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from longtail.kernels.peers import peer_votes
from longtail.kernels.sparse import Rows


def twofold(tables):
    rows = Rows.from_scipy(sparse.csr_array(tables[0]))
    return rows._replace(values=np.ascontiguousarray(tables[:, rows.owners(), rows.indices].T, np.float32))


@pytest.mark.parametrize("own_items", [0.05, 0.6])
@pytest.mark.parametrize("seed", range(3))
def test_peer_votes_equal_two_dense_products_without_the_user(seed, own_items):
    random = np.random.default_rng(seed)
    history = random.random((2, 8, 30)) * (random.random((8, 30)) < own_items)
    holders, votes = random.random((2, 2, 30, 400)) * (random.random((30, 400)) < 0.05)
    selves, lists = random.integers(-1, 400, 8), random.integers(-1, 30, (8, 1 + 9 * seed)).astype(np.int32)
    rows = map(twofold, (history, holders, votes, votes.swapaxes(1, 2)))
    sums, overall = peer_votes(*rows, votes.sum(axis=1, dtype=np.float32).T, selves, lists)
    expected = (history @ holders * (np.arange(400) != selves[:, None])) @ votes.swapaxes(1, 2)
    assert_allclose(sums, np.take_along_axis(expected, lists[None], 2) * (lists >= 0), rtol=1e-5)
    assert_allclose(overall, expected.sum(axis=2), rtol=1e-5)
