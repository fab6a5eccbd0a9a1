"""This solves the half-step of alternating least squares, by warm-started conjugate gradients."""

from typing import Any

import numpy as np

from longtail.kernels.compiled import helper, kernel
from longtail.kernels.sparse import Rows
from longtail.kernels.vectors import Lanes, add_scaled, dot, leading_dot, load, prefetch, store, zero

_AHEAD = 8
_CONVERGED = 1e-12


@helper
def _times_shared(shared: np.ndarray, vector: Any, scratch: np.ndarray, lanes: Lanes) -> Any:
    store(scratch, 0, vector)
    even = odd = zero(lanes)
    for row in range(0, len(shared), 2):
        even = add_scaled(even, scratch[row], load(shared, row, lanes))
        odd = add_scaled(odd, scratch[row + 1], load(shared, row + 1, lanes))
    return add_scaled(even, 1, odd)


@kernel(writes=("factors", "biases"))
def solve_rows(
    weights: Rows,
    targets: np.ndarray,
    partners: np.ndarray,
    shared: np.ndarray,
    ridges: np.ndarray,
    bias_ridge: float,
    steps: int,
    factors: np.ndarray,
    biases: np.ndarray,
    lanes: Lanes,
) -> float:
    """Move each row's factors x and bias b towards the minimum of

        sum_j w_j (t_j - b - x.y_j)^2 + x' shared x + ridge |x|^2 + bias_ridge b^2

    and return the weighted squared error before the move. `shared` may have no rows, and an infinite
    `bias_ridge` means no bias. The bias is eliminated from the system, so it costs no column.
    """
    indptr, indices, weight = weights
    scratch = np.empty(factors.shape[1], np.float32)
    last = len(indices) - 1
    squared_error = 0.0
    for row in range(len(factors)):
        start, stop = indptr[row], indptr[row + 1]
        x = load(factors, row, lanes)
        residual = partner_sum = zero(lanes)
        weight_sum = error_sum = squares = np.float32(0)
        for entry in range(start, stop):
            prefetch(partners, indices[min(entry + _AHEAD, last)], lanes)
            y = load(partners, indices[entry], lanes)
            error = targets[entry] - biases[row] - dot(x, y)
            residual = add_scaled(residual, weight[entry] * error, y)
            partner_sum = add_scaled(partner_sum, weight[entry], y)
            weight_sum += weight[entry]
            error_sum += weight[entry] * error
            squares += weight[entry] * error * error
        squared_error += float(squares)
        if weight_sum == 0:
            store(factors, row, zero(lanes))
            biases[row] = 0
            continue
        bias_share = np.float32(1 / (weight_sum + bias_ridge))
        bias = (error_sum + biases[row] * weight_sum) * bias_share
        residual = add_scaled(residual, biases[row] - bias, partner_sum)
        residual = add_scaled(residual, -ridges[row], x)
        residual = add_scaled(residual, -1, _times_shared(shared, x, scratch, lanes))

        direction = residual
        size = first_size = dot(residual, residual)
        for _ in range(steps):
            if size <= _CONVERGED * first_size or size < 1e-30:
                break
            along_bias = dot(partner_sum, direction) * bias_share
            image = add_scaled(_times_shared(shared, direction, scratch, lanes), ridges[row], direction)
            image = add_scaled(image, -along_bias, partner_sum)
            for entry in range(start, stop):
                prefetch(partners, indices[min(entry + _AHEAD, last)], lanes)
                y = load(partners, indices[entry], lanes)
                image = add_scaled(image, weight[entry] * dot(direction, y), y)
            length = size / dot(direction, image)
            x = add_scaled(x, length, direction)
            bias -= length * along_bias
            residual = add_scaled(residual, -length, image)
            previous, size = size, dot(residual, residual)
            direction = add_scaled(residual, size / previous, direction)
        store(factors, row, x)
        biases[row] = bias
    return squared_error


@kernel
def pair_dots(
    left: np.ndarray, right: np.ndarray, left_rows: np.ndarray, right_rows: np.ndarray
) -> np.ndarray:
    """Return the dot product of each pair of rows, or 0 where the right one is -1."""
    out = np.zeros(len(left_rows), np.float32)
    for pair in range(len(out)):
        if right_rows[pair] >= 0:
            out[pair] = leading_dot(left, left_rows[pair], right, right_rows[pair], left.shape[1])
    return out
