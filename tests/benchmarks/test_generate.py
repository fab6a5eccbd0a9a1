from dataclasses import replace

import pandas as pd
import pyarrow as pa

from benchmarks import generate

SMALL = generate.Shape(users=600, items=400, ratings=20_000)


def frame(tables):
    return pa.concat_tables(tables).to_pandas()


def test_ratings_are_seeded_distinct_and_long_tailed(monkeypatch):
    monkeypatch.setattr(generate, "CHUNK", 3_000)
    ratings = frame(generate.chunks(SMALL))
    assert ratings.equals(frame(generate.chunks(SMALL)))
    assert not ratings.equals(frame(generate.chunks(SMALL, seed=1)))
    assert 19_900 <= len(ratings) <= 20_000
    assert not ratings.duplicated(["user", "item"]).any()
    assert set(ratings["rating"]) == {1, 2, 3, 4, 5}
    for side in ("user", "item"):
        counts = ratings[side].value_counts()
        assert counts.max() > 5 * counts.median()


def test_skewed_has_a_bot_and_an_item_that_everyone_rated():
    ratings = frame(generate.chunks(replace(SMALL, skewed=True)))
    assert not ratings.duplicated(["user", "item"]).any()
    assert ratings["user"].value_counts().max() == ratings["item"].nunique() == 401
    assert ratings["item"].value_counts().max() == ratings["user"].nunique() == 601


def test_train_and_test_files_add_up_to_the_whole(tmp_path):
    generate.write(generate.part_of(generate.chunks(SMALL), "train"), tmp_path / "train.csv")
    generate.write(generate.part_of(generate.chunks(SMALL), "test"), tmp_path / "test.parquet")
    both = pd.concat([pd.read_csv(tmp_path / "train.csv"), pd.read_parquet(tmp_path / "test.parquet")])
    whole = frame(generate.chunks(SMALL))
    assert len(both) == len(both.merge(whole)) == len(whole)


def test_a_shop_has_repeats_and_items_that_come_and_go():
    shop = generate.Shop(300, 2000, 40_000, days=364, basket=5, repeats=0.4, item_days=30)
    events = frame(generate.chunks(shop))
    assert events.equals(frame(generate.chunks(shop)))
    assert not events.duplicated(["order_id", "item"]).any()
    assert (events.groupby("order_id")[["user", "timestamp"]].nunique() == 1).all(axis=None)
    assert 0.4 < events.duplicated(["user", "item"]).mean() < 0.7
    quarters = (events["timestamp"] - events["timestamp"].min()) // (91 * 86_400)
    first, last = (set(events["item"][quarters == n].value_counts().index[:50]) for n in (0, 3))
    assert 5 < len(first & last) < 40
    assert len(set(events["item"][quarters == 3]) - set(events["item"][quarters < 3])) > 100
