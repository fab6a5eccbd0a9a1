"""A network with one hidden layer is fitted by Adam (Kingma and Ba 2015) to the softmax loss of `choice`."""

from typing import NamedTuple

import numpy as np

from longtail.kernels.choice import softmax_terms
from longtail.kernels.compiled import kernel
from longtail.kernels.sparse import Rows, pointers
from longtail.kernels.vectors import LANE, add_scaled, load, positive_part, store, zero

_UNITS = 32
_BATCH, _STEPS, _MOST_EPOCHS = 64, 1500, 12
_LEARNING_RATE = 0.015
# The fewer the users, the more the weights decay, or the network would learn them by heart.
_DECAY_TIMES_USERS, _DECAYS = 1000, (0.2, 1.5)


class Layers(NamedTuple):
    """The score of the features x is `x @ direct + max(x @ hidden + biases, 0) @ output`."""

    direct: np.ndarray
    hidden: np.ndarray
    """The shape is (features, units)."""
    biases: np.ndarray
    output: np.ndarray

    def scores(self, features: np.ndarray) -> np.ndarray:
        """Return a score for each row of `features`. It is fastest if each column is contiguous."""
        spare = (0, -len(self.biases) % 4)
        hidden, (biases, output) = np.pad(self.hidden, ((0, 0), spare)), np.pad(self[2:], ((0, 0), spare))
        arrays = features.T, self.direct, hidden, biases, output
        return np.asarray(_forward(*(array.astype(np.float32, copy=False) for array in arrays)))

    def _activations(self, features: np.ndarray) -> np.ndarray:
        units = features @ self.hidden
        units += self.biases
        return np.asarray(np.maximum(units, 0, out=units))

    def mean_slopes(self, features: np.ndarray) -> np.ndarray:
        """Return how the score changes with each feature, on average over these rows."""
        active = (self._activations(features) > 0).mean(axis=0)
        return np.asarray(self.direct + self.hidden @ (active * self.output))

    def gradient(self, features: np.ndarray, offsets: np.ndarray, choices: Rows) -> "Layers":
        """Return the gradient of the users' mean cross-entropy.

        `choices` has a row for each user, whose values are the targets of their candidates. `features` and
        `offsets`, as from `softmax_terms`, have a row for each of those entries.
        """
        units, errors = features @ self.hidden, features @ self.direct + offsets
        biases, output = _propagate_back(choices, self.biases, self.output, units, errors)
        return Layers(errors @ features, features.T @ units, biases, output)


@kernel(writes=("units", "scores"))
def _propagate_back(
    choices: Rows, biases: np.ndarray, output: np.ndarray, units: np.ndarray, scores: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Replace the units' inputs and the direct scores by the loss's slopes in them.

    Return its slopes in the biases and in the output weights.
    """
    by_bias, by_output, nothing = np.zeros_like(biases), np.zeros_like(output), np.float32(0)
    users, width = len(choices.indptr) - 1, np.uint64(len(output))
    for user in range(users):
        entries = range(np.uint64(choices.indptr[user]), np.uint64(choices.indptr[user + 1]))
        peak, total = -np.inf, 0.0
        for entry in entries:
            score = scores[entry]
            for unit in range(width):
                units[entry, unit] = max(units[entry, unit] + biases[unit], nothing)
                score += units[entry, unit] * output[unit]
            scores[entry], peak = score, max(peak, score)
        for entry in entries:
            scores[entry] = np.exp(np.float32(scores[entry] - peak))
            total += scores[entry]
        for entry in entries:
            error = scores[entry] = np.float32((scores[entry] / total - choices.values[entry]) / users)
            for unit in range(width):
                by_output[unit] += error * units[entry, unit]
                units[entry, unit] = error * output[unit] if units[entry, unit] > 0 else nothing
                by_bias[unit] += units[entry, unit]
    return by_bias, by_output


@kernel
def _forward(
    columns: np.ndarray, direct: np.ndarray, hidden: np.ndarray, biases: np.ndarray, output: np.ndarray
) -> np.ndarray:
    """A few rows and four units go together, so that no activation leaves the processor's registers."""
    lanes, (features, rows) = (0, 0), columns.shape
    width = len(lanes) * LANE
    scores = np.empty(rows + width, np.float32)
    tile, ones = np.zeros((features, width), np.float32), np.ones(width, np.float32)
    for number in range(-(-rows // width)):
        first, total = np.uint64(number * width), zero(lanes)
        for feature in range(features):
            for row in range(np.uint64(min(width, rows - number * width))):
                tile[feature, row] = columns[feature, first + row]
        for feature in range(features):
            total = add_scaled(total, direct[feature], load(tile, feature, lanes))
        for unit in range(0, len(biases), 4):
            a = b = c = d = zero(lanes)
            weights = hidden[:, unit:]
            for feature in range(np.uint64(features)):
                values = load(tile, feature, lanes)
                a, b = add_scaled(a, weights[feature, 0], values), add_scaled(b, weights[feature, 1], values)
                c, d = add_scaled(c, weights[feature, 2], values), add_scaled(d, weights[feature, 3], values)
            for offset, sums in enumerate((a, b, c, d)):
                active = positive_part(add_scaled(sums, biases[unit + offset], load(ones, 0, lanes)))
                total = add_scaled(total, output[unit + offset], active)
        store(scores, number, total)
    return scores[:rows]


def fit_network(features: np.ndarray, offered: np.ndarray, chosen: np.ndarray, seed: int) -> Layers:
    """Return the layers that make the chosen candidates likely, in a bounded number of steps.

    `features` has the shape (users, places, features), and the other two (users, places), as for
    `softmax_terms`.
    """
    random, (users, _, width) = np.random.default_rng(seed), features.shape
    is_offered = offered > 0
    indptr, features = pointers(is_offered.sum(axis=1)), features[is_offered]
    sample = features[: indptr[min(users, 1000)]].astype(float)
    center, spread = sample.mean(axis=0).astype(np.float32), sample.std(axis=0).astype(np.float32)
    # A feature that never varied in learning must not count when it does later.
    scale = np.where(spread > 1e-4, 1 / np.maximum(spread, 0.05), 0).astype(np.float32)
    features -= center
    features *= scale
    offsets, targets = (terms[is_offered] for terms in softmax_terms(offered, chosen))
    choices = Rows(indptr, np.arange(len(targets), dtype=np.int32), targets)
    layers = Layers(
        np.zeros(width, np.float32),
        random.standard_normal((width, _UNITS), np.float32) / np.float32(width**0.5),
        np.zeros(_UNITS, np.float32),
        random.standard_normal(_UNITS, np.float32) / 50,
    )
    means, squares = ([np.zeros_like(layer) for layer in layers] for _ in range(2))
    decay = float(np.clip(_DECAY_TIMES_USERS / users, *_DECAYS))
    epochs = [np.array_split(random.permutation(users), -(-users // _BATCH)) for _ in range(_MOST_EPOCHS)]
    batches = [batch for epoch in epochs for batch in epoch][:_STEPS]
    for step, batch in enumerate(batches, 1):
        some = choices.take(batch)
        gradient = layers.gradient(features.take(some.indices, axis=0), offsets[some.indices], some)
        rate = _LEARNING_RATE * (1 - step / (len(batches) + 1))
        for layer, slope, mean, square in zip(layers, gradient, means, squares, strict=True):
            mean += 0.1 * (slope - mean)
            square += 0.01 * (slope * slope - square)
            # The floor keeps rounding noise in a gradient of zero from becoming a full step.
            size = np.sqrt(square / (1 - 0.99**step)) + 1e-4
            layer -= rate * (mean / (1 - 0.9**step) / size + decay * layer)
    hidden = layers.hidden * scale[:, None]
    return Layers(layers.direct * scale, hidden, layers.biases - center @ hidden, layers.output)
