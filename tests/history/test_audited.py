"""Full exports through the command line, where the audit acts too."""

from longtail.history.ledger import Ledger
from longtail.lake.location import Location
from tests.history.nights import clicks, days, save


def ingest(shop, rows):
    """Return what the command printed, and the rows that each delivery added to the history or would add."""
    save("all.csv", rows)
    printed = shop("ingest all.csv --set train.models=popular")
    ledger = Ledger.load(Location.parse(shop.lake.path / "history"))
    return printed.err, [(delivery.state, delivery.effect.added) for delivery in ledger.deliveries]


def test_an_export_that_was_held_for_what_it_lacks_costs_no_day_once_it_is_whole(shop):
    ingest(shop, days(1, 5, 200))
    assert ingest(shop, clicks(1, 200) + days(4, 6, 200))[1][-1] == ("held", 200)
    assert ingest(shop, days(1, 7, 200))[1] == [("accepted", 1000), ("dropped", 200), ("accepted", 400)]


def test_a_night_says_which_rows_stay_out_with_a_dropped_delivery(shop):
    for last in (2, 3):
        ingest(shop, days(1, last, 200))
    shop("history drop 2")
    printed, deliveries = ingest(shop, days(1, 4, 200))
    assert "200 rows of delivery 3" in printed and "longtail history accept 2 " in printed
    assert deliveries[-1] == ("accepted", 200)
