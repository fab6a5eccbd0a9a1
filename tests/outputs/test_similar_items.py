from pathlib import Path

import pytest

from tests.pipeline.shop import LakeReader, genre, grouped, ratings, write_csv, write_items


@pytest.mark.parametrize("source", ["ratings", "content", "ials"])
def test_neighbours_are_alike_and_a_new_item_has_some(shop, source):
    write_csv("ratings.csv", ratings(range(200)))
    write_items("items.csv", [("i80", "New", "Action")])
    shop.run(f"--items items.csv --set similarities.source={source} --set similarities.k=3")
    rows, neighbors = shop.lake.rows("similar_items"), shop.lake.neighbors()
    assert all(item not in found and len(found) <= 3 for item, found in neighbors.items())
    assert sum(genre(row["item_id"]) == genre(row["neighbor_id"]) for row in rows) > 0.7 * len(rows)
    assert list(map(genre, neighbors["i80"])) == ["Action"] * 3
    supports = grouped(rows, "item_id", "support")
    assert supports["i80"] == [0] * 3 and all(supports["i00"]) == (source == "ratings")


def test_neighbours_that_item_knn_has_found_are_not_searched_again(shop, monkeypatch):
    Path("blocked.txt").write_text("i04\ni08\n")
    flags = "--set rules.blocked=blocked.txt --set similarities.k=5"
    shop.run(flags)
    monkeypatch.setattr("longtail.outputs.similar_items.find_neighbors", None)
    shop.run(f"{flags} --set train.models=item_knn", out="shared")
    assert LakeReader(shop.folder / "shared").rows("similar_items") == shop.lake.rows("similar_items")
