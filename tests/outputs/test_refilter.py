from collections import Counter
from pathlib import Path

import pyarrow as pa

from longtail.compute.cluster import Cluster
from longtail.lake.runs import Lake
from longtail.outputs.output import outputs_of
from longtail.outputs.refilter import refilter
from longtail.outputs.rules import GivenRules
from longtail.outputs.settings import RulesSettings
from tests.outputs.example_shop import night, open_shop
from tests.pipeline.shop import grouped, write_csv, write_items


def test_stored_lists_lose_what_is_forbidden_today_and_nothing_else(shop):
    conf = '[lists.hot]\nkind = "trending"\n[lists.fans]\nkind = "audience"\nwhere = "item.price < 10"'
    items, _, _ = open_shop(conf)
    night(shop)
    run = Lake.at("lake").live()
    before = {output: shop.lake.rows(output.path) for output in outputs_of(run)}
    rows = shop.lake.rows("recommendations")
    (blocked, _), (sold_out, _) = Counter(item for row in rows for item in row["because"]).most_common(2)
    pairs = {(row["user_id"], row["item_id"]) for row in [*rows[::7], *shop.lake.rows("lists/fans")[::3]]}
    Path("blocked.txt").write_text(blocked)
    write_csv("excluded.csv", pairs, "user,item")
    catalog = pa.table({"item_id": list(items), "stock": [str(int(item != sold_out)) for item in items]})
    rules = RulesSettings(blocked="blocked.txt", exclusions="excluded.csv", available_column="stock")

    dropped = refilter(Cluster(), run, run, list(before), GivenRules.read(rules, catalog), {})

    for output, old in before.items():
        kept = [
            row
            for row in old
            if row.get("neighbor_id", row["item_id"]) not in (blocked, sold_out)
            and (row.get("user_id"), row["item_id"]) not in pairs
        ]
        new = shop.lake.rows(output.path)
        assert [row[output.entry] for row in new] == [row[output.entry] for row in kept]
        for ranks in grouped([row | {None: 0} for row in new], next(iter(output.key), None), "rank").values():
            assert ranks == list(range(1, len(ranks) + 1))
        dropped -= len(old) - len(new)
    reasons = {item for row in shop.lake.rows("recommendations") for item in row["because"]}
    assert dropped == 0 and sold_out in reasons and blocked not in reasons


def test_a_damaged_run_still_applies_conditions_or_says_that_it_cannot(shop):
    shop.run("--items items.csv --set 'lists.home.where=item.available'")
    first, second = (row["item_id"] for row in shop.lake.rows("lists/home")[:2])
    (shop.lake.live / "state/models/ials/item/0.arrow").write_bytes(b"")
    write_items("items.csv", unavailable=[first])
    shop("withdraw")
    assert first not in {row["item_id"] for row in shop.lake.rows("lists/home")}
    (shop.lake.live / "state/users/0.arrow").write_bytes(b"")
    write_items("items.csv", unavailable=[first, second])
    assert "lists.home.where was not applied" in shop("withdraw", 3).err
