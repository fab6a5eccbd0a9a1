"""`check`, `run`, `compare` and `fit` read the same rows from the same files."""

import pickle

import pandas as pd
import pytest

import longtail
from longtail.errors import InputError
from tests.pipeline.shop import QUICK, Shop
from tests.readers.test_cases import CASES


@pytest.fixture
def shop(tmp_path, monkeypatch, capsys):
    return Shop(tmp_path, monkeypatch, capsys)


def test_all_reject_a_time_in_the_future(shop):
    path, cause = CASES / "future-time.csv", "1 x the time is in the future"
    checked = shop(f"check {path}", out=None).out
    assert "60 usable" in checked and cause in checked
    shop(f"run {path} {QUICK}")
    assert [row["reason"] for row in shop.lake.rows("rejects")] == ["the time is in the future"]
    assert cause in shop(f"compare {path} --models popular", out=None).err
    with pytest.warns(UserWarning, match=cause):
        longtail.fit(path, "popular")


def test_all_refuse_weights_that_leave_no_event(shop):
    path, weights = CASES / "payment-refund.csv", "Payment:0,Refund:5"
    for command in ("check", "compare"):
        shop(f"{command} {path} --set input.events={weights}", 2, out=None)
    shop(f"run {path} --set input.events={weights}", 2)
    with pytest.raises(InputError, match="weighed 0"):
        longtail.fit(path, settings={"input.events": weights})


def test_all_take_a_users_file(shop):
    path, users = CASES / "events.csv", CASES / "five-plus.csv"
    assert longtail.fit(path, users=users).recommend(n=1)["user_id"].nunique() == 30
    strangers = pd.DataFrame({"user_id": ["x", "y"], "age": [30, 40]})
    for call in (longtail.fit, longtail.compare):
        with pytest.raises(InputError, match=r"^the users DataFrame: has only 0 of the 10 users"):
            call(path, users=strangers)
    strangers.to_csv("strangers.csv", index=False)
    assert "has only 0 of" in shop(f"compare {path} --users strangers.csv", 2, out=None).err
    shop(f"compare {path} --users {users} --models popular", out=None)


def test_a_lake_gives_its_named_lists(shop):
    shop.run("--set lists.hot.kind=trending")
    lists = longtail.load("lake").lists
    assert {"hot", "recommendations", "similar_items"} <= set(lists)
    assert lists["hot"].to_dict("records") == shop.lake.rows("lists/hot") != []
    with pytest.raises(KeyError, match="the lists are recommendations"):
        lists["cold"]


def test_pickling_is_refused_at_once():
    with pytest.raises(pickle.PicklingError, match=r"model\.save"):
        pickle.dumps(longtail.fit(CASES / "events.csv", "popular"))


def test_a_lake_keeps_its_reading_over_a_night_too_short_to_show_it(shop):
    header, *rows = (CASES / "line-id-as-item.csv").read_text().splitlines()
    (shop.folder / "first.csv").write_text("\n".join([header, *rows[:-2]]))
    (shop.folder / "second.csv").write_text("\n".join([header, *rows[-2:]]))
    shop(f"run first.csv {QUICK}")
    assert 'item_column = "item_id"' in shop("check second.csv", out=None).out
    assert 'item_column = "product_id"' in shop("check second.csv").out
    shop(f"run second.csv {QUICK}")
    assert shop.deliveries() == ["accepted"] * 2
    titles = pd.read_parquet(shop.lake.live / "titles.parquet")
    assert set(titles["item_id"]) == {row.split(",")[4] for row in rows}
