"""Items without events get their place from their features."""

import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import longtail
from tests.pipeline.shop import GENRES, ITEMS, QUICK, genre, grouped, ratings, write_csv

NEW = {f"new{number}": GENRES[number % 4] for number in range(8)}


def taste(user):
    return GENRES[int(user[1:]) % 4]


def write_catalogue(column, more=()):
    """The genre is told either by a label, or only by a noisy vector."""
    random = np.random.default_rng(0)

    def cell(genres):
        vector = np.isin([*GENRES, *"abcd"], genres) + random.normal(0, 0.1, 8)
        return "|".join(genres) if column == "genres" else json.dumps(vector.round(3).tolist())

    genres = (
        {item: [genre(item)] for item in ITEMS} | {item: [name] for item, name in NEW.items()} | dict(more)
    )
    write_csv("items.csv", [(item, cell(names)) for item, names in genres.items()], f"item,{column}")


def share_suited(pairs):
    return np.mean([NEW[item] == taste(user) for user, item in pairs])


@pytest.mark.parametrize("column", ["genres", "embedding"])
def test_lists_audiences_and_neighbours_of_new_items_follow_their_features(shop, column):
    write_catalogue(column)
    where = "where=item.item_id LIKE 'new%'"
    lists = f'--set "lists.fresh.{where}" --set lists.fresh.n=2 --set "lists.fans.{where}"'
    shop.run(f"--items items.csv {lists} --set lists.fans.kind=audience")
    for name in ("fresh", "fans"):
        rows = shop.lake.rows(f"lists/{name}")
        assert {row["item_id"] for row in rows} == set(NEW)
        assert share_suited((row["user_id"], row["item_id"]) for row in rows) > 0.9
    assert all(row["because"] for row in shop.lake.rows("lists/fresh"))
    neighbours = shop.lake.neighbors()
    assert all(NEW.get(other) or genre(other) == NEW[item] for item in NEW for other in neighbours[item][:10])


@pytest.mark.parametrize("name", ["blend", "item_knn"])
def test_python_knows_new_items_too(shop, name):
    write_catalogue("genres")
    model = longtail.fit("ratings.csv", name, items="items.csv")
    lists = model.recommend(n=2, items=list(NEW))
    assert share_suited(zip(lists["user_id"], lists["item_id"], strict=True)) > 0.9
    neighbours = model.similar_items("new0", n=5)["neighbor_id"]
    assert [NEW.get(item) or genre(item) for item in neighbours] == [NEW["new0"]] * 5
    audiences = model.audience(list(NEW), n=10)
    assert len(audiences) == 80
    assert share_suited(zip(audiences["user_id"], audiences["item_id"], strict=True)) > 0.9


def test_an_item_that_looks_like_everything_gets_no_more_than_its_share(shop):
    write_catalogue("genres", {"junk": list(GENRES)})
    write_csv("ratings.csv", [(*row[:2], 1) for row in ratings(range(200), each=20)], "user,item,quantity")
    shop(f"run ratings.csv --items items.csv {QUICK} --set serve.new_items=0.1")
    rows = pd.DataFrame(shop.lake.rows("recommendations")).query("source == 'new'").to_dict("records")
    places = Counter(row["item_id"] for row in rows)
    assert len(grouped(rows, "user_id", "item_id")) == 200 and places["junk"] <= 200 / 9
