"""A made-up shop: its catalogue, its customers, two weeks of events, and a conf with every kind of list."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta
from itertools import product

import numpy as np
import pyarrow as pa

_RANGES = {
    "Kitchen": ("Teacup", "Saucer", "Teapot", "Cake Stand"),
    "Garden": ("Flowerpot", "Trowel", "Watering Can", "Gloves"),
    "Bedroom": ("Alarm Clock", "Lamp", "Cushion", "Blanket"),
    "Stationery": ("Notebook", "Pen", "Envelopes", "Desk Tidy"),
}
_DESIGNS = (
    "Rose",
    "Polka Dot",
    "Harbour",
    "Woodland",
    "Vintage",
    "Lemon",
    "Tartan",
    "Midnight",
    "Meadow",
    "Copper",
)
_COUNTRIES = ("UK", "DE", "FR")
_FIRST_DAY, _DAYS = datetime(2024, 3, 1, tzinfo=UTC), 14

CONF = """\
# Every list comes from the same fit. docs/shop.md walks through them.

[rules]
available_column = "stock"

# The home page has five rows, and shows no item twice.

[lists.carts]
n = 4
only = ["cart"]
exclude = ["purchase"]

[lists.viewed]
n = 4
only = ["view"]
only_days = 7
exclude = ["purchase"]
distinct_from = ["carts"]

[lists.again]
kind = "buy_again"
n = 4

[lists.sale]
n = 4
where = "item.on_sale AND (item.country IS NULL OR item.country = user.country)"
exclude = ["purchase"]
distinct_from = ["carts", "viewed"]
control_share = 0.1

[lists.home]
n = 6
pin = ["P102"]
boost = "CASE WHEN item.category = 'Garden' AND month(current_date) BETWEEN 3 AND 5 THEN 2 END"
max_per = { category = 3, design = 2 }
distinct_from = ["carts", "viewed", "again", "sale"]

# E-mails.

[lists.win_back]
n = 3
where = "user.newsletter AND user.days_since_order >= 7"

[lists.newsletter]
n = 3
rotate_after = 2

[lists.teapot_fans]
kind = "audience"
n = 20
where = "item.title LIKE '%Teapot' AND user.newsletter"

# The pages of a product and of a category.

[lists.goes_with]
kind = "bought_together"
n = 3

[lists.alternatives]
kind = "similar"
n = 5
max_per = { design = 1 }
distinct_from = ["goes_with"]

[lists.trending]
kind = "trending"
n = 5
by = ["item.category"]
"""


def shop_tables(customers: int = 600, seed: int = 0) -> dict[str, pa.Table]:
    """Return the shop's files by name. Customers favour one category and one design, and buy in sets."""
    random = np.random.default_rng(seed)
    goods = [
        (category, design, thing)
        for category in _RANGES
        for design, thing in product(_DESIGNS, _RANGES[category])
    ]
    numbers = np.arange(len(goods))
    categories, sets = numbers * len(_RANGES) // len(goods), numbers // 4
    items = pa.table(
        {
            "item_id": [f"P{number + 100}" for number in numbers],
            "title": [f"{design} {thing}" for _, design, thing in goods],
            "category": [category for category, _, _ in goods],
            "design": [design for _, design, _ in goods],
            "price": np.round(random.lognormal(2.3, 0.5, len(goods)), 2),
            "stock": random.integers(1, 60, len(goods)) * (random.random(len(goods)) > 0.05),
            "on_sale": random.random(len(goods)) < 0.25,
            "country": [random.choice(_COUNTRIES) if random.random() < 0.3 else None for _ in goods],
        }
    )
    countries = random.integers(len(_COUNTRIES), size=customers)
    users = pa.table(
        {
            "user_id": [f"C{number + 1}" for number in range(customers)],
            "country": np.array(_COUNTRIES)[countries],
            "newsletter": random.random(customers) < 0.7,
        }
    )
    favourites = np.where(
        random.random(customers) < 0.5, countries, random.integers(len(_RANGES), size=customers)
    )
    designs, appeal = random.integers(len(_DESIGNS), size=customers), random.lognormal(0, 0.7, len(goods))
    tables, ids = {"items.csv": items, "customers.csv": users}, items["item_id"].to_pylist()
    for day in (_FIRST_DAY + timedelta(days=number) for number in range(_DAYS)):
        rows = []
        # The last twentieth of the customers have signed up and done nothing yet.
        for visit, customer in enumerate(random.integers(customers * 19 // 20, size=customers // 4)):
            weights = (
                appeal
                * 8.0 ** (categories == favourites[customer])
                * 6.0 ** (sets % len(_DESIGNS) == designs[customer])
            )
            viewed = random.choice(numbers, 4, replace=False, p=weights / weights.sum())
            events = [(item, "view", "") for item in viewed] + [(viewed[-1], "cart", "")]
            if random.random() < 0.6:
                basket = {
                    viewed[-1],
                    *numbers[(sets == sets[viewed[-1]]) & (random.random(len(goods)) < 0.5)],
                }
                events += [(item, "purchase", f"O{day:%m%d}-{visit}") for item in sorted(basket)]
            user, start = (
                f"C{customer + 1}" if random.random() > 0.1 else "",
                day + timedelta(seconds=int(random.integers(80_000))),
            )
            rows += [
                {
                    "user_id": user,
                    "item_id": ids[item],
                    "event": name,
                    "order_id": order,
                    "timestamp": (start + timedelta(seconds=30 * step)).isoformat(),
                }
                for step, (item, name, order) in enumerate(events)
            ]
        tables[f"events/{day:%Y-%m-%d}.csv"] = pa.Table.from_pylist(rows)
    return tables
