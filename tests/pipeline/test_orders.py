"""Orders make `bought_together` and `trending`, even without customers."""

import pytest

from tests.pipeline.shop import NEW_YEAR, QUICK, grouped
from tests.readers.reading import text
from tests.readers.test_cases import CASES

LISTS = "--set lists.with.kind=bought_together"
BASKETS = [
    [f"p{2 * (order % 6)}", f"p{2 * (order % 6) + 1}", *[f"x{order % 7}"] * (order % 3)]
    for order in range(120)
]
PAIRS = {f"p{item}": f"p{item ^ 1}" for item in range(12)}


def order_lines(day):
    lines = [(order, item) for order, basket in enumerate(BASKETS) for item in basket]
    return text(
        [(f"o{day}-{o}", item, NEW_YEAR + 86_400 * day + 60 * o) for o, item in lines], "order_id,sku,time"
    )


def first_companions(shop):
    lists = grouped(shop.lake.rows("lists/with"), "item_id", "neighbor_id")
    return {item: companions[0] for item, companions in lists.items() if item in PAIRS}


@pytest.mark.parametrize("flags", [f"{QUICK} --set \"lists.hot.where=item.item_id LIKE 'p%'\"", ""])
def test_two_nights_of_orders_without_customers(shop, flags):
    shop.draw_reports()
    (shop.folder / "orders").mkdir()
    for day in (0, 1):
        (shop.folder / "orders" / f"{day}.csv").write_text(order_lines(day))
        shop(f"run orders --date 2024-01-0{day + 1} {flags} {LISTS} --set lists.hot.kind=trending")
        assert first_companions(shop) == PAIRS
        assert shop.lake.rows("lists/hot") and shop.lake.rows("unknown_user")
        assert shop.lake.rows("recommendations") == []


def test_one_basket_on_each_line(shop):
    (shop.folder / "baskets.csv").write_text(text(BASKETS, None))
    shop(f"run baskets.csv {LISTS} --set input.layout=baskets")
    assert first_companions(shop) == PAIRS


def test_order_numbers_of_different_customers_make_no_basket(shop):
    shop(f"run {CASES / 'order-number-per-user.csv'} {QUICK} {LISTS}")
    found = {(row["item_id"], row["neighbor_id"]) for row in shop.lake.rows("lists/with")}
    assert found == {(f"p{item}", f"p{item ^ 1}") for item in range(16)}
