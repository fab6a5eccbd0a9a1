"""Measuring, on a sample, how a new delivery overlaps each earlier one.

Every stored row has one voucher: the last delivery that had it. So a nightly full export is compared with
last night's alone, and two shops whose files share a path are never taken for one.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np

from longtail.history.feeds import look_alike
from longtail.history.keys import combined
from longtail.history.ledger import Delivery, Ledger
from longtail.history.rows import (
    COARSE,
    LIVE,
    OUTDATED,
    REMOVED,
    RETURNING,
    WIDEST_ZONE,
    Likeness,
    Newcomer,
    Period,
    Rows,
    count_in,
    equal_rows,
    repeat_numbers,
)
from longtail.times import NO_TIME

HANDFUL, FEW_ROWS = 5, 20
"""Fewer than a handful of rows prove nothing, and fewer than a few are not worth a person's time."""

_PROBED_ROWS = 2000


@dataclass(frozen=True)
class Overlap:
    """The rows that one voucher stands for, divided by whether the new delivery has them."""

    voucher: int
    earlier: Delivery
    is_live: bool
    repeated: np.ndarray
    lacking: np.ndarray
    likeness: Likeness
    is_conjecture: bool = False
    """Whether most of the repeated rows are only alike in user, item and time, and may be other events."""

    @property
    def share(self) -> float:
        return len(self.repeated) / max(len(self.repeated) + len(self.lacking), 1)


@dataclass(frozen=True)
class Comparison:
    """A new delivery among a sample of rows, which holds all rows of a user and item or none."""

    rows: Rows
    newcomer: Newcomer
    ledger: Ledger
    outdates: int | None
    """The delivery that stands for the `OUTDATED` rows, if there are any."""

    @property
    def new(self) -> Delivery:
        return self.ledger[self.newcomer.number]

    def _has_place(self, chosen: np.ndarray) -> np.ndarray:
        """Among rows with times, the odd one without has no place in a period."""
        return np.asarray((self.rows.time[chosen] != NO_TIME) | (not self.new.is_timed))

    @cached_property
    def own(self) -> np.ndarray:
        """These are the new rows in time order, so that a period is a slice of them."""
        own = self.newcomer.own_rows(self.rows)
        own = own[self._has_place(own)]
        return np.asarray(own[np.argsort(self.rows.time[own], kind="stable")])

    @cached_property
    def unknown(self) -> np.ndarray:
        return np.asarray(self.own[~self.is_known])

    @cached_property
    def _shifted_times(self) -> Callable[[int], np.ndarray]:
        return cache(partial(np.subtract, self.rows.time[self.own]))

    def own_times(self, overlap: Overlap) -> np.ndarray:
        """Return the new rows' times by the earlier delivery's clock."""
        return self._shifted_times(overlap.likeness.shifts[0])

    @cached_property
    def earlier(self) -> tuple[np.ndarray, np.ndarray]:
        """These are the earlier rows that bear witness, and their vouchers."""
        earlier, vouchers = self.newcomer.earlier_rows(self.rows)
        chosen = (self.rows.status[earlier] != REMOVED) & (vouchers != RETURNING) & self._has_place(earlier)
        return earlier[chosen], vouchers[chosen]

    @cached_property
    def is_known(self) -> np.ndarray:
        """This flags each new row that equals one which counts."""
        earlier, _ = self.earlier
        live = earlier[self.rows.status[earlier] == LIVE]
        return equal_rows(self.rows.content[live], self.rows.content[self.own])[1]

    @cached_property
    def repeated_times(self) -> np.ndarray:
        """These are the times of all rows that count and that the new delivery repeats, in order."""
        repeated = [overlap.repeated for overlap in self.overlaps if overlap.is_live]
        return np.sort(self.rows.time[np.concatenate([self.own[:0], *repeated])])

    def pooled_times(self, overlap: Overlap) -> np.ndarray:
        """Return the times of the rows that it repeats from all vouchers of which it has a like share.

        Each file of a split export has a little of each of last night's files, and is made of them all.
        """
        most = min(2 * overlap.share, 0.5)
        pooled = [other.repeated for other in self.overlaps if other.is_live and other.share <= most]
        return np.asarray(self.rows.time[np.concatenate([self.own[:0], *pooled])])

    @cached_property
    def overlaps(self) -> list[Overlap]:
        overlaps = list(self._measure())
        if self.outdates and not any(overlap.voucher == OUTDATED for overlap in overlaps):
            earlier, none = self.ledger[self.outdates], self.own[:0]
            overlaps.append(Overlap(OUTDATED, earlier, False, none, none, self._likeness(earlier)))
        return overlaps

    @cached_property
    def copied(self) -> set[int]:
        """It has these vouchers' items at the very same times, but under other users.

        A day's file may have too few rows in the sample, so each feed is judged as a whole.
        """
        rows, new = self.rows, self.new
        if not new.is_timed or new.resolution >= COARSE:
            return set()

        def moments(chosen: np.ndarray, shift: int = 0) -> np.ndarray:
            return combined(rows.item[chosen].astype(np.uint64), (rows.time[chosen] + shift).view(np.uint64))

        feeds: dict[str, dict[int, np.ndarray]] = defaultdict(dict)
        for overlap in (
            overlap for overlap in self.overlaps if overlap.is_live and not overlap.likeness.by_id
        ):
            lacking = overlap.lacking[rows.outdated_by[overlap.lacking] == 0]
            if len(lacking := lacking[Period(new.first, new.last).holds(rows.time[lacking])]):
                feeds[overlap.earlier.feed][overlap.voucher] = lacking
        copied, unknown = set[int](), moments(self.unknown)
        for by_voucher in feeds.values():
            if len(lacking := np.concatenate(list(by_voucher.values()))) >= FEW_ROWS:
                # A bestseller is met at any moment by chance, and so as often a little later.
                found, by_chance = (
                    int(np.count_nonzero(count_in(np.unique(moments(lacking, shift)), unknown)))
                    for shift in (0, 7 * new.resolution)
                )
                # The sample goes by user and item, so it has a row's copy only as often as it has any row.
                if found >= max(FEW_ROWS, 4 * by_chance, rows.share * len(lacking) / 2):
                    copied |= by_voucher.keys()
        return copied

    def _measure(self) -> Iterator[Overlap]:
        rows, (earlier, vouchers) = self.rows, self.earlier
        compared = np.flatnonzero(~np.isin(vouchers, self.newcomer.ignored))
        order = compared[np.argsort(vouchers[compared], kind="stable")]
        earlier, vouchers = earlier[order], vouchers[order]
        copies = repeat_numbers(combined(rows.content[earlier], vouchers.astype(np.uint64)))
        is_equal = copies < count_in(rows.content[earlier], rows.content[self.own])

        numbers, starts = np.unique(vouchers, return_index=True)
        stand_in = {OUTDATED: self.outdates} if self.outdates else {}
        deliveries = {number: self.ledger[stand_in.get(number, number)] for number in numbers.tolist()}
        likenesses = {number: self._likeness(delivery) for number, delivery in deliveries.items()}
        is_alike, unknown = np.zeros(len(earlier), bool), self.unknown
        for likeness in set(likenesses.values()):
            sharing = [number for number, own in likenesses.items() if own == likeness]
            missing = np.flatnonzero(np.isin(vouchers, sharing) & ~is_equal)
            shifted = (
                _with_shifts(likeness, rows, earlier[missing], unknown) if self.new.is_timed else likeness
            )
            is_alike[missing] = shifted.alike(rows, earlier[missing], unknown)
            likenesses |= dict.fromkeys(sharing, shifted)

        for number, start, stop in zip(deliveries, starts, [*starts[1:], len(earlier)], strict=False):
            members, equal, alike = earlier[start:stop], is_equal[start:stop], is_alike[start:stop]
            delivery, likeness = deliveries[number], likenesses[number]
            overlap = Overlap(
                voucher=number,
                earlier=delivery,
                is_live=bool((rows.status[members] == LIVE).any()),
                repeated=members[equal | alike],
                lacking=members[~(equal | alike)],
                likeness=likeness,
                is_conjecture=bool(alike.sum() > equal.sum()) and not self._is_telling(likeness, delivery),
            )
            yield self._relabelled(overlap) or overlap

    def _relabelled(self, overlap: Overlap) -> Overlap | None:
        """Return the overlap by user, item and exact time, if a feed has renamed its events or its ids."""
        bare = Likeness(overlap.likeness.resolution, by_name=False, by_order=False, by_id=False)
        least = max(len(overlap.repeated), FEW_ROWS)
        if overlap.voucher == OUTDATED or bare.resolution >= COARSE or len(overlap.lacking) <= least:
            return None
        if not look_alike(overlap.earlier.name, self.new.name):
            return None
        is_alike = bare.alike(self.rows, overlap.lacking, self.unknown)
        if is_alike.sum() <= least:
            return None
        repeated = np.concatenate([overlap.repeated, overlap.lacking[is_alike]])
        return replace(
            overlap, repeated=repeated, lacking=overlap.lacking[~is_alike], likeness=bare, is_conjecture=True
        )

    def _likeness(self, earlier: Delivery) -> Likeness:
        shared = set(earlier.columns) & set(self.new.columns)
        resolution = max(earlier.resolution, self.new.resolution)
        return Likeness(resolution, "event" in shared, "order_id" in shared, "event_id" in shared)

    def _is_telling(self, likeness: Likeness, earlier: Delivery) -> bool:
        """A view and a purchase of one item on one day are alike too, but their files differ in shape."""
        if abs(likeness.shifts[0]) > self.new.last - self.new.first:
            # These may as well be the next hour's turn of events that come every hour.
            return False
        has_same_shape = (earlier.shape, earlier.resolution) == (self.new.shape, self.new.resolution)
        return likeness.resolution < COARSE or likeness.by_order or likeness.by_id or has_same_shape


def _with_shifts(likeness: Likeness, rows: Rows, missing: np.ndarray, unknown: np.ndarray) -> Likeness:
    """Find out whether the earlier rows that are `missing` come again among the `unknown` in another zone."""
    step = max(likeness.resolution, COARSE)
    if step > WIDEST_ZONE or min(len(missing), len(unknown)) < HANDFUL:
        return likeness
    probed = missing[:: len(missing) // _PROBED_ROWS + 1]
    places, ordered = likeness.places(rows, probed), np.sort(likeness.places(rows, unknown))
    shifts = sorted(range(-WIDEST_ZONE, WIDEST_ZONE + 1, step), key=abs)
    hits = {shift: rows.time[probed[likeness.has_near(places, ordered, shift)]] for shift in shifts}
    ranked = sorted(shifts, key=lambda shift: -len(hits[shift]))
    # A real shift stands out from the hits that the median one gets by chance.
    least = max(HANDFUL, 4 * len(hits[ranked[len(ranked) // 2]]))
    # Events that recur at fixed hours look shifted too, but only over a stretch no longer than the shift.
    chosen = [
        shift for shift in ranked[:2] if len(hits[shift]) >= least and np.ptp(hits[shift]) >= abs(shift)
    ]
    # A file that is shorter than its shift shows it by being explained by that shift alone.
    best, second = (len(hits[shift]) for shift in ranked[:2])
    explains_most = 2 * best * len(missing) > len(unknown) * len(probed)
    if likeness.resolution < COARSE and explains_most and best >= max(FEW_ROWS, 4 * second):
        chosen.insert(0, ranked[0])
    return replace(likeness, shifts=tuple(dict.fromkeys([*chosen, 0])))
