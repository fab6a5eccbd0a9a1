"""Making lists costs by the user, so a log of many rare visitors must be spread over the cores."""

from datetime import UTC, date, datetime

import pytest

from longtail.compute.cluster import Cluster
from longtail.dataset.ratings import Ratings
from longtail.pipeline.context import Command
from longtail.pipeline.runner import execute

SETTINGS = ["train.models=popular", "serve.model=popular"]


class FourCores(Cluster):
    slots = 4


@pytest.fixture
def night(tmp_path, monkeypatch):
    """Return a function that delivers a file for each list of users, and counts the run's blocks."""
    monkeypatch.setattr("longtail.dataset.build_blocks._ONE_TASK_RATINGS", 5000)

    def run(day, *users_by_file):
        files = [tmp_path / f"feed{number}-2024-01-0{day}.csv" for number in range(len(users_by_file))]
        for file, users in zip(files, users_by_file, strict=True):
            start = datetime(2024, 1, day, tzinfo=UTC).timestamp()
            rows = (f"u{user},i{n % 37},{start + 100 * user + n:.0f}" for n, user in enumerate(users))
            file.write_text("\n".join(["user,item,timestamp", *rows]))
        lake, paths = str(tmp_path / "lake"), list(map(str, files))
        command = Command(lake, paths, assignments=SETTINGS, day=date(2024, 1, day))
        return len(Ratings.of(execute("run", command, FourCores())).blocks)

    return run


@pytest.mark.parametrize(("users", "blocks"), [(20, 1), (600, 4)])
def test_as_many_events_get_more_blocks_if_they_are_of_many_users(night, users, blocks):
    assert night(1, [row % users for row in range(600)]) == blocks


def test_users_who_came_in_many_small_files_count_from_the_second_night(night):
    night(1, *(range(first, first + 100) for first in range(0, 600, 100)))
    assert night(2, range(100)) == 4
