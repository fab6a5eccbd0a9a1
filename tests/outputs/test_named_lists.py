"""Every kind of named list, on the example shop."""

from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

import longtail
from tests.outputs.example_shop import night, open_shop
from tests.pipeline.shop import DAY, NEW_YEAR, QUICK, grouped, ratings, write_csv
from tests.pipeline.test_forget import files_with


def test_a_narrow_list_is_full_and_personal_and_every_customer_has_one(shop):
    items, users, events = open_shop(
        '[lists.sale]\nn = 3\nwhere = "item.on_sale"\nexclude = ["purchase"]', 400
    )
    night(shop)
    rows = shop.lake.rows("lists/sale")
    lists, active = grouped(rows, "user_id", "item_id"), {row["user_id"] for row in events}
    assert lists.keys() == users.keys() and set(map(len, lists.values())) == {3}
    assert {row["source"] for row in rows if row["user_id"] in active} <= {"ials", "new"}
    carted = {(row["user_id"], row["item_id"]) for row in events if row["event"] == "cart"}
    assert any((user, item) in carted for user in lists for item in lists[user])
    # Half of a country's customers favour one category, and so do the lists of its newcomers.
    for country, category in (("UK", "Kitchen"), ("DE", "Garden"), ("FR", "Bedroom")):
        newcomer = next(user for user in users if user not in active and users[user]["country"] == country)
        assert (
            Counter(items[item]["category"] for item in shop.lake.lists()[newcomer]).most_common(1)[0][0]
            == category
        )


def test_exclude_can_hold_for_some_days_only(shop):
    _, _, events = open_shop('[lists.again]\nn = 20\nexclude = ["purchase"]\nexclude_days = 5')
    night(shop)
    served = {(row["user_id"], row["item_id"]) for row in shop.lake.rows("lists/again")}
    days = {
        row["timestamp"][8:10]
        for row in events
        if row["event"] == "purchase" and (row["user_id"], row["item_id"]) in served
    }
    assert "01" in days and max(days) <= "09"


@pytest.mark.parametrize(
    ("conf", "cause"),
    [
        ('where = "item.colour = 1"', "lists.x.where: the items file has no column 'colour'"),
        ('kind = "similar"\nwhere = "user.newsletter"', "cannot name user.newsletter"),
        ('kind = "trending"\nby = ["user.town"]', "lists.x.by: the users file has no column 'town'"),
        ('by = ["item.category"]', "by applies only to a list of the kind trending"),
        ('exclude = ["purchse"]', "no event is called 'purchse'; there are cart, purchase, view"),
        ('control_share = 0.1\ncontrol_model = "svd"', "add svd to train.models"),
        (
            'kind = "similar"\nboost = "user.orders"',
            "lists.x.boost: this similar list is not made for each user",
        ),
        ('boost = "item.title"', "lists.x.boost: Conversion Error"),
        ("max_per = { colour = 1 }", "lists.x.max_per: the items file has no column 'colour'"),
        ('only = ["basket"]', "lists.x.only: no event is called 'basket'"),
        ('model = "svd"', "lists.x.model: add svd to train.models"),
        (
            'distinct_from = ["y"]',
            "lists.x.distinct_from: expected some of recommendations, similar_items, x, not 'y'",
        ),
        ('distinct_from = ["y"]\n[lists.y]\ndistinct_from = ["x"]', "distinct_from: goes in a circle"),
        ('distinct_from = ["y"]\n[lists.y]\nkind = "similar"', "y does not list items for the same user"),
        ("[lists.x_unknown_user]", "is kept for a list's rows for unknown users"),
        ("wher = 1", "did you mean lists.x.where?"),
        ("[lists.recommendations]", "lists.recommendations: expected a name"),
    ],
)
def test_a_wrong_list_is_refused_before_any_fit(shop, conf, cause):
    open_shop(f"[lists.x]\n{conf}", 40)
    assert cause in night(shop, code=2).err and not Path("lake").exists()


def test_bought_together_finds_sets_and_neither_bestsellers_nor_lookalikes(shop):
    random, rows = np.random.default_rng(0), []
    for order in range(900):
        basket = [f"single{random.integers(60)}", *["bag"] * (random.random() < 0.6)]
        basket += [f"cup{order % 5}", f"saucer{order % 5}"] * (order % 3 == 0)
        rows += [
            ("" if order % 2 else f"u{order % 70}", item, f"o{order}", NEW_YEAR + order) for item in basket
        ]
    write_csv("ratings.csv", [*rows, ("u1", "lonely", "alone", NEW_YEAR)], "user,item,order_id,timestamp")
    shop.run("--set lists.sets.kind=bought_together")
    found = shop.lake.rows("lists/sets")
    companions = grouped(found, "item_id", "neighbor_id")
    assert [companions[f"cup{number}"][0] for number in range(5)] == [
        f"saucer{number}" for number in range(5)
    ]
    assert grouped(found, "item_id", "support")["cup0"][0] == 60 and "lonely" not in companions
    assert sum("bag" in listed for listed in companions.values()) < 0.2 * 70


def test_trending_prefers_what_is_rising_in_each_group(shop):
    rows = [(f"u{day * 10 + n}", "steady", NEW_YEAR + day * DAY) for day in range(60) for n in range(10)]
    rows += [(f"u{n}", "rising", NEW_YEAR + 59 * DAY) for n in range(40)]
    rows += [(f"u{n}", "gone by", NEW_YEAR) for n in range(600)]
    rows += [(f"u{n}", "hoe", NEW_YEAR + 50 * DAY) for n in range(3)]
    write_csv("ratings.csv", rows, "user,item,timestamp")
    write_csv(
        "items.csv", [("steady", "A"), ("rising", "A|B"), ("gone by", "A"), ("hoe", "B")], "item,category"
    )
    write_csv("users.csv", [(f"u{n}", "DE" if n < 100 else "UK") for n in range(600)], "user,country")
    lists = "".join(f" --set lists.{name}.kind=trending" for name in ("all", "shelves", "lands"))
    shop.run(
        f"--items items.csv --users users.csv {lists} --set "
        "lists.shelves.by=item.category --set lists.lands.by=user.country"
    )
    assert [row["item_id"] for row in shop.lake.rows("lists/all")][:2] == ["rising", "steady"]
    assert list(shop.lake.rows("lists/shelves")[0]) == ["rank", "item_id", "score", "category"]
    assert grouped(shop.lake.rows("lists/shelves"), "category", "item_id") == {
        "A": ["rising", "steady", "gone by"],
        "B": ["rising", "hoe"],
    }
    assert {
        land: items[0] for land, items in grouped(shop.lake.rows("lists/lands"), "country", "item_id").items()
    } == {"DE": "rising", "UK": "steady"}
    assert shop.lake.rows("unknown_user")[0]["item_id"] == "steady", "popular lately, not ever"


@pytest.mark.parametrize("blocks", [1, 3])
def test_an_audience_has_the_best_users_by_the_vectors_and_forget_covers_both(shop, blocks):
    _, _, events = open_shop('[lists.fans]\nkind = "audience"\nn = 5\nwhere = "item.title LIKE \'%Teapot\'"')
    night(shop, flags=f"--set serve.vectors=true --set engine.blocks={blocks}")
    users, items = (
        {row[key]: np.array(row["vector"]) for row in shop.lake.rows(f"{key[:4]}_vectors")}
        for key in ("user_id", "item_id")
    )
    had, fans = (
        {(row["user_id"], row["item_id"]) for row in events},
        grouped(shop.lake.rows("lists/fans"), "item_id", "user_id"),
    )
    assert len(fans) == 10
    for item in fans.keys() & items.keys():
        assert (
            fans[item]
            == sorted((u for u in users if (u, item) not in had), key=lambda u: -users[u] @ items[item])[:5]
        )

    gone = next(user for listed in fans.values() for user in listed[:3] if len(user) == 4)
    shop(f"forget {gone} C200")
    night(shop, flags=f"--set serve.vectors=true --set engine.blocks={blocks} --set serve.n=3")
    for run in shop.lake.runs:
        assert not [
            row
            for table in ("lists/fans", "recommendations", "user_vectors")
            for row in shop.lake.rows(table, run)
            if row["user_id"] in (gone, "C200")
        ]
        for ranks in grouped(shop.lake.rows("lists/fans", run), "item_id", "rank").values():
            assert ranks == list(range(1, len(ranks) + 1))
    assert not files_with("C200", "lake/runs/2024-03-14/state/users")


def test_a_list_rotates_what_is_ignored_and_brings_it_back(shop):
    flags = (
        "--set serve.model=ials --set lists.mail.n=2 --set "
        "lists.mail.rotate_after=2 --set lists.mail.rest_nights=2"
    )
    offered = []
    for day in (1, 2, 2, 3, 4, 5):
        shop(f"run ratings.csv {QUICK} {flags} --date 2024-01-0{day} --set serve.reasons={len(offered)}")
        offered.append(frozenset(grouped(shop.lake.rows("lists/mail"), "user_id", "item_id")["u1"]))
    first, second = offered[0], offered[3]
    assert offered == [first, first, first, second, second, first] and not first & second


def test_a_lake_opens_in_python_with_its_rules(shop):
    items, _, _ = open_shop('[rules]\navailable_column = "stock"')
    night(shop, 13)
    night(shop, 14)
    model = longtail.load("lake")
    assert grouped(model.recommend().to_dict("records"), "user_id", "item_id") == shop.lake.lists()
    some = list(shop.lake.lists().items())[::-7]
    asked = model.recommend([user for user, _ in some]).to_dict("records")
    assert list(grouped(asked, "user_id", "item_id").items()) == some
    choices = [*list(items)[:5], *(item for item in items if not items[item]["stock"])]
    assert set(model.recommend("C200", items=choices)["item_id"]) == {
        item for item in choices if items[item]["stock"]
    }
    garden = [item for item in items if items[item]["category"] == "Garden"][:6]
    visit = model.recommend_for([*garden, "unheard of"], n=5)
    assert [items[item]["category"] for item in visit["item_id"]] == ["Garden"] * 5 and not set(
        visit["item_id"]
    ) & set(garden)
    assert pq.read_table(shop.lake.live / "recommendations").column_names[1:] == list(visit.columns)


def test_a_user_without_new_events_gets_tonights_best(shop):
    flags = "--set serve.model=ials --set train.compare_after_growth=1"
    shop.night(1, flags, rows=ratings(range(200)))
    shop.night(2, flags, rows=ratings(range(200, 280), 2))
    fresh = longtail.load("lake").recommend().to_dict("records")
    assert grouped(fresh, "user_id", "item_id") == shop.lake.lists() != shop.lake.lists(shop.lake.runs[0])


def test_a_condition_on_the_id_needs_no_items_file(shop):
    Path("lists.toml").write_text('[lists.even]\nwhere = "substr(item.item_id, 2)::INT % 2 = 0"')
    shop.run("--conf lists.toml")
    assert {int(row["item_id"][1:]) % 2 for row in shop.lake.rows("lists/even")} == {0}


def test_a_list_that_tonights_data_does_not_suit_fails_alone(shop):
    conf = (
        '[lists.odd]\nwhere = "substr(item.item_id, 2)::INT % 2 = 1"\n[lists.rest]\ndistinct_from = ["odd"]\n'
    )
    Path("lists.toml").write_text(f"{conf}[lists.other]")
    shop.night(1, "--conf lists.toml")
    before = {name: shop.lake.rows(f"lists/{name}") for name in ("odd", "odd_unknown_user", "rest", "other")}
    rows = [*ratings(day=2, each=6), ("u1", "gift", 5, NEW_YEAR + DAY)]
    assert "lists.odd.where: Conversion Error" in shop.night(2, "--conf lists.toml", 3, rows).err
    kept = [name for name, rows in before.items() if shop.lake.rows(f"lists/{name}") == rows]
    assert shop.lake.live.name == "2024-01-02" and kept == ["odd", "odd_unknown_user", "rest"]
    assert shop("explain u1 i01 --list odd").out.endswith("keeps the rows of run 2024-01-01.\n")


def test_orders_without_customers_give_lists_for_items_and_for_unknown_users(shop):
    rows = [(f"{thing}{o % 5}", f"o{o}", NEW_YEAR + o) for o in range(60) for thing in ("cup", "saucer")]
    write_csv("ratings.csv", rows, "item,order_id,timestamp")
    Path("lists.toml").write_text("""
        lists.sets = { kind = "bought_together", where = "item.item_id LIKE 's%'" }
        lists.hot = { kind = "trending", boost = "CASE WHEN item.item_id = 'cup2' THEN 9 END" }
        lists.home.pin = ["cup1"]
    """)
    shop("run ratings.csv --conf lists.toml")
    assert grouped(shop.lake.rows("lists/sets"), "item_id", "neighbor_id") == {
        f"cup{n}": [f"saucer{n}"] for n in range(5)
    }
    hot, home = (
        [row["item_id"] for row in shop.lake.rows(f"lists/{name}")] for name in ("hot", "home_unknown_user")
    )
    assert (hot[0], home[0], len(hot), len(home)) == ("cup2", "cup1", 10, 10)
