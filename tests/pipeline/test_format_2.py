"""A lake of release 0.2 opens whole. tests/fixtures/README.md says what the fixture holds."""

import json
import tarfile
from pathlib import Path

import pytest

from tests.pipeline.shop import ratings, snapshot, write_csv
from tests.pipeline.test_forget import files_with

FIXTURE = Path(__file__).parents[1] / "fixtures" / "format2.tar.xz"
NIGHT = "run daily --items items.csv --users users.csv --conf shop.toml --date 2024-01-04"
LISTS = ("drama", "rotating", "alike", "goes_with", "hot", "fans")


@pytest.fixture
def old(shop):
    with tarfile.open(FIXTURE) as archive:
        archive.extractall(shop.folder, filter="data")
    for file in [*shop.folder.rglob("*.json"), shop.folder / "shop.toml"]:
        file.write_text(file.read_text().replace("/srv/shop", str(shop.folder)))
    return shop


def store_serves():
    return json.loads(Path("export/current.json").read_text())["run"]


def write_fourth_day():
    users = [*range(29), "erased-user"]
    rows = [(user, item, "purchase", f"o-4-{user}", time) for user, item, _, time in ratings(users, 4, 3)]
    write_csv("daily/2024-01-04.csv", rows, "user,item,event,order_id,timestamp")


def test_it_is_shown_without_being_changed(old):
    before = snapshot(old.lake.path)
    assert old("show user u1").out.splitlines()[1].split()[1] == old.lake.lists()["u1"][0]
    assert len(old("show user u1 --list rotating").out.splitlines()) == 4
    assert [line.split()[1] for line in old("runs").out.splitlines()[1:]] == [
        "kept",
        "kept",
        "refused",
        "live",
    ]
    assert snapshot(old.lake.path) == before


def test_a_further_night_keeps_its_history_lists_store_and_forgotten_user(old):
    pairs, lake_id = (
        {row[:2] for row in old.lake.history()},
        json.loads(Path("lake/lake.json").read_text())["id"],
    )
    write_fourth_day()
    old(NIGHT)
    assert old.lake.live.name == store_serves() == "2024-01-04"
    assert json.loads(Path("lake/lake.json").read_text()) == {"format": 3, "id": lake_id}
    assert pairs < {row[:2] for row in old.lake.history()}
    assert all(old.lake.rows(f"lists/{name}") for name in LISTS)
    assert not {"erased-user", "bot0"} & old.lake.lists().keys()
    old("rollback")
    assert old.lake.live.name == store_serves() == "2024-01-03.2"


def test_it_rolls_back_under_a_new_block_and_forgets(old):
    blocked = old.lake.lists("2024-01-02")["u1"][0]
    Path("blocked.txt").write_text(f"i04\n{blocked}")
    old("rollback")
    assert old.lake.live.name == store_serves() == "2024-01-02"
    assert len(old.lake.lists()["u1"]) == 10 and blocked not in old.lake.lists()["u1"]
    old.draw_reports()
    old("forget u17")
    assert not files_with("u17", "lake", "export")
