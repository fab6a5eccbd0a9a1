"""Mistyped dates, deleted runs and damaged files."""

import errno
import shutil
from pathlib import Path

import pytest

from longtail.lake.location import Location
from tests.pipeline.shop import QUICK, ratings, write_csv


def today(shop, day, flags="", code=0):
    """Each night has new users, in a file that is overwritten."""
    write_csv("today.csv", ratings(range(60 * day, 60 * day + 60), day))
    return shop(f"run today.csv --date 2024-01-0{day} {QUICK} {flags}", code)


@pytest.mark.parametrize("day", ["2042-01-03", "2025-01-03"])
def test_a_mistyped_date_is_refused(shop, day):
    today(shop, 1)
    write_csv("today.csv", ratings(day=3))
    assert "check the date" in shop(f"run today.csv --date {day} {QUICK}", 2).err
    today(shop, 3)
    assert shop.lake.live.name == "2024-01-03"


@pytest.mark.parametrize("folder", ["runs", "runs/2024-01-02"])
def test_deleted_runs_take_no_rating_with_them(shop, folder):
    today(shop, 1)
    today(shop, 2)
    shutil.rmtree(shop.lake.path / folder)
    assert "no committed run" in shop("show user u1", 2).err
    today(shop, 3)
    assert len(shop.lake.history()) == 3 * 720


@pytest.mark.parametrize(
    "file",
    [
        "current.json",
        "lake.json",
        "lease-0.held",
        "history/ledger.json",
        "runs/2024-01-02/request.json",
        "runs/2024-01-02/manifest.json",
    ],
)
def test_an_emptied_file_does_not_stop_the_next_night(shop, file):
    today(shop, 1)
    today(shop, 2)
    (shop.lake.path / file).write_text("")
    shop("runs")
    today(shop, 3)
    assert shop.lake.live.name == "2024-01-03" and len(shop.lake.history()) == 3 * 720


def test_cleanup_also_follows_alerts_and_store_outages(shop):
    keep = "--set lake.keep_runs=1"
    for day in (1, 2):
        shop.night(day, keep)
    shop.night(5, keep, 3, rows=ratings(day=5, each=6) * 10)
    assert shop.lake.runs == ["2024-01-05"]
    Path("not a folder").touch()
    shop.night(6, f"{keep} --set stores.out.kind=files --set 'stores.out.path=not a folder/x'", 1)
    assert shop.lake.runs == ["2024-01-06"]


def test_cleanup_writes_nothing_so_that_a_full_disk_can_be_freed(shop, monkeypatch):
    for day in (1, 2, 3):
        shop.night(day)

    def no_room(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Location, "create", no_room)
    shop("cleanup --set lake.keep_runs=1")
    assert shop.lake.runs == ["2024-01-03"]


def test_replaced_deliveries_are_deleted_once_no_run_needs_them(shop):
    for day in (1, 2, 3):
        today(shop, day, "--set input.history=replace --set lake.keep_runs=1 --force")
    assert shop.deliveries() == ["dropped", "dropped", "accepted"] and len(shop.lake.history()) == 720
    assert len(list(shop.lake.path.glob("history/deliveries/*"))) == 1
