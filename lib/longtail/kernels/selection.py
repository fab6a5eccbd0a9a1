"""Keeping the largest of many distinct keys, each with any note beside it, by partitioning as quicksort does.

Where hundreds are kept, that is several times as fast as a heap.
"""

import numpy as np

from longtail.kernels.compiled import helper, kernel


@helper
def _swap(keys: np.ndarray, notes: np.ndarray | None, left: int, right: int) -> None:
    keys[left], keys[right] = keys[right], keys[left]
    if notes is not None:
        notes[left], notes[right] = notes[right], notes[left]


@helper
def _split(keys: np.ndarray, notes: np.ndarray | None, start: int, stop: int) -> int:
    """Put one key in its final place, with the larger ones before it, and return that place."""
    # A hash picks the key, so that no usual order of the keys is a bad one.
    draw = np.uint64(keys[start] + stop) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)
    _swap(keys, notes, start + np.int64(draw * np.uint64(stop - start) >> np.uint64(32)), stop - 1)
    pivot, larger = keys[stop - 1], np.uint64(start)
    for place in range(np.uint64(start), np.uint64(stop - 1)):
        # Every key is swapped, since a branch here could not be predicted.
        is_larger = keys[place] > pivot
        _swap(keys, notes, place, larger)
        larger += np.uint64(is_larger)
    _swap(keys, notes, larger, np.uint64(stop - 1))
    return np.int64(larger)  # type: ignore[return-value]


@helper
def bring_forward(keys: np.ndarray, notes: np.ndarray | None, size: int, count: int) -> None:
    """Move the `count` largest of the first `size` keys to the front. The least of them comes last."""
    start, stop = 0, size
    while stop - start > 1:
        place = _split(keys, notes, start, stop)
        if place >= count:
            stop = place
        else:
            start = stop if place == count - 1 else place + 1


@kernel(writes=("keys", "notes"))
def pack_in_order(starts: np.ndarray, sizes: np.ndarray, keys: np.ndarray, notes: np.ndarray) -> None:
    """Sort the `sizes[row]` keys at each of the `starts`, largest first, and close the gaps between rows."""
    stops, packed = np.empty(len(keys) + 1, np.int64), 0
    for row in range(len(sizes)):
        for place in range(sizes[row]):
            keys[packed + place], notes[packed + place] = (
                keys[starts[row] + place],
                notes[starts[row] + place],
            )
        if sizes[row]:
            # All before `packed` is in order, and each waiting stop lies on a key in its final place.
            stops[0], waiting = packed + sizes[row], 1
            while waiting:
                if stops[waiting - 1] - packed > 1:
                    stops[waiting] = _split(keys, notes, packed, stops[waiting - 1])
                    waiting += 1
                else:
                    waiting -= 1
                    packed = stops[waiting] + (waiting > 0)
