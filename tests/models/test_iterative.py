"""The models that have no closed form."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from longtail.dataset.build_blocks import EngineSettings
from longtail.dataset.splits import Split, fold, hold_out, sample_users
from longtail.errors import InputError
from longtail.lake.arrays import write_arrays
from longtail.models.base import fit_models
from tests.dataset.matrices import HERE, build, fitted, frame_of, plan_of, planted, predictions, stored

MATRIX = planted(12, 9, 0.7)
TARGETS = MATRIX - np.nanmean(MATRIX, axis=0)


def test_the_gradient_of_cofi_is_that_of_its_cost(tmp_path):
    ratings = build(tmp_path, frame_of(MATRIX), blocks=2)
    problem = plan_of({"models.cofi.regularization": 1.5}).model("cofi", ratings).problem(HERE)
    random, folder = np.random.default_rng(0), ratings.scratch / "point"
    point = {part: random.normal(size=problem.start(part).shape) for part in problem.parts}

    def evaluate(point):
        for part, values in point.items():
            write_arrays(folder / f"{part}.arrow", point=values)
        costs, gradients = zip(*(problem.evaluate(part, folder) for part in point), strict=True)
        return sum(costs), dict(zip(point, gradients, strict=True))

    cost, gradients = evaluate(point)
    users = [int(name.as_py()[1:]) for block in (0, 1) for name in ratings.user_ids.read(block)["ids"]]
    t, x = (np.vstack([point[f"{side}/0"], point[f"{side}/1"]]) for side in ("user", "item"))
    assert cost == pytest.approx(
        (np.nansum((t @ x.T - TARGETS[users]) ** 2) + 1.5 * (np.vstack([t, x]) ** 2).sum()) / 2
    )
    for part in [*point] * 2:
        nudge = 1e-5 * random.normal(size=point[part].shape)
        above, below = (evaluate(point | {part: point[part] + sign * nudge})[0] for sign in (1, -1))
        assert (above - below) / 2 == pytest.approx(np.vdot(gradients[part], nudge), rel=1e-4)


@pytest.mark.parametrize(
    "settings",
    [
        {"optimizer": "lbfgs", "iterations": 60},
        {"optimizer": "gradient_descent", "iterations": 60},
        {"optimizer": "gradient_descent", "iterations": 60, "learning_rate": 0.13},
    ],
)
def test_cofi_reaches_the_minimum(tmp_path, settings):
    """With every rating known, that is the matrix with lambda taken off its singular values."""
    matrix = planted(12, 9, 1)
    model = fitted(build(tmp_path, frame_of(matrix)), "cofi", rank=2, regularization=3, **settings)
    left, singular, right = np.linalg.svd(matrix - matrix.mean(axis=0), full_matrices=False)
    assert_allclose(
        predictions(model), matrix.mean(axis=0) + left * (singular - 3).clip(0) @ right, atol=0.01
    )
    assert (np.diff(model.facts["curve"]) <= 0).all()

    x = stored(model, "item", "factors") * matrix.std() ** 0.5
    distances = np.linalg.norm(x - x[0], axis=1)
    items, closeness = model.related(np.array([0]), model.ratings.catalogue, 8)
    assert_array_equal(items[0], np.argsort(distances)[1:])
    assert_allclose(closeness[0], 1 / (1 + np.sort(distances)[1:]), atol=1e-4)


@pytest.mark.parametrize("rate", [3, 1e30])
@pytest.mark.parametrize(("name", "settings"), [("svd", {}), ("cofi", {"optimizer": "gradient_descent"})])
@pytest.mark.filterwarnings("error")
def test_a_diverging_fit_names_the_setting(tmp_path, name, settings, rate):
    ratings = build(tmp_path, frame_of(MATRIX))
    with pytest.raises(InputError, match=f"diverged.*models.{name}.learning_rate"):
        fitted(ratings, name, learning_rate=rate, **settings)
    assert not plan_of().model(name, ratings).fitted


@pytest.mark.parametrize(
    ("name", "blocks", "settings"),
    [
        ("bmf", 1, {"samples": 20, "burn_in": 15}),
        ("svd", 1, {"epochs": 25, "learning_rate": 0.03}),
        ("svd", 3, {"epochs": 14, "learning_rate": 0.06}),
    ],
)
def test_planted_factors_are_found(tmp_path, name, blocks, settings):
    truth, seen = planted(80, 60, 1), planted(80, 60, 0.4)
    ratings = build(tmp_path, frame_of(seen), blocks)
    found, baseline = (
        np.mean((predictions(model) - truth)[np.isnan(seen)] ** 2) ** 0.5
        for model in (fitted(ratings, name, **settings), fitted(ratings, "baseline"))
    )
    assert found < 0.5 * baseline


def test_biases_go_on_from_last_nights_to_where_many_sweeps_end(tmp_path):
    frame = frame_of(planted(100, 40))
    last_night = fitted(build(tmp_path, frame[frame.item_id != "i0003"]), "baseline").ratings
    for _ in range(4):
        model = replace(plan_of(), last_night=last_night).model("baseline", build(tmp_path, frame, 2))
        fit_models(HERE, [model])
        last_night = model.ratings
    assert len(model.facts["curve"]) == 1
    converged = fitted(build(tmp_path, frame), "baseline", iterations=50)
    assert np.abs(predictions(model) - predictions(converged)).max() < 0.005


@pytest.mark.parametrize("name", ["als", "ials"])
def test_a_warm_start_reaches_the_whole_history_and_no_split(tmp_path, name):
    frame, split = frame_of(planted(100, 40)), Split(method="random", max_ratings=1000)
    last_night = fitted(build(tmp_path, frame), name).ratings

    def factors_from(last_night):
        whole, plan = build(tmp_path, frame), replace(plan_of(), last_night=last_night)
        sample = sample_users(HERE, whole, split, EngineSettings())
        parts = [whole, hold_out(HERE, whole, split, 0), fold(HERE, whole, 0, 5, 0), sample]
        models = [plan.model(name, part) for part in parts]
        fit_models(HERE, models)
        return [model.item_factors for model in models]

    (cold, *cold_splits), (warm, *warm_splits) = factors_from(None), factors_from(last_night)
    assert np.abs(cold - warm).max() > 0.01
    assert_array_equal(cold_splits, warm_splits)
