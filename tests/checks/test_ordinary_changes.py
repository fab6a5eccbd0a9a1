"""What happens to any business goes live on its first night, and on the next."""

import pytest

from tests.checks.purchases import (
    BLOCKED,
    CUSTOMERS,
    GOODS,
    HEADER,
    block,
    deliver,
    found,
    list_goods,
    night,
    purchases,
    served,
)
from tests.pipeline.shop import QUICK

COLLECTION = [f"spring{number}" for number in range(60)]


def strangers(prefix, count):
    return [f"{prefix}{number}" for number in range(count)]


def fifth_store(day):
    deliver(day, purchases(day, strangers("far", 400), goods=GOODS[::-1], seed=1), store="store5")


def launch(day):
    list_goods([*GOODS, "launch"])
    rows = purchases(day, CUSTOMERS + strangers(f"new{day}-", 100))
    deliver(day, rows + [(user, "launch", 1, time) for user, _, _, time in rows[::6]])


def new_collection(day):
    list_goods(GOODS + COLLECTION)
    # Who likes which of the new goods has nothing to do with the aisles.
    mixed = sorted(CUSTOMERS)
    deliver(day, purchases(day, each=2) + purchases(day, mixed, 4, COLLECTION, seed=1))


def with_events(name, share):
    def change(day):
        others = purchases(
            day, sorted(CUSTOMERS)[: round(300 * min(share, 1))], 3 * max(round(share), 1), seed=1
        )
        rows = [(*row, "purchase") for row in purchases(day)]
        deliver(
            day, rows + [(user, item, 1, time, name) for user, item, _, time in others], f"{HEADER},event"
        )

    return change


def campaign(day):
    deliver(day, purchases(day, CUSTOMERS + strangers(f"ad{day}-", 2300)))


def campaign_of_single_purchases(day):
    deliver(day, purchases(day, CUSTOMERS[:60]) + purchases(day, strangers(f"ad{day}-", 5000), 1))


def free_gift(day):
    rows = purchases(day)
    deliver(day, rows + [(user, "gift", 1, time) for user, _, _, time in rows[:210:3]])


CHANGES = {
    "a fifth store": (fifth_store, set()),
    "a launch that half the visitors touch": (launch, {"top_item", "new_items", "new_users"}),
    "a new collection with 65% of the events": (new_collection, {"new_items"}),
    "views beside the purchases": (with_events("view", 5), {"event_names", "volume"}),
    "refunds beside the purchases": (with_events("refund", 0.2), {"event_names"}),
    "an off season at 15%": (lambda day: deliver(day, purchases(day, CUSTOMERS[:45])), {"volume"}),
    "a campaign": (campaign, {"new_users", "volume"}),
    "a campaign whose users buy one thing": (campaign_of_single_purchases, {"new_users"}),
    "a free gift in 70 orders": (free_gift, {"new_items"}),
    "guests alone": (lambda day: deliver(day, [("", *row[1:]) for row in purchases(day)]), {"guests"}),
    "an empty file": (lambda day: deliver(day, []), {"volume"}),
}


@pytest.mark.parametrize("name", CHANGES)
def test_an_unusual_delivery_goes_live_with_a_warning(running, name):
    change, warnings = CHANGES[name]
    for day in (4, 5):
        change(day)
        log = night(running, day).err
        assert running.lake.live.name == f"2024-01-0{day}" and set(running.deliveries()) == {"accepted"}
        assert not found(running, "fail")
        if day == 4:
            assert warnings <= found(running, "warn") and all(check in log for check in warnings)


def test_new_users_whose_numbers_are_also_those_of_items(shop):
    numbers = [str(number) for number in range(200)]
    for day, users in ((1, numbers[:80]), (2, numbers[80:120])):
        deliver(day, purchases(day, users, 12, numbers))
        shop(f"run daily --date 2024-01-0{day} {QUICK}")


def test_other_items_go_on_sale_and_the_sale_ends(running):
    for day, on_sale in ((4, GOODS[100:130]), (5, []), (6, [])):
        list_goods(on_sale=on_sale)
        night(running, day)
        assert served(running, "lists/sale") <= set(on_sale)
        assert bool(served(running, "lists/sale")) == bool(on_sale)


def test_a_collection_that_the_items_file_lacks_is_reported(running):
    deliver(4, purchases(4) + purchases(4, each=9, goods=COLLECTION, seed=1))
    night(running, 4)
    assert "unlisted_items" in running("status").out


def test_two_of_three_items_are_unblocked(running):
    block(BLOCKED[:1])
    night(running, 4)
    assert served(running) & set(BLOCKED) == set(BLOCKED[1:])


def test_nearly_every_item_is_blocked(running):
    block(GOODS[:-4])
    night(running, 4)
    assert served(running) | served(running, "similar_items", "neighbor_id") <= set(GOODS[-4:])
