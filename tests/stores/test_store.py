"""What every store promises."""

import pickle
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import date

import pytest

from longtail.errors import LongtailError
from tests.stores.readers import TableReader, polling
from tests.stores.runs import (
    OWNER,
    USERS,
    Interrupted,
    Repeating,
    ThreeSlots,
    fallback_of,
    list_of,
    named_list,
    neighbors_of,
    write_run,
)

ODD_IDS = ["007", "7", "-5", "1e5", "NULL", "NA", "9007199254740993", "🎬 é", 'a"b', "a,b", "{x}", " pad "]
ODD_IDS += [
    "back\\slash\\",
    "line\nbreak\r\n",
    "\\.",
    "\n\\.\n",
    "tab\t\x01",
    "'; DROP TABLE x; --",
    "%s",
    "*",
]

KILLED_IN_ITS_SECOND_TASK = """
import os, pickle, signal, sys
from longtail.compute.cluster import Cluster
from longtail.stores.registry import open_store
from longtail.stores.slices import Slice

def then_die(piece, *rows, batches=Slice.batches):
    yield from batches(piece, *rows)
    os.kill(os.getpid(), signal.SIGKILL)

class Doomed(Cluster):
    slots = 3
    def map(self, label, task, items):
        for item in items:
            task(item)
            Slice.batches = then_die

settings, publication = pickle.load(sys.stdin.buffer)
open_store("shop", settings).publish(Doomed(), publication)
"""


switching_at_once = pytest.mark.parametrize("reader", ["postgres", "redis", "csv", "parquet"], indirect=True)


def assert_serves(reader, run):
    assert (reader.store.live_run(), reader.store.owner()) == (run, OWNER)
    users = USERS[::7] if isinstance(reader, TableReader) else USERS
    assert [reader.user(user) for user in users] == [list_of(run)] * len(users)
    assert reader.user("stranger") == fallback_of(run)
    assert reader.item("seed") == neighbors_of(run)


def test_publishes_from_spark(reader, spark_tasks, tmp_path):
    assert (reader.store.live_run(), reader.store.owner()) == (None, None)
    reader.store.publish(spark_tasks, write_run(tmp_path, "monday"))
    assert_serves(reader, "monday")


def test_repeated_tasks_publishes_and_rollbacks_duplicate_nothing(reader, tmp_path):
    for run in ["monday", "monday", "tuesday", "monday"]:
        reader.store.publish(Repeating(), write_run(tmp_path, run))
        assert_serves(reader, run)


def test_odd_ids_come_out_as_they_went_in(reader, tmp_path):
    lists = {odd: [(odd, 1, "ials", [odd, "x"]), ("x", 0.5, "ials", ODD_IDS)] for odd in ODD_IDS}
    similar = {odd: [(odd, 0.5, 1)] for odd in ODD_IDS}
    reader.store.publish(ThreeSlots(), write_run(tmp_path, "it's 100%", lists, similar))
    assert {odd: reader.user(odd) for odd in ODD_IDS} == lists
    assert {odd: reader.item(odd) for odd in ODD_IDS} == similar
    assert reader.store.live_run() == "it's 100%"


def test_a_run_without_lists_still_serves_the_unknown_user(reader, tmp_path):
    reader.store.publish(ThreeSlots(), write_run(tmp_path, "monday", {}, {}))
    assert (reader.user("u1"), reader.item("seed")) == (fallback_of("monday"), [])


def test_named_lists_may_come_change_and_go(reader, tmp_path):
    sale = named_list("sale", ("user_id",), "item_id")
    longest = named_list("x" * 40, (), "item_id")
    by_two = named_list("order", ("Category name", "country"), "item_id")
    long_list = [(f"i{number}", -number) for number in range(30)]
    nights = {
        "monday": {sale: {("u1",): [("a", 2), ("b", 1)]}, longest: {(): long_list}},
        "tuesday": {
            named_list("sale", ("user_id",), "item_id", "group"): {("u1",): [("c", "control", 1)]},
            by_two: {("a:b", "c"): [("x", 1)], ("a", "b:c"): [("y", 1)], ("a", ""): long_list},
        },
        "wednesday": {named_list("sale", ("item_id",), "user_id"): {("a",): [("u2", 2), ("u1", 1)]}},
        "thursday": {sale: {}},
    }
    for run in [*nights, "tuesday", "monday"]:
        reader.store.publish(ThreeSlots(), write_run(tmp_path, run, named=nights[run]))
        assert_serves(reader, run)
        for output, lists in nights[run].items():
            assert {key: reader.named(output, *key) for key in lists} == lists
        assert reader.named(longest) == (long_list if run == "monday" else [])
        if run == "thursday":
            assert reader.named(sale, "u1") == []


def test_a_failed_publish_changes_no_named_list(reader, tmp_path):
    sale, audience = named_list("sale", ("user_id",), "item_id"), named_list("sale", ("item_id",), "user_id")
    reader.store.publish(ThreeSlots(), write_run(tmp_path, "monday", named={sale: {("u1",): [("a", 1)]}}))
    doomed = write_run(tmp_path, "doomed", named={audience: {("b",): [("u1", 1)]}})
    with pytest.raises(ZeroDivisionError):
        reader.store.publish(Interrupted(lambda: 1 / 0, after=3), doomed)
    assert reader.named(sale, "u1") == [("a", 1)]


def test_a_polling_reader_sees_one_whole_run(reader, tmp_path):
    runs = [write_run(tmp_path, f"day{day}") for day in range(6)]
    reader.store.publish(ThreeSlots(), runs[0])
    with polling(lambda: reader.user("u2")) as answers:
        for run in runs[1:]:
            reader.store.publish(ThreeSlots(), run)
    days = [[list_of(run.run) for run in runs].index(answer) for answer in answers]
    assert days == sorted(days)
    assert (days[0], days[-1]) == (0, 5)


@switching_at_once
def test_a_killed_publish_is_unseen_and_the_next_clears_it_away(reader, tmp_path):
    reader.store.publish(ThreeSlots(), write_run(tmp_path, "monday"))
    job = pickle.dumps((reader.settings, write_run(tmp_path, "doomed")))
    with polling(lambda: reader.user("u2")) as answers:
        process = subprocess.run([sys.executable, "-c", KILLED_IN_ITS_SECOND_TASK], input=job)
    assert process.returncode == -signal.SIGKILL
    assert all(answer == list_of("monday") for answer in answers)
    assert_serves(reader, "monday")
    assert "doomed-1" in reader.everything()

    reader.store.publish(ThreeSlots(), write_run(tmp_path, "tuesday"))
    assert_serves(reader, "tuesday")
    assert "doomed" not in reader.everything()


def test_a_failed_publish_leaves_nothing(reader, tmp_path):
    reader.store.publish(ThreeSlots(), write_run(tmp_path, "monday"))
    with pytest.raises(ZeroDivisionError):
        reader.store.publish(Interrupted(lambda: 1 / 0), write_run(tmp_path, "doomed"))
    assert_serves(reader, "monday")
    assert "doomed" not in reader.everything()


def test_forget_leaves_no_trace_of_earlier_versions(reader, tmp_path):
    for run in ["monday", "tuesday"]:
        reader.store.publish(ThreeSlots(), write_run(tmp_path, run, {"erased": list_of(run)}))
    assert "erased" in reader.everything()
    reader.store.forget(ThreeSlots(), write_run(tmp_path, "tuesday"))
    assert "erased" not in reader.everything()
    assert_serves(reader, "tuesday")


@switching_at_once
def test_of_publishers_at_once_one_is_served_whole(reader, tmp_path):
    def publish(publication):
        try:
            reader.store.publish(ThreeSlots(), publication)
        except LongtailError:
            return None
        return publication.run

    publications = [write_run(tmp_path, run) for run in "abc"]
    # One round seldom meets a race.
    for _ in range(10):
        with ThreadPoolExecutor(3) as pool:
            succeeded = set(pool.map(publish, publications)) - {None}
        assert reader.store.live_run() in succeeded
        assert_serves(reader, reader.store.live_run())


def test_a_list_may_have_a_date(reader, tmp_path):
    again = named_list("again", ("user_id",), "item_id")
    again = replace(again, columns=(*again.columns, ("due", "date")))
    lists = {("u1",): [("a", 1, date(2024, 2, 29)), ("b", 0.5, None)]}
    reader.store.publish(ThreeSlots(), write_run(tmp_path, "monday", named={again: lists}))
    assert [str(due or "") for _, _, due in reader.named(again, "u1")] == ["2024-02-29", ""]
