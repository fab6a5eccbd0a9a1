import numpy as np
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal

from longtail.kernels.sparse import Rows, group, row_dots
from tests.kernels.dense import dense_of, holey, rows_of, seeds, zeroed


@given(seeds)
def test_rearranging_rows(seed):
    random = np.random.default_rng(seed)
    matrix = holey(random)
    rows, (height, width) = rows_of(matrix), matrix.shape
    assert_array_equal(dense_of(rows.transposed(width), height), matrix.T)
    chosen = random.integers(-1, height, 9)
    assert_array_equal(dense_of(rows.take(chosen), width), np.vstack([matrix, [np.nan] * width])[chosen])
    assert_array_equal(dense_of(rows.where(rows.values > 3), width), np.where(matrix > 3, matrix, np.nan))
    assert_array_equal(dense_of(rows.between(height // 2, height), width), matrix[height // 2 :])
    assert_array_equal(dense_of(Rows.stack([rows, rows]), width), np.vstack([matrix, matrix]))
    joined = Rows.beside([rows, rows], np.array([0, width]))
    assert_array_equal(dense_of(joined, 2 * width), np.hstack([matrix, matrix]))
    early = (~np.isnan(matrix)).cumsum(axis=1) <= 2
    assert_array_equal(dense_of(rows.first(2), width), np.where(early, matrix, np.nan))


@given(seeds)
def test_row_arithmetic(seed):
    random = np.random.default_rng(seed)
    matrix = holey(random)
    rows, (height, width) = rows_of(matrix), matrix.shape
    means = np.nansum(matrix, axis=1) / np.maximum((matrix > 0).sum(axis=1), 1)
    assert_allclose(dense_of(rows.centered(), width), matrix - means[:, None], atol=1e-6)
    norms = np.linalg.norm(zeroed(matrix), axis=1, keepdims=True)
    assert_allclose(dense_of(rows.normalized(), width), matrix / norms, atol=1e-6)
    lists = random.integers(-1, width, (height, 4))
    assert_array_equal(rows.holds(lists, width), (np.take_along_axis(matrix, lists, 1) > 0) & (lists >= 0))
    left, right = random.integers(0, height, 20, np.int32), random.integers(-1, height, 20, np.int32)
    products = (zeroed(matrix) @ zeroed(matrix).T)[left, right] * (right >= 0)
    assert_allclose(row_dots(rows, rows, width, left, right), products, rtol=1e-5)


@given(seeds)
def test_grouping_is_a_stable_sort(seed):
    labels = np.random.default_rng(seed).integers(0, 6, seed % 30)
    indptr, order = group(labels, 7)
    assert_array_equal(order, np.argsort(labels, kind="stable"))
    assert_array_equal(indptr, np.searchsorted(np.sort(labels), np.arange(8)))
