"""A broken items file or block list gives way to the last good one, and today's bans always reach readers."""

from pathlib import Path

import pytest

from tests.pipeline.shop import ITEMS, QUICK, ratings, snapshot, write_csv, write_items
from tests.pipeline.test_forget import files_with
from tests.stores.readers import FilesReader

RULES = "--items items.csv --set rules.available_column=available --set rules.blocked=blocked.txt"
STORE = "--set stores.export.kind=files --set stores.export.path=export"


def served(shop):
    lists = [*shop.lake.lists().values(), *shop.lake.neighbors().values()]
    return {item for items in lists for item in items} | {
        row["item_id"] for row in shop.lake.rows("unknown_user")
    }


@pytest.fixture
def running(shop):
    Path("blocked.txt").write_text("i00\ni01")
    write_items("items.csv", unavailable=["i02"])
    shop.night(1, f"{RULES} {STORE}")
    return shop


BROKEN = {
    "all sold out": (
        lambda: write_items("items.csv", unavailable=ITEMS[8:]),
        "8 items are available against 79",
    ),
    "cut short": (lambda: write_csv("items.csv", [(i, 1) for i in ITEMS[:12]], "item,available"), "12 items"),
    "other ids": (
        lambda: write_csv("items.csv", [(f"x{i}", 1) for i in ITEMS], "item,available"),
        "only 0 of",
    ),
    "a lost column": (lambda: write_csv("items.csv", [(i, i) for i in ITEMS], "item,title"), "available"),
    "blank stock": (
        lambda: write_csv("items.csv", [(i, i, "") for i in ITEMS], "item,title,available"),
        "the column 'available'",
    ),
    "no items file": (lambda: Path("items.csv").unlink(), "items.csv"),
    "no blocks": (lambda: Path("blocked.txt").write_text(""), "0 items are blocked against 2"),
    "no block list": (lambda: Path("blocked.txt").unlink(), "blocked.txt"),
}


@pytest.mark.parametrize("fault", BROKEN)
def test_the_night_goes_live_under_the_last_good_file(running, fault):
    breaks, cause = BROKEN[fault]
    breaks()
    assert cause in running.night(2, RULES, 3, rows=ratings(range(60, 120), 2, 6)).err.splitlines()[-1]
    assert len(running.lake.lists()) == 120 and set(map(len, running.lake.lists().values())) == {10}
    assert not served(running) & {"i00", "i01", "i02"} and len(served(running)) > 40


def test_the_last_good_file_outlives_its_run_until_one_override_replaces_it(running):
    Path("blocked.txt").write_text("")
    write_items("items.csv", unavailable=ITEMS[30:])
    flags = f"{RULES} --set lake.keep_runs=1"
    for day in (2, 3):
        running.night(day, flags, 3)
    printed = running.night(3, f"{flags} --allow blocked", 3).err
    assert "Overridden: " in printed and "--allow items" in printed and "--allow blocked" not in printed
    assert "i00" in served(running) and served(running) - set(ITEMS[:30])
    running("publish --force")
    assert served(running) <= set(ITEMS[:30]) and running.lake.json("manifest.json")["gate"]["forced"]
    running.night(4, flags)


def test_accepting_a_delivery_excuses_no_block_list(running):
    running.night(2, RULES, 3, rows=ratings(day=2, each=6) * 10)
    running("history accept 2")
    Path("blocked.txt").write_text("")
    assert "0 items are blocked" in running("run", 3).err and "i00" not in served(running)


def test_force_leaves_alone_what_an_earlier_night_held(running):
    running.night(2, RULES, 3, rows=ratings(day=2, each=6) * 10)
    Path("blocked.txt").write_text("")
    assert "Overridden: " in running(f"run daily --date 2024-01-03 {QUICK} {RULES} --force").err
    assert running.deliveries() == ["accepted", "held"]


@pytest.mark.parametrize("night", ["held", "unreadable", "missed"])
def test_todays_blocks_and_stock_reach_the_store_on_a_bad_night(running, night):
    blocked, sold_out = running.lake.lists()["u1"][:2]
    Path("blocked.txt").write_text(f"i00\ni01\n{blocked}")
    write_items("items.csv", unavailable=[sold_out])
    if night == "held":
        running.night(2, RULES, 3, rows=ratings(day=2, each=6) * 10)
    elif night == "missed":
        running("withdraw")
    else:
        running(f"run missing.csv --date 2024-01-02 {QUICK} {RULES}", 2)
    assert not served(running) & {blocked, sold_out}
    store = FilesReader(running.folder / "export", "csv")
    assert [row[0] for row in store.user("u1")] == running.lake.lists()["u1"]
    running.night(3, RULES)
    assert len(running.lake.lists()["u1"]) == 10


def test_a_failed_night_takes_nothing_out_for_a_broken_items_file(running):
    before = snapshot(running.lake.path)
    write_items("items.csv", unavailable=ITEMS[8:])
    running(f"run missing.csv {QUICK} {RULES}", 2)
    assert snapshot(running.lake.path) == before


def test_a_rollback_follows_todays_stock_from_any_folder(running, monkeypatch):
    blocked, sold_out = running.lake.lists()["u1"][:2]
    running.night(2, RULES)
    Path("blocked.txt").write_text(blocked)
    write_items("items.csv", unavailable=[sold_out])
    monkeypatch.chdir("daily")
    running("rollback", out="../lake")
    assert running.lake.live.name == "2024-01-01" and set(map(len, running.lake.lists().values())) == {10}
    assert not served(running) & {"i00", "i01", blocked, sold_out}


def test_kept_exclusions_lose_a_forgotten_user(shop):
    write_csv("excluded.csv", [("u17", "i01"), ("u2", "i01")], "user,item")
    shop.night(1, "--set rules.exclusions=excluded.csv")
    shop("forget u17")
    shop.night(2, "--set rules.exclusions=excluded.csv")
    assert not files_with("u17", "lake")
