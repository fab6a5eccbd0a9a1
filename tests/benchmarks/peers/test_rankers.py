import numpy as np
import pytest
from scipy import sparse

pytest.importorskip("implicit")

from benchmarks.peers.rankers import ease_scores


def test_ease_by_users_equals_the_closed_form_by_items():
    weights = sparse.random(30, 50, density=0.2, format="csr", dtype=np.float32, random_state=0)
    dense = weights.toarray().astype(np.float64)
    inverse = np.linalg.inv(dense.T @ dense + 3 * np.eye(50))
    expected = dense @ (np.eye(50) - inverse / np.diag(inverse))
    np.testing.assert_allclose(ease_scores(weights, 3), expected, atol=1e-5)
