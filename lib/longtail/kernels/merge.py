"""This keeps one value for each (user, item) pair."""

import numpy as np

from longtail.kernels.compiled import kernel
from longtail.times import NO_TIME


@kernel
def merge_repeats(
    indptr: np.ndarray,
    order: np.ndarray,
    items: np.ndarray,
    values: np.ndarray,
    times: np.ndarray,
    files: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """`order` sorts the input by user, item and position. The latest rating wins.

    Equal times fall to the later file and then the higher rating, so the order of rows does not matter.
    Without times, the later row wins.
    """
    out_indptr = np.zeros(len(indptr), np.int64)
    out_items = np.empty(len(order), np.int32)
    out_values = np.empty(len(order), np.float32)
    out_times = np.empty(len(order), np.int64)
    last, file = -1, 0
    for user in range(len(indptr) - 1):
        for position in range(indptr[user], indptr[user + 1]):
            row = order[position]
            value, time = values[row], times[row]
            if position == indptr[user] or items[row] != out_items[last]:
                last += 1
                out_items[last], out_values[last], out_times[last] = items[row], value, time
                file = files[row]
            elif time > out_times[last] or (
                time == out_times[last] and (time == NO_TIME or files[row] > file or value > out_values[last])
            ):
                out_values[last], out_times[last], file = value, time, files[row]
        out_indptr[user + 1] = last + 1
    return out_indptr, out_items[: last + 1], out_values[: last + 1], out_times[: last + 1]
