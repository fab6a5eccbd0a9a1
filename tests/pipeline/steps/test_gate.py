"""What the gate lets through."""

from tests.pipeline.shop import ITEMS, ratings, write_csv, write_items


def test_noise_on_a_small_set_does_not_trip_it(shop):
    for day in range(1, 9):
        shop.night(
            day,
            "--set train.models=ials,item_knn,baseline",
            rows=ratings(range(70), day, 12 if day == 1 else 3),
        )
    assert not [
        check for check in shop.lake.json("manifest.json")["gate"]["checks"] if check["passed"] is False
    ]


def test_a_change_made_on_purpose_is_no_fault(shop):
    write_items("items.csv", unavailable=ITEMS[8:])
    shop.run("--items items.csv")
    for change in ("serve.model=popular", "serve.n=2", "rules.available_column=available"):
        shop(f"run --set {change}")
    assert {item for items in shop.lake.lists().values() for item in items} <= set(ITEMS[:8])


def test_an_item_that_has_left_the_items_file_is_no_longer_served(shop):
    shop.run("--items items.csv")
    gone = shop.lake.rows("unknown_user")[0]["item_id"]
    write_csv("items.csv", [(item, item) for item in ITEMS if item != gone], "item,title")
    for flags in ("--items items.csv", "--set serve.n=11"):
        shop.run(flags)
        served = [*shop.lake.lists().values(), *shop.lake.neighbors().values()]
        assert gone not in {item for items in served for item in items}
