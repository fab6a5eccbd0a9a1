import os
from datetime import UTC, date, datetime

import pytest

from longtail.lake.records import write_stored
from longtail.lake.results import RunRequest
from longtail.lake.runs import Lake
from longtail.scheduling.waiting import awaited

DAY = date(2024, 3, 2)


@pytest.fixture
def lake(tmp_path):
    return Lake.at(str(tmp_path / "lake"))


def write(path, modified="2024-03-03 01:00"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("user,item\n1,2\n")
    moment = datetime.fromisoformat(modified).replace(tzinfo=UTC).timestamp()
    os.utime(path, (moment, moment))


def start_run(lake, started):
    request = RunRequest(number=1, started=started, config={}, items=None, fingerprints={}, identity="")
    write_stored(lake.run("2024-03-01").folder / "request.json", request)


def test_dated_files_wait_for_that_very_day(tmp_path, lake):
    sources = [str(tmp_path / "in")]
    assert "no such file or folder" in awaited(sources, lake, DAY)
    for name in ("history.csv", "2024-03-01.csv", "2024-03-03.csv", "2024-03-02.csv.tmp"):
        write(tmp_path / "in" / name)
    assert awaited(sources, lake, DAY) == "no file is dated 2024-03-02"
    write(tmp_path / "in" / "dt=2024-03-02" / "part-0.csv")
    assert awaited(sources, lake, DAY) is None


def test_a_day_that_is_still_being_written_waits(tmp_path, lake):
    write(tmp_path / "2024-03-02" / "a.csv")
    (tmp_path / "2024-03-02" / "b.csv").write_text("user,item\n")
    assert awaited([str(tmp_path)], lake, DAY).endswith("b.csv changed within the last minute")


def test_an_undated_file_waits_until_it_is_newer_than_the_last_night(tmp_path, lake):
    write(file := tmp_path / "ratings.csv", "2024-03-02 01:00")
    assert awaited([str(file)], lake, DAY) is None
    start_run(lake, "2024-03-02T02:00:00+00:00")
    assert awaited([str(file)], lake, DAY) == "no file has changed since 2024-03-02 02:00 UTC"
    write(file, "2024-03-02 23:30")
    assert awaited([str(file)], lake, DAY) is None


def test_a_backfill_does_not_wait_for_an_undated_file_to_change_again(tmp_path, lake):
    write(file := tmp_path / "ratings.csv", "2024-06-01 00:00")
    start_run(lake, "2024-06-02T00:00:00+00:00")
    assert awaited([str(file)], lake, DAY) is None


def test_a_table_is_not_waited_for(lake):
    assert awaited(["table:shop.ratings"], lake, DAY) is None
