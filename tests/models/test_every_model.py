"""What holds for all models."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from longtail.config import config_from
from longtail.dataset.splits import Split, hold_out
from longtail.errors import InputError
from longtail.evaluation.predictions import predict_held_out
from longtail.evaluation.results import all_metrics, details
from longtail.feedback import Feedback
from longtail.models.base import Model, fit_models
from longtail.models.registry import MODELS
from longtail.outputs.settings import ServeSettings
from longtail.outputs.tables import recommendations
from longtail.outputs.user_lists import ListMaker
from tests.dataset.matrices import (
    COUNTS,
    HERE,
    STARS,
    build,
    by_user,
    frame_of,
    plan_of,
    planted,
    predictions,
    scores,
    tops,
)

MATRIX, X = planted(), np.nan
FRAME = frame_of(MATRIX, timed=True)
FEATURES = np.random.default_rng(0).random((42, 6)).round(2) * (
    np.random.default_rng(1).random((42, 6)) < 0.5
)


def fit_all(ratings, cluster=HERE, names=MODELS, settings=None):
    plan = plan_of(settings)
    models = {name: plan.model(name, ratings) for name in names}
    fit_models(cluster, list(models.values()))
    return models


@pytest.fixture(scope="module")
def variants(tmp_path_factory):
    folder = tmp_path_factory.mktemp("variants")
    inputs = {
        "plain": (FRAME, 1),
        "shuffled": (FRAME.sample(frac=1, random_state=0), 1),
        "blocks": (FRAME, 7),
    }
    return {name: fit_all(build(folder, *given, features=FEATURES)) for name, given in inputs.items()}


def assert_same(one, other):
    assert_allclose(predictions(one), predictions(other), atol=2e-3)
    assert_allclose(tops(one, 5)[1], tops(other, 5)[1], atol=2e-3)


@pytest.mark.parametrize("name", MODELS)
def test_the_order_of_rows_and_the_blocks_do_not_matter(variants, name):
    assert_same(variants["plain"][name], variants["shuffled"][name])
    if name != "svd":
        assert_same(variants["plain"][name], variants["blocks"][name])


def test_blocks_on_spark_give_the_same_scores(variants, spark_tasks, tmp_path):
    ratings = build(tmp_path, FRAME.sample(frac=1, random_state=1), 7, features=FEATURES, cluster=spark_tasks)
    for name, model in fit_all(ratings, spark_tasks, ["ials", "ease", "sequence"]).items():
        assert_same(variants["plain"][name], model)


@pytest.mark.parametrize("name", [name for name in MODELS if name != "blend"])
def test_lists_hold_the_best_scores_of_unrated_items(variants, name):
    model = variants["blocks"][name]
    (items, listed), table = tops(model, 3), scores(model)
    table[:, :40][MATRIX > 0] = -np.inf
    if not name.startswith("content"):
        table[:, 40:] = -np.inf
    served = (items >= 0) & (listed > 0)
    assert served.mean() > 0.8
    assert_allclose(listed[served], np.take_along_axis(table, items, 1)[served], atol=1e-5)
    assert_allclose(listed[served], np.sort(table)[:, :-4:-1][served], atol=1e-5)


@pytest.mark.parametrize("name", MODELS)
def test_a_new_visitor_scores_like_a_fitted_user_with_the_same_ratings(variants, name):
    ratings = variants["plain"][name].ratings
    # Only a fit that has converged can be matched.
    longer = {f"models.{name}.iterations": 60 for name in ("als", "ials", "cofi")}
    longer |= {"models.svd.epochs": 60, "models.svd.learning_rate": 0.03, "models.bmf.samples": 40}
    model = replace(plan_of(longer), model_dir="converged").model(name, ratings)
    fit_models(HERE, [model])
    known = ratings.users(0)
    visitors = replace(known, places=np.full(len(known), -1))
    rows, items = (part.astype(np.int32) for part in np.nonzero(known.rows.to_scipy(40).toarray() == 0))
    found, expected = (model.predict(users, rows, items) for users in (visitors, known))
    if name in ("svd", "bmf", "user_knn", "blend"):
        # These have no exact counterpart. A visitor even finds their own twin among the neighbours.
        assert np.corrcoef(found, expected)[0, 1] > 0.95
    else:
        # Ratings at one instant are ordered by a hash of the user, which a visitor lacks.
        assert np.isclose(found, expected, atol=0.02).mean() > (
            0.7 if name in ("sequence", "next_item") else 0.99
        )
    lists = model.top(visitors, ratings.catalogue, visitors.rows, 3)[0]
    assert (lists >= 0).mean() > 0.8
    reasons = model.reasons(visitors, lists)
    assert reasons is None or reasons.any()


@pytest.mark.parametrize("name", ["als", "ials", "svd", "cofi", "bmf", "blend"])
def test_the_dot_products_of_vectors_are_scores(variants, name):
    models = variants["blocks"]
    table = by_user(models[name].ratings, models[name].user_vectors) @ models[name].item_vectors().T
    assert_allclose(table, scores(models["ials" if name == "blend" else name]), atol=1e-4)


@pytest.mark.parametrize(("low", "high"), [(1, 10), (0, 100), (-10, 10)])
def test_defaults_do_not_depend_on_the_scale(tmp_path, low, high):
    """Whole steps put real zeros on the scales that have them."""
    stars = frame_of(MATRIX.round(), timed=True)
    scaled = stars.assign(rating=low + (stars.rating - 1) / 4 * (high - low))
    names = [name for name in MODELS if name != "cofi"]
    usual = fit_all(build(tmp_path, stars, features=FEATURES), names=names)
    other = fit_all(build(tmp_path, scaled, 1, Feedback("explicit", low, high), FEATURES), names=names)
    for name, model in other.items():
        found = (predictions(model) - low) / (high - low) * 4 + 1 if model.rates else predictions(model)
        # Rounding may settle a tie between neighbours the other way.
        assert np.isclose(found, predictions(usual[name]), atol=0.01).mean() > 0.99, name


@pytest.mark.parametrize("name", ["item_knn", "ease", "sparse_ease", "ials", "sequence", "blend"])
def test_a_disliked_item_does_not_pull_in_its_neighbours(tmp_path, name):
    """Three circles of items, each with its fans. The first user dislikes one of the second."""
    random = np.random.default_rng(0)
    matrix = np.where(
        np.arange(90)[:, None] % 3 == np.arange(18) // 6, random.choice([4.0, 5, 5], (90, 18)), X
    )
    matrix[random.random(matrix.shape) < 0.15] = X
    pair = np.full((2, 18), X)
    pair[:, 0], pair[:, 6] = 5, [1, 5]
    frame = frame_of(np.vstack([pair, matrix]), timed=True)
    settings = {"models.item_knn.similarity": "cosine", "models.ials.iterations": 8}
    model = fit_all(build(tmp_path, frame), names=[name], settings=settings)[name]
    hater, fan = tops(model, 10)[0][:2]
    assert set(hater[:5]) == {1, 2, 3, 4, 5}
    assert set(fan) == {1, 2, 3, 4, 5, 7, 8, 9, 10, 11}
    pulled = scores(model)[:2, 7:12].mean(axis=1) - scores(model)[:2, 13:].mean(axis=1)
    assert pulled[0] < 0.25 * pulled[1]


DEGENERATE = {
    "one rating": np.array([[4.0]]),
    "one user": np.array([[1.0, 5, 3, 4]]),
    "one item": np.array([[1.0], [5], [3], [4]]),
    "all equal": np.where(planted(8, 6, 0.6) > 0, 4.0, X),
    "one rating each": np.where(np.eye(6)[[0, 1, 2, 3, 4, 5, 0, 0]], np.arange(8)[:, None] % 5 + 1.0, X),
    "only dislikes": planted(8, 6, 0.6).clip(1, 2.4).round(),
    "someone rated everything": np.vstack([[5.0, 4, 1, 5, 2, 3], planted(7, 6, 0.6)]),
}


@pytest.mark.parametrize(
    ("case", "blocks", "feedback"),
    [*((case, 1, STARS) for case in DEGENERATE), ("one user", 2, COUNTS), ("one item", 2, STARS)],
)
@pytest.mark.filterwarnings("error")
def test_degenerate_data(tmp_path, case, blocks, feedback):
    frame, width = frame_of(DEGENERATE[case], timed=True), DEGENERATE[case].shape[1]
    ratings = build(tmp_path, frame, blocks, feedback, FEATURES[:width])
    serve, items = ServeSettings(n=20), np.arange(-1, width)
    for name, model in fit_all(ratings).items():
        assert np.isfinite(predictions(model)).all(), name
        listed = set()
        for block in ratings.blocks:
            users = ratings.users(block)
            table = recommendations(ListMaker(model, serve), users, ratings.user_ids.read(block)["ids"])
            assert np.isfinite(table["score"]).all(), name
            listed |= set(zip(table["user_id"].to_pylist(), table["item_id"].to_pylist(), strict=True))
            assert np.isfinite(model.predict(users.take(np.array([-1])), 0 * items, items)).all(), name
        unrated = {(user, item) for user in frame.user_id for item in ratings.items["ids"].to_pylist()}
        assert listed == unrated - set(zip(frame.user_id, frame.item_id, strict=True)), name
        if type(model).related is not Model.related:
            neighbors, closeness = model.related(items[1:], ratings.catalogue, 20)
            assert np.isfinite(closeness[neighbors >= 0]).all(), name


@pytest.mark.parametrize(("method", "share"), [("random", 0.999), ("random", 0.001), ("time", 0.5)])
@pytest.mark.filterwarnings("error")
def test_a_split_may_leave_nothing_to_train_or_to_test_on(tmp_path, method, share):
    split, config = Split(method=method, share=share), config_from({})
    ratings = build(tmp_path, frame_of(DEGENERATE["one item"], timed=True), features=FEATURES[:1])
    models = fit_all(
        hold_out(HERE, ratings, split, 0), settings={"split.method": method, "split.share": share}
    )
    predictions = dict(
        zip(
            models,
            predict_held_out(HERE, [*models.values()], split, config.serve, config.evaluation),
            strict=True,
        )
    )
    for name, metrics in all_metrics(HERE, predictions).items():
        assert np.isfinite(
            [*metrics.values(), details(predictions[name], predictions["popular"]).ndcg.mean]
        ).all()
        assert ("rmse" in metrics) == (models[name].rates and share > 0.001)


@pytest.mark.parametrize("name", ["als", "content_profile"])
def test_only_the_most_rated_items_are_candidates(variants, name):
    model = variants["plain"][name]
    narrow = replace(model.plan, max_candidates=5).model(name, model.ratings)
    listed, head = set(tops(narrow, 10)[0].ravel()) - {-1}, set(model.ratings.by_popularity[:5])
    assert listed == head | ({40, 41} if name == "content_profile" else set())


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *((f"models.{name}.rank", 513) for name in ("als", "ials", "svd", "cofi", "bmf")),
        ("models.als.rank", 0),
        ("serve.n", 1001),
        ("evaluation.k", 1001),
    ],
)
def test_limits(key, value):
    with pytest.raises(InputError, match=rf"{key}: .* (512|1000|1)$"):
        config_from({key: value})
