"""Hashes, and what orders and merges the entries of a row."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from longtail.kernels.hashing import hash_ids, normal_rows, pair_uniforms, uniforms
from longtail.kernels.merge import merge_repeats
from longtail.kernels.sorting import places_from_end
from longtail.kernels.sparse import pointers
from longtail.times import NO_TIME
from tests.kernels.dense import seeds


def plain_hash(text):
    state = 0xCBF29CE484222325
    for byte in text.encode():
        state = (state ^ byte) * 0x100000001B3 % 2**64
    state = (state + 0x9E3779B97F4A7C15) % 2**64
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    state = (state ^ state >> 27) * 0x94D049BB133111EB % 2**64
    return state ^ state >> 31


@given(st.lists(st.text(max_size=8), max_size=6))
def test_id_hashes_are_those_of_the_lake_format(ids):
    assert hash_ids(pa.array(["skipped", *ids])[1:]).tolist() == list(map(plain_hash, ids))


def test_draws_have_their_distributions_and_seeds_are_independent():
    keys = hash_ids(pa.array(map(str, range(4000))))
    indptr, columns = np.arange(0, 4001, 50), np.tile(np.arange(50, dtype=np.int32), 80)
    draws = [uniforms(keys, seed) for seed in (0, 1)]
    draws += [pair_uniforms(indptr, columns, keys[:80], keys, seed) for seed in (0, 1)]
    draws += [*stats.norm.cdf(normal_rows(keys, 2, 0).T), *stats.norm.cdf(normal_rows(keys, 2, 1).T)]
    assert all(stats.kstest(some, "uniform").pvalue > 0.001 for some in draws)
    assert np.abs(np.corrcoef(draws) - np.eye(len(draws))).max() < 0.06


@given(seeds)
def test_places_from_end(seed):
    random = np.random.default_rng(seed)
    indptr = pointers(random.integers(0, [20, 20, 600, 200, 20]))
    times, ties = random.integers(0, 6, indptr[-1]), random.random(indptr[-1])
    moments = list(zip(times, ties, strict=True))
    rows = [moments[indptr[row] : indptr[row + 1]] for row in range(5)]
    expected = [sum(other > moment for other in row) for row in rows for moment in row]
    assert places_from_end(indptr, times, ties).tolist() == expected


@pytest.mark.parametrize("kind", ["timed", "untimed"])
@given(seed=seeds)
def test_merging_repeats(kind, seed):
    random = np.random.default_rng(seed)
    users, items = random.integers(0, 4, (2, 40), np.int32)
    values, files = random.integers(1, 6, 40).astype(np.float32), np.sort(random.integers(0, 2, 40, np.int32))
    times = np.full(40, NO_TIME) if kind == "untimed" else random.integers(0, 3, 40)
    expected = []
    for pair in sorted(set(zip(users, items, strict=True))):
        rows = np.flatnonzero((users == pair[0]) & (items == pair[1]))
        latest = max(rows, key=lambda row: (times[row], files[row], values[row]))
        value = values[latest if kind == "timed" else rows[-1]]
        expected.append((*pair, value, times[latest]))
    indptr, order = pointers(np.bincount(users, minlength=4)), np.lexsort((items, users))
    indptr, *columns = merge_repeats(indptr, order, items, values, times, files)
    assert list(zip(np.repeat(np.arange(4), np.diff(indptr)), *columns, strict=True)) == expected
