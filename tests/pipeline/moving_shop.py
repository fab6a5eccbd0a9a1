"""A made-up log of orders in which items come and go, and plain code that scores lists against it."""

from pathlib import Path

import numpy as np
import pandas as pd

from tests.pipeline.shop import grouped

DAYS = 12
DISCOUNTS = 1 / np.log2(np.arange(10) + 2)


def day_name(day):
    return f"2024-01-{day:02}"


def write_log(users=150, seed=0):
    """Write a file of orders for each day, the items and the customers. Return the orders and the items."""
    random, rows, numbers = np.random.default_rng(seed), [], np.arange(90)
    launched = np.where(numbers < 50, 1, random.integers(2, DAYS + 3, len(numbers)))
    prices = random.integers(2, 40, len(numbers)) + 0.5
    for day in range(1, DAYS + 1):
        appeal = (launched <= day) * (0.3 + 4 * 0.5 ** np.abs(day - launched)) / (numbers % 9 + 2)
        for user in random.choice(users // 2 + day * users // (2 * DAYS), users // 4, replace=False):
            weights, hour = appeal * 6.0 ** (numbers % 3 == user % 3), random.integers(24)
            for minute, item in enumerate(random.choice(numbers, 3, False, weights / weights.sum())):
                time = f"{day_name(day)}T{hour:02}:{minute:02}:00"
                rows.append((f"u{user}", f"i{item:02}", random.integers(1, 3), time, f"o{day}-{user}", day))
    log = pd.DataFrame(rows, columns=["user_id", "item_id", "quantity", "timestamp", "order_id", "day"])
    items = pd.DataFrame({"item_id": [f"i{n:02}" for n in numbers], "aisle": [f"a{n % 3}" for n in numbers]})
    items = items.assign(title="Thing " + items.item_id, price=prices)
    Path("orders").mkdir()
    for day, orders in log.groupby("day"):
        orders.drop(columns="day").to_csv(f"orders/{day_name(day)}.csv", index=False)
    items.to_csv("items.csv", index=False)
    customers = pd.DataFrame({"user_id": [f"u{n}" for n in range(users // 2)]})
    customers.assign(region=[f"r{n % 3}" for n in range(users // 2)]).to_csv("customers.csv", index=False)
    return log.assign(revenue=log.quantity * log.item_id.map(items.set_index("item_id").price)), items


def relevant(log, day, repeats=False):
    """Return each user's items of the day."""
    had = set() if repeats else set(zip(*log[log.day < day][["user_id", "item_id"]].T.values, strict=True))
    rows = log[log.day == day].to_dict("records")
    return grouped([row for row in rows if (row["user_id"], row["item_id"]) not in had], "user_id", "item_id")


def ndcg(listed, wanted):
    gains = sum(discount for discount, item in zip(DISCOUNTS, listed, strict=False) if item in wanted)
    return gains / DISCOUNTS[: len(set(wanted))].sum()


def plain_list(log, day, user, half_life, repeats=False):
    """Return what the plain rule serves for that day."""
    past = log[log.day < day]
    ages = (pd.to_datetime(past.timestamp).max() - pd.to_datetime(past.timestamp)) / pd.Timedelta("1D")
    popular = (0.5 ** (ages / half_life)).groupby(past.item_id).sum()
    own = (0.5 ** (ages / (15 * half_life)))[past.user_id == user].groupby(past.item_id).sum()
    items = popular.index if repeats else popular.index.difference(own.index)
    return sorted(items, key=lambda item: (-own.get(item, 0), -popular[item]))[:10]
