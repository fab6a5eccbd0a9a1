from datetime import date, timedelta

import numpy as np
import pytest

from tests.pipeline.shop import DAY, NEW_YEAR, QUICK, grouped, write_csv

LIST = f"--set lists.again.kind=buy_again {QUICK}"
HEADER = "user,item,event,quantity,order_id,timestamp"
LAST_DAY = 119


def line(user, item, day, event="purchase", quantity=1):
    return user, item, event, quantity, f"{user}-{day}" * (event != "view"), NEW_YEAR + day * DAY + 3600


def grocery():
    """Everyone shops each week. Their goods run out after one, two or four weeks, and some are tried once."""
    random, rows = np.random.default_rng(0), []
    for user in range(120):
        goods = {f"g{item}": (2 ** (item % 3), random.integers(4)) for item in random.choice(60, 12, False)}
        for week in range(18):
            due = [item for item, (weeks, phase) in goods.items() if (week + phase) % weeks == 0]
            rows += [line(f"u{user}", item, 7 * week) for item in [*due, f"once{random.integers(200)}"]]
    return rows


def test_it_holds_only_what_was_bought_and_kept_with_due_dates(shop):
    own = [line("ann", "milk", day) for day in range(LAST_DAY - 93, LAST_DAY, 10)]
    own += [line("ann", "g1", 100, "view"), line("ann", "g2", 100), line("ann", "g2", 103, "return")]
    own += [
        line("ann", "g3", 100, quantity=2),
        line("ann", "g3", 103, "return"),
        line("bob", "g1", 100, "view"),
    ]
    write_csv("orders.csv", grocery() + own, HEADER)
    shop(f"run orders.csv {LIST}")
    rows = shop.lake.rows("lists/again")
    due = {row["item_id"]: row["due"] for row in rows if row["user_id"] == "ann"}
    # Milk follows her own rhythm. The other was bought once, so it follows the item's, of a week.
    assert due == {
        "milk": date(2024, 1, 1) + timedelta(LAST_DAY + 7),
        "g3": date(2024, 1, 1) + timedelta(107),
    }
    assert "bob" not in grouped(rows, "user_id", "item_id")
    assert {row["source"] for row in rows} == {"buy_again"}
    assert "has not bought it" in shop("explain ann g2 --list again").out
    assert "milk" in shop("show user ann --list again").out


def test_it_names_the_next_order_better_than_what_was_bought_most_often(shop):
    rows, last = grocery(), NEW_YEAR + LAST_DAY * DAY
    known, following = [row for row in rows if row[-1] < last], {row[:2] for row in rows if row[-1] > last}
    write_csv("orders.csv", known, HEADER)
    shop(f"run orders.csv {LIST} --set lists.again.n=6")
    ours = {(row["user_id"], row["item_id"]) for row in shop.lake.rows("lists/again")}
    bought = grouped([dict(enumerate(row)) for row in known], 0, 1)
    often = {(u, i) for u, items in bought.items() for i in sorted(set(items), key=items.count)[-6:]}
    assert len(ours) == len(often) and len(ours & following) > 1.05 * len(often & following)


@pytest.mark.parametrize("times", [True, False])
def test_without_any_repeat_nothing_is_due(shop, times):
    rows = [(f"u{n % 20}", f"g{n % 23}", "purchase", NEW_YEAR + n * DAY)[: 3 + times] for n in range(100)]
    write_csv("orders.csv", rows, "user,item,event" + ",timestamp" * times)
    shop(f"run orders.csv {LIST}")
    listed = shop.lake.rows("lists/again")
    assert {(row["user_id"], row["item_id"], row["due"]) for row in listed} == {
        (*row[:2], None) for row in rows
    }


def test_star_ratings_are_refused(shop):
    assert "needs purchases" in shop.run("--set lists.again.kind=buy_again", code=2).err
