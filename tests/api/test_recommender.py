import gc
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import longtail
from longtail.errors import InputError
from tests.dataset.matrices import QUICK, frame_of, ids, planted

RATINGS = frame_of(planted().round(), timed=True)
ITEMS = pd.DataFrame({"item_id": ids("i", 41), "genres": [f"g{n % 4}|h{n % 3}" for n in range(41)]})
PAIRS = pd.DataFrame(
    {
        "user_id": ["u0003", "nobody", "u0001", None, "u0003"],
        "item_id": ["i0002", "i0002", "none", "i0002", "i0001"],
    },
    index=list("edcba"),
)


@pytest.fixture(scope="module")
def model():
    return longtail.fit(RATINGS, "als", settings=QUICK | {"engine.blocks": 3})


def test_predictions_keep_the_rows_that_were_asked(model):
    found = model.predict(PAIRS)
    assert_frame_equal(found.drop(columns="prediction"), PAIRS)
    assert found.prediction.tolist() == [model.predict(*pair) for pair in PAIRS.to_numpy()]
    assert found.prediction.between(1, 5).all() and found.prediction["d"] == found.prediction["b"]
    assert model.predict("nobody", "none") == pytest.approx(RATINGS.rating.mean())
    assert model.predict(PAIRS[:0]).prediction.empty


def test_a_score_is_the_same_alone_and_among_other_pairs():
    model = longtail.fit(RATINGS, "ials", settings=QUICK)
    pairs = pd.concat([RATINGS[:40], PAIRS, PAIRS])[["user_id", "item_id"]]
    alone = [model.predict(*pair) for pair in pairs.to_numpy()]
    assert_allclose(model.predict(pairs).prediction, alone, atol=1e-5)


def test_lists_for_all_some_and_unknown_users(model):
    everyone = model.recommend(n=3)
    assert list(everyone.columns) == ["user_id", "rank", "item_id", "score", "source", "because"]
    assert len(everyone) == 180 and everyone.merge(RATINGS).empty
    assert_allclose(everyone.score.clip(1, 5), model.predict(everyone).prediction, atol=1e-5)
    expected = everyone[everyone.user_id == "u0003"].item_id.tolist()
    for asked in ("u0003", ["u0003", "u0003", None], np.array(["u0003"]), PAIRS[:1], PAIRS.user_id[:1]):
        assert model.recommend(asked, 3).item_id.tolist() == expected
    stranger = model.recommend("nobody", 2)
    assert set(stranger.source) == {"popular"}
    assert stranger.score.tolist() == RATINGS.item_id.value_counts()[:2].tolist()
    assert model.recommend([]).empty and model.similar_items([]).empty


def test_similar_items(model):
    everything = model.similar_items(n=4)
    assert len(everything) == 160 and (everything.item_id != everything.neighbor_id).all()
    assert model.similar_items("i0007", 4).neighbor_id.tolist() == everything.neighbor_id[28:32].tolist()


@pytest.mark.parametrize(
    "users", [[7, 2**53 + 1, 2**53], [7, 2**70, "007"], [7.0, 8.0, 9.0], ["NA", "nan", "😀"]]
)
def test_ids_are_asked_for_as_they_were_given(users):
    frame = pd.DataFrame({"userId": users, "movieId": [10, 10, 11], "rating": [1, 3, 5]})
    model = longtail.fit(frame, "baseline", user_regularization=0, iterations=1)
    assert model.predict(frame).prediction.tolist() == pytest.approx([1, 3, 5])
    assert model.predict(frame.userId[0], np.int64(10)) == pytest.approx(1)
    assert model.recommend(frame.userId[1]).item_id.tolist() == ["11"]


def test_a_scale_is_found_and_zero_is_a_rating():
    def in_stars(low, high):
        scaled = RATINGS.assign(rating=low + (RATINGS.rating - 1) / 4 * (high - low))
        found = longtail.fit(scaled, "cofi", rank=2, iterations=16).predict(RATINGS).prediction
        return (found - low) / (high - low) * 4 + 1

    usual = in_stars(1, 5)
    for scale in [(1, 10), (0, 100), (-10, 10)]:
        assert_allclose(in_stars(*scale), usual, atol=0.03)


def test_an_item_without_ratings_gets_neighbours_and_reaches_lists():
    by_content = longtail.fit(RATINGS, "content_profile", items=ITEMS)
    assert by_content.similar_items("i0040", 3).neighbor_id.tolist() == ["i0004", "i0016", "i0028"]
    assert "i0040" in set(by_content.recommend().item_id)
    lists = longtail.fit(RATINGS, "ease", items=ITEMS, settings={"serve.new_items": 0.05}).recommend()
    assert set(lists[lists.source == "new"].item_id) == {"i0040"}


def test_the_default_model_is_saved_without_pickle_and_outlives_its_workspace(tmp_path):
    model = longtail.fit(RATINGS, items=ITEMS, settings=QUICK)
    expected, workspace = (
        [model.recommend(), model.predict(PAIRS), model.similar_items()],
        model._workspace.folder,
    )
    model.save(tmp_path / "saved")
    del model
    gc.collect()
    assert not workspace.exists()
    place = (tmp_path / "saved").rename(tmp_path / "moved here")
    for file in filter(lambda path: path.is_file(), place.rglob("*")):
        assert file.read_bytes().startswith(b"ARROW1") or json.loads(file.read_bytes())
    loaded = longtail.load(place)
    for found, wanted in zip(
        [loaded.recommend(), loaded.predict(PAIRS), loaded.similar_items()], expected, strict=True
    ):
        assert_frame_equal(found, wanted)
    with pytest.raises(InputError, match="not empty"):
        loaded.save(place)


def test_rows_that_are_left_out_are_announced(tmp_path):
    RATINGS.assign(rating=[99, *RATINGS.rating[1:]]).to_csv(tmp_path / "ratings.csv")
    with pytest.warns(UserWarning, match="left out.*: 1$"):
        model = longtail.fit(tmp_path / "ratings.csv", "baseline")
    assert model.predict("nobody", "none") == pytest.approx(RATINGS.rating[1:].mean())


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda _: longtail.fit(RATINGS, "alss"), "did you mean als"),
        (lambda _: longtail.fit(RATINGS, "als", rnak=3), "did you mean models.als.rank"),
        (lambda _: longtail.fit(RATINGS, "content_profile"), "needs item features"),
        (lambda _: longtail.fit(RATINGS[:0]), "^the ratings DataFrame: "),
        (lambda _: longtail.fit(RATINGS[["user_id"]]), "^the ratings DataFrame: "),
        (lambda _: longtail.fit(RATINGS, settings={"rules.repeats": True}), "rules"),
        (lambda _: longtail.load("nowhere"), "holds no model"),
        (lambda _: longtail.learn_item_features(RATINGS, pd.DataFrame({"a": [1]})), "user ids"),
        (lambda model: model.recommend(n=1001), "1000"),
        (lambda model: model.similar_items("none"), "no item 'none'"),
        (lambda model: model.predict("u0001"), "one user and one item"),
        (lambda model: model.predict(PAIRS[["user_id"]]), "no item column"),
    ],
)
def test_mistakes_are_named(model, mistake, message):
    with pytest.raises(InputError, match=message):
        mistake(model)


def test_from_and_to_spark(spark_tasks, tmp_path):
    spark, frame = spark_tasks.spark, RATINGS.assign(timestamp=pd.to_datetime(RATINGS.timestamp, unit="s"))
    ratings, local = spark.createDataFrame(frame), longtail.fit(frame, "item_knn")
    model, keys = longtail.fit(ratings, "item_knn"), ["user_id", "item_id"]

    def ordered(frame):
        return frame.drop(columns="because", errors="ignore").sort_values(keys, ignore_index=True)

    assert_frame_equal(ordered(model.recommend().toPandas()), ordered(local.recommend()))
    assert longtail.fit(frame, "popular", spark=spark).recommend(n=2).count() == 120
    local.save(tmp_path / "with space")
    loaded = longtail.load(tmp_path / "with space", spark)
    found = loaded.predict(ratings.withColumn("prediction", ratings.rating)).toPandas()
    assert_frame_equal(ordered(found), ordered(local.predict(frame)))
    assert loaded.recommend(ratings.where("user_id = 'u0003'"), 2).count() == 2
    with pytest.raises(InputError, match="not on Spark"):
        local.predict(ratings)
