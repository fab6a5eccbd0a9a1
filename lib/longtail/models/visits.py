"""A visit is a day on which a user had events.

day   had           pair     days      later visits
1     tea, milk     milk     1, 4, 8   2, 1, 0
4     milk          tea      1, 8      2, 0
8     tea, milk
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from longtail.dataset.events import Events
from longtail.dataset.timeline import day_numbers
from longtail.kernels.sparse import Rows, pointers


@dataclass(frozen=True)
class Visits:
    """This sums up some users' events to a number for each pair of a user and an item."""

    events: Events
    """Each user's are sorted by item, and then by time."""

    @cached_property
    def starts(self) -> np.ndarray:
        return self.events.pair_starts()

    @cached_property
    def event_days(self) -> np.ndarray:
        return day_numbers(self.events.times)

    @cached_property
    def days(self) -> Rows:
        """Each user has a row of the days of their visits."""
        keys = np.sort((self.events.rows.owners().astype(np.int64) << 32) + self.event_days)
        keys = keys[np.diff(keys, prepend=-1) != 0]
        indptr = pointers(np.bincount(keys >> 32, minlength=self.events.rows.height))
        return Rows(indptr, (keys & 0xFFFFFFFF).astype(np.int32), np.ones(len(keys), np.float32))

    @cached_property
    def later(self) -> np.ndarray:
        """Return for each event how many of its user's visits came later."""
        visit = self.days.find(self.events.rows.owners(), self.event_days)
        return np.asarray(self.events.rows.spread(self.days.indptr[1:] - 1) - visit)

    @cached_property
    def is_first_of_visit(self) -> np.ndarray:
        """Return for each event whether it is the first on its item in its visit."""
        is_first = np.diff(self.event_days, prepend=0) != 0
        is_first[self.starts[:-1]] = True
        return np.asarray(is_first)

    def sums(self, by_event: np.ndarray) -> np.ndarray:
        return np.add.reduceat(by_event, self.starts[:-1], dtype=float)

    def total(self, by_event: np.ndarray | float) -> np.ndarray:
        """Add up as `sums` does, but count an item once for each visit."""
        return self.sums(self.is_first_of_visit * by_event)

    def first(self, by_event: np.ndarray) -> np.ndarray:
        return np.asarray(by_event[self.starts[:-1]])

    def last(self, by_event: np.ndarray) -> np.ndarray:
        return np.asarray(by_event[self.starts[1:] - 1])
