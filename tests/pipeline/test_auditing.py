"""Which deliveries a night takes in."""

import shutil

import pytest

from tests.pipeline.shop import QUICK, ratings, write_csv

USERS = range(300)


def usual(day):
    return ratings(USERS, day, 3)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return tmp_path_factory.mktemp("saved") / "lake"


@pytest.fixture
def running(shop, saved):
    """A shop after three good nights. Their files lay in another folder, and are gone."""
    if not saved.exists():
        for day in (1, 2, 3):
            shop.night(day, rows=ratings(USERS) if day == 1 else usual(day))
        shutil.copytree("lake", saved)
        shutil.rmtree("daily")
    else:
        shutil.copytree(saved, "lake")
    return shop


def test_dropping_a_delivery_removes_its_rows_for_good(running):
    running("history drop 2024-01-01.csv")
    running("run")
    assert {row[:2] for row in running.lake.history()} == {row[:2] for row in usual(2) + usual(3)}
    write_csv("daily/2024-01-01.csv", ratings(USERS))
    running.night(4, rows=usual(4))
    assert running.deliveries() == ["dropped"] + ["accepted"] * 3
    assert "no delivery" in running("history drop 9", 2).err


def test_old_rows_in_a_file_named_for_a_later_day_wait_for_that_day(shop):
    rows = ratings(range(400))
    write_csv("late/2024-01-10.csv", rows[: len(rows) // 2])
    write_csv("late/2024-01-11.csv", rows[len(rows) // 2 :])
    for day, users in ((10, 200), (11, 400)):
        shop(f"run late --date 2024-01-{day} {QUICK}")
        assert len(shop.lake.lists()) == users
