import numpy as np
import pytest

from longtail.evaluation.choice import ranked
from longtail.evaluation.estimates import Interval, estimate, pooled
from longtail.lake.results import Estimate
from tests.dataset.matrices import build, frame_of, plan_of, planted


@pytest.fixture
def choose(tmp_path):
    ratings, plan = build(tmp_path, frame_of(planted())), plan_of()
    return lambda **scores: ranked({plan.model(name, ratings): own for name, own in scores.items()})


def test_noise_rarely_displaces_the_blend_and_a_clear_lead_does(choose):
    def served(seed, users, lead):
        hits = np.random.default_rng(seed).random((3, users)) < [[0.1], [0.2 + lead], [0.2]]
        return choose(**dict(zip(("popular", "ials", "blend"), hits.astype(float), strict=True)))[0]

    assert np.mean([served(seed, 60, 0) == "blend" for seed in range(200)]) > 0.94
    assert {served(seed, 3000, 0.06) for seed in range(20)} == {"ials"}


def test_without_the_blend_the_best_personal_model_is_the_favourite(choose):
    low, high, nothing = np.array([0, 1, 0, 0.5]), np.array([1, 0, 1, 0.0]), np.empty(0)
    assert choose(popular=high, als=low, ials=low / 2) == ("als", "popular", "ials")
    assert choose(popular=nothing, als=nothing, ials=nothing) == ("ials", "als", "popular")


def test_the_days_of_one_user_are_not_independent():
    values = np.random.default_rng(0).random(50)
    once, repeated = estimate(values), estimate(np.tile(values, 7), np.tile(np.arange(50), 7))
    assert once.error == pytest.approx(values.std(ddof=1) / 50**0.5) == repeated.error
    assert pooled([once] * 4).error == pytest.approx(once.error / 2)


@pytest.mark.parametrize(
    ("mean", "error", "count", "finding"),
    [
        (0.03, 0.01, 1000, "better"),
        (-0.03, 0.01, 1000, "worse"),
        (0.019, 0.01, 1000, "no clear difference"),
        (0.03, 0.01, 3, "no clear difference"),
        (1.0, 0.0, 500, "better"),
        (1.0, 0.0, 1, "no clear difference"),
    ],
)
def test_a_lead_counts_only_beyond_its_interval(mean, error, count, finding):
    assert Interval.of(Estimate(mean=mean, error=error, count=count)).finding == finding
