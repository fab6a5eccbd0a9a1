import numpy as np
import pytest
from numpy.testing import assert_allclose

from longtail.models.blend.examples import Examples
from longtail.models.blend.rankers import RANKERS, Linear, Network, Ranker


def examples(seed, utility):
    random = np.random.default_rng(seed)
    features = random.standard_normal((1500, 8, 3), np.float32)
    chosen = np.eye(8, dtype=bool)[(utility(features) + random.gumbel(size=(1500, 8))).argmax(axis=1)]
    return Examples(["a", "b", "c"], np.zeros(1500, np.int8), features, np.ones_like(chosen), chosen)


def test_only_the_network_learns_that_one_feature_turns_another_round():
    seen, unseen = (examples(seed, lambda f: 2 * f[..., 0] * np.sign(f[..., 1])) for seed in (0, 1))
    linear, network = (kind.learn(seen, 3, 0).loss(unseen) / len(unseen) for kind in (Linear, Network))
    assert linear > 0.98 * np.log(8) and network < 0.7 * np.log(8)


@pytest.mark.parametrize("kind", RANKERS.values())
def test_the_stored_mean_of_rankers_gives_their_mean_score_and_the_planted_slopes(kind):
    parts = [examples(seed, lambda f: f @ [1, -0.5, 0]) for seed in (0, 1)]
    rankers, rows = [kind.learn(part, 3, 0) for part in parts], parts[0].features[:, 0]
    mean = kind.mean([kind.from_arrays(ranker.to_arrays()) for ranker in rankers])
    assert_allclose(mean(rows), np.mean([ranker.score(rows) for ranker in rankers], axis=0), atol=1e-4)
    for slopes in (kind.slopes, Ranker.slopes):
        assert_allclose(np.mean([slopes(ranker, rows) for ranker in rankers], 0), [1, -0.5, 0], atol=0.12)
