"""What a merchandiser can set on a list, on the example shop."""

from collections import Counter, defaultdict
from datetime import datetime

import numpy as np
import pytest

from longtail.outputs.rerankers.boost import ODDS_POWER
from tests.outputs.example_shop import night, open_shop
from tests.pipeline.shop import GENRES, grouped, write_items


def lists_of(shop, name, key="user_id", entry="item_id"):
    return grouped(shop.lake.rows(f"lists/{name}"), key, entry)


def latest_times(events, *names):
    """The days since each user's latest such event on each item."""
    now, found = max(datetime.fromisoformat(row["timestamp"]) for row in events), defaultdict(dict)
    for row in sorted(events, key=lambda row: row["timestamp"]):
        if row["user_id"] and row["event"] in names:
            age = now - datetime.fromisoformat(row["timestamp"])
            found[row["user_id"]][row["item_id"]] = age.total_seconds() / 86_400
    return found


@pytest.mark.parametrize("model", ["ials", "blend"])
def test_only_gives_exactly_the_users_own_items(shop, model):
    conf = '[lists.carts]\nn = 50\nonly = ["cart"]\nexclude = ["purchase"]\npin = ["P100"]\n'
    _, _, events = open_shop(
        conf + '[lists.seen]\nn = 3\nonly = ["view"]\nonly_days = 4\nboost = "item.price"'
    )
    night(shop, flags=f"--set serve.model={model}")
    carts, bought, viewed = (latest_times(events, name) for name in ("cart", "purchase", "view"))
    abandoned = {user: left for user in carts if (left := carts[user].keys() - bought[user].keys())}
    assert {user: set(items) for user, items in lists_of(shop, "carts").items()} == abandoned
    lately = {user: {item for item, age in viewed[user].items() if age < 4} for user in viewed}
    seen = lists_of(shop, "seen")
    assert all(len(set(seen.get(user, ())) & lately[user]) == min(3, len(lately[user])) for user in lately)
    assert all(set(seen[user]) <= lately[user] for user in seen)
    assert not shop.lake.rows("lists/carts_unknown_user")


def test_a_boost_multiplies_the_odds_of_any_model_before_the_cut(shop):
    boosts = {"mild": "CASE WHEN item.on_sale THEN 1.7 END", "huge": "CASE WHEN item.on_sale THEN 1e4 END"}
    boosts |= {"buried": "CASE WHEN NOT item.on_sale THEN 0 END"}
    conf = "[serve]\nnew_items = 0\n"
    for model in ("ials", "popular"):
        conf += f'[lists.{model}]\nn = 160\nmodel = "{model}"\n'
        conf += "".join(
            f'[lists.{model}_{k}]\nn = 5\nmodel = "{model}"\nboost = "{v}"\n' for k, v in boosts.items()
        )
    items, _, events = open_shop(conf)
    night(shop)
    active = {row["user_id"] for row in events} - {""}
    for model in ("ials", "popular"):
        plain = lists_of(shop, model)
        for name, factor in (("mild", 1.7), ("huge", 1e4), ("buried", 1e4)):
            boosted = lists_of(shop, f"{model}_{name}")
            for user in active:
                odds = {
                    i: factor ** items[i]["on_sale"] / r**ODDS_POWER for r, i in enumerate(plain[user], 1)
                }
                assert boosted[user] == sorted(odds, key=odds.get, reverse=True)[:5]
        assert all(
            items[row["item_id"]]["on_sale"] for row in shop.lake.rows(f"lists/{model}_huge_unknown_user")
        )
        assert all(items[row["item_id"]]["on_sale"] for row in shop.lake.rows(f"lists/{model}_huge"))


def test_pins_come_first_where_the_rules_allow(shop):
    items, users, events = open_shop('[rules]\navailable_column = "stock"')
    first, second = [item for item in items if items[item]["stock"]][:2]
    sold_out = next(item for item in items if not items[item]["stock"])
    printed = night(shop, flags=f"--set lists.home.pin={second},{sold_out},typo,{first}")
    assert "lists.home.pin: there is no item 'typo'" in printed.err
    had, rows = latest_times(events, "view", "cart", "purchase"), shop.lake.rows("lists/home")
    sources, scores, lists = (grouped(rows, "user_id", column) for column in ("source", "score", "item_id"))
    for user in users:
        pins = [item for item in (second, first) if item not in had[user]]
        assert lists[user][: len(pins)] == pins and len(set(lists[user])) == 10
        assert [source == "pin" for source in sources[user]] == [rank < len(pins) for rank in range(10)]
        assert np.isfinite(scores[user]).all() and scores[user] == sorted(scores[user], reverse=True)
    assert [row["item_id"] for row in shop.lake.rows("lists/home_unknown_user")][:2] == [second, first]


def test_caps_leave_lists_full_and_keep_an_items_own_variants_out(shop):
    conf = "[serve]\nnew_items = 0\n[lists.all]\nn = 160\n"
    conf += "[lists.home]\nn = 8\nmax_per = { category = 2, design = 1 }\n"
    conf += '[lists.like]\nkind = "similar"\nn = 3\nmax_per = { category = 1 }\n'
    items, _, _ = open_shop(conf)
    night(shop)
    capped = lists_of(shop, "home")
    assert set(map(len, capped.values())) == {8}
    by_model = [row for row in shop.lake.rows("lists/all") if row["source"] == "ials"]
    for user, ranking in grouped(by_model, "user_id", "item_id").items():
        expected, counts = [], Counter()
        for item in ranking:
            if counts[items[item]["category"]] < 2 and not counts[items[item]["design"]]:
                counts.update([items[item]["category"], items[item]["design"]])
                expected.append(item)
        assert capped[user][: len(expected)] == expected
    like = lists_of(shop, "like", "item_id", "neighbor_id")
    assert like.keys() == items.keys()
    assert all(len({items[one]["category"] for one in (item, *like[item])}) == 4 for item in items)


def test_lists_share_the_models_scores_and_reasons_and_cause_no_fit(shop):
    open_shop("")
    night(shop, flags="--set serve.model=blend")
    alone = shop.lake.rows("recommendations")
    shop(
        "run --set lists.sale.where=item.on_sale --set lists.more.distinct_from=recommendations,sale "
        "--set lists.own.exclude=cart"
    )
    assert shop.lake.json("steps/train.json")["reused_from"]
    assert [row | {"score": 0} for row in shop.lake.rows("recommendations")] == [
        row | {"score": 0} for row in alone
    ]
    reasons = defaultdict(list)
    for row in [*alone, *shop.lake.rows("lists/sale"), *shop.lake.rows("lists/own")]:
        if row["source"] == "blend":
            reasons[row["user_id"], row["item_id"]].append(tuple(row["because"]))
    shared = [found for found in reasons.values() if len(found) > 1]
    assert len(shared) > 500 and all(len(set(found)) == 1 for found in shared)
    main, sale = shop.lake.lists(), lists_of(shop, "sale")
    assert all(
        len(set(more) - {*main[user], *sale[user]}) == 10 for user, more in lists_of(shop, "more").items()
    )


def test_sql_sees_the_history(shop):
    wheres = {
        "away": "user.days_since_event >= 4",
        "lapsed": "user.days_since_order >= 7 AND user.orders = 2",
        "fresh": "item.age_days < 10",
        "niche": "item.recent_users BETWEEN 1 AND 10 AND current_date = '2024-03-14'",
    }
    items, _, events = open_shop("".join(f'[lists.{k}]\nn = 160\nwhere = "{v}"\n' for k, v in wheres.items()))
    night(shop)
    ages, bought = latest_times(events, "view", "cart", "purchase"), latest_times(events, "purchase")
    orders = Counter(
        user for user, _ in {(row["user_id"], row["order_id"]) for row in events if row["order_id"]}
    )
    assert set(lists_of(shop, "away")) == {user for user in ages if min(ages[user].values()) >= 4} != set()
    lapsed = {user for user in bought if min(bought[user].values()) >= 7 and orders[user] == 2}
    assert set(lists_of(shop, "lapsed")) == lapsed != set()

    def for_anyone(name):
        return {row["item_id"] for row in shop.lake.rows(f"lists/{name}_unknown_user")}

    now = datetime.fromisoformat(max(row["timestamp"] for row in events))
    old = {row["item_id"] for row in events if (now - datetime.fromisoformat(row["timestamp"])).days >= 10}
    users = Counter(item for user in ages for item in ages[user])
    assert for_anyone("fresh") == items.keys() - old != set()
    assert for_anyone("niche") == {item for item in users if users[item] <= 10} != set()
    assert for_anyone("away") == items.keys()
    assert len(shop("show user nobody --list fresh").out.splitlines()) == 1 + len(for_anyone("fresh"))


def test_new_items_do_not_take_the_place_of_a_pin(shop):
    write_items("items.csv", [(f"i{80 + n}", f"New {n}", GENRES[n % 4]) for n in range(8)])
    shop.run("--items items.csv --set serve.new_items=0.5 --set lists.top.n=2 --set lists.top.pin=i80,i81")
    assert set(map(tuple, lists_of(shop, "top").values())) == {("i80", "i81")}


def test_a_pin_leaves_the_scores_of_what_is_popular_as_they_are(shop):
    shop.run("--set lists.home.pin=i79")
    plain, pinned = (shop.lake.rows(name) for name in ("unknown_user", "lists/home_unknown_user"))
    assert [row["score"] for row in pinned] == [row["score"] for row in [plain[0], *plain[:-1]]]
