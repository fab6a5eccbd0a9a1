"""What some customers bought and kept, by the day, and the rhythms that follow from it.

    day   bought        pair     days      gaps   later visits
    1     tea, milk     milk     1, 4, 8   3, 4   2, 1, 0
    4     milk          tea      1, 8      7      2, 0
    8     tea, milk

A visit is a day on which the customer bought anything.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from longtail.dataset.events import Events
from longtail.dataset.popularity import fade
from longtail.dataset.users import Users
from longtail.kernels.sparse import Rows
from longtail.lake.arrays import Arrays
from longtail.times import DAY

SALES_HALF_LIVES = (7, 30, 120)


@dataclass(frozen=True)
class Purchases:
    """There is an entry for each customer, item and day, in that order."""

    events: Events
    """Their times are days, and their values are amounts."""

    @classmethod
    def of(cls, users: Users) -> Purchases:
        ratings, events = users.ratings, users.events_by_item
        events = events.where(np.isin(ratings.event_names or ("",), ratings.purchase_names)[events.names])
        # Without times, all is bought on day 0, and each purchase keeps its entry.
        days = events.times // DAY if ratings.has_time else np.zeros(len(events.times), np.int64)
        is_first = (np.diff(days, prepend=-1) != 0) | (not ratings.has_time)
        is_first[events.pair_starts()[:-1]] = True
        amounts = np.bincount(np.cumsum(is_first) - 1, events.values).astype(np.float32)
        return cls(events._replace(times=days).where(is_first)._replace(values=amounts))

    def up_to(self, day: int) -> Purchases:
        return Purchases(self.events.where(self.events.times <= day))

    def next_visit_after(self, day: int) -> Rows:
        later = self.events.where(self.events.times > day)
        first_days = np.full(later.rows.height, np.iinfo(np.int64).max)
        np.minimum.at(first_days, later.rows.owners(), later.times)
        return later.rows.where(later.times == later.rows.spread(first_days))

    @cached_property
    def _starts(self) -> np.ndarray:
        return self.events.pair_starts()

    @cached_property
    def pairs(self) -> Rows:
        """Each customer's items, with the number of days on which they bought each."""
        starts = self._starts
        counts = np.diff(starts).astype(np.float32)
        return Rows(np.searchsorted(starts, self.events.indptr), self.events.items[starts[:-1]], counts)

    def by_pair(self, values: np.ndarray) -> np.ndarray:
        """Add up a number for each entry to one for each pair."""
        return np.asarray(np.add.reduceat(values, self._starts[:-1], dtype=np.float64))

    def first(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(values[self._starts[:-1]])

    def last(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(values[self._starts[1:] - 1])

    @cached_property
    def log_gaps(self) -> np.ndarray:
        """For each pair, the sum of the logarithms of the days between its purchases."""
        gaps = np.diff(self.events.times, prepend=0)
        gaps[self._starts[:-1]] = 1
        return self.by_pair(np.log(np.maximum(gaps, 1)))

    @cached_property
    def _visits(self) -> tuple[Rows, np.ndarray]:
        events = self.events
        days = events.times - events.times.min(initial=0)
        span = int(days.max(initial=0)) + 1
        keys, numbers = np.unique(events.rows.owners() * np.int64(span) + days, return_inverse=True)
        indptr = np.searchsorted(keys, np.arange(len(events.indptr)) * span)
        visit_days = (keys % span + events.times.min(initial=0)).astype(np.int32)
        return Rows(indptr, visit_days, np.ones(len(keys), np.float32)), numbers

    @property
    def visits(self) -> Rows:
        """A row for each customer, whose indices are the days of their visits."""
        return self._visits[0]

    @cached_property
    def later_visits(self) -> np.ndarray:
        """For each entry, how many of its customer's visits came after it."""
        return np.asarray(self.events.rows.spread(self.visits.indptr[1:] - 1) - self._visits[1])

    def item_totals(self, item_count: int, today: int) -> Arrays:
        """Return sums by item, which add up over blocks."""
        pairs, ages = self.pairs, today - self.events.times
        by_pair = {
            "customers": np.ones(len(pairs.values)),
            "repeats": pairs.values - 1,
            "chances": self.first(self.later_visits),
            "log_gaps": self.log_gaps,
            "log_amounts": self.last(np.log(self.events.values)),
            **{f"sales {days}": self.by_pair(fade(ages, days)) for days in SALES_HALF_LIVES},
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
