"""The blend on a made-up news site, where it learns from past nights."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from longtail.dataset.nights import Day, PastNight, ratings_until, users_until
from longtail.dataset.splits import Split, fold, hold_out
from longtail.kernels.sparse import Rows
from longtail.models.base import fit_models
from longtail.models.blend.candidates import Candidates
from longtail.models.blend.lessons import cut_times
from longtail.models.blend.stages import Stages
from longtail.models.blend.teaching import sample_places
from longtail.outputs.fallback import Fallback
from longtail.times import DAY, NO_TIME
from tests.dataset.matrices import COUNTS, HERE, build, by_user, plan_of, tops

START, USERS, DAYS = 18_000 * DAY, 150, 20
PLAN = replace(plan_of(), split=Split(method="next_day"), has_next_night=True)


def news(days=DAYS):
    """Six articles appear each day, two on each topic. They are read a little then, and most a day later.

    So what is popular tonight is spent tomorrow. User u reads topic u % 3, and article i has topic i % 3.
    """
    rows = []
    for day in range(days):
        random = np.random.default_rng(day)
        for user in np.flatnonzero(random.random(USERS) < 0.5):
            for age, chance in ((0, 0.15), (1, 0.8), (2, 0.05)):
                for item in 6 * (day - age) + user % 3 + np.array([0, 3]):
                    if item >= 0 and random.random() < chance:
                        rows.append((f"u{user:04}", f"i{item:04}", START + day * DAY + random.integers(DAY)))
    frame = pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp"]).assign(rating=1.0)
    return frame.drop_duplicates(["user_id", "item_id"])


def blend_of(folder, frame, blocks=1, **changes):
    model = replace(PLAN, **changes).model("blend", build(folder, frame, blocks, COUNTS))
    fit_models(HERE, [model])
    return model


def was_cut(model):
    return any(part.name.startswith("until") for part in model.ratings.scratch.children())


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return blend_of(tmp_path_factory.mktemp("news"), news())


def test_tomorrows_articles_lead_though_yesterdays_are_more_popular(site):
    first = tops(site, 1)[0][:, 0]
    assert (first // 6 == DAYS - 1).mean() > 0.9 and (first % 3 == np.arange(USERS) % 3).mean() > 0.8
    assert (site.ratings.item_counts[-12:-6] > 2 * site.ratings.item_counts[-6:].mean()).all()


@pytest.mark.parametrize(("has_old_events", "sweeps"), [(False, 3), (True, 2)])
def test_factors_go_on_from_the_earliest_past_night_if_that_had_nearly_all_events(
    tmp_path, has_old_events, sweeps
):
    """The earlier fit must not have seen what a split holds out."""
    frame, random = news(), np.random.default_rng(0)
    users, items = np.divmod(random.choice(USERS * 400, 40_000 * has_old_events, replace=False), 400)
    old = pd.DataFrame({"user_id": [f"u{u:04}" for u in users], "item_id": [f"old{i}" for i in items]})
    frame = pd.concat([frame, old.assign(timestamp=START - 365 * DAY, rating=1.0)]).astype({"timestamp": int})
    whole = build(tmp_path, frame, feedback=COUNTS)
    for ratings in (whole, ratings_until(HERE, whole, START + (DAYS - 2) * DAY)):
        ials, _ = models = PLAN.models(HERE, ["ials", "blend"], ratings)
        fit_models(HERE, models)
        assert len(ials.facts["curve"]) == sweeps
        assert ials.plan.earlier.newest < ratings.newest


def test_unknown_users_get_what_was_learned(site):
    assert set(np.argsort(-Fallback.of(site.ratings).scores)[:4] // 6) == {DAYS - 1}


def test_a_past_night_has_the_features_that_it_had_then(tmp_path):
    frame = news()
    again = frame[::4].assign(timestamp=frame.timestamp[::4] + 2 * DAY)
    ratings = build(tmp_path, pd.concat([frame, again]), feedback=COUNTS)
    times = tuple(int(frame.timestamp[frame.timestamp < START + day * DAY].max()) for day in (10, 12, 15))
    then = ratings_until(HERE, ratings, times[1])
    items = np.tile(np.flatnonzero(then.item_counts).astype(np.int32), (USERS, 1))

    def columns(ratings, plan, users):
        stages = Stages(ratings, plan, {"pulse": 1}, ("calendar", "peers", "habits"))
        fit_models(HERE, stages.members)
        return stages.columns(Candidates(users, items, {}))

    first = ratings_until(HERE, ratings, times[0])
    past = replace(PLAN, past_night=PastNight(ratings, times, 1))
    replayed = columns(first, past, users_until(ratings.users(0), times[1]))
    real = columns(then, PLAN, then.users(0))
    assert list(replayed) == list(real) and "times had" in real
    for name, values in real.items():
        assert_allclose(replayed[name], values, atol=1e-4, err_msg=name)


def test_a_later_night_adds_one_night_of_examples_and_fits_each_model_once(site, tmp_path):
    before = site
    for days in (DAYS + 1, DAYS + 2):
        tonight = blend_of(tmp_path, news(days), blocks=days % 2 + 1, last_night=before.ratings)
        assert not was_cut(tonight) and tonight.facts["nights"] == before.facts["nights"] + 1
        assert 50 < tonight.facts["users"] - before.facts["users"] < 110
        assert (tops(tonight, 1)[0][:, 0] // 6 == days - 1).mean() > 0.9
        before = tonight


@pytest.mark.parametrize("change", ["rows dropped", "settings"])
def test_another_history_or_setup_is_learned_from_the_start(site, tmp_path, change):
    frame, settings = news(), PLAN.settings
    if change == "settings":
        settings = PLAN.with_settings("sparse_ease", {"regularization": 2}).settings
    else:
        frame = frame[frame.user_id > "u0010"]
    assert was_cut(blend_of(tmp_path, frame, last_night=site.ratings, settings=settings))


def test_a_split_learns_only_from_nights_before_its_end(site):
    earlier = PLAN.model("blend", hold_out(HERE, site.ratings, Split(method="time", share=0.15), 0))
    scattered = PLAN.model("blend", fold(HERE, site.ratings, 0, 5, 0))
    fit_models(HERE, [earlier, scattered])
    assert not was_cut(earlier) and earlier.facts["nights"] == site.facts["nights"] - 3
    assert was_cut(scattered)


def test_blocks_do_not_change_the_examples(site, tmp_path):
    in_blocks = blend_of(tmp_path, news(), blocks=3)
    assert in_blocks.facts["users"] == site.facts["users"]
    assert (tops(in_blocks, 1)[0] == tops(site, 1)[0]).mean() > 0.95


def test_throwaway_accounts_move_neither_the_lists_nor_the_ranker(site, tmp_path):
    """They push an article of four days ago, which is spent but still a candidate."""
    frame, item = news(DAYS + 1), 6 * (DAYS - 4)
    pushes = {"user_id": [f"z{n}" for n in range(300)], "item_id": f"i{item:04}", "rating": 1.0}
    pushed = pd.concat([frame, pd.DataFrame(pushes).assign(timestamp=frame.timestamp.max())])
    model = blend_of(tmp_path, pushed, last_night=site.ratings)
    assert model.facts["users"] - site.facts["users"] < 110
    assert (tops(model, 2)[0][:USERS] == item).mean() < 0.02
    assert item not in np.argsort(-Fallback.of(model.ratings).scores)[:10]


def test_events_without_a_time_count_as_old(tmp_path):
    undated = pd.DataFrame({"user_id": [f"u{user:04}" for user in range(USERS)], "item_id": "i9999"})
    model = blend_of(tmp_path, pd.concat([news(), undated.assign(rating=1.0, timestamp=NO_TIME)]))
    assert (tops(model, 1)[0][:, 0] // 6 == DAYS - 1).mean() > 0.9
    assert 6 * DAYS not in np.argsort(-Fallback.of(model.ratings).scores)[:6]


def test_what_a_user_saved_and_has_not_bought_comes_first(tmp_path):
    rows, saved = [], []
    for user in range(200):
        items = np.random.default_rng(user).permutation(120)
        for day in range(0, 8, 2):
            rows += [(user, items[day], day, "view"), (user, items[9 + day], day, "save")]
            rows += [(user, items[9 + day], day + 1, "purchase")] * (day < 6)
        saved.append(items[15])
    frame = pd.DataFrame(
        [(f"u{user:04}", f"i{item:04}", START + day * DAY, name, 1.0) for user, item, day, name in rows],
        columns=["user_id", "item_id", "timestamp", "event", "rating"],
    )
    model = blend_of(tmp_path, frame, split=Split(method="next_day", target_events=("purchase",)))
    first = by_user(model.ratings, lambda u: model.top(u, model.ratings.catalogue, Rows.empty(len(u)), 1)[0])
    assert model.facts["nights"] and (first[:, 0] == saved).mean() > 0.9


def test_a_history_of_one_day_learns_from_a_hold_out(tmp_path):
    frame = news()
    model = blend_of(tmp_path, frame.assign(timestamp=START + (frame.timestamp - START) // 40))
    assert model.facts["users"] and "nights" not in model.facts
    assert (tops(model, 1)[0][:, 0] % 3 == np.arange(USERS) % 3).mean() > 0.8


def test_thin_traffic_widens_the_horizon_and_heavy_traffic_needs_few_nights():
    def times(visitors, days):
        return cut_times([Day(visitors, visitors, day) for day in range(days)], 1400)

    assert times(10, 20) == [10, 13, 16, 19]
    assert times(5000, 100) == list(range(85, 100))
    assert len(times(25, 1000)) == 57 and times(5000, 1) == times(1, 20) == []


def test_sampled_places_keep_the_hits_and_stand_for_all_candidates():
    offered, chosen = (
        np.arange(200) < np.array([[184], [200], [10]]),
        np.arange(200) < np.array([[4], [96], [1]]),
    )
    columns, stands_for = sample_places(offered, chosen, np.random.default_rng(0).random((3, 200)), 64)
    is_hit = np.take_along_axis(chosen, columns, 1)
    assert_array_equal((is_hit & (stands_for > 0)).sum(axis=1), [4, 32, 1])
    assert_allclose((stands_for * is_hit).sum(axis=1), chosen.sum(axis=1))
    assert_allclose(stands_for.sum(axis=1), offered.sum(axis=1))
