"""An event leaves the history only on evidence. Where it cannot be told, the newcomer is held."""

from collections import Counter

import numpy as np
import pytest

from longtail.history import matching
from longtail.history.ledger import Cause
from tests.history.nights import DAY, NEW_YEAR, clicks, days, save

HOUR = 3600
AMOUNTS = "user,item,timestamp,quantity"


def by_day(rows):
    return [(user, item, time // DAY * DAY) for user, item, time in rows]


def of_shop(name, rows):
    return [(f"{name}{user}", item, time) for user, item, time in rows]


def without(user, rows):
    return [row for row in rows if row[0] != user]


def bots(day, count=300):
    return [(f"bot{n % 30}", "i7", NEW_YEAR + (day - 1) * DAY + 50_000 + n) for n in range(count)]


@pytest.mark.parametrize("names", [("purchases", "views"), ("views", "purchases")])
@pytest.mark.parametrize("further_views", [0, 500])
def test_a_view_does_not_erase_the_purchase_of_its_day(nights, names, further_views):
    bought = by_day(days(1, 4, 120))
    rows = {
        "purchases": [(*row, f"o{n}") for n, row in enumerate(bought)],
        "views": [(*row, "") for row in bought + by_day(clicks(3, further_views))],
    }
    for name in names:
        nights.deliver(f"{name}.csv", rows[name], "user,item,timestamp,order_id")
    assert sum(bool(row.get("order_id")) for row in nights.rows()) == 480
    assert len(nights.rows()) == 960 + further_views and not nights.held


@pytest.mark.parametrize("overlap", [0, 40])
def test_a_fast_clock_and_a_late_row_erase_no_day(nights, overlap):
    early, late = ("early", "i1", NEW_YEAR + DAY + 80_000), ("late", "i1", NEW_YEAR + 60)
    nights.deliver("export.csv", [*clicks(1), early])
    events = nights.deliver("export.csv", [late, *clicks(1)[1000 - overlap :], *clicks(2)])
    assert events == Counter([*days(1, 2), early, late])


def test_two_shops_through_one_path_on_one_day_both_count(nights):
    nights.deliver("export.csv", of_shop("eu", clicks(1)))
    events = nights.deliver("export.csv", of_shop("us", [(u, i, time - DAY) for u, i, time in clicks(2)]))
    assert events.total() == 2000 and not nights.held


def test_one_shops_full_export_leaves_the_other_shop_alone(nights):
    for day in (1, 2):
        nights.deliver("export.csv", of_shop("eu", clicks(day)))
        nights.deliver("export.csv", of_shop("us", clicks(day, 200)))
    assert nights.deliver("export.csv", of_shop("eu", days(1, 3))).total() == 3400


def test_a_real_repeat_on_one_day_counts_in_a_file_that_shares_little_else(nights):
    morning, evening = by_day(clicks(1, 200)), by_day(of_shop("x", clicks(1, 200)))
    nights.deliver("morning.csv", morning)
    assert nights.deliver("evening.csv", evening + morning[:3]) == Counter(morning + evening + morning[:3])


def test_rows_dated_by_the_day_count_once_in_exports_that_overlap(nights):
    for day in range(1, 6):
        events = nights.deliver(f"week-{day}.csv", by_day(days(max(day - 2, 1), day)))
    assert events == Counter(by_day(days(1, 5)))


CHANGES = {
    "seconds": lambda time, amount: (time // 1000, amount),
    "rounded seconds": lambda time, amount: (round(time / 1000), amount),
    "zone": lambda time, amount: (time - 5 * HOUR * 1000, amount),
    "half-hour zone in seconds": lambda time, amount: (time // 1000 + 11 * HOUR // 2, amount),
    "summer time": lambda time, amount: (
        time + HOUR * 1000 * (1 + (time > (NEW_YEAR + 4 * DAY) * 1000)),
        amount,
    ),
    "some quantities": lambda time, amount: (time, amount + (time % 7 == 0)),
    "all quantities": lambda time, amount: (time, amount + 10),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_full_export_that_changes_its_rows_counts_each_once(nights, change):
    def export(last):
        rows = days(1, last, 1200)
        return [(u, i, t * 1000 + hash((t, len(u))) % 1000, 1 + t % 9 * (t % 3)) for u, i, t in rows]

    nights.deliver("export-2024-01-10.csv", export(10), AMOUNTS)
    changed = [(user, item, *CHANGES[change](time, amount)) for user, item, time, amount in export(11)]
    for name in ("export-2024-01-11.csv", "backup/everything.parquet"):
        nights.deliver(name, changed, AMOUNTS)
        assert Counter((row["user_id"], row["item_id"], row["value"]) for row in nights.rows()) == Counter(
            (user, item, amount) for user, item, _, amount in changed
        )
    assert len(nights.rows()) == 13_200
    nights.drop(2)
    assert len(nights.rows()) == 13_200, "the later export makes the same correction"


@pytest.mark.parametrize("place", [0, 1500, -1])
@pytest.mark.parametrize("coarsen", [list, by_day])
def test_a_user_who_has_left_a_full_export_leaves_the_history(nights, place, coarsen):
    user = days(1, 3)[place][0]
    nights.deliver("export-2024-01-03.csv", coarsen(days(1, 3)))
    for day in (3, 4):
        rows = coarsen(without(user, days(1, day)))
        assert nights.deliver(f"export-2024-01-0{day + 1}.csv", rows) == Counter(rows)


def test_a_window_keeps_what_has_expired_and_loses_what_was_deleted(nights):
    nights.deliver("window.csv", days(1, 4))
    late = ("late", "i1", NEW_YEAR + 5)
    events = nights.deliver("window.csv", [late, *without("u7", days(2, 5))])
    assert events == Counter([late, *clicks(1), *without("u7", days(2, 5))])


def test_a_day_that_is_lost_from_the_middle_of_an_export_leaves(nights):
    nights.deliver("all.csv", days(1, 5))
    assert nights.deliver("all.csv", days(1, 2) + days(4, 6)) == Counter(days(1, 2) + days(4, 6))


def test_an_export_of_only_the_first_days_leaves_the_later_ones(nights):
    nights.deliver("all.csv", days(1, 5))
    early = ("early", "i1", NEW_YEAR + 5 * DAY - 1)
    assert nights.deliver("all.csv", [*days(1, 3), early]) == Counter([*days(1, 5), early])


def test_a_feed_of_changes_takes_nothing_back(nights):
    nights.deliver("changes.csv", clicks(1))
    resent = [row for n, row in enumerate(clicks(1)[-100:]) if n % 4]
    assert nights.deliver("changes.csv", resent + clicks(2)) == Counter(days(1, 2))


@pytest.mark.parametrize("count", [300, 2500])
def test_bots_that_the_source_has_dropped_stay_out(nights, count):
    nights.deliver("all-1.csv", days(1, 3))
    nights.deliver("all-2.csv", days(1, 4) + bots(4, count))
    for day in (5, 6, 7):
        assert nights.deliver(f"all-{day}.csv", days(1, day)) == Counter(days(1, day))


@pytest.mark.parametrize("refusal", ["hold", "drop"])
def test_bots_of_a_refused_delivery_stay_out_while_later_exports_carry_them(nights, refusal):
    nights.deliver("all.csv", days(1, 2))
    nights.deliver("all.csv", days(1, 3) + bots(3))
    with nights.edit() as ledger:
        getattr(ledger[2], refusal)(Cause.BY_HAND, "bots")
    for day in (4, 5, 6, 7):
        assert nights.deliver("all.csv", days(1, day) + bots(3)) == Counter(days(1, 2) + days(4, day))
    assert (nights.ledger[6].effect.left_out, nights.ledger[6].effect.carries) == (1300, (2,))
    assert nights.deliver("all.csv", days(1, 8)) == Counter(days(1, 8)), "the sound rows return once mended"


def test_a_routine_deletion_does_not_bring_back_the_bots_of_a_dropped_delivery(nights):
    nights.deliver("all.csv", days(1, 2))
    nights.deliver("all.csv", days(1, 3) + bots(3))
    nights.drop(2)
    user = clicks(3)[500][0]
    events = nights.deliver("all.csv", without(user, days(1, 4)) + bots(3))
    assert events == Counter(without(user, days(1, 2) + clicks(4)))


def test_an_export_whose_rows_came_ten_times_is_corrected_by_the_next(nights):
    nights.deliver("all.csv", days(1, 3, 100))
    nights.deliver("all.csv", days(1, 4, 100) * 10)
    nights.drop(2)
    assert nights.deliver("all.csv", days(1, 5, 100)) == Counter(days(1, 5, 100))


def test_an_export_that_was_dropped_for_a_missing_kind_keeps_no_rows_out(nights):
    header = "user,item,timestamp,event"
    named = [(*row, "view" if row[2] % 30 else "purchase") for row in days(1, 5)]
    nights.deliver("all.csv", named[:3000], header)
    nights.deliver("all.csv", [row for row in named[:4000] if row[3] == "view"], header)
    nights.drop(2)
    assert nights.deliver("all.csv", named, header) == Counter(days(1, 5))


@pytest.mark.parametrize(
    ("column", "before", "after"),
    [("event", "view", "page_view"), ("order_id", "o{}", "#{}"), ("event_id", "a{}", "b{}")],
)
def test_an_export_that_spells_its_names_or_ids_anew_is_held_once(nights, column, before, after):
    def deliver(last, spelling):
        rows = [(*row, spelling.format(n)) for n, row in enumerate(days(1, last, 100))]
        return nights.deliver(f"all-2024-01-0{last}.csv", rows, f"user,item,timestamp,{column}")

    deliver(3, before)
    assert deliver(4, after) == Counter(days(1, 3, 100)) and nights.held == [2]
    assert nights.accept(2) == Counter(days(1, 4, 100))
    assert deliver(5, after) == Counter(days(1, 5, 100)) and not nights.held


@pytest.mark.parametrize("pieces", [2, 4])
@pytest.mark.parametrize("coarsen", [list, by_day])
def test_an_export_that_is_split_into_files_counts_once(nights, pieces, coarsen):
    nights.deliver("all.csv", coarsen(dict.fromkeys(days(1, 3, 300))))
    for last in (4, 5):
        rows = coarsen(dict.fromkeys(without(clicks(2, 300)[0][0], days(1, last, 300))))
        drawn = np.random.default_rng(last).integers(pieces, size=len(rows))
        for piece in range(pieces):
            save(nights.inbox / f"{last}/all_{piece}.csv", [rows[n] for n in np.flatnonzero(drawn == piece)])
        assert nights.ingest(nights.inbox / str(last)) == Counter(rows) and not nights.held


def test_prices_stay_with_their_rows_when_an_export_is_cut_down_to_its_new_ones(nights):
    rows = [(*row, 1 + n % 3, 0.25 + n % 40) for n, row in enumerate(dict.fromkeys(days(1, 3, 100)))]
    for count in (150, len(rows)):
        nights.deliver("all.csv", rows[:count], f"{AMOUNTS},unit_price")
    assert [(row["timestamp"] // 1000, row["price"]) for row in nights.rows()] == [(r[2], r[4]) for r in rows]


def test_accepting_a_held_delivery_brings_the_rows_that_were_left_out(nights):
    for day in (1, 2):
        nights.deliver("all.csv", days(1, day))
    nights.drop(2)
    nights.deliver("all.csv", days(1, 3))
    assert nights.accept(2) == nights.deliver("all.parquet", days(1, 3)) == Counter(days(1, 3))


def test_a_cut_off_file_that_was_dropped_does_not_keep_its_rows_out(nights):
    nights.deliver("a.csv", clicks(1))
    nights.deliver("b.csv", clicks(2)[:300])
    nights.drop(2)
    assert nights.deliver("b.csv", clicks(2)) == Counter(days(1, 2))


def test_a_dated_file_with_mostly_other_rows_is_held_until_it_is_settled(nights):
    first, other = clicks(1), of_shop("x", clicks(1))[100:] + clicks(1)[:100]
    nights.deliver("2024-01-01.csv", first)
    assert nights.deliver("2024-01-01.csv", other) == Counter(first)
    assert nights.deliver("2024-01-02.csv", clicks(2)) == Counter(days(1, 2))
    assert nights.held == [2] and "same dated name" in nights.ledger[2].reason
    assert nights.accept(2) == Counter(days(1, 2) + other[:900])
    assert nights.accept(2, "replace") == Counter(other + clicks(2))


@pytest.mark.parametrize("lost", ["view", "purchase"])
def test_an_export_that_lacks_a_kind_of_event_is_held_once(nights, lost):
    def export(last, but=""):
        named = [(*row, "view" if row[2] % 5 else "purchase") for row in days(1, last)]
        return [row for row in named if row[3] != but]

    header = "user,item,timestamp,event"
    nights.deliver("export-2024-01-03.csv", export(3), header)
    assert nights.deliver("export-2024-01-04.csv", export(4, lost), header) == Counter(days(1, 3))
    assert nights.held == [2]
    nights.accept(2)
    events = nights.deliver("export-2024-01-05.csv", export(5, lost), header)
    assert events == Counter(days(1, 3)) | Counter(row[:3] for row in export(5, lost)) and not nights.held


def test_a_whole_export_ends_the_doubt_about_the_one_before(nights):
    header, named = "user,item,timestamp,event", [(*r, "view" if r[2] % 5 else "cart") for r in days(1, 5)]
    nights.deliver("all.csv", named[:3000], header)
    nights.deliver("all.csv", [row for row in named[:4000] if row[3] == "view"], header)
    assert nights.deliver("all.csv", named, header) == Counter(days(1, 5)) and not nights.held


def test_an_export_that_goes_from_seconds_to_days_is_held(nights):
    nights.deliver("a.csv", days(1, 3))
    assert nights.deliver("b.csv", by_day(days(1, 4))) == Counter(days(1, 3))
    assert nights.accept(2) == Counter(by_day(days(1, 4)))


def test_events_that_recur_on_the_hour_are_no_change_of_zone(nights):
    rows = [(f"u{n % 20}", f"i{n % 30}", NEW_YEAR + 7 + 60 * n) for n in range(1200)]
    nights.deliver("a.csv", [*rows[:600], rows[605]])
    assert nights.deliver("b.csv", rows[600:]) == Counter(rows)


@pytest.mark.parametrize("hours", [-9, 5.5])
def test_a_short_file_that_comes_again_in_another_zone_is_held(nights, hours):
    hour = [row for row in clicks(2, 5000) if row[2] % DAY < HOUR]
    moved = [(user, item, time + int(hours * HOUR)) for user, item, time in hour]
    nights.deliver("a.csv", hour)
    assert nights.deliver("b.csv", moved) == Counter(hour) and nights.held == [2]
    assert nights.accept(2, "replace") == Counter(moved)


@pytest.mark.parametrize("sample_rows", [100_000, 2500])
def test_a_copy_with_other_user_ids_is_held_and_another_store_is_not(nights, monkeypatch, sample_rows):
    monkeypatch.setattr(matching, "SAMPLE_ROWS", sample_rows)
    other_store = [(f"v{user}", item, time - 3 * DAY) for user, item, time in days(4, 6)]
    for day in (1, 2, 3):
        nights.deliver(f"north_2024-01-0{day}.csv", clicks(day))
    assert nights.deliver("south.csv", other_store) == Counter(days(1, 3) + other_store)
    copy = [(f"x{user}", item, time) for user, item, time in days(1, 4)]
    assert nights.deliver("crm.csv", copy) == Counter(days(1, 3) + other_store) and nights.held == [5]
    assert nights.accept(5, "replace") == Counter(copy + other_store)


def test_the_effect_says_what_was_added_repeated_and_removed(nights):
    rows = [(*row, 1 + n % 13) for n, row in enumerate(dict.fromkeys(days(1, 3)))]
    nights.deliver("a.csv", rows[:1800], AMOUNTS)
    amended = [(*row[:3], 99) for row in rows[500:505]]
    nights.deliver("b.csv", rows[:500] + amended + rows[505:900] + rows[920:], AMOUNTS)
    effect = nights.ledger[2].effect
    assert (effect.added, effect.repeated, effect.removed, effect.amended) == (905, 1775, 25, 5)
    assert effect.restates == (1,) and nights.ledger[2].feed == nights.ledger[1].feed


def test_exports_of_one_night_correct_each_other_in_order(nights):
    save(nights.inbox / "all-1.csv", days(1, 2) + bots(2))
    save(nights.inbox / "all-2.csv", days(1, 3))
    save(nights.inbox / "all-3.csv", without("u5", days(1, 4)))
    assert nights.ingest() == Counter(without("u5", days(1, 4)))


def test_a_sample_is_enough_to_understand_a_delivery(nights, monkeypatch):
    monkeypatch.setattr(matching, "SAMPLE_ROWS", 2000)
    monkeypatch.setattr(matching, "BUCKET_ROWS", 5000)
    nights.deliver("all.csv", days(1, 8))
    kept = np.random.default_rng(0).random(9000) > 0.02
    rows = [
        (user, item, time + HOUR) for (user, item, time), keep in zip(days(1, 9), kept, strict=True) if keep
    ]
    assert nights.deliver("all.csv", rows) == Counter(rows)
    assert nights.deliver("all.csv", rows[3000:]) == Counter(rows)


def test_a_full_export_corrects_the_daily_files_before_it(nights):
    alone = ("alone", "i1", NEW_YEAR + DAY)
    for day in (1, 2, 3):
        nights.deliver(f"2024-01-0{day}.csv", clicks(day) + [alone] * (day == 2))
    assert nights.deliver("all.csv", without("u5", days(1, 4))) == Counter(without("u5", days(1, 4)))
