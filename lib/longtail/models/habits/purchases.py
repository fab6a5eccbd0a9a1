"""What some customers bought and kept, by the day, and the rhythms that follow from it."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from longtail.dataset.popularity import fade
from longtail.dataset.users import Users
from longtail.kernels.sparse import Rows
from longtail.lake.arrays import Arrays
from longtail.models.visits import Visits

SALES_HALF_LIVES = (7, 30, 120)


class Purchases(Visits):
    """There is an event for each customer, item and day, whose value is the amount."""

    @classmethod
    def of(cls, users: Users) -> Purchases:
        ratings, events = users.ratings, users.events_by_item
        events = events.where(np.isin(ratings.event_names or ("",), ratings.purchase_names)[events.names])
        # Without times, all is bought on day 0, and each purchase keeps its event.
        is_first = Visits(events).is_first_of_visit | (not ratings.has_time)
        amounts = np.bincount(np.cumsum(is_first) - 1, events.values).astype(np.float32)
        return cls(events.where(is_first)._replace(values=amounts))

    def up_to(self, day: int) -> Purchases:
        return Purchases(self.events.where(self.event_days <= day))

    def next_visit_after(self, day: int) -> Rows:
        rows, is_later = self.events.rows, self.event_days > day
        first_days = np.full(rows.height, np.iinfo(np.int64).max)
        np.minimum.at(first_days, rows.owners()[is_later], self.event_days[is_later])
        return rows.where(self.event_days == rows.spread(first_days))

    @cached_property
    def pairs(self) -> Rows:
        """Each customer's items, with the number of days on which they bought each."""
        starts = self.starts
        counts = np.diff(starts).astype(np.float32)
        return Rows(np.searchsorted(starts, self.events.indptr), self.events.items[starts[:-1]], counts)

    @cached_property
    def log_gaps(self) -> np.ndarray:
        """For each pair, the sum of the logarithms of the days between its purchases."""
        gaps = np.diff(self.event_days, prepend=0)
        gaps[self.starts[:-1]] = 1
        return self.sums(np.log(np.maximum(gaps, 1)))

    def item_totals(self, item_count: int, today: int) -> Arrays:
        """Return sums by item, which add up over blocks."""
        pairs, ages = self.pairs, today - self.event_days
        by_pair = {
            "customers": np.ones(len(pairs.values)),
            "repeats": pairs.values - 1,
            "chances": self.first(self.later),
            "log_gaps": self.log_gaps,
            "log_amounts": self.last(np.log(self.events.values)),
            **{f"sales {days}": self.sums(fade(ages, days)) for days in SALES_HALF_LIVES},
        }
        return {name: np.bincount(pairs.indices, values, item_count) for name, values in by_pair.items()}

    def rhythms(self, totals: Arrays) -> np.ndarray:
        """Return each pair's usual days between purchases, or NaN if nobody has bought anything twice.

        It is a geometric mean of the pair's own gaps and the item's usual gap, which counts as one of them.
        """
        if not totals["repeats"].any():
            return np.full(len(self.pairs.values), np.nan)
        overall, items = totals["log_gaps"].sum() / totals["repeats"].sum(), self.pairs.indices
        of_item = (totals["log_gaps"][items] + overall) / (totals["repeats"][items] + 1)
        return np.asarray(np.exp((self.log_gaps + of_item) / self.pairs.values))
