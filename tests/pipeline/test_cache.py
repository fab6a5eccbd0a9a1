"""The last run is a cache. Whichever of its files is damaged, the next night and a rollback work."""

import shutil
from pathlib import Path

import pytest

from longtail.lake.runs import Lake
from tests.pipeline.shop import ratings

FLAGS = (
    "--items items.csv --set rules.blocked=blocked.txt --set lists.home.rotate_after=2 "
    "--set stores.export.kind=files --set stores.export.path=export"
)


@pytest.fixture
def running(shop):
    Path("blocked.txt").write_text("i00")
    for day in (1, 2):
        shop.night(day, FLAGS)
    return shop


def test_every_damaged_file_that_a_night_reads_is_noticed(running):
    lake, folder = Lake.at("lake"), running.lake.live
    unread = {"audit.json", "files.json", "gate.json", "metrics.json", "report.html", "request.json"}
    for file in (file for file in folder.rglob("*") if file.is_file() and file.name not in unread):
        content = file.read_bytes()
        file.write_bytes(content[: len(content) // 2])
        assert lake.live().damaged_files(), file
        file.write_bytes(content)
    assert not lake.current().damaged_files()


@pytest.mark.parametrize(
    "name",
    ["request.json", "manifest.json", "history.json", "files.json", "state/items.arrow", "recommendations/*"],
)
def test_a_night_a_repeat_and_a_rollback_go_on(running, name):
    next(running.lake.live.glob(name)).write_text("")
    for folder in ("lake", "export"):
        shutil.copytree(folder, f"saved/{folder}")
    for command in (lambda: running.night(3, FLAGS), lambda: running("run"), lambda: running("rollback")):
        command()
        assert not Lake.at("lake").live().damaged_files() and len(running.lake.lists()) == 60
        assert "i00" not in {item for items in running.lake.lists().values() for item in items}
        for folder in ("lake", "export"):
            shutil.rmtree(folder)
            shutil.copytree(f"saved/{folder}", folder)


@pytest.mark.parametrize("damage", [Path.unlink, lambda file: file.write_text("")])
def test_a_lost_mark_or_list_of_forgotten_users_comes_back_from_its_copy(running, damage):
    running("forget u17")
    for names in (("lake.json", "forgotten.arrow"), ("lake.copy.json", "forgotten.copy.arrow")):
        for name in names:
            damage(running.lake.path / name)
        running.night(3, FLAGS, rows=ratings(day=3, each=6))
        assert "u17" not in running.lake.lists()


def test_a_cleanup_spares_the_other_nights_of_a_backfill(shop):
    for day in (1, 2, 3):
        shop.night(day, "--set lake.keep_runs=1")
    for day in (1, 2):
        shop(f"ingest daily --date 2024-01-0{day} --set lake.keep_runs=1")
    shop("cleanup --run 2024-01-02")
    assert shop.lake.runs == ["2024-01-01", "2024-01-02", "2024-01-03"]
    shop("cleanup --run 2024-01-01")
    shop.night(4, "--set lake.keep_runs=1")
    assert shop.lake.runs == ["2024-01-04"]
