import numpy as np
from hypothesis import given
from numpy.testing import assert_allclose

from longtail.kernels.voting import shared_votes, vote
from tests.kernels.dense import holey, rows_of, seeds, zeroed


@given(seeds)
def test_the_nearest_with_a_value_vote(seed):
    random = np.random.default_rng(seed)
    near, known = holey(random, 7, 9) - 2, holey(random, 5, 9)
    targets, partners = random.integers(0, 7, 30, np.int32), random.integers(0, 5, 30, np.int32)
    k, weighted, expected = 1 + seed % 4, seed % 3 > 0, []
    for weights, values in zip(near[targets], known[partners], strict=True):
        voters = sorted(np.flatnonzero((weights > 0) & (values > 0)), key=lambda j: -weights[j])[:k]
        expected.append(
            np.average(values[voters], weights=weights[voters] if weighted else None) if voters else np.nan
        )
    assert_allclose(vote(rows_of(near), 9, rows_of(known), targets, partners, k, weighted), expected, 1e-5)


@given(seeds)
def test_shared_votes(seed):
    random = np.random.default_rng(seed)
    liked, near, likes = holey(random, 4, 8), holey(random, 4, 5), holey(random, 5, 8)
    lists = random.integers(-1, 8, (4, 3), np.int32)
    votes = np.einsum("ui,uv,vi,vj->uij", *map(zeroed, (liked, near, likes, likes)))
    expected = np.take_along_axis(votes, lists[:, None], 2) * (lists[:, None] >= 0)
    found = shared_votes(rows_of(liked), rows_of(near), rows_of(likes), 8, lists)
    assert_allclose(found, expected[liked > 0], rtol=1e-5)
