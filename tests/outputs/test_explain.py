from pathlib import Path

from longtail.starter.shop import CONF
from tests.outputs.example_shop import night, open_shop
from tests.pipeline.shop import grouped, write_csv


def test_explain_names_what_kept_an_item_off_or_put_it_there(shop):
    items, _, events = open_shop(CONF)
    own = {
        name: {row["item_id"] for row in events if row["user_id"] == "C1" and row["event"] == name}
        for name in ("view", "purchase")
    }
    free = [
        item
        for item in items
        if items[item]["stock"] and item not in own["view"] | own["purchase"] | {"P102"}
    ]
    blocked, excluded, *free = free
    Path("blocked.txt").write_text(blocked)
    write_csv("excluded.csv", [("C1", excluded)], "user,item")
    flags = "--set rules.blocked=blocked.txt --set rules.exclusions=excluded.csv"
    night(shop, flags=flags)

    def said(item, name="home", user="C1"):
        return shop(f"explain {user} '{item}' --list {name}").out

    def listed(name):
        return grouped(shop.lake.rows(f"lists/{name}"), "user_id", "item_id")["C1"]

    home, bought = listed("home"), min(own["purchase"])
    assert "is number 1 of home for user C1.\nlists.home.pin" in said("Rose Teapot")
    assert "is number 1 of home for unknown users" in said("P102", user="nobody")
    assert all(
        words in said(home[1]) for words in ("ials ranks it", "lists.home.boost multiplies", "Because of: ")
    )
    assert "rules.blocked" in said(blocked) and "rules.exclusions" in said(excluded)
    assert "column 'stock'" in said(next(item for item in items if not items[item]["stock"]))
    assert "rules.repeats" in said(bought) and "lists.sale.exclude" in said(bought, "sale")
    assert "lists.sale.where: item.on_sale" in said(next(i for i in free if not items[i]["on_sale"]), "sale")
    assert "no cart on it, which lists.carts.only" in said(free[0], "carts")
    assert "It is in sale, which lists.home.distinct_from" in said(listed("sale")[0])
    full = next(
        c
        for c in grouped(items.values(), "category", "title")
        if sum(items[i]["category"] == c for i in home) == 3
    )
    crowded_out = next(i for i in free if items[i]["category"] == full and i not in home + listed("sale"))
    assert f"the 3 of {full!r} that lists.home.max_per.category allows" in said(crowded_out)

    main = shop.lake.lists()["C1"]
    assert (
        "number 4 of recommendations" in (fourth := shop(f"explain C1 {main[3]}").out)
        and "ranks it 4 " in fourth
    )
    assert "The list has 10 places" in shop(f"explain C1 {next(i for i in free if i not in main)}").out
    assert "no item has the id or title 'x1'" in shop("explain C1 x1", code=2).err
    assert "no list for each user" in shop("explain C1 P102 --list trending", code=2).err

    ignored = listed("newsletter")[0]
    for day in (15, 16):
        night(shop, day, flags)
    assert "lists.newsletter.rotate_after" in said(ignored, "newsletter")
