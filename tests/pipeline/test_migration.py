"""What release 0.1 stored opens whole. tests/fixtures/README.md says how the fixtures were made."""

import json
import signal
import tarfile
from pathlib import Path

import pandas as pd
import pytest

import longtail
from tests.pipeline.shop import NEW_YEAR, LakeReader, ratings, write_csv, write_items
from tests.pipeline.test_forget import files_with
from tests.pipeline.test_runner import start

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format1.tar.xz"
USERS = [*range(29), "erased-user"]
QUICK = "--set train.models=ials --set models.ials.rank=4"


@pytest.fixture
def old(shop):
    """The lake lies in another folder now, and its input files are gone."""
    with tarfile.open(FIXTURES) as archive:
        archive.extractall(shop.folder, filter="data")
    for file in shop.folder.rglob("*.json"):
        file.write_text(file.read_text().replace("/srv/shop", str(shop.folder)))
    return shop


def test_it_can_be_read_without_being_changed(old):
    assert old("show user u1").out.splitlines()[1].split()[1] == old.lake.lists()["u1"][0]
    assert 1 <= float(old("predict u1 i05 --model user_knn").out) <= 5
    assert [line.split()[1] for line in old("runs").out.splitlines()[1:]] == ["kept", "live"]
    assert json.loads(Path("lake/lake.json").read_text()) == {"format": 1}


def test_a_saved_model_gives_its_lists(old):
    lists = longtail.load("model").recommend(n=5)
    stored = pd.read_csv("model-lists.csv")
    assert lists["item_id"].tolist() == stored["item_id"].tolist()
    assert lists["score"].tolist() == pytest.approx(stored["score"].tolist(), rel=1e-4)


def test_history_runs_rollback_stores_and_forgotten_users_go_on(old):
    before, first_lists = old.lake.history(), old.lake.lists("2024-01-01")
    assert [line.split()[:2] for line in old("history").out.splitlines()[1:]] == [
        ["1", "accepted"],
        ["2", "accepted"],
    ]
    assert Path("lake/sources").exists() and not Path("lake/history").exists(), "a question converts nothing"
    night = [(user, "i79", 5, NEW_YEAR + 200_000) for user in ("u1", "erased-user")]
    write_csv("today.csv", night)
    old(f"run today.csv --date 2024-01-03 {QUICK} --force")
    assert {row[:3] for row in old.lake.history()} == {
        row[:3] for row in before if row[:2] != night[0][:2]
    } | {night[0][:3]}
    assert json.loads(Path("export/current.json").read_text())["run"] == "2024-01-03"
    assert not Path("lake/sources").exists()
    old("rollback")
    old("rollback")
    assert old.lake.live.name == json.loads(Path("export/current.json").read_text())["run"] == "2024-01-01"
    assert old.lake.lists() == first_lists
    assert [line.split()[1] for line in old("history").out.splitlines()[1:]] == ["accepted", "held", "held"]
    old.draw_reports()
    old("forget u17")
    assert not files_with("erased-user", "lake", "export") and "u17" not in old.lake.lists()


def test_the_old_conf_and_files_go_on_and_count_once(old):
    before = old.lake.history()
    write_csv("daily/2024-01-01.csv", [*ratings(USERS, 1, 10), ("u1", "i01", "bad", 1)])
    write_csv("daily/2024-01-02.csv", ratings(USERS, 2, 5))
    write_items("items.csv", unavailable=["i03"])
    write_csv("exclusions.csv", [("u1", "i01")], "user,item")
    Path("blocked.txt").write_text("i04\n")
    old("run --set serve.n=5")
    assert old.lake.history() == before and len(old.lake.lists()["u1"]) == 5
    old("run daily --date 2024-01-03 --allow settings " + QUICK)
    assert old.lake.history() == before and len(old.lake.rows("rejects")) == 1


def test_weighted_events_are_not_counted_again_when_they_come_with_names(old):
    lake, names = LakeReader(old.folder / "clicks-lake"), ["view", "view", "cart", "purchase", "purchase"]
    before = lake.history()
    rows = [(u, i, names[stars - 1], t) for day in (1, 2) for u, i, stars, t in ratings(range(20), day, 6)]
    write_csv("everything.csv", rows, "user,item,event,timestamp")
    old(f"run everything.csv --date 2024-01-03 {QUICK}", out="clicks-lake")
    assert lake.history() == before


def test_a_kill_at_any_point_only_means_starting_over(old):
    before, shown = old.lake.history(), old("show user u1").out
    for file in (
        "deliveries/000002",
        "ledger.json",
        "ledger.copy",
        "02/history.json",
        "lake.json",
        "current.json",
    ):
        process = start("history accept 1", file)
        assert process.wait() == -signal.SIGKILL, process.stdout.read()
        assert old("show user u1").out == shown
    write_csv("today.csv", [("u1", "new", 5, NEW_YEAR + 200_000)])
    old(f"run today.csv --date 2024-01-03 {QUICK} --force")
    assert [row for row in old.lake.history() if row[1] != "new"] == before
