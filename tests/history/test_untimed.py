"""Rows without times: told apart where that can be done, and held where it cannot."""

from collections import Counter
from datetime import date

import pytest

from tests.history.nights import days, save

PAIRS = "user,item"


def untimed(first, last):
    return [row[:2] for row in days(first, last, 300)]


@pytest.mark.parametrize("name", ["today.csv", "2024-01-0{}.csv"])
def test_daily_files_add_up_with_their_chance_repeats(nights, name):
    for day in range(1, 6):
        events = nights.deliver(name.format(day), untimed(day, day), PAIRS)
    assert events == Counter(untimed(1, 5))


@pytest.mark.parametrize("name", ["all.csv", "all-{}.csv", "2024-01-0{}.csv"])
def test_everything_so_far_counts_once(nights, name):
    for day in range(1, 6):
        events = nights.deliver(name.format(day), untimed(1, day), PAIRS)
    assert events == Counter(untimed(1, 5))


def test_repacked_daily_files_count_once(nights):
    for day in (1, 2, 3):
        nights.deliver(f"day{day}.csv", untimed(day, day), PAIRS)
    assert nights.deliver("day2.csv.gz", untimed(2, 2), PAIRS) == Counter(untimed(1, 3))
    assert nights.deliver("packed.parquet", untimed(1, 3), PAIRS) == Counter(untimed(1, 3))


def test_a_snapshot_of_counts_replaces_the_counts(nights):
    for day in (1, 2, 3):
        totals = Counter(untimed(1, day))
        nights.deliver(
            f"plays{day}.csv", [(*pair, count) for pair, count in totals.items()], "user,item,plays"
        )
    assert {(row["user_id"], row["item_id"]): row["value"] for row in nights.rows()} == totals
    assert len(nights.rows()) == len(totals)


@pytest.mark.parametrize("first_nights", [[(1, 3)], [(1, 1), (1, 2), (1, 3)]])
def test_a_sliding_window_is_held_until_a_command_or_a_setting_decides(nights, first_nights):
    for number, period in enumerate(first_nights):
        nights.deliver(f"{number}.csv", untimed(*period), PAIRS)
    assert nights.deliver("next.csv", untimed(2, 4), PAIRS) == Counter(untimed(1, 3))
    (held,) = nights.held
    assert nights.accept(held, "append") == Counter(untimed(1, 3) + untimed(2, 4))
    assert nights.accept(held, "replace") == Counter(untimed(2, 4))
    merged = Counter(untimed(1, 3)) | Counter(untimed(2, 4))
    assert nights.accept(held, "merge") == merged
    assert nights.deliver("last.csv", untimed(3, 5), PAIRS, history="merge") == merged | Counter(
        untimed(3, 5)
    )


def test_a_corrected_dated_file_replaces_its_day(nights):
    nights.deliver("2024-01-01.csv", untimed(1, 1), PAIRS)
    nights.deliver("2024-01-02.csv", untimed(2, 2), PAIRS)
    assert nights.deliver("2024-01-02.csv", untimed(2, 2)[20:], PAIRS) == Counter(
        untimed(1, 1) + untimed(2, 2)[20:]
    )


@pytest.mark.parametrize("order", [(1, 2, 3), (1, 3, 2), (3, 2, 1)])
def test_late_files_of_ratings_stand_in_the_order_of_their_dates(nights, order):
    for day in order:
        nights.deliver(f"2024-01-0{day}.csv", [(1, 1, day), (day, 2, 5)], "user,item,rating")
    assert [row["value"] for row in nights.rows() if row["item_id"] == "1"][-1] == 3


@pytest.mark.parametrize("name", ["2024-01-0{}.csv", "ratings_2024010{}.csv", "dt=2024-01-0{}/part.csv"])
def test_a_backfill_sees_no_file_dated_later(nights, name):
    for day in (1, 2, 3):
        save(nights.inbox / name.format(day), [(day, 1)], PAIRS)
    nights.ingest()
    assert sorted(nights.events(date(2024, 1, 2))) == [("1", "1"), ("2", "1")]
