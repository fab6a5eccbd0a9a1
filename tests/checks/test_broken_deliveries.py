"""A broken delivery is held, and costs no other night."""

from pathlib import Path

import numpy as np
import pytest

from tests.checks.purchases import CUSTOMERS, GOODS, HEADER, deliver, found, night, purchases
from tests.pipeline.shop import QUICK, write_csv


def shuffled(rows):
    items = np.random.default_rng(0).permutation([row[1] for row in rows])
    return [(user, item, *rest) for (user, _, *rest), item in zip(rows, items, strict=True)]


def random_accounts(rows):
    items = np.random.default_rng(0).choice(GOODS, 3000)
    return rows + [(f"bot{n // 3}", item, *rows[n % len(rows)][2:]) for n, item in enumerate(items)]


FAULTS = {
    "copied_rows": lambda rows: rows * 10,
    "lost_times": lambda rows: [row[:3] for row in rows],
    "stuck_values": lambda rows: [(user, item, 1, time) for user, item, _, time in rows],
    "stuck_item": lambda rows: [(user, "TEST-SKU", *rest) for user, _, *rest in rows],
    "swapped_ids": lambda rows: [(item, user, *rest) for user, item, *rest in rows],
    "changed_user_ids": lambda rows: [(user.upper(), *rest) for user, *rest in rows],
    "changed_item_ids": lambda rows: [(user, item.upper(), *rest) for user, item, *rest in rows],
    "shuffled_items": shuffled,
    "random_accounts": random_accounts,
    "pushed_item": lambda rows: rows + [(f"bot{n}", GOODS[150], *rows[n][2:]) for n in range(300)],
}


def deliver_with(check, day):
    rows = FAULTS[check](purchases(day))
    deliver(day, rows, ",".join(HEADER.split(",")[: len(rows[0])]))


@pytest.mark.parametrize("check", FAULTS)
def test_it_is_held_and_the_next_night_goes_live_without_it(running, check):
    deliver_with(check, 4)
    assert f"{check}:" in night(running, 4, code=3).err
    night(running, 5)
    assert running.deliveries() == ["accepted"] * 3 + ["held", "accepted"]
    sound = purchases(1, each=12) + purchases(2) + purchases(3) + purchases(5)
    assert {row[:2] for row in running.lake.history()} == {row[:2] for row in sound}


def test_a_quiet_day_with_swapped_columns_is_held_too(running):
    deliver(4, FAULTS["swapped_ids"](purchases(4)[:10]))
    assert "swapped_ids:" in night(running, 4, code=3).err


@pytest.mark.parametrize("check", ["stuck_values", "lost_times", "copied_rows", "shuffled_items"])
def test_one_accept_makes_a_lasting_change_normal_and_excuses_nothing_else(running, check):
    deliver_with(check, 4)
    night(running, 4, code=3)
    running("history accept 4")
    for day in (5, 6):
        deliver_with(check, day)
        night(running, day)
    deliver_with("swapped_ids", 7)
    assert "swapped_ids:" in night(running, 7, code=3).err


def test_a_fault_that_was_accepted_once_is_held_when_it_comes_again_after_sound_nights(running):
    deliver_with("copied_rows", 4)
    night(running, 4, code=3)
    running("history accept 4")
    night(running, 5)
    deliver_with("copied_rows", 6)
    night(running, 6, code=3)


def test_each_checks_level_can_be_set(running):
    deliver(4, purchases(4, CUSTOMERS[:10]))
    assert "volume: 30 new rows" in night(running, 4, "--set gate.levels.volume=fail", 3).err
    deliver_with("copied_rows", 5)
    night(running, 5, "--set gate.levels.copied_rows=warn --set gate.levels.volume=off")
    assert "copied_rows" in found(running, "warn") and "volume" not in found(running, "warn")
    assert "there is no check volum;" in night(running, 6, "--set gate.levels.volum=off", 2).err


def test_a_first_night_holds_a_broken_file_unless_it_is_the_only_one(shop):
    deliver(1, purchases(1) * 10)
    assert "copied_rows" in shop(f"run daily {QUICK}", out="alone").err
    deliver(2, purchases(2))
    shop(f"run daily {QUICK}", 3)
    assert shop.deliveries() == ["held", "accepted"]


@pytest.mark.parametrize("history", ["keep", "replace"])
def test_a_full_copy_that_loses_users_every_night_is_held_until_it_is_accepted(shop, history):
    rows = purchases(1, each=12)

    def run(day, users, code):
        write_csv("all.csv", rows[: 12 * users], HEADER)
        return shop(f"run all.csv --set input.history={history} --date 2024-01-0{day} {QUICK}", code).err

    run(1, 300, 0)
    run(2, 255, 0)
    assert "lost_users: 15% of the users would lose all their events, after 15%" in run(3, 216, 3)
    assert len(shop.lake.lists()) == 255
    shop("history accept 3")
    run(4, 210, 0)
    assert len(shop.lake.lists()) == 210
    assert "lost_rows" in run(5, 110, 3)


@pytest.mark.parametrize("fault", ["changed_user_ids", "shuffled_items"])
def test_a_broken_full_copy_does_not_replace_the_history(shop, fault):
    rows = purchases(1, each=12)
    for day, content, code in ((1, rows, 0), (2, FAULTS[fault](rows), 3)):
        write_csv("all.csv", content, HEADER)
        shop(f"run all.csv --set input.history=replace --date 2024-01-0{day} {QUICK}", code)
    assert {row[:2] for row in shop.lake.history()} == {row[:2] for row in rows}


def test_users_who_expire_from_a_rolling_window_are_not_lost(shop):
    days = [purchases(day, [f"u{day}-{n}" for n in range(60)]) for day in range(1, 7)]
    for day in (3, 4, 5, 6):
        write_csv("recent.csv", [row for rows in days[day - 3 : day] for row in rows], HEADER)
        shop(f"run recent.csv --set input.history=replace --date 2024-01-0{day} {QUICK}")
    assert len(shop.lake.lists()) == 180


def test_files_that_have_gone_do_not_take_most_of_the_history_with_them(shop):
    for day in (1, 2, 3):
        deliver(day, purchases(day))
    run = f"run daily --set input.history=replace {QUICK}"
    shop(f"{run} --date 2024-01-03")
    history = shop.lake.history()
    for day in (1, 2):
        Path(f"daily/store1_2024-01-0{day}.csv").unlink()
    assert "did not replace the history: lost_rows" in shop(f"{run} --date 2024-01-04", 3).err
    assert shop.lake.history() == history and "lost_rows" in shop("status", 3).out
    shop(f"{run} --date 2024-01-04 --allow deliveries")
    assert len(shop.lake.history()) == 900
