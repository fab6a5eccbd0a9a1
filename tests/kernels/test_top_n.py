import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal

from longtail.kernels import top_n
from longtail.kernels.listed import link_terms, link_terms_backwards, listed_dots
from longtail.kernels.picking import largest_terms, last_few, pick_lists
from longtail.kernels.sorting import places_from_end
from longtail.kernels.sparse import Rows
from tests.kernels.dense import best, holey, rows_of, seeds, zeroed


@pytest.mark.parametrize(("height", "width", "n"), [(1, 1, 3), (5, 16, 40), (7, 33, 1), (260, 530, 10)])
def test_top_products_break_ties_by_item(height, width, n):
    random = np.random.default_rng(width)
    users, table = (random.integers(-2, 3, (rows, 16)).astype(np.float32) for rows in (height, width))
    offsets, banned = random.integers(-2, 3, width).astype(float), holey(random, height, width, 0.3)
    offsets[1:4] = [np.nan, np.inf, -np.inf][: width - 1]
    order = random.permutation(width)
    columns, padded = top_n.pad_columns(order, offsets[order])
    items, scores = top_n.top_products(users, table[columns], columns, padded, rows_of(banned), n)
    expected = np.where(banned > 0, np.nan, users @ table.T + offsets)
    assert_array_equal(items, best(expected, n))
    assert_array_equal(scores, np.where(items >= 0, np.take_along_axis(expected, items, 1), -np.inf))


@given(seeds)
def test_sparse_products(seed):
    random = np.random.default_rng(seed)
    history = holey(random).round()
    weights = holey(random, history.shape[1]).round() - 3
    height, width = len(history), weights.shape[1]
    banned, allowed = holey(random, height, width, 0.3), random.random(width) < 0.8
    sums = zeroed(history) @ zeroed(weights)
    items, scores = top_n.top_sums(rows_of(history), rows_of(weights), allowed, rows_of(banned), 5)
    assert_array_equal(items, best(np.where((sums != 0) & allowed & np.isnan(banned), sums, np.nan), 5))
    listed = np.take_along_axis(sums, items, 1) * (items >= 0)
    assert_array_equal(scores[items >= 0], listed[items >= 0])

    totals, strongest = link_terms(rows_of(history), rows_of(weights), width, items, False)
    assert_allclose(totals, listed)
    largest = (zeroed(history)[:, :, None] * zeroed(weights)).max(axis=1, initial=0)
    assert_allclose(strongest, np.take_along_axis(largest, items, 1) * (items >= 0))
    terms = [
        history[user, source] * zeroed(weights)[source, items[user]] * (items[user] >= 0)
        for user, source in np.argwhere(history > 0)
    ]
    by_entry = link_terms(rows_of(history), rows_of(weights), width, items, True)[0]
    assert_allclose(by_entry, np.reshape(terms, (-1, 5)))
    backwards = rows_of(history), rows_of(weights.T), len(weights), items
    assert_array_equal(link_terms_backwards(*backwards, False), (totals, strongest))
    assert_array_equal(link_terms_backwards(*backwards, True)[0], by_entry)


@pytest.mark.parametrize(("links", "share_allowed"), [(0.002, 1), (0.3, 0.9), (0.3, 0.1)])
def test_top_sums_over_a_wide_catalogue(links, share_allowed):
    random = np.random.default_rng(0)
    history = np.where(random.random((40, 9)) < 0.5, 1.0, np.nan)
    weights = np.where(random.random((9, 1001)) < links, random.integers(-9, 9, (9, 1001)), np.nan)
    allowed, sums = random.random(1001) < share_allowed, zeroed(history) @ zeroed(weights)
    items = top_n.top_sums(rows_of(history), rows_of(weights), allowed, Rows.empty(40), 60)[0]
    assert_array_equal(items, best(np.where((sums != 0) & allowed, sums, np.nan), 60))


def test_top_products_skip_only_rows_that_are_too_short_to_matter():
    random = np.random.default_rng(0)
    users = random.integers(-3, 4, (300, 16)).astype(np.float32)
    table = (random.integers(-3, 4, (2000, 16)) * 0.5 ** random.integers(0, 7, (2000, 1))).astype(np.float32)
    for offsets in (np.zeros(2000), 40.0 * (random.random(2000) < 0.002)):
        items = top_n.top_products(
            users, table, *top_n.pad_columns(np.arange(2000), offsets), Rows.empty(300), 5
        )
        assert_array_equal(items[0], best(users @ table.T + offsets, 5))


def test_listed_dots():
    random = np.random.default_rng(0)
    tastes, table = random.random((3, 4, 32), np.float32), random.random((9, 32), np.float32)
    lists = random.integers(-1, 9, (4, 6), np.int32)
    expected = np.einsum("tuw,upw->tup", tastes, table[lists]) * (lists >= 0)
    assert_allclose(listed_dots(tastes, table, lists, (0, 0)), expected, rtol=1e-5)


@given(seeds)
def test_the_last_few_are_those_of_a_full_sort(seed):
    random = np.random.default_rng(seed)
    indptr, count = rows_of(holey(random)).indptr, int(random.integers(1, 6))
    times, ties = random.integers(0, 4, indptr[-1]), random.random(indptr[-1])
    assert_array_equal(
        last_few(indptr, times, ties, count), places_from_end(indptr, times, ties).clip(max=count)
    )


@given(seeds)
def test_first_unbanned(seed):
    random = np.random.default_rng(seed)
    banned = holey(random)
    order = random.permutation(banned.shape[1]).astype(np.int32)
    expected = best(np.where(banned > 0, np.nan, -np.argsort(order)), 4)
    assert_array_equal(top_n.first_unbanned(order, rows_of(banned), 4), expected)


@given(seeds)
def test_picking_under_a_cap(seed):
    random = np.random.default_rng(seed)
    banned, categories = holey(random, 6, 12, 0.3), holey(random, 12, 3, 0.4)
    candidates, fallback = random.integers(-1, 12, (6, 5), np.int32), random.permutation(12).astype(np.int32)
    limits, held = random.integers(1, 4, 3, np.int32), holey(random, 6, 3, 0.3)
    places = pick_lists(candidates, fallback, rows_of(banned), rows_of(categories), limits, rows_of(held), 6)
    for user in range(6):
        taken = {}
        for place, item in enumerate([*candidates[user], *fallback]):
            is_open = item >= 0 and item not in taken and not (place >= 5 and banned[user, item] > 0)
            if is_open and ((categories[[*taken, item]] > 0).sum(axis=0) + (held[user] > 0) <= limits).all():
                taken[item] = place
        assert places[user].tolist() == [*taken.values(), *[-1] * 6][:6]


@given(seeds)
def test_largest_terms(seed):
    random = np.random.default_rng(seed)
    liked = holey(random)
    terms = random.normal(size=(*liked.shape, 4)).astype(np.float32)
    found = largest_terms(rows_of(liked), terms[liked > 0], 3)
    for column in range(4):
        positive = (liked > 0) & (terms[:, :, column] > 0)
        assert_array_equal(found[:, column], best(np.where(positive, terms[:, :, column], np.nan), 3))
