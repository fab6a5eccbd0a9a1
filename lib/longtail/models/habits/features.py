"""What is known on one day about each item that a customer has bought."""

from itertools import pairwise

import numpy as np

from longtail.dataset.popularity import fade
from longtail.lake.arrays import Arrays
from longtail.models.habits.purchases import SALES_HALF_LIVES, Purchases

_VISIT_HALF_LIVES = (1, 4, 16)
# An item's own figures count as much as the overall ones once they rest on this many cases.
_PRIOR_CASES = 20
HABIT = "bought lately, over 4 visits"
"""This feature alone orders the items until there are examples to learn from."""


def pair_features(purchases: Purchases, totals: Arrays, today: int) -> dict[str, np.ndarray]:
    """Return columns with a number for each of `purchases.pairs`. `totals` are those by item on that day."""
    return _of_pairs(purchases, totals, today) | _of_items(totals, purchases.pairs.indices)


def _of_pairs(purchases: Purchases, totals: Arrays, today: int) -> dict[str, np.ndarray]:
    pairs, days, later, visits = (
        purchases.pairs,
        purchases.event_days,
        purchases.later,
        purchases.days,
    )
    owners = pairs.owners()
    visit_count = visits.lengths[owners]
    first_visit, last_visit = (
        visits.indices[visits.indptr[owners]],
        visits.indices[visits.indptr[owners + 1] - 1],
    )
    pace = (today - first_visit + 1) / visit_count
    days_since, rhythm = today - purchases.last(days), np.nan_to_num(purchases.rhythms(totals), nan=1)
    lateness = np.log((days_since + pace) / rhythm)
    usual_amount = totals["log_amounts"][pairs.indices] / np.maximum(totals["customers"][pairs.indices], 1)
    return {
        "times bought": np.log(pairs.values),
        "share of visits": np.log(pairs.values / visit_count),
        "share of visits since the first": np.log((pairs.values - 0.7) / (purchases.first(later) + 1)),
        **{
            f"bought lately, over {half_life} visits": np.sqrt(purchases.sums(fade(later, half_life)))
            for half_life in _VISIT_HALF_LIVES
        },
        "bought lately, by the day": np.sqrt(purchases.sums(fade(today - days, 60))),
        "visits since": np.log1p(purchases.last(later)),
        "days since": np.log1p(days_since),
        "days since, at the next visit": np.log(days_since + pace),
        "lateness": lateness,
        "earliness": np.minimum(lateness, 0),
        "rhythm": np.log(rhythm),
        "amount": purchases.last(np.log(purchases.events.values)) - usual_amount,
        "total amount": np.log1p(purchases.sums(purchases.events.values)),
        "customer's visits": np.log(visit_count),
        "customer's pace": np.log(pace),
        "customer's absence": np.log1p(today - last_visit),
        "customer's items": np.log(pairs.lengths[owners]),
    }


def _of_items(totals: Arrays, items: np.ndarray) -> dict[str, np.ndarray]:
    """Sales are multiples of the mean item's, so that a sample of the customers gives the same figures."""
    repeat_rate = (totals["repeats"].sum() + 1) / (totals["chances"].sum() + 1)
    own_rate = (totals["repeats"][items] + 1) / (totals["chances"][items] + 1 / repeat_rate)
    sales = {}
    for half_life in SALES_HALF_LIVES:
        sold = totals[f"sales {half_life}"]
        mean = sold.sum() / max(np.count_nonzero(totals["customers"]), 1)
        sales[half_life] = np.log(sold[items] / max(mean, 1e-300) + 1 / _PRIOR_CASES)
    return {
        "item's repeat rate": np.log(own_rate / repeat_rate),
        **{f"item's sales over {half_life} days": values for half_life, values in sales.items()},
        **{
            f"item's momentum over {short} days": sales[short] - sales[long]
            for short, long in pairwise(sales)
        },
    }
