"""Commands in combination, and the night after. Nothing forbidden stays live, and nothing locks the lake."""

import shutil
from pathlib import Path

import pytest

from tests.pipeline.shop import ITEMS, ratings, write_csv
from tests.pipeline.test_forget import files_with
from tests.stores.readers import FilesReader

FLAGS = "--items items.csv --conf shop.toml"
CONF = """
rules.blocked = "blocked.txt"
stores.export = { kind = "files", path = "export" }
lists.home.where = "item.stock > 0"
lists.alike = { kind = "similar", where = "item.stock > 0" }
"""


def write_stock(sold_out=(), path="items.csv"):
    write_csv(
        path, [(item, f"Film {item}", 5 * (item not in sold_out)) for item in ITEMS], "item,title,stock"
    )


def block(*items):
    Path("blocked.txt").write_text("\n".join(["i00", *items]))


def in_store(shop):
    store = FilesReader(shop.folder / "export", "csv")
    return {row[0] for user in range(60) for row in store.user(f"u{user}")}


def held_by(shop, name, column="item_id"):
    return {row[column] for row in shop.lake.rows(f"lists/{name}")}


@pytest.fixture
def running(shop):
    Path("shop.toml").write_text(CONF)
    write_stock()
    block()
    shop.night(1, FLAGS)
    return shop


@pytest.mark.parametrize("night", ["failed", "list failed"])
def test_the_condition_of_a_list_follows_todays_stock(running, night):
    item, before = running.lake.rows("lists/home_unknown_user")[0]["item_id"], held_by(running, "home")
    assert item in before and item in held_by(running, "alike", "neighbor_id")
    write_stock([item])
    if night == "failed":
        running(f"run missing.csv {FLAGS}", 2)
    else:
        running.night(2, f"{FLAGS} --set gate.levels.list_change=fail --set gate.max_change=0.0001", 3)
        assert "home" in running.lake.json("manifest.json")["gate"]["kept_lists"]
    assert held_by(running, "home") == before - {item}
    assert item not in held_by(running, "home_unknown_user") | held_by(running, "alike", "neighbor_id")


@pytest.mark.parametrize(
    "flags", ["", "--conf lost.toml", f"{FLAGS} --set stores.database.kind=postgres", f"{FLAGS} --set n=1"]
)
def test_a_night_that_is_refused_at_once_still_withdraws(running, flags):
    block(item := running.lake.lists()["u1"][0])
    running.night(2, flags, 2)
    assert item not in in_store(running) and running.lake.runs == ["2024-01-01"]


def test_a_run_that_the_gate_refuses_still_withdraws(running, monkeypatch):
    block(item := running.lake.lists()["u1"][0])
    with monkeypatch.context() as patch:
        patch.setattr("longtail.pipeline.list_review._keep_last_good_rows", lambda *arguments: None)
        running.night(2, f"{FLAGS} --set gate.levels.list_change=fail --set gate.max_change=0.0001", 3)
    assert running.lake.live.name == "2024-01-01" and item not in in_store(running)
    running.night(3, FLAGS)


def test_a_store_that_missed_a_withdrawal_is_stale_until_it_has_it(running):
    block(item := running.lake.lists()["u1"][0])
    running(f"gate missing.csv {FLAGS}", 2)
    assert item in in_store(running) and "store export" in running("status", 3).out
    running(f"run missing.csv {FLAGS}", 2)
    assert item not in in_store(running)
    running("status")


def test_withdraw_does_not_pass_over_a_file_that_it_cannot_read(running):
    Path("blocked.txt").unlink()
    write_stock([item := running.lake.rows("lists/home")[0]["item_id"]])
    assert "blocked.txt" in running("withdraw", 3).err and item not in held_by(running, "home")


@pytest.mark.parametrize("lost", [["manifest.json"], ["request.json"], ["manifest.json", "request.json"]])
def test_withdraw_outlives_the_records_of_the_live_run(running, lost):
    for name in lost:
        (running.lake.live / name).unlink()
    block(blocked := running.lake.lists()["u1"][0])
    write_stock([sold_out := running.lake.rows("lists/home")[0]["item_id"]])
    running("withdraw")
    assert blocked not in in_store(running) and sold_out not in held_by(running, "home")
    running("status")
    running.night(2, FLAGS)


def test_a_preview_cannot_lose_the_conf_in_silence(running):
    assert "lists.home" in running.night(2, "--preview", 2).err


def test_a_bare_run_after_a_rollback_keeps_to_todays_files(running):
    blocked, sold_out = running.lake.lists()["u1"][:2]
    Path("blocked-2.txt").write_text(f"i00\n{blocked}")
    write_stock([sold_out], "items-2.csv")
    running.night(2, "--items items-2.csv --conf shop.toml --set rules.blocked=blocked-2.txt")
    for command in ("rollback", "run", "run"):
        running(command)
        assert blocked not in in_store(running) and sold_out not in held_by(running, "home")


@pytest.mark.parametrize("name", ["manifest.json", "state/items.arrow", "recommendations/*"])
def test_forget_makes_a_damaged_live_run_again(running, name):
    next(running.lake.live.glob(name)).write_text("")
    running("status", 3)
    running("forget u17")
    assert not files_with("u17", "lake", "export") and len(running.lake.lists()) == 59


def test_a_stale_preview_brings_back_no_forgotten_user_and_no_blocked_item(running):
    running.draw_reports()
    busy = [("u17", item, 5, 1_704_160_000) for item in ITEMS]
    running.night(2, f"{FLAGS} --preview --set serve.n=5", rows=ratings(day=2, each=6) + busy)
    running.night(3, FLAGS)
    shutil.copy("daily/2024-01-03.csv", "daily/copy.csv")
    running("forget u17")
    block(item := running.lake.lists("2024-01-02")["u1"][0])
    for command in ("promote 2024-01-02", "withdraw", "rollback"):
        running(command)
        assert item not in in_store(running) and not files_with("u17", "lake", "export")
    running.night(4, FLAGS)
    assert running.deliveries() == ["accepted"] * 4
