"""Every way in which a timed log arrives gives that log, with its real repeats and nothing twice."""

import os
import shutil
import tempfile
from collections import Counter
from datetime import date
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from longtail.compute import exchange
from longtail.history import matching, staging, tasks
from longtail.readers.formats import table, text_file
from longtail.readers.infer.layout import find_layout
from tests.history.nights import DAY, NEW_YEAR, Nights, clicks, days, save

NINE_DAYS = Counter(days(1, 9))


@pytest.mark.parametrize(
    ("name", "window"),
    [("today.csv", 1), ("all-{}.csv", 9), ("all.csv", 9), ("week-{}.csv", 7), ("week.csv", 7)],
)
def test_nine_nights_give_nine_days(nights, name, window):
    for day in range(1, 10):
        events = nights.deliver(name.format(day), days(max(day - window + 1, 1), day))
    assert events == NINE_DAYS and events.total() == 9000
    assert sum(part.rows for part in nights.ledger.parts.values()) == 9000, "each event is stored once"


def test_overlapping_files_of_one_night_count_once(nights):
    for day in range(1, 10):
        save(nights.inbox / f"week-{day}.csv", days(max(day - 6, 1), day))
    assert nights.ingest() == NINE_DAYS


def test_a_query_that_returns_only_yesterday(nights, spark_tasks):
    nights.cluster = spark_tasks
    for day in (1, 2, 3):
        frame = spark_tasks.spark.createDataFrame(clicks(day, 50), "user string, item string, timestamp long")
        frame.createOrReplaceTempView("yesterday")
        events = nights.ingest("table:yesterday" if day % 2 else "sql:SELECT * FROM yesterday")
    assert events == nights.ingest("table:yesterday") == Counter(days(1, 3, 50))


def test_a_folder_rewritten_with_new_part_names(nights):
    for day in range(1, 5):
        shutil.rmtree(nights.inbox, ignore_errors=True)
        # Dealing the rows out in turn puts real repeats into different parts.
        for part in range(day):
            save(nights.inbox / f"part-{part:05}-night{day}.parquet", days(1, day)[part::day])
        assert nights.ingest() == Counter(days(1, day))


def test_a_repointed_link_gzipped_files_and_a_moved_growing_file(nights):
    link = nights.path / "latest.csv"
    for day in (1, 2):
        link.unlink(missing_ok=True)
        link.symlink_to(save(nights.path / f"exports/{day}/log.csv", days(1, day)))
        nights.ingest(link)
    save(nights.inbox / "old.csv.gz", days(1, 2))
    save(nights.inbox / "moved/log.csv", days(1, 3))
    assert nights.ingest() == Counter(days(1, 3))
    assert nights.ledger[3].parts == [] or nights.ledger[4].parts == []


def test_known_files_are_not_read_again_and_change_nothing(nights, monkeypatch):
    nights.deliver("day1.csv", clicks(1))
    digest, stored = nights.version().digest, nights.stored_files()
    monkeypatch.setattr(staging, "clean", None)
    nights.ingest()
    assert nights.stored_files() == stored
    shutil.move(nights.inbox, nights.path / "archive")
    nights.ingest(nights.path / "archive")
    assert (nights.version().digest, len(nights.ledger.deliveries)) == (digest, 1)


@pytest.mark.parametrize("name", ["2024-01-02.csv", "tuesday.csv"])
@pytest.mark.parametrize("folder", ["in", "moved"])
def test_a_corrected_file_replaces_its_period_only(nights, name, folder):
    save(nights.inbox / "monday.csv", clicks(1))
    file = save(nights.inbox / name, clicks(2))
    nights.ingest()
    before = file.stat()
    corrected = [
        (user, "iX" + item[2:], time) if n % 7 == 3 else (user, item, time)
        for n, (user, item, time) in enumerate(clicks(2))
    ]
    save(file, corrected)
    assert file.stat().st_size == before.st_size
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    nights.inbox.rename(nights.path / folder)
    assert nights.ingest(nights.path / folder) == Counter(clicks(1) + corrected)
    nights.drop(3)
    assert nights.events() == Counter(days(1, 2))


def test_a_correction_can_be_corrected_back(nights):
    for rows in (clicks(1), clicks(1)[50:-50], clicks(1)):
        assert nights.deliver("2024-01-01.csv", rows) == Counter(rows)


def test_a_corrected_part_leaves_the_other_parts_of_its_export(nights):
    even, odd = clicks(1)[::2], clicks(1)[1::2]
    save(nights.inbox / "part-0.csv", even)
    save(nights.inbox / "part-1.csv", odd)
    nights.ingest()
    corrected = odd[:100] + odd[120:]
    save(nights.inbox / "part-1.csv", corrected)
    assert nights.ingest() == Counter(even + corrected)


def test_two_shops_with_one_file_name_do_not_correct_each_other(nights):
    us = [(f"us{user}", item, time - DAY) for user, item, time in clicks(2)]
    nights.deliver("eu/2024-01-01.csv", clicks(1))
    shutil.rmtree(nights.inbox)
    assert nights.deliver("us/2024-01-01.csv", us) == Counter(clicks(1) + us)


@pytest.mark.parametrize("window", [1, 3])
def test_a_late_row_does_not_stretch_a_correction_over_earlier_days(nights, window):
    late = [("late", "i1", NEW_YEAR + 5)]
    for day in range(1, 8):
        events = nights.deliver("feed.csv", days(max(day - window + 1, 1), day) + late * (day >= 5))
    assert events == Counter(days(1, 7) + late)


def test_an_emptied_or_deleted_file_loses_nothing(nights):
    nights.deliver("a.csv", clicks(1))
    nights.deliver("b.csv", clicks(2))
    (nights.inbox / "a.csv").write_text("")
    (nights.inbox / "b.csv").unlink()
    save(nights.inbox / "c.csv", clicks(3))
    assert nights.ingest() == Counter(days(1, 3))


def test_dropping_a_delivery_keeps_what_a_later_one_has_too(nights):
    nights.deliver("a.csv", days(1, 2))
    nights.deliver("b.csv", days(2, 3))
    nights.drop(1)
    assert nights.ingest() == Counter(days(2, 3))


def test_an_event_id_decides(nights):
    header = "event_id,user,item,quantity,timestamp"
    first = [("a", "u", "x", 1, NEW_YEAR), ("b", "u", "x", 1, NEW_YEAR), ("b", "u", "x", 1, NEW_YEAR)]
    assert nights.deliver("1.csv", first, header) == {("u", "x", NEW_YEAR): 2}
    retried = [("a", "u", "x", 3, NEW_YEAR + DAY), ("c", "u", "x", 1, NEW_YEAR)]
    assert nights.deliver("2.csv", retried, header) == {
        ("u", "x", NEW_YEAR): 2,
        ("u", "x", NEW_YEAR + DAY): 1,
    }


def test_an_export_that_gains_a_column_holds_the_same_events(nights):
    nights.deliver("a.csv", clicks(1))
    richer = [(*row, f"o{row[2]}") for row in days(1, 2)]
    assert nights.deliver("b.csv", richer, "user,item,timestamp,order_id") == Counter(days(1, 2))


def test_a_rating_corrected_under_another_name_wins(nights):
    header = "user,item,rating,timestamp"
    for name, stars in (("a.csv", 5), ("b.csv", 2), ("c.parquet", 5)):
        nights.deliver(name, [("u", "x", stars, NEW_YEAR), ("v", "x", 1, NEW_YEAR)], header)
        assert [row["value"] for row in nights.rows() if row["user_id"] == "u"] == [stars]


def test_a_row_from_the_future_is_rejected_and_counted(nights):
    assert nights.deliver("a.csv", [*clicks(1), ("u1", "i1", 4_070_908_800)]) == Counter(clicks(1))
    assert [(row["row"], row["reason"]) for row in nights.rejects()] == [(1002, "the time is in the future")]


@pytest.mark.parametrize("name", ["dt=2024-01-01/20240102_020001_x.csv", "a8f20240917c.csv"])
def test_the_rows_own_times_decide_what_a_date_sees(nights, name):
    nights.deliver(name, clicks(1))
    nights.deliver("next.csv", clicks(2))
    assert nights.events(date(2024, 1, 1)) == Counter(clicks(1))


def test_a_window_hides_old_days_and_keeps_them(nights):
    nights.deliver("all.csv", days(1, 5))
    assert nights.events(window_days=2) == Counter(days(4, 5))
    assert nights.events(date(2024, 1, 3), window_days=2) == Counter(days(2, 3))
    assert nights.events() == Counter(days(1, 5))


def test_other_settings_read_a_file_again_in_place_of_its_old_rows(nights):
    nights.deliver("a.csv", clicks(1))
    assert nights.ingest(user_column="item", item_column="user") == Counter(
        (i, u, t) for u, i, t in clicks(1)
    )


@pytest.mark.parametrize("on_spark", [False, pytest.param(True, id="spark")])
def test_many_parts_buckets_and_tasks_give_the_same(nights, monkeypatch, request, on_spark):
    for module, name, value in (
        (text_file, "CHUNK_BYTES", 2000),
        (table, "PIECE_BYTES", 8000),
        (tasks, "INLINE_BYTES", 0),
        (matching, "BUCKET_ROWS", 700),
        (matching, "BATCH_ROWS", 900),
        (matching, "_FILTERED_ROWS", 2500),
        (exchange, "_MOST_DIRECT_TASKS", 200 if on_spark else 1),
    ):
        monkeypatch.setattr(module, name, value)
    if on_spark:
        nights.cluster = request.getfixturevalue("spark_tasks")
    nights.deliver("a.csv", days(1, 3))
    # Spark's workers cut the file by the real sizes, but the driver chooses the buckets.
    assert on_spark or len(nights.ledger[1].parts) > 3
    assert nights.deliver("b.csv", days(3, 4)) == Counter(days(1, 4))
    assert nights.deliver("c.csv", days(1, 5)[::-1]) == Counter(days(1, 5))


@given(st.integers(0, 2**32))
def test_any_mix_of_deliveries_gives_the_stream(seed):
    random, stream = np.random.default_rng(seed), days(1, 6, 40)
    # An export takes a stretch of time, so it has all the events of a moment or none.
    cuts = [n for n in range(len(stream)) if n == 0 or stream[n][2] > stream[n - 1][2]] + [len(stream)]
    with tempfile.TemporaryDirectory() as folder:
        nights, delivered = Nights(Path(folder)), set()
        for night in range(8):
            first, stop = sorted(random.choice(cuts, 2, replace=False))
            rows = [stream[n] for n in random.permutation(np.arange(first, stop))]
            delivered |= set(range(first, stop))
            action = random.integers(4)
            if action == 0 and nights.inbox.exists():
                shutil.rmtree(nights.inbox)
            elif action == 1 and nights.inbox.exists():
                nights.inbox = nights.inbox.rename(nights.path / f"moved{night}")
            name = random.choice(["today", f"export{night}", "parts"])
            suffix = random.choice([".csv", ".csv.gz", ".parquet"])
            if name == "parts":
                shutil.rmtree(nights.inbox / "table", ignore_errors=True)
                for part in range(count := min(int(random.integers(1, 4)), len(rows))):
                    save(nights.inbox / f"table/part-{part}-{night}{suffix}", rows[part::count])
            else:
                save(nights.inbox / f"{name}{suffix}", rows)
            assert nights.ingest() == Counter(stream[n] for n in delivered)


def test_a_known_file_is_opened_only_when_it_or_the_settings_have_changed(nights, monkeypatch):
    for day in (1, 2):
        save(nights.inbox / f"2024-01-0{day}.csv", [(f"u{day}", "a"), (f"u{day}", "b")], "user,item")
    before, opened = nights.ingest(), []

    def noting(found, *arguments):
        opened.append(found.location.name)
        return find_layout(found, *arguments)

    monkeypatch.setattr("longtail.readers.survey.find_layout", noting)
    assert nights.ingest() == before and not opened
    save(nights.inbox / "2024-01-02.csv", [("u2", "a"), ("u2", "b"), ("u2", "c")], "user,item")
    assert len(nights.ingest()) == len(before) + 1 and opened == ["2024-01-02.csv"]
    nights.ingest(guests=["u1"])
    assert "2024-01-01.csv" in opened
