"""`status`, `diff` and the log."""

import json
import re

from tests.checks.purchases import BLOCKED, CUSTOMERS, block, deliver, night, purchases


def test_status_exits_3_while_a_delivery_is_held_and_not_for_a_warning(running):
    deliver(4, purchases(4, CUSTOMERS[:10]))
    night(running, 4)
    status = json.loads(running("status --json").out)
    assert status["ok"] and status["live_run"] == "2024-01-04" and status["lists_age_seconds"] is not None
    assert status["newest_event"].startswith("2024-01-04T") and "30 new rows" in status["warnings"][0]

    deliver(5, purchases(5) * 10)
    night(running, 5, code=3)
    night(running, 6)
    assert "longtail history accept 5" in running("status", 3).out
    metrics = running("status --prometheus", 3).out.splitlines()
    assert {"longtail_held_deliveries 1", "longtail_problems 1"} <= set(metrics)
    running("history drop 5")
    running("status")


def test_status_goes_by_the_limits_on_age(running):
    assert "the live lists, of run 2024-01-03, are 0 hours old" in running("status --max-age 0", 3).out
    assert "the newest event" in running("status --max-event-age 48", 3).out
    assert "is not a lake" in running("status", 2, out="elsewhere").err


def test_status_names_a_store_that_missed_the_live_run(running):
    store = "--set stores.shop.kind=files --set stores.shop.path=published"
    night(running, 4, store)
    assert 'longtail_store_stale{store="shop"} 0' in running("status --prometheus").out
    deliver(5, purchases(5))
    running(
        "gate daily --date 2024-01-05 --items items.csv --conf shop.toml --set train.models=popular " + store
    )
    assert "store shop serves 2024-01-04, and not the live run" in running("status", 3).out
    running("publish")
    running("status")


def test_diff_shows_settings_movers_and_users_side_by_side(running):
    before = running.lake.lists()
    favourite = running.lake.rows("unknown_user")[0]["item_id"]
    places = sum(favourite in items for items in before.values())
    block([*BLOCKED, favourite])
    running("run --set serve.n=8")
    shown = running("diff -n 50").out
    assert "2024-01-03.2 is live. Here it is against 2024-01-03" in shown
    assert re.search(r"serve\.n +10 +8", shown) and re.search(r"recommendations +3,000 +2,400", shown)
    assert re.search(rf"{favourite} Good {favourite} +{places} +0\n", shown.partition("lost most")[2])
    user = re.search(r"User (\w+)", shown)[1]
    assert re.search(rf"1 +{before[user][0]} Good \w+ +{running.lake.lists()[user][0]} ", shown)

    back = running("diff 2024-01-03 --list sale").out
    assert "Run 2024-01-03 against the live run 2024-01-03.2" in back and re.search(r"serve\.n +8 +10", back)
    assert "has no list 'nothing'" in running("diff --list nothing", 2).err
    running("ingest --set serve.n=7")
    assert "is unfinished" in running("diff", 2).err


def test_a_log_without_a_terminal_has_times_and_names_no_customer(running):
    deliver(4, purchases(4) + purchases(4, ["u7"], 190, seed=1))
    printed = night(running, 4)
    assert "top_user" in printed.err
    assert all(re.match(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ ", line) for line in printed.err.splitlines())
    assert not re.search(r"\b(u\d+|g\d{3})\b", printed.out + printed.err)
