"""A visit is a day on which a user had events."""

from functools import cached_property

import numpy as np

from longtail.dataset.timeline import day_numbers
from longtail.dataset.users import Users
from longtail.kernels.sparse import Rows, pointers
from longtail.times import DAY


class Visits:
    """This sums up some users' `events`, to a number for each entry of `users.rows`."""

    def __init__(self, users: Users) -> None:
        self.users, self.events = users, users.events_by_item
        self._starts, self._day = self.events.pair_starts(), day_numbers(self.events.times)
        keys = (self.events.rows.owners().astype(np.int64) << 32) + self._day
        visits, self._visit = np.unique(keys, return_inverse=True)
        days = visits & 0xFFFFFFFF
        indptr = pointers(np.bincount(visits >> 32, minlength=len(users)))
        self.days = Rows(indptr, days.astype(np.int32), np.ones(len(days), np.float32))
        """Each user has a row of the days of their visits."""
        self.times = days * DAY + DAY // 2
        """This is the noon of each of those days."""

    @cached_property
    def later(self) -> np.ndarray:
        """Return for each event how many of its user's visits came later."""
        return np.asarray(self.events.rows.spread(self.days.indptr[1:] - 1) - self._visit)

    @cached_property
    def _is_first_of_visit(self) -> np.ndarray:
        is_first = np.diff(self._day, prepend=0) != 0
        is_first[self._starts[:-1]] = True
        return np.asarray(is_first)

    def sums(self, by_event: np.ndarray) -> np.ndarray:
        return np.add.reduceat(by_event, self._starts[:-1], dtype=float)

    def total(self, by_event: np.ndarray | float) -> np.ndarray:
        """Add up as `sums` does, but count an item once for each visit."""
        return self.sums(self._is_first_of_visit * by_event)

    def first(self, by_event: np.ndarray) -> np.ndarray:
        return np.asarray(by_event[self._starts[:-1]])

    def last(self, by_event: np.ndarray) -> np.ndarray:
        return np.asarray(by_event[self._starts[1:] - 1])
