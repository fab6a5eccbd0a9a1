"""A failed list keeps its last good rows, and a failed model gives way to the next best."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.checks.purchases import BLOCKED, GOODS, block, deliver, found, list_goods, night, purchases, served
from tests.pipeline.shop import QUICK, grouped

FOURTH = f"daily --items items.csv --conf shop.toml --date 2024-01-04 {QUICK}"


def spoil(shop, table, change):
    """Make the fourth night's lists, and damage one of them before the gate sees it."""
    deliver(4, purchases(4))
    for step in ("similarities", "recommend"):
        shop(f"{step} {FOURTH}")
    for file in Path("lake/runs/2024-01-04", table).glob("*.parquet"):
        pq.write_table(change(pq.read_table(file)), file)


def without_scores(table):
    scores = pa.array(np.full(len(table), np.nan, np.float32))
    return table.set_column(table.column_names.index("score"), "score", scores)


@pytest.mark.parametrize(
    ("table", "change", "check"),
    [
        ("lists/sale", without_scores, "list_errors"),
        ("recommendations", lambda table: table[:10], "lost_list"),
    ],
)
def test_a_failed_list_keeps_its_last_good_rows_under_todays_rules(running, table, change, check):
    name, before = table.removeprefix("lists/"), grouped(running.lake.rows(table), "user_id", "item_id")
    blocked, sold_out = before["u0"][:2]
    block([*BLOCKED, blocked])
    list_goods(sold_out=[sold_out])
    spoil(running, table, change)
    assert f"{name} keeps the rows of run 2024-01-03" in running("gate --run 2024-01-04", 3).err
    assert running.lake.live.name == "2024-01-04" and found(running, "fail") == {check}
    expected = {user: [i for i in items if i not in (blocked, sold_out)] for user, items in before.items()}
    assert grouped(running.lake.rows(table), "user_id", "item_id") == expected
    assert running.lake.rows("similar_items") != running.lake.rows("similar_items", "2024-01-03")
    assert name in running("status", 3).out

    night(running, 5)
    assert not found(running, "fail") and "Nothing needs a person" in running("status").out


def test_an_override_lets_only_the_list_that_it_names_go_live(running):
    strict = "--set gate.levels.list_change=fail --set gate.max_change=0"
    assert "run again with --allow sale" in night(running, 4, strict, 3).err
    assert running.lake.rows("lists/sale") == running.lake.rows("lists/sale", "2024-01-03")
    assert "sale goes live, as you asked" in night(running, 4, f"{strict} --allow sale", 3).err
    kept = running.lake.json("manifest.json")["gate"]["kept_lists"]
    assert "sale" not in kept and kept["recommendations"] == "2024-01-03"
    assert running.lake.rows("lists/sale") != running.lake.rows("lists/sale", "2024-01-03")


def test_a_first_run_without_usable_lists_is_refused(shop):
    deliver(1, purchases(1))
    shop(f"recommend daily --date 2024-01-01 {QUICK}")
    for file in Path("lake/runs/2024-01-01/recommendations").glob("*.parquet"):
        pq.write_table(without_scores(pq.read_table(file)), file)
    assert "scores are not finite" in shop("gate --force", 3).err
    assert not Path("lake/current.json").exists()


def test_a_model_that_got_worse_gives_way_until_it_recovers(running):
    pinned, crippled = "--set serve.model=ials", "--set models.ials.regularization=1e30"
    for day in (4, 5):
        log = night(running, day, f"{pinned} {crippled}").err
        assert "popular is served in place of ials" in log and "on the same" in log
        assert running.lake.json("manifest.json")["served"] == "popular"
        assert "ials" not in served(running, column="source") and "ials" in running("status").out
    night(running, 6, pinned)
    assert running.lake.json("manifest.json")["served"] == "ials"


def test_a_change_of_settings_is_no_fault(running):
    list_goods(sold_out=GOODS[120:])
    for change in ("serve.model=popular", "serve.n=1", "similarities.k=1", "lists.together.n=1"):
        running(f"run --set {change}")
        assert not found(running, "fail")


@pytest.mark.parametrize("part", ["measure_outcomes", "write_report"])
def test_an_error_in_reporting_does_not_stop_a_good_night(running, monkeypatch, part):
    monkeypatch.setattr(f"longtail.pipeline.steps.gate.{part}", lambda *arguments: 1 / 0)
    assert "ZeroDivisionError" in night(running, 4).err
    assert running.lake.live.name == "2024-01-04"
