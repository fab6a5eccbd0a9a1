import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from tests.pipeline.moving_shop import day_name, ndcg, plain_list, relevant, write_log
from tests.pipeline.shop import QUICK, grouped, ratings, write_csv

LISTS = """
lists.mail.control_share = 0.3
lists.hot.kind = "trending"
lists.hot_here = { kind = "trending", by = ["item.aisle", "user.region"], n = 3 }
lake.keep_runs = 1
"""


def night(shop, day, flags=""):
    """Run a night, and return its outcomes."""
    shop(f"run orders --items items.csv --date {day_name(day)} {QUICK} --set serve.model=ials {flags}")
    file = shop.lake.live / "outcomes.json"
    return json.loads(file.read_text()) if file.exists() else None


def test_live_lists_are_scored_against_the_events_that_followed(shop):
    log, items = write_log(users=300)
    Path("lists.toml").write_text(LISTS)
    flags = "--users customers.csv --conf lists.toml"
    for day in (10, 11):
        night(shop, day, flags)
    live = {name: shop.lake.rows(name) for name in ("recommendations", "unknown_user")}
    live |= {name: shop.lake.rows(f"lists/{name}") for name in ("mail", "hot", "hot_here")}
    stored, today = night(shop, 12, flags), log[log.day == 12]
    assert sorted(file.stem for file in (shop.lake.path / "outcomes").iterdir()) == [
        day_name(11),
        day_name(12),
    ]

    lists = grouped(live["recommendations"], "user_id", "item_id")
    for_anyone = [row["item_id"] for row in live["unknown_user"]]
    sources = {(row["user_id"], row["item_id"]): row["source"] for row in live["recommendations"]}
    sources |= {
        (user, item): "unknown_user" for user in set(today.user_id) - set(lists) for item in for_anyone
    }
    is_hit = [pair in sources for pair in zip(today.user_id, today.item_id, strict=True)]
    hits = Counter(sources[pair] for pair in zip(today.user_id[is_hit], today.item_id[is_hit], strict=True))
    counted = {row["source"]: row for row in stored["outcomes"] if row["list"] == "recommendations"}
    assert {source: row["hits"] for source, row in counted.items()} == {"all": hits.total(), **hits}
    assert hits["unknown_user"] and counted["all"]["events"] == len(today)

    wanted, score = relevant(log, 12), stored["scores"]["recommendations"]
    own = np.mean([ndcg(lists.get(user, for_anyone), new) for user, new in wanted.items()])
    plain = np.mean([ndcg(plain_list(log, 12, user, 2), new) for user, new in wanted.items()])
    assert score["ndcg"]["mean"] == pytest.approx(own)
    assert score["plain_rules"][1]["lead"]["mean"] == pytest.approx(own - plain)
    assert score["revenue"] == pytest.approx(today.revenue[is_hit].sum())
    assert (
        stored["scores"]["hot"]["hits"] == today.item_id.isin({row["item_id"] for row in live["hot"]}).sum()
    )

    trending = {(row["region"], row["aisle"], row["item_id"]) for row in live["hot_here"]}
    customers = today[today.user_id.str[1:].astype(int) < 150].merge(items)
    looks = [(f"r{int(row.user_id[1:]) % 3}", row.aisle, row.item_id) for row in customers.itertuples()]
    assert stored["scores"]["hot_here"]["hits"] == sum(look in trending for look in looks) > 0

    control = {row["user_id"] for row in live["mail"] if row["source"] == "control"}
    assert control == {
        row["user_id"] for row in shop.lake.rows("lists/mail") if row["source"] == "control"
    } & set(lists)
    assert stored["scores"]["mail"]["ndcg"]["count"] == len(wanted.keys() - control)
    (experiment,) = stored["control_groups"]
    spent = log[log.day > 10].groupby("user_id").revenue.sum()
    effects = {effect["measure"]: effect for effect in experiment["effects"]}
    for group, prefix in ((control, "control_"), (set(lists) - control, "")):
        own = spent[spent.index.isin(group)]
        assert effects["active"][f"{prefix}users"] == len(group)
        assert effects["active"][f"{prefix}mean"] == pytest.approx(len(own) / len(group))
        assert effects["events"][f"{prefix}mean"] == pytest.approx(
            (log.user_id.isin(group) & (log.day > 10)).sum() / len(group)
        )
        assert effects["revenue"][f"{prefix}mean"] == pytest.approx(own.sum() / len(group))


def test_another_control_group_begins_another_experiment(shop):
    write_log(users=60)
    shares = {8: 0.3, 9: 0.3, 10: 0.5, 11: 0.5}
    found = [night(shop, day, f"--set lists.mail.control_share={share}") for day, share in shares.items()]
    first, second, third = (stored["control_groups"][0] for stored in found[1:])
    assert first["since"] == second["since"] < third["since"] and third["control_share"] == 0.5


def test_under_a_window_a_busy_night_is_still_sampled(shop, monkeypatch):
    log, _ = write_log(users=400)
    monkeypatch.setattr("longtail.evaluation.responses.MOST_EVENTS", 100)
    for day in (11, 12):
        stored = night(shop, day, "--set history.window_days=5 --set engine.blocks=3")
    today = log[log.day == 12]
    assert len(today) == 300 and stored["outcomes"][0]["events"] == pytest.approx(100, abs=40)
    assert stored["scores"]["recommendations"]["possible_revenue"] == pytest.approx(
        today.revenue.sum(), rel=0.4
    )


def test_without_times_what_is_new_in_the_history_followed(shop):
    first = [row[:2] for row in ratings()]
    added = sorted({row[:2] for row in ratings(day=2, each=3)} - set(first))
    for day, rows in ((1, first), (2, added)):
        lists = shop.lake.lists() if day == 2 else {}
        write_csv(f"{day}.csv", rows, "user,item")
        shop(f"run {day}.csv --date {day_name(day)} {QUICK} --set lists.mail.control_share=0.3")
    stored = shop.lake.json("outcomes.json")
    score = stored["scores"]["recommendations"]
    assert (score["events"], score["hits"]) == (len(added), sum(item in lists[user] for user, item in added))
    assert stored["control_groups"][0]["effects"][0]["mean"] > 0.5
