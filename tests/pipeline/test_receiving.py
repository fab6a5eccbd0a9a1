"""What a user sees of the history: its listing, a doubt and its settling, a preview, and restored rows."""

import json
from pathlib import Path

from tests.history.nights import DAY, NEW_YEAR, clicks, days, save

QUICK = "--set train.models=popular"


def night(shop, name, rows, day, step="ingest", code=0):
    save(name, rows)
    return shop(f"{step} {name} --date 2024-01-0{day} {QUICK}", code)


def listing(shop):
    return [" ".join(line.split()) for line in shop("history").out.splitlines()[1:]]


def users(shop):
    return {row[0] for row in shop.lake.history()}


def test_the_listing_says_how_each_delivery_was_understood(shop):
    night(shop, "a.csv", days(1, 2), 2)
    night(shop, "b.csv", days(1, 3)[:500] + days(1, 3)[530:], 3)
    first, second = listing(shop)
    assert "2,000 2,000 0 0 2024-01-02" in first and first.endswith("new events")
    assert "2,970 1,000 1,970 30 2024-01-03" in second and second.endswith("restates 1")


def test_a_doubt_holds_its_delivery_and_names_the_command_that_settles_it(shop):
    other = [(f"x{user}", item, time) for user, item, time in clicks(1)]
    night(shop, "2024-01-01.csv", clicks(1), 1)
    for _ in range(2):
        result = night(shop, "2024-01-01.csv", other, 1, "run", code=3)
        assert "longtail history accept 2" in result.err and "--as replace" in result.err
    assert users(shop) == {row[0] for row in clicks(1)}
    assert "never in doubt" in shop("history accept 1 --as append", code=2).err
    shop("history accept 2 --as replace")
    night(shop, "2024-01-01.csv", other, 1)
    assert users(shop) == {row[0] for row in other} and "settled as replace" in listing(shop)[1]


def test_an_override_accepts_only_what_was_held_tonight(shop):
    for day in (1, 2):
        night(shop, f"2024-01-0{day}.csv", clicks(day), day)
        other = [(f"x{user}", item, time) for user, item, time in clicks(day)]
        night(shop, f"2024-01-0{day}.csv", other, day, "run", code=3)
    assert "Overridden: delivery 4" in shop(f"ingest 2024-01-02.csv --date 2024-01-02 --force {QUICK}").err
    assert [line.split()[1] for line in listing(shop)] == ["accepted", "held", "accepted", "accepted"]


def test_a_previewed_delivery_joins_only_when_a_night_names_it(shop):
    night(shop, "a.csv", clicks(1), 1)
    save("b.csv", [*clicks(2), ("newcomer", *clicks(2)[0][1:])])
    shop(f"run b.csv --date 2024-01-02 --preview {QUICK}")
    night(shop, "c.csv", clicks(3), 3)
    assert "newcomer" not in users(shop) and listing(shop)[1].split()[1] == "waiting"
    shop(f"ingest b.csv --date 2024-01-03 {QUICK}")
    assert "newcomer" in users(shop)


def test_rows_that_format_2_took_back_can_be_restored(shop):
    gone = [(f"gone{n}", item, time) for n, (_, item, time) in enumerate(clicks(2)[100:130])]
    night(shop, "a.csv", days(1, 2) + gone, 2)
    night(shop, "a.csv", days(1, 3), 3)
    for file in Path("lake/history").glob("ledger*.json"):
        ledger = json.loads(file.read_text())
        for delivery in ledger["deliveries"]:
            del delivery["effect"], delivery["cause"], delivery["feed"]
        file.write_text(json.dumps({name: value for name, value in ledger.items() if name != "format"}))
    assert "3,000 1,000 2,000 30" in listing(shop)[1] and "`history restore 2`" in listing(shop)[1]
    assert "took away no rows" in shop("history restore 1", code=2).err
    shop("history restore 2")
    night(shop, "a.csv", days(1, 4), 4)
    assert users(shop) == {row[0] for row in days(1, 4) + gone}
    shop("history drop 3")
    night(shop, "a.csv", days(1, 4), 4)
    assert users(shop) == {row[0] for row in days(1, 4)}


def test_a_file_of_guests_alone_is_received(shop):
    night(shop, "a.csv", clicks(1), 1)
    night(shop, "b.csv", [("", item, time) for _, item, time in clicks(2, 50)], 2)
    assert listing(shop)[1].split()[1] == "accepted"


def test_held_bots_stay_out_of_a_cumulative_export_and_its_new_days_go_on(shop):
    flood = [(f"bot{n}", "i199", NEW_YEAR + 2 * DAY + n) for n in range(3000)]
    for day in (1, 2):
        night(shop, "all.csv", days(1, day), day, "run")
    night(shop, "all.csv", days(1, 3) + flood, 3, "run", code=3)
    shop("history drop 3")
    for day in (4, 5, 6, 7):
        night(shop, "all.csv", days(1, day) + flood, day, "run")
        assert {row[:2] for row in shop.lake.history()} == {row[:2] for row in days(1, 2) + days(4, day)}
    assert listing(shop)[-1].endswith("4,000 rows stay out with 3")


def test_a_file_that_holds_every_row_ten_times_is_held(shop):
    night(shop, "a.csv", clicks(1), 1, "run")
    night(shop, "b.csv", clicks(2) * 10, 2, "run", code=3)
    night(shop, "b.csv", clicks(2), 2, "run")
    assert shop.deliveries() == ["accepted", "dropped", "accepted"]
    assert "1,000 1,000 0 0" in listing(shop)[2]
