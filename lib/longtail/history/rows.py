"""Hashed rows in memory, and the ways of comparing them. A sample and a task's bucket are both such rows."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from longtail.history.keys import combined
from longtail.times import NO_TIME

COARSE = 15 * 60_000
"""With times in steps of this many milliseconds or more, two events may well give equal rows."""
WIDEST_ZONE = 14 * 3_600_000

LIVE, REMOVED, ASIDE, UNSTORED = range(4)
"""A row counts; was taken back; came with a delivery that is not accepted; or is no stored row."""

OUTDATED, RETURNING = 0, -1
"""These stand in for a row's voucher if the new delivery outdates its file, or may bring its file back."""

EARLIEST, LATEST = int(np.iinfo(np.int64).min), int(np.iinfo(np.int64).max)


@dataclass(frozen=True)
class Period:
    start: int = EARLIEST
    end: int = LATEST

    def holds(self, times: np.ndarray) -> np.ndarray:
        return np.asarray((self.start <= times) & (times <= self.end))

    def within(self, ordered: np.ndarray) -> slice:
        """Return the stretch of these sorted times that it holds."""
        return slice(np.searchsorted(ordered, self.start), np.searchsorted(ordered, self.end, "right"))


ALWAYS, NEVER = Period(), Period(LATEST, EARLIEST)


@dataclass
class Rows:
    """Stored and new rows, part by part in the order of their deliveries. Each array has one cell a row."""

    pair: np.ndarray
    time: np.ndarray
    content: np.ndarray
    """A hash of all that is compared. Rows with the same content are one event, or real repeats."""
    identity: np.ndarray
    """A hash of the event id and the item, as one event may name several items. It is 0 without an id."""
    user: np.ndarray
    item: np.ndarray
    kind: np.ndarray
    """A hash of the event's name. The lowest bit marks a return."""
    order: np.ndarray
    voucher: np.ndarray
    """The last delivery that kept or removed the row. Evidence is weighed for each voucher by itself."""
    status: np.ndarray
    outdated_by: np.ndarray
    """The new delivery for which the row is `OUTDATED`; its negative for `RETURNING`; or 0."""
    remains: np.ndarray
    """Whether a table that loses files tonight still holds the row."""
    cuts: np.ndarray
    """Where each part's rows start, and where the last one's end."""
    share: float = 1
    """A sample has the rows of this share of all pairs of user and item."""

    def of_parts(self, parts: np.ndarray) -> np.ndarray:
        starts, lengths = self.cuts[parts], self.cuts[parts + 1] - self.cuts[parts]
        return np.asarray(np.repeat(starts - lengths.cumsum() + lengths, lengths) + np.arange(lengths.sum()))


@dataclass(frozen=True)
class Newcomer:
    """All that a task needs to know about a new delivery."""

    number: int
    parts: np.ndarray
    """The places of its parts among those that are compared."""
    reach: np.ndarray
    """The places of the earlier parts that may hold rows of its period."""
    id_reach: np.ndarray
    """The places of the earlier parts that may hold its event ids."""
    resolution: int
    explicit: bool
    ignored: tuple[int, ...]
    """Vouchers whose rows it cannot repeat: its own table's other files, and ratings of a later date."""

    def earlier_rows(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Return the stored rows within its reach, and their vouchers."""
        earlier = rows.of_parts(self.reach)
        earlier = earlier[rows.status[earlier] != UNSTORED]
        vouchers, marks = rows.voucher[earlier], rows.outdated_by[earlier]
        vouchers[marks == self.number], vouchers[marks == -self.number] = OUTDATED, RETURNING
        return earlier, vouchers

    def own_rows(self, rows: Rows) -> np.ndarray:
        """Return its rows. Of those with one event id, or one rating without a time, the last."""
        own = rows.of_parts(self.parts)
        identity = rows.identity[own]
        if self.explicit:
            identity = np.where((identity == 0) & (rows.time[own] == NO_TIME), rows.pair[own], identity)
        named = np.flatnonzero(identity)[::-1]
        return np.delete(own, named[repeat_numbers(identity[named]) > 0])

    def is_unique(self, rows: Rows, chosen: np.ndarray) -> np.ndarray:
        """Return which rows are so detailed that an equal one in another delivery must be the same event."""
        has_fine_time = (rows.time[chosen] != NO_TIME) & (self.resolution < COARSE)
        has_id = (rows.order[chosen] != 0) | (rows.identity[chosen] != 0)
        return np.asarray(has_fine_time | has_id | self.explicit)


@dataclass(frozen=True)
class Likeness:
    """What may differ between two deliveries' rows for one event, besides the value."""

    resolution: int
    """Times that are less than this apart are the same."""
    by_name: bool
    by_order: bool
    by_id: bool
    """Event names, order ids and event ids must be equal only if both deliveries have them."""
    shifts: tuple[int, ...] = (0,)
    """How far the new times are ahead. A change of zone gives two shifts if it has summer time."""

    @property
    def step(self) -> int:
        return max(self.resolution // 1000, 1)

    def places(self, rows: Rows, chosen: np.ndarray) -> np.ndarray:
        """Return a number for each row, such that only rows of one event lie close together."""
        kinds = (rows.kind[chosen] if self.by_name else rows.kind[chosen] & 1).astype(np.uint64)
        orders = rows.order[chosen].astype(np.uint64) * self.by_order
        key = combined(rows.pair[chosen], kinds, orders, rows.identity[chosen] * self.by_id)
        return np.asarray(key.view(np.int64) + rows.time[chosen] // self.step)

    def has_near(self, places: np.ndarray, ordered: np.ndarray, shift: int) -> np.ndarray:
        """Return which of the `places`, when shifted, have one of the `ordered` ones close by."""
        width, shifted = self.resolution // self.step, places + shift // self.step
        return np.searchsorted(ordered, shifted - width, "right") < np.searchsorted(ordered, shifted + width)

    def alike(self, rows: Rows, chosen: np.ndarray, others: np.ndarray, direction: int = 1) -> np.ndarray:
        """Return which chosen rows have a like one among the others: new ones, or earlier ones with -1."""
        places, ordered = self.places(rows, chosen), np.sort(self.places(rows, others))
        order, found = np.argsort(places), np.zeros(len(chosen), bool)
        for shift in self.shifts:
            found[order] |= self.has_near(places[order], ordered, direction * shift)
        return found


def count_in(keys: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return how often each key occurs among the others."""
    order, others = np.argsort(keys), np.sort(others)
    counts = np.empty(len(keys), np.int64)
    counts[order] = np.searchsorted(others, keys[order], "right") - np.searchsorted(others, keys[order])
    return counts


def equal_rows(earlier: np.ndarray, new: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pair equal keys one to one, so that real repeats stay. Return which on each side have a partner.

    earlier  a a b c   ->  yes yes yes no
    new      a a a b   ->  yes yes no  yes
    """
    sides = [(earlier, *_runs(earlier)), (new, *_runs(new))]
    ordered = [keys[order] for keys, order, _ in sides]
    paired = []
    for (keys, order, starts), own, other in zip(sides, ordered, ordered[::-1], strict=True):
        # The k-th of equal keys has a partner if the other side has that key k places after its first.
        partners = np.searchsorted(other, own) + np.arange(len(own)) - starts
        flags, inside = np.zeros(len(keys), bool), partners < len(other)
        flags[order[inside]] = other[partners[inside]] == own[inside]
        paired.append(flags)
    return paired[0], paired[1]


def repeat_numbers(keys: np.ndarray) -> np.ndarray:
    """Return, for each key, how many equal ones come before it."""
    order, starts = _runs(keys)
    numbers = np.empty(len(keys), np.int64)
    numbers[order] = np.arange(len(keys)) - starts
    return numbers


def _runs(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the stable order of the keys and, for each place in it, the place where its run starts.

    keys  b a b a c   ->  order 1 3 0 2 4, starts 0 0 2 2 4
    """
    order = np.argsort(keys)
    is_start = np.ones(len(keys), bool)
    is_start[1:] = keys[order[1:]] != keys[order[:-1]]
    starts = np.maximum.accumulate(np.where(is_start, np.arange(len(keys)), 0))
    # Sorting plain integers again is several times faster than a stable sort of the keys.
    return np.sort(starts << 32 | order) & 0xFFFFFFFF, starts


def as_rows(arrays: Mapping[str, np.ndarray], parts: int, share: float = 1) -> Rows:
    """Return the rows of these arrays, which are in the order of the `place` of their part."""
    cells = {name: array for name, array in arrays.items() if name not in ("place", "position")}
    return Rows(**cells, cuts=np.searchsorted(arrays["place"], np.arange(parts + 1)), share=share)
