"""Arrays travel between tasks in the smallest type that holds them exactly: a rating in 9 bytes, not 24."""

import numpy as np


def narrowed(array: np.ndarray) -> np.ndarray:
    """Return floats, or integers from 0 up, in a type from which a cast brings them back unchanged."""
    if array.dtype.kind != "f":
        return array.astype(np.min_scalar_type(array.max(initial=0)), copy=False)
    with np.errstate(invalid="ignore", over="ignore"):
        candidates = (array.astype(kind) for kind in (np.int8, np.float16))
        return next((cells for cells in candidates if np.array_equal(cells, array)), array)


def narrowed_times(times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the times as steps from the earliest, and the scale: that time and the length of a step.

    times  5000 9000 6000   ->  steps 0 4 1, scale 5000 1000
    """
    earliest = times.min() if len(times) else 0
    milliseconds = (times - earliest).view(np.uint64)
    seconds = milliseconds // np.uint64(1000)
    # Rounding down only ever loses, so the sums agree only if no time lost anything.
    if int(seconds.sum()) * 1000 % 2**64 == int(milliseconds.sum()):
        return narrowed(seconds), np.array([earliest, 1000])
    return narrowed(milliseconds), np.array([earliest, 1])


def widened_times(steps: np.ndarray, scale: np.ndarray) -> np.ndarray:
    times = np.multiply(steps, scale[1], dtype=np.int64, casting="unsafe")
    times += scale[0]
    return np.asarray(times)
