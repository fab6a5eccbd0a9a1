"""Single events, before they are added up to one number for each user and item."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from longtail.kernels.events import net_values
from longtail.kernels.sparse import Rows, pointers

NO_ORDER = np.uint64(0)


class Events(NamedTuple):
    """The events of some users. Those of row r lie from `indptr[r]` up to `indptr[r + 1]` in each array."""

    indptr: np.ndarray
    items: np.ndarray
    values: np.ndarray
    """The rating, or else the weighted amount that is left after returns."""
    times: np.ndarray
    names: np.ndarray
    """The position of each event's name in `Ratings.event_names`."""
    orders: np.ndarray
    """The hash of each event's order id, or NO_ORDER."""

    @classmethod
    def one_per_pair(cls, rows: Rows, times: np.ndarray) -> Events:
        """Return one nameless event for each entry of a matrix."""
        return cls(*rows, times, np.zeros(len(times), np.int16), np.zeros(len(times), np.uint64))

    @classmethod
    def stack(cls, parts: list[Events]) -> Events:
        indptr = pointers(np.concatenate([np.diff(part.indptr) for part in parts]))
        return cls(indptr, *map(np.concatenate, zip(*(part[1:] for part in parts), strict=True)))

    @property
    def rows(self) -> Rows:
        """The items and values as sparse rows, in which an item may occur several times."""
        return Rows(self.indptr, self.items, self.values)

    def take(self, rows: np.ndarray) -> Events:
        """Return the events of these rows. Row -1 has none."""
        lengths = (self.indptr[rows + 1] - self.indptr[rows]) * (rows >= 0)
        return self._at(pointers(lengths), self.rows.entries(rows))

    def where(self, keep: np.ndarray) -> Events:
        entries = np.flatnonzero(keep)
        return self._at(np.searchsorted(entries, self.indptr), entries)

    def in_time_order(self) -> Events:
        return self._at(self.indptr, np.lexsort((self.times, self.rows.owners())))

    def _at(self, indptr: np.ndarray, entries: np.ndarray) -> Events:
        return Events(indptr, *(array[entries] for array in self[1:]))

    def pair_starts(self) -> np.ndarray:
        """Return where the events of each pair start, and then the end. Rows must be sorted by item."""
        is_start = np.ones(len(self.items) + 1, bool)
        is_start[1:-1] = self.items[1:] != self.items[:-1]
        is_start[self.indptr] = True
        return np.flatnonzero(is_start)

    def added_up(self) -> tuple[Rows, np.ndarray]:
        """Return the total and the latest time of each pair. Rows must be sorted by item and then by time."""
        starts = self.pair_starts()
        if len(starts) > len(self.items):
            return self.rows, self.times
        totals = np.add.reduceat(self.values, starts[:-1], dtype=np.float64).astype(np.float32)
        rows = Rows(np.searchsorted(starts, self.indptr), self.items[starts[:-1]], totals)
        return rows, self.times[starts[1:] - 1]

    def netted(self, weight_of_name: np.ndarray) -> tuple[Events, Rows]:
        """Weigh raw amounts. Return the events that count, by item and time, and the disliked pairs.

        Rows must be sorted by item. `weight_of_name` has the weight of each event name.
        """
        events = self.where(weight_of_name[self.names] != 0) if not weight_of_name.all() else self
        starts = events.pair_starts()
        events = events._sorted_within(starts)
        weights = weight_of_name[events.names]
        if (events.values > 0).all() and (weights > 0).all():
            return events._replace(values=events.values * weights), Rows.empty(len(self.indptr) - 1)
        values, disliked = net_values(starts, events.values, weights)
        first_of_disliked = np.zeros(len(values), bool)
        first_of_disliked[starts[:-1][disliked]] = True
        return events._replace(values=values).where(values > 0), events.rows.where(first_of_disliked)

    def _sorted_within(self, starts: np.ndarray) -> Events:
        """Sort each pair's events by time, with returns last among equals, whatever their order was."""
        lengths = np.diff(starts)
        shared = np.flatnonzero(np.repeat(lengths > 1, lengths))
        if not len(shared):
            return self
        pairs, amounts = np.repeat(starts[:-1], lengths)[shared], self.values[shared]
        order = np.arange(len(self.items))
        keys = (self.orders[shared], self.names[shared], amounts < 0, self.times[shared], pairs)
        order[shared] = shared[np.lexsort(keys)]
        return self._at(self.indptr, order)
