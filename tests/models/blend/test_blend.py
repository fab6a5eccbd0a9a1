"""The blend on made-up shops, each with one pattern planted in it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from longtail.dataset.splits import hold_out
from longtail.dataset.users import USER_FEATURES
from longtail.kernels.sparse import Rows
from longtail.models.base import fit_models
from longtail.models.blend.teaching import fold_of, read_rankers
from tests.dataset.matrices import COUNTS, HERE, build, by_user, ids, plan_of, tops

USERS, ITEMS, DAY = ids("u", 300), ids("i", 120), 86_400_000


def events(rows):
    """Return a frame of (user, item, day, event name) rows."""
    user, item, day, name = map(np.array, zip(*rows, strict=True))
    columns = {"user_id": np.array(USERS)[user], "item_id": np.array(ITEMS)[item], "rating": 1.0}
    return pd.DataFrame({**columns, "timestamp": 1_600_000_000_000 + day * DAY, "event": name})


def in_circles(days=range(10), seed=0):
    """Each user takes one item a day from their own circle of 30."""
    random = np.random.default_rng(seed)
    orders = [random.permutation(30) + user % 4 * 30 for user in range(300)]
    return [(user, order[day], day, "") for user, order in enumerate(orders) for day in days]


def blend_of(folder, rows, plan=None, **changes):
    model = replace(plan or plan_of(), **changes).model("blend", build(folder, events(rows), feedback=COUNTS))
    fit_models(HERE, [model])
    return model


def unbanned_tops(model, n):
    return by_user(model.ratings, lambda u: model.top(u, model.ratings.catalogue, Rows.empty(len(u)), n)[0])


@pytest.fixture(scope="module")
def circles(tmp_path_factory):
    return blend_of(tmp_path_factory.mktemp("circles"), in_circles())


def test_the_next_item_comes_first_and_the_last_one_is_its_reason(tmp_path):
    starts = np.random.default_rng(0).integers(120, size=300)
    model = blend_of(
        tmp_path, [(u, (s + day) % 120, day, "") for u, s in enumerate(starts) for day in range(6)]
    )
    assert (tops(model, 1)[0][:, 0] == (starts + 6) % 120).mean() > 0.95

    def main_reasons(users):
        terms = model.reasons(users, model.top(users, model.ratings.catalogue, users.rows, 1)[0])
        return users.liked.indices[users.liked.indptr[:-1] + terms.reshape(-1, 6).argmax(axis=1)]

    assert (by_user(model.ratings, main_reasons) == (starts + 5) % 120).mean() > 0.9


def test_one_fit_serves_with_and_without_repeats(tmp_path):
    staples = np.arange(300) % 4 * 30 + np.random.default_rng(1).integers(30, size=300)
    again = [(user, item, day, "") for user, item in enumerate(staples) for day in range(user % 2, 10, 2)]
    model = blend_of(tmp_path, in_circles() + again)
    assert (unbanned_tops(model, 1)[:, 0] == staples).mean() > 0.9
    new = tops(model, 5)[0]
    assert not (new == staples[:, None]).any() and (new // 30 == np.arange(300)[:, None] % 4).mean() > 0.9


def test_the_ranker_learns_which_event_leads_to_the_target(tmp_path):
    """Both earlier events weigh the same and come on the same day. Only what was saved is bought."""
    rows, saved = [], []
    for user in range(300):
        items = np.random.default_rng(user).permutation(120)
        for day in range(4):
            rows += [(user, items[day], 2 * day, "view"), (user, items[9 + day], 2 * day, "save")]
            rows += [(user, items[9 + day], 2 * day + 1, "purchase")] * (day < 3 or user % 2)
        saved.append(items[12])
    plan = plan_of({"evaluation.target_events": "purchase"})
    model = blend_of(
        tmp_path, rows, plan, split=plan.split.model_copy(update={"method": "time", "share": 0.04})
    )
    assert (unbanned_tops(model, 1)[::2, 0] == saved[::2]).mean() > 0.9


def test_a_narrow_choice_still_gives_full_and_personal_lists(circles):
    allowed = np.arange(120) % 3 == 0
    items = by_user(circles.ratings, lambda users: circles.top(users, allowed, users.rows, 28)[0])
    assert (items >= 0).all() and allowed[items].all()
    assert (items[:, 0] // 30 == np.arange(300) % 4).mean() > 0.95


@pytest.mark.parametrize("seed", range(4))
def test_a_users_features_decide_where_they_have_no_events(tmp_path, seed):
    ratings = build(tmp_path, events(in_circles(seed=seed)), feedback=COUNTS)
    circle = np.array([int(name[1:]) % 4 for name in ratings.user_ids.read(0)["ids"].to_pylist()])
    ratings.layer(USER_FEATURES).write(0, **Rows.one_each(circle)._asdict())
    ratings = replace(ratings, user_feature_count=4)
    ratings.save()
    model = plan_of().model("blend", ratings)
    fit_models(HERE, [model])
    newcomers = ratings.users(0).without_history()
    items = model.top(newcomers, ratings.catalogue, newcomers.rows, 5)[0]
    assert (items // 30 == circle[:, None]).mean() > 0.95


def test_scores_and_reasons_do_not_depend_on_what_was_asked_before(circles):
    users = circles.ratings.users(0)
    items, scores = circles.top(users, circles.ratings.catalogue, users.rows, 40)
    fresh = circles.plan.model("blend", circles.ratings)
    for places in (slice(5), slice(25, 35)):
        lists = np.ascontiguousarray(items[:, places])
        assert_allclose(fresh.score(users, lists), scores[:, places], atol=1e-4)
        assert_allclose(circles.reasons(users, lists), fresh.reasons(users, lists), atol=1e-4)


def test_later_nights_fit_each_member_once_and_keep_idle_users_steady(circles, tmp_path):
    before, later = circles, in_circles(range(10, 13))
    for night in (1, 2, 3):
        rows = in_circles() + [row for row in later if row[0] < 3 * night]
        tonight = blend_of(tmp_path, rows, last_night=before.ratings)
        assert not (tonight.ratings.scratch / "train").exists()
        assert tonight.facts["weights"] == circles.facts["weights"]
        assert len(tonight.plan.model("ials", tonight.ratings).facts["curve"]) == 2
        old, new = (tops(model, 10)[0][9:] for model in (before, tonight))
        assert (old[:, :, None] == new[:, None, :]).any(axis=2).mean() > 0.9
        before = tonight


@pytest.mark.parametrize("cause", ["asked", "settings", "growth"])
def test_the_ranker_is_learned_anew(circles, tmp_path, cause):
    plan = plan_of({"models.sparse_ease.regularization": 2} if cause == "settings" else {})
    rows = in_circles(range(14 if cause == "growth" else 10))
    tonight = blend_of(tmp_path, rows, plan, last_night=circles.ratings, relearn=cause == "asked")
    assert (tonight.ratings.scratch / "train" / "models" / "blend" / "ranker").exists()


def test_on_a_validation_split_no_user_is_ranked_by_what_they_taught(circles):
    split = circles.plan.split.model_copy(update={"method": "user_time"})
    validation = hold_out(HERE, hold_out(HERE, circles.ratings, split, 0), split, 0)
    model = circles.plan.model("blend", validation)
    fit_models(HERE, [model])
    assert not (validation.scratch / "train").exists()
    source = model._teacher(HERE)
    examples, users = source.examples(HERE), validation.users(0)
    lists = model.top(users, validation.catalogue, users.rows, 3)[0]
    table, scores = model._table_of(users, lists), model.score(users, lists)
    for fold, stored in enumerate(read_rankers(model.folder, "linear")):
        ranker = type(stored).learn(examples.take(examples.folds != fold), 3, 0)
        assert_allclose(ranker.weights, stored.weights, atol=1e-4)
        own = fold_of(users.keys) == fold
        assert_allclose(scores[own], np.moveaxis(table[:, own], 0, 2) @ ranker.weights, atol=1e-4)
