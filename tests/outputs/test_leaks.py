"""Nothing is published that rests on a person or two, that the shop does not sell, or that was sent back."""

from pathlib import Path

import pytest

from tests.pipeline.shop import DAY, ITEMS, NEW_YEAR, genre, grouped, ratings, write_csv, write_items

ORDERS = "user,item,order_id,timestamp"


def crowd(users=60):
    return [
        (f"u{user}", f"{thing}{user % 5}", f"o{user}", NEW_YEAR + 60 * user)
        for user in range(users)
        for thing in ("cup", "saucer")
    ]


@pytest.mark.parametrize(("source", "blocks"), [("ratings", 1), ("ials", 3)])
def test_no_list_for_everyone_rests_on_one_customer(shop, source, blocks):
    # One customer has a standing order, and others have bought each of its two items, but never together.
    rows = [("lone", item, f"l{n}", NEW_YEAR + n) for n in range(9) for item in ("pills", "cream", "a", "b")]
    rows += [(f"u{n}", item, f"{item}{n}", NEW_YEAR) for n in range(5) for item in ("a", "b")]
    write_csv("ratings.csv", [*crowd(), *rows], ORDERS)
    write_csv("users.csv", [("lone", "Malta"), *((f"u{n}", "UK") for n in range(60))], "user,country")
    Path("lists.toml").write_text("""
        lists.all.kind = "trending"
        lists.lands = { kind = "trending", by = ["user.country"] }
        lists.sets.kind = "bought_together"
    """)
    shop.run(
        f"--users users.csv --conf lists.toml --set similarities.source={source} --set engine.blocks={blocks}"
    )
    overall = [row["item_id"] for row in shop.lake.rows("lists/all")]
    assert grouped(shop.lake.rows("lists/lands"), "country", "item_id")["Malta"] == overall
    sets = grouped(shop.lake.rows("lists/sets"), "item_id", "neighbor_id")
    assert sets["cup0"] == ["saucer0"] and not sets.keys() & {"a", "b", "pills", "cream"}
    neighbors = shop.lake.neighbors()
    assert "saucer0" in neighbors["cup0"]
    assert not {"pills", "cream"} & {
        *overall,
        *neighbors,
        *(item for found in neighbors.values() for item in found),
    }


def test_one_recent_order_does_not_make_an_old_item_trend(shop):
    rows = [
        (f"u{n}", item, f"{item}{n}", NEW_YEAR - age * DAY)
        for n in range(4)
        for item, age in (("old", 90), ("later", 60))
    ]
    write_csv("ratings.csv", [*crowd(), *rows, ("u9", "old", "now", NEW_YEAR)], ORDERS)
    shop.run("--set lists.hot.kind=trending --set lists.hot.n=20")
    assert [row["item_id"] for row in shop.lake.rows("lists/hot")][-2:] == ["later", "old"]


def test_only_listed_items_are_served_and_no_blocked_or_unlisted_one_is_a_reason(shop):
    write_csv("ratings.csv", [*ratings(), *((f"u{n}", "POST", 5, NEW_YEAR) for n in range(40))])
    Path("blocked.txt").write_text("i00")
    flags = "--items items.csv --set rules.blocked=blocked.txt --set serve.model=ease"
    flags += " --set lists.hot.kind=trending"

    def named():
        rows = [
            row
            for table in ("recommendations", "unknown_user", "lists/hot", "similar_items")
            for row in shop.lake.rows(table)
        ]
        served = {row.get("neighbor_id", row["item_id"]) for row in rows}
        return served, {item for row in rows for item in row.get("because", ())}

    shop.run(flags)
    served, reasons = named()
    assert reasons and not {"POST", "i00"} & (served | reasons)
    ingest = shop.lake.json("steps/ingest.json")
    assert (ingest["unlisted_items"], round(ingest["unlisted_share"], 4)) == (1, round(40 / 760, 4))
    shop.run(f"{flags} --set rules.listed_only=false")
    assert all("POST" in items for items in named())


def test_an_items_file_that_lacks_much_is_refused_until_it_is_meant(shop):
    write_csv("few.csv", [(item, genre(item)) for item in ITEMS[20:]], "item,genre")
    assert "set rules.listed_only=true" in shop.run("--items few.csv", code=2).err
    shop.run("--items few.csv --set rules.listed_only=true")
    assert {item for items in shop.lake.lists().values() for item in items} <= set(ITEMS[20:])


def test_a_launch_that_the_items_file_lacks_does_not_stop_a_later_night(shop):
    write_items("items.csv")
    shop.night(1, "--items items.csv")
    launch = [(f"u{n}", f"new{k}", 5, NEW_YEAR + DAY) for n in range(60) for k in range(5)]
    printed = shop.night(2, "--items items.csv", rows=[*ratings(day=2, each=6), *launch])
    assert "the items file lacks 5 items" in printed.err and shop.lake.live.name == "2024-01-02"


@pytest.mark.parametrize("named_return", [True, False])
def test_what_was_sent_back_is_not_offered(shop, named_return):
    def back(user, time):
        return (user, "cup0", "refund", 1, time) if named_return else (user, "cup0", "purchase", -1, time)

    rows = [(user, item, "purchase", 1, time) for user, item, _, time in crowd()]
    rows += [("u0", "cup0", "view", 1, NEW_YEAR - 9), back("u0", NEW_YEAR + DAY), back("u5", NEW_YEAR + DAY)]
    rows += [back("u10", NEW_YEAR + DAY), ("u10", "cup0", "purchase", 1, NEW_YEAR + DAY + 9)]
    write_csv("ratings.csv", rows, "user,item,event,quantity,timestamp")
    shop.run("--set lists.offer.exclude=purchase --set rules.repeats=true")
    offers, again = grouped(shop.lake.rows("lists/offer"), "user_id", "item_id"), shop.lake.lists()
    assert [user for user in ("u0", "u1", "u5", "u10") if "cup0" in offers[user]] == ["u1"]
    assert [user for user in ("u0", "u1", "u5", "u10") if "cup0" in again[user]] == ["u1", "u10"]


def test_nothing_trends_while_no_item_has_three_people(shop):
    shop.night(1, "--set lists.hot.kind=trending", rows=ratings(range(2), each=40))
    assert not shop.lake.rows("lists/hot")


def test_a_new_customer_is_not_shown_what_one_neighbour_bought(shop):
    rows = [(f"m{n}", "tea", f"m{n}", NEW_YEAR) for n in range(5)] + [("m0", "pills", "m0", NEW_YEAR)]
    write_csv("ratings.csv", [*crowd(), *rows], ORDERS)
    homes = [(f"m{n}", "Malta") for n in range(6)] + [(f"u{n}", "UK") for n in range(60)]
    write_csv("users.csv", homes, "user,country")
    shop.run("--users users.csv --set serve.model=ials")
    listed = shop.lake.lists()["m5"]
    assert listed[0] == "tea" and "pills" not in listed
