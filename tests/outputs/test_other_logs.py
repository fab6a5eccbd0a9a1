"""Lists on logs unlike the example shop's, and on nights when one of them fails."""

from pathlib import Path

from tests.pipeline.shop import DAY, GENRES, NEW_YEAR, grouped, ratings, write_csv, write_items


def pairs(shop, table, key="user_id", entry="item_id"):
    return {(row.get(key), row[entry]) for row in shop.lake.rows(table)}


def test_only_takes_events_without_names_for_purchases(shop):
    rows = [(user, item, 2, time) for user, item, _, time in ratings(each=6)]
    sent_back = rows[0][:2]
    write_csv("ratings.csv", [*rows, (*sent_back, -2, NEW_YEAR + DAY)], "user,item,quantity,timestamp")
    assert "each counts as a purchase" in shop.run("--set lists.own.only=add_to_cart", code=2).err
    shop.run("--set lists.own.only=purchase")
    assert pairs(shop, "lists/own") == {row[:2] for row in rows} - {sent_back}


def test_an_order_without_a_name_is_no_abandoned_cart(shop):
    rows = [(user, item, "cart" * (stars > 3), time) for user, item, stars, time in ratings(each=6)]
    write_csv("logs/carts.csv", [row for row in rows if row[2]], "user,item,event,timestamp")
    write_csv("logs/orders.csv", [(*row[:2], row[3]) for row in rows if not row[2]], "user,item,timestamp")
    shop("run logs --set train.models=popular --set lists.carts.only=cart")
    assert pairs(shop, "lists/carts") == {row[:2] for row in rows if row[2]}


def test_a_list_that_keeps_its_old_rows_stays_distinct_and_can_be_shown(shop):
    fails = "CASE WHEN current_date = '2024-01-02' THEN error('no') ELSE true END"
    Path("lists.toml").write_text(
        f'lists.more = {{ where = "{fails}", rotate_after = 1, distinct_from = ["recommendations"] }}'
    )
    shop.night(1, "--conf lists.toml")
    before = pairs(shop, "lists/more")
    shop.night(2, "--conf lists.toml --set engine.blocks=3", 3)
    assert "more" in shop.lake.json("manifest.json")["gate"]["kept_lists"]
    assert before > pairs(shop, "lists/more") == before - pairs(shop, "recommendations")
    assert not pairs(shop, "lists/more_unknown_user") & pairs(shop, "unknown_user")
    assert shop.lake.json("manifest.json")["outputs"]["more"] == len(pairs(shop, "lists/more"))
    for user, ranks in list(grouped(shop.lake.rows("lists/more"), "user_id", "rank").items())[::10]:
        shown = shop(f"show user {user} --list more").out.splitlines()[1:]
        assert [int(line.split()[0]) for line in shown] == ranks == list(range(1, len(ranks) + 1))
    offered = pairs(shop, "lists/more")
    shop.night(3, "--conf lists.toml --set engine.blocks=3")
    assert pairs(shop, "lists/more") and not offered & pairs(shop, "lists/more")


def test_explain_tells_why_an_item_without_events_is_listed(shop):
    write_items("items.csv", [(f"i{80 + n}", f"New {n}", GENRES[n % 4]) for n in range(8)])
    shop.run("--items items.csv --set serve.new_items=0.1 --set lists.fresh.where=item.recent_users=0")
    for table, words in (("recommendations", "serve.new_items"), ("lists/fresh", "no events yet")):
        row = next(row for row in shop.lake.rows(table) if row["source"] == "new")
        said = shop(f"explain {row['user_id']} {row['item_id']} --list {Path(table).name}").out
        assert words in said and "Because of" in said


def test_a_list_can_be_distinct_from_the_similar_items(shop):
    flags = (
        "--set similarities.k=2 --set lists.more.kind=similar --set lists.more.distinct_from=similar_items"
    )
    shop(f"recommend ratings.csv --set train.models=popular {flags}")
    shop("run")
    first, more = (pairs(shop, table, "item_id", "neighbor_id") for table in ("similar_items", "lists/more"))
    assert first and more and not first & more
