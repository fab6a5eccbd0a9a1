import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from longtail.kernels.cosines import SearchTable, products_within
from longtail.kernels.sparse import Rows


def table(seed):
    """Some columns are full and some are rare."""
    random = np.random.default_rng(seed)
    filled = random.random((90, 30)) < random.choice([0.02, 0.05, 1], 30)
    return (random.normal(size=filled.shape) * filled).astype(np.float32), random


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("weight", "n"), [(1, 7), (0.1, 1), (0, 7)])
def test_the_nearest_rows_are_those_of_a_plain_product(seed, weight, n):
    """The less the full columns weigh, the more searches end without them."""
    dense, random = table(seed)
    dense[:, dense.all(axis=0)] *= weight
    rows, candidates = (
        Rows.from_scipy(sparse.csr_array(dense)),
        np.flatnonzero(random.random(90) < 0.2 * seed),
    )
    items, products = SearchTable.of(rows, 30, candidates).nearest(rows, Rows.one_each(np.arange(90)), n)
    for row in range(90):
        plain = sorted(
            ((dense[row] @ dense[other], other) for other in candidates if other != row), reverse=True
        )
        best = [pair for pair in plain[:n] if pair[0] > 0]
        assert items[row].tolist() == [other for _, other in best] + [-1] * (n - len(best))
        assert_allclose(products[row, : len(best)], [product for product, _ in best], atol=1e-4)


def test_products_within_groups_are_plain_products():
    dense, random = table(0)
    groups = random.integers(-1, 90, (20, 9)).astype(np.int32)
    members = np.vstack([dense, np.zeros(30)])[groups]
    found = products_within(Rows.from_scipy(sparse.csr_array(dense)), 30, groups)
    assert_allclose(found, members @ members.transpose(0, 2, 1), atol=1e-4)
