import numpy as np
from hypothesis import given
from numpy.testing import assert_allclose
from scipy.special import log_softmax

from longtail.kernels.network import Layers
from longtail.kernels.sparse import Rows
from tests.kernels.dense import seeds


@given(seeds)
def test_the_gradient_is_the_slope_of_the_loss(seed):
    random = np.random.default_rng(seed)
    layers, direction = (Layers(*(random.normal(size=s) for s in [3, (3, 4), 4, 4])) for _ in range(2))
    features, offered = random.normal(size=(5, 6, 3)), np.arange(6) < random.integers(1, 7, (5, 1))
    targets = np.eye(6)[np.zeros(5, int)]

    def loss(step):
        direct, hidden, biases, output = (a + step * b for a, b in zip(layers, direction, strict=True))
        scores = features @ direct + np.maximum(features @ hidden + biases, 0) @ output
        return -log_softmax(np.where(offered, scores, -np.inf), axis=1)[:, 0].mean()

    choices = Rows.from_lists(np.where(offered, 0, -1), targets)
    gradient = layers.gradient(features[offered], np.zeros(offered.sum()), choices)
    slope = sum((a * b).sum() for a, b in zip(gradient, direction, strict=True))
    assert_allclose(slope, (loss(1e-7) - loss(-1e-7)) / 2e-7, rtol=1e-3, atol=1e-4)
