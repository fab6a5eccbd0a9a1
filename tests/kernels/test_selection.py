import numpy as np
from hypothesis import given
from numba import njit
from numpy.testing import assert_array_equal

from longtail.kernels.selection import bring_forward, pack_in_order
from longtail.kernels.sparse import pointers
from tests.kernels.dense import seeds


def distinct_keys(random, size):
    keys = np.unique(random.integers(-(2**62), 2**62, size))
    return [keys, keys[::-1].copy(), random.permutation(keys)][random.integers(3)]


@njit
def brought_forward(keys, notes, size, count):
    bring_forward(keys, notes, size, count)


@given(seeds)
def test_the_largest_keys_come_first_and_the_least_of_them_last(seed):
    random = np.random.default_rng(seed)
    given_keys = distinct_keys(random, random.integers(1, 300))
    keys, notes, count = given_keys.copy(), np.arange(len(given_keys)), random.integers(len(given_keys)) + 1
    brought_forward(keys, notes, len(keys), count)
    assert_array_equal(np.sort(keys[:count]), np.sort(given_keys)[-count:])
    assert keys[count - 1] == keys[:count].min()
    assert_array_equal(given_keys[notes], keys)


@given(seeds)
def test_rows_are_sorted_and_packed(seed):
    random = np.random.default_rng(seed)
    room = random.choice([0, 1, 2, 3, 200], 8)
    starts, sizes, given_keys = pointers(room), random.integers(room + 1), distinct_keys(random, room.sum())
    keys, notes = given_keys.copy(), np.arange(room.sum(), dtype=np.int32)
    pack_in_order(starts, sizes, keys, notes)
    rows = [
        np.sort(given_keys[start : start + size])[::-1] for start, size in zip(starts, sizes, strict=False)
    ]
    assert_array_equal(keys[: sizes.sum()], np.concatenate(rows))
    assert_array_equal(given_keys[notes[: sizes.sum()]], keys[: sizes.sum()])
