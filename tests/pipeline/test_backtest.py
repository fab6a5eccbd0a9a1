import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import longtail
from tests.pipeline.moving_shop import DAYS, day_name, ndcg, plain_list, relevant, write_log
from tests.pipeline.shop import QUICK, grouped, snapshot, write_csv

LISTS = """
lists.mail = { n = 3, rotate_after = 1 }
lists.hot = { kind = "trending", by = ["item.aisle", "user.region"] }
lists.goes_with.kind = "bought_together"
lists.fans = { kind = "audience", n = 20 }
"""


def backtest(shop, flags, source="orders"):
    return json.loads(shop(f"backtest {source} --items items.csv --json {flags}", out=None).out)


def test_a_backtest_agrees_with_real_nights(shop):
    log, items = write_log()
    Path("lists.toml").write_text(LISTS)
    flags = "--users customers.csv --conf lists.toml"
    found = backtest(shop, f"--nights 3 {flags}")
    assert found["days"] == [day_name(day) for day in (10, 11, 12)] and found["troubles"] == []
    assert set(found["lists"]) == {"recommendations", "similar_items", "mail", "hot", "goes_with", "fans"}
    assert all(own["cases"] > 20 and own["ndcg@10"] > 0 for own in found["lists"].values())

    scores, revenue, strangers = {"recommendations": [], "lists/mail": []}, 0, 0
    for day in (10, 11, 12):
        items[items.item_id.isin(log.item_id[log.day <= day])].to_csv("tonight.csv", index=False)
        files = " ".join(
            f"orders/{day_name(past)}.csv" for past in (range(1, day) if day == 10 else [day - 1])
        )
        shop(f"run {files} --items tonight.csv --date {day_name(day - 1)} {flags}")
        for path, own in scores.items():
            lists = grouped(shop.lake.rows(path), "user_id", "item_id")
            unknown = "unknown_user" if path == "recommendations" else f"{path}_unknown_user"
            for_anyone = [row["item_id"] for row in shop.lake.rows(unknown)]
            own += [ndcg(lists.get(user, for_anyone), new) for user, new in relevant(log, day).items()]
        lists, for_anyone = shop.lake.lists(), [row["item_id"] for row in shop.lake.rows("unknown_user")]
        for row in log[log.day == day].itertuples():
            revenue += row.revenue * (row.item_id in lists.get(row.user_id, for_anyone))
            strangers += row.user_id not in lists
    main = found["lists"]["recommendations"]
    assert strangers and main["cases"] == len(scores["recommendations"])
    assert main["ndcg@10"] == pytest.approx(np.mean(scores["recommendations"]), rel=0.001)
    assert found["lists"]["mail"]["ndcg@10"] == pytest.approx(np.mean(scores["lists/mail"]), rel=0.001)
    assert main["revenue"] == pytest.approx(revenue)
    assert main["possible_revenue"] == pytest.approx(log.revenue[log.day >= 10].sum())


@pytest.mark.parametrize("repeats", [False, True])
def test_the_plain_rule_is_that_of_the_manual(shop, repeats):
    log, _ = write_log(users=60)
    flags = f"--nights 2 --date {day_name(9)} --set train.models=popular --set serve.new_items=0"
    found = backtest(shop, f"{flags} --set rules.repeats={repeats} --set engine.blocks=2")
    expected = {
        half_life: np.mean(
            [
                ndcg(plain_list(log, day, user, half_life, repeats), wanted)
                for day in (8, 9)
                for user, wanted in relevant(log, day, repeats).items()
            ]
        )
        for half_life in (0.5, 2, 7, 30)
    }
    rule = found["lists"]["recommendations"]["plain_rule"]
    assert rule["half_life_days"] == max(expected, key=expected.get)
    assert rule["ndcg@10"] == pytest.approx(max(expected.values()))


def test_what_comes_later_changes_no_earlier_night(shop):
    log, items = write_log(users=60)
    flags = f"--nights 2 --date {day_name(8)} {QUICK} --set serve.new_items=0.3"
    log.drop(columns=["day", "revenue"]).to_csv("all.csv", index=False)
    with_future = backtest(shop, flags, "all.csv")
    log[log.day <= 8].drop(columns=["day", "revenue"]).to_csv("all.csv", index=False)
    items[items.item_id.isin(log.item_id[log.day <= 8])].to_csv("items.csv", index=False)
    assert backtest(shop, flags, "all.csv") == with_future


def test_against_shows_what_a_boost_costs_and_earns_and_leaves_nothing_behind(shop):
    write_log()
    Path("base.toml").write_text('lists.home.n = 5\nstores.export = { kind = "files", path = "export" }')
    Path("dear.toml").write_text('lists.home.boost = "CASE WHEN item.price > 25 THEN 30 ELSE 1 END"')
    Path("scratch").mkdir()
    before, flags = snapshot(shop.folder), f"--nights 4 {QUICK} --conf base.toml --scratch scratch"
    found = backtest(shop, f"{flags} --against dear.toml")
    assert snapshot(shop.folder) == before
    own, other = found["lists"]["home"], found["against"]["lists"]["home"]
    assert other["difference"]["ndcg@10"] == pytest.approx(other["ndcg@10"] - own["ndcg@10"])
    assert other["revenue_difference"]["revenue"] == pytest.approx(other["revenue"] - own["revenue"])
    assert (
        other["difference"]["ndcg@10"] < 0 and other["revenue"] / other["hits"] > own["revenue"] / own["hits"]
    )
    assert found["against"]["lists"]["recommendations"]["difference"]["interval"] == [0, 0]


def test_both_configurations_meet_the_same_truth(shop):
    log, _ = write_log(users=60)
    flags = "--nights 2 --set train.models=popular --against rules.repeats=true --report page.html"
    printed = shop(f"backtest orders {flags}", out=None).out
    cases = sum(len(relevant(log, day, repeats=True)) for day in (11, 12))
    assert [line.split()[1] for line in printed.splitlines() if line.startswith("recommendations  ")][:2] == [
        str(cases)
    ] * 2
    assert f"{day_name(12)}  0." in printed and "What that changes, user by user" in printed
    assert Path("page.html").read_text().count("<svg") == 2


def test_in_python(shop):
    log, items = write_log(users=60)
    settings = {"train.models": "popular"}
    frame = longtail.backtest(
        log.drop(columns=["day", "revenue"]), 2, items=items, settings=settings, against={"serve.n": 3}
    )
    found = backtest(shop, "--nights 2 --set train.models=popular")["lists"]["recommendations"]
    assert isinstance(frame, pd.DataFrame)
    assert frame.loc["recommendations", "ndcg@10"] == found["ndcg@10"]
    assert frame.loc["recommendations", "plain_rule"] == found["plain_rule"]["ndcg@10"]
    assert frame.loc["recommendations", "difference"] < 0


def test_mistakes_are_named(shop):
    write_log(users=20)
    write_csv("untimed.csv", [("a", "x"), ("b", "y")], "user,item")
    for flags, message in {
        f"orders --nights {DAYS}": f"has them on {DAYS}; give --nights {DAYS - 1} or fewer",
        "untimed.csv": "a backtest needs timestamps",
        "orders --against serve.m=3": "did you mean serve.n?",
        "orders --against missing.toml": "no such configuration file",
    }.items():
        assert message in shop(f"backtest {flags}", 2, out=None).err
