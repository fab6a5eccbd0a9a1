"""A made-up log of purchases, and nights on it with an items file, a block list and a sale."""

from pathlib import Path

import numpy as np

from tests.pipeline.shop import DAY, NEW_YEAR, QUICK, write_csv

HEADER = "user,item,quantity,timestamp"
GOODS = [f"g{number:03}" for number in range(200)]
BLOCKED = GOODS[:3]
CUSTOMERS = [f"u{number}" for number in range(300)]
CONF = """
rules = { available_column = "available", blocked = "blocked.txt" }
lists.sale = { where = "item.on_sale" }
lists.together = { kind = "similar" }
"""


def purchases(day, users=CUSTOMERS, each=3, goods=GOODS, seed=0):
    """Each customer mostly buys from one of four aisles, and the first goods sell best."""
    random, rows, numbers = np.random.default_rng([day, seed]), [], np.arange(len(goods))
    for place, user in enumerate(users):
        weights = np.where(numbers % 4 == place % 4, 12, 1) / (numbers + 8)
        for item in random.choice(len(goods), each, False, weights / weights.sum()):
            time = NEW_YEAR + (day - 1) * DAY + int(random.integers(DAY))
            rows.append((user, goods[item], int(random.integers(1, 5)), time))
    return rows


def list_goods(goods=GOODS, on_sale=GOODS[10:40], sold_out=()):
    rows = [(item, f"Good {item}", item not in sold_out, item in on_sale) for item in goods]
    write_csv("items.csv", rows, "item,title,available,on_sale")


def block(items):
    Path("blocked.txt").write_text("\n".join(items))


def deliver(day, rows, header=HEADER, store="store1"):
    write_csv(f"daily/{store}_2024-01-{day:02}.csv", rows, header)


def night(shop, day, flags="", code=0):
    """Run on the folder `daily`, with a usual day's purchases unless the test has delivered others."""
    if not Path(f"daily/store1_2024-01-{day:02}.csv").exists():
        deliver(day, purchases(day))
    return shop(f"run daily --items items.csv --conf shop.toml --date 2024-01-{day:02} {QUICK} {flags}", code)


def open_shop(shop):
    Path("shop.toml").write_text(CONF)
    list_goods()
    block(BLOCKED)
    deliver(1, purchases(1, each=12))
    for day in (1, 2, 3):
        night(shop, day)


def found(shop, status):
    """Return the ids of the checks of the live run that failed (`fail`) or warned (`warn`)."""
    checks = shop.lake.json("manifest.json")["gate"]["checks"]
    return {check["check"] for check in checks if check["passed"] is False and check["level"] == status}


def served(shop, table="recommendations", column="item_id"):
    return {row[column] for row in shop.lake.rows(table)}
