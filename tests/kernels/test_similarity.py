import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal

from longtail.kernels.ease import strongest_weights
from longtail.kernels.similarity import FORMULAS, Nearest, add_gram, offer_neighbors, prepared
from tests.kernels.dense import MEASURES, dense_of, holey, rows_of, seeds, similarities, zeroed


@pytest.mark.parametrize("measure", MEASURES)
@given(seed=seeds)
def test_nearest_rows(measure, seed):
    random = np.random.default_rng(seed)
    # Whole stars bring rows without variance, and similarities of exactly 0.
    matrix = holey(random).round(0 if seed % 2 else 2).astype(np.float32).astype(float)
    height, width = matrix.shape
    shrinkage, support, count = float(random.choice([0, 3])), int(random.integers(1, 3)), 1 + seed % 14
    allowed = random.random(height) < 0.8
    rows, nearest = prepared(rows_of(matrix), measure), Nearest.with_room(np.full(height, count), -np.inf)
    for first, stop in ((0, height // 2), (height // 2, height)):
        part = rows.between(first, stop)
        others = part.transposed(width), first, part.lengths, np.ones(stop - first), allowed[first:stop]
        formula = FORMULAS[measure], shrinkage, support, -np.inf, 1.0
        offer_neighbors(rows, 0, rows.lengths, *others, *formula, nearest)

    (expected, shared), (found, supports) = (
        similarities(matrix, measure, shrinkage, support),
        nearest.in_order(),
    )
    assert_array_equal(supports, shared[found.owners(), found.indices])
    assert_allclose(found.values, expected[found.owners(), found.indices], atol=1e-4)
    for row in range(height):
        wanted = np.sort(expected[row, allowed & (np.abs(expected[row]) > 1e-7)])[::-1][:count]
        assert_allclose(found.between(row, row + 1).values, wanted, atol=1e-4)


@pytest.mark.parametrize(("shrinkage", "above"), [(0.0, 0.0), (5.0, 0.0), (5.0, -np.inf)])
def test_nearest_among_thousands_of_rows(shrinkage, above):
    """Rows are scanned in stretches, under a floor that rises from one to the next."""
    height, width, count = 2500, 40, 7
    matrix = holey(np.random.default_rng(0), height, width, 0.3).astype(np.float32)
    rows, nearest = rows_of(matrix), Nearest.with_room(np.full(height, count), above)
    others = rows.transposed(width), 0, rows.lengths, np.ones(height), np.ones(height, bool)
    offer_neighbors(rows, 0, rows.lengths, *others, FORMULAS["product"], shrinkage, 1, above, np.inf, nearest)

    filled, found = (~np.isnan(matrix)).astype(float), nearest.in_order()[0]
    shared = filled @ filled.T * (1 - np.eye(height))
    expected = zeroed(matrix) @ zeroed(matrix).T * shared / np.maximum(shared + shrinkage, 1)
    best = -np.sort(-np.where(shared > 0, expected, -np.inf), axis=1)[:, :count]
    assert_allclose(found.values, best[best > above], rtol=1e-4)
    assert_allclose(found.values, expected[found.owners(), found.indices], rtol=1e-4)


@given(seeds)
def test_the_first_entries_of_a_long_row_stand_for_all(seed):
    matrix = holey(np.random.default_rng(seed)).astype(np.float32)
    rows, (height, width), filled = rows_of(matrix), matrix.shape, ~np.isnan(matrix)
    own_scales, other_scales = (np.maximum(rows.lengths / most, 1) for most in (3, 5))
    nearest = Nearest.with_room(np.full(height, height), -np.inf)
    others = rows.first(5).transposed(width), 0, rows.lengths, other_scales, np.ones(height, bool)
    formula = FORMULAS["product"], 0.0, 1, -np.inf, np.inf
    offer_neighbors(rows.first(3), 0, rows.lengths, *others, *formula, nearest)

    own, other = (zeroed(matrix) * (filled.cumsum(axis=1) <= most) for most in (3, 5))
    expected = own @ other.T * np.maximum.outer(own_scales, other_scales) * (1 - np.eye(height))
    assert_allclose(zeroed(dense_of(nearest.in_order()[0], height)), expected, rtol=1e-4, atol=1e-4)


@given(seeds)
def test_gram_matrix(seed):
    matrix = holey(np.random.default_rng(seed))
    rows, gram = rows_of(matrix), np.zeros((matrix.shape[1],) * 2, np.float32)
    add_gram(rows, rows.transposed(len(gram)), gram)
    assert_allclose(gram, np.tril(zeroed(matrix).T @ zeroed(matrix)), rtol=1e-5)


@pytest.mark.parametrize(("size", "count"), [(1, 5), (9, 9), (300, 1000), (300, 10)])
def test_ease_weights(size, count):
    matrix = zeroed(holey(np.random.default_rng(size), 60, size, 0.3))
    inverse = np.linalg.inv(matrix.T @ matrix + 50 * np.eye(size))
    expected = np.eye(size) - inverse / inverse.diagonal()
    found = dense_of(strongest_weights(np.tril(matrix.T @ matrix).astype(np.float32), 50.0, count), size)
    kept = ~np.isnan(found)
    assert_allclose(found[kept], expected[kept], atol=1e-5)
    assert not kept.diagonal().any() and kept.sum(axis=1).max() <= count
    # The weight at the cut may go with those that equal it.
    cut = np.sort(np.abs(expected), axis=1)[:, -min(count, size), None]
    assert kept[np.abs(expected) > 1.001 * cut + 1e-6].all()
