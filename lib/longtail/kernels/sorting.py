"""This orders the entries of each sparse row by time."""

import numpy as np

from longtail.kernels.compiled import helper, kernel

_FIRST_RUN = 128


@helper
def _order_by_counting(times: np.ndarray, ties: np.ndarray, first: int, order: np.ndarray) -> None:
    """Comparing all pairs is the quickest sort of a few entries, as it takes several in one instruction."""
    for entry in range(len(times)):
        time, tie, earlier = times[entry], ties[entry], 0
        for other in range(len(times)):
            wins_tie = (ties[other] < tie) | ((ties[other] == tie) & (other > entry))
            earlier += (times[other] < time) | ((times[other] == time) & wins_tie)
        order[first + earlier] = first + entry


@kernel
def places_from_end(indptr: np.ndarray, times: np.ndarray, ties: np.ndarray) -> np.ndarray:
    """Return for each entry how many in its row have a later time, or the same time and a higher tie.

    A bottom-up merge sort: Numba's `argsort` takes one key, and seconds to compile.
    """
    order, spare = np.empty(len(times), np.int64), np.empty(len(times), np.int64)
    places = np.empty(len(times), np.int32)
    for row in range(len(indptr) - 1):
        start, stop = indptr[row], indptr[row + 1]
        source, target, run = order, spare, _FIRST_RUN
        for first in range(start, stop, run):
            last = min(first + run, stop)
            _order_by_counting(times[first:last], ties[first:last], first, source)
        while run < stop - start:
            for first in range(start, stop, 2 * run):
                middle, last = min(first + run, stop), min(first + 2 * run, stop)
                left, right = first, middle
                for place in range(first, last):
                    one, other = source[min(left, middle - 1)], source[min(right, last - 1)]
                    earlier = (times[one] < times[other]) | (
                        (times[one] == times[other]) & (ties[one] < ties[other])
                    )
                    from_left = (right == last) | ((left < middle) & earlier)
                    target[place] = one if from_left else other
                    left += from_left
                    right += not from_left
            source, target, run = target, source, 2 * run
        for place in range(start, stop):
            places[source[place]] = stop - 1 - place
    return places
