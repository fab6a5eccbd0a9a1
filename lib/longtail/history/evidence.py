"""The rule of evidence: how a new delivery stands to each earlier one. Nothing here reads or writes.

    earlier            new                 history
    ann  tea  09:00    ann  tea  09:00     ann  tea  09:00
    bob  jam  10:00                                           bob's row leaves
    cy   tea  11:00    cy   tea  11:00     cy   tea  11:00
                       dee  jam  12:00     dee  jam  12:00

The new delivery repeats most of the earlier one's rows in its period, so it restates that period. If it
repeated few, the two would add up. Between the two lies a doubt, which a person settles. Names, dates and
columns can raise a doubt, and never remove a row by themselves.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from longtail.history.feeds import look_alike
from longtail.history.keys import combined
from longtail.history.ledger import Cause, Delivery, Ledger
from longtail.history.pairing import (
    COARSE,
    LIVE,
    OUTDATED,
    REMOVED,
    RETURNING,
    Likeness,
    Newcomer,
    Restatement,
    Rows,
    Understanding,
    count_in,
    earlier_rows,
    equal_rows,
    is_unique,
    own_rows,
    repeat_numbers,
)
from longtail.history.periods import (
    ALWAYS,
    EARLIEST,
    FEW_ROWS,
    LATEST,
    NEVER,
    Period,
    oldest_kept,
    restated_period,
    with_ends,
)
from longtail.times import DAY, NO_TIME, end_of

_WIDEST_ZONE = 14 * 3_600_000
_FASTEST_CLOCK = 30 * 3_600_000
_PROBED_ROWS = 2000
_HANDFUL = 5


@dataclass(frozen=True)
class Circumstances:
    """What is known about a new delivery besides its rows."""

    mode: str = "keep"
    """This is `input.history`."""
    overwrites: int | None = None
    """The earlier delivery that had its very name, with a date in it."""
    outdates: int | None = None
    """The last delivery of which it outdates files, by a table's log or by reading them again."""
    may_expire: bool = False
    """Whether the oldest of those files' rows may have expired, and so stay."""


def understand(rows: Rows, newcomer: Newcomer, ledger: Ledger, circumstances: Circumstances) -> Understanding:
    """Weigh the evidence in a sample of rows, which holds all rows of a user and item or none."""
    weighing = _Weighing(rows, newcomer, ledger, circumstances)
    understanding = Understanding(repeats={RETURNING})
    overlaps = list(weighing.overlaps())
    for overlap in overlaps:
        weighing.judge(overlap, understanding)
    if any(overlap.is_live and overlap.voucher in understanding.restates for overlap in overlaps):
        understanding.carries = {overlap.voucher for overlap in overlaps if weighing.carries(overlap)}
    if circumstances.outdates and OUTDATED not in understanding.restates and not circumstances.may_expire:
        understanding.restates[OUTDATED] = Restatement(weighing.likeness(OUTDATED), ALWAYS)
    if circumstances.mode == "merge" and not weighing.new.is_timed:
        understanding.repeats |= set(range(1, newcomer.number))
    return understanding


@dataclass(frozen=True)
class _Overlap:
    """The rows that one voucher stands for, divided by whether the new delivery has them."""

    voucher: int
    is_live: bool
    repeated: np.ndarray
    lacking: np.ndarray
    likeness: Likeness
    is_conjecture: bool
    """Whether most of the repeated rows are only alike in user, item and a coarse time."""


@dataclass(frozen=True)
class _Weighing:
    rows: Rows
    newcomer: Newcomer
    ledger: Ledger
    circumstances: Circumstances

    @property
    def new(self) -> Delivery:
        return self.ledger[self.newcomer.number]

    def delivery(self, voucher: int) -> Delivery:
        return self.ledger[voucher or self.circumstances.outdates or self.newcomer.number]

    @cached_property
    def own(self) -> np.ndarray:
        return self._telling(own_rows(self.rows, self.newcomer))

    def _telling(self, chosen: np.ndarray) -> np.ndarray:
        """The odd row without a time has no place in a period."""
        return chosen[self.rows.time[chosen] != NO_TIME] if self.new.is_timed else chosen

    @cached_property
    def earlier(self) -> tuple[np.ndarray, np.ndarray]:
        earlier, vouchers = earlier_rows(self.rows, self.newcomer)
        votes = (self.rows.status[earlier] != REMOVED) & (vouchers != RETURNING)
        votes &= (self.rows.time[earlier] != NO_TIME) | (not self.new.is_timed)
        return earlier[votes], vouchers[votes]

    @cached_property
    def is_known(self) -> np.ndarray:
        """This flags each new row that equals one which counts."""
        earlier, _ = self.earlier
        live = earlier[self.rows.status[earlier] == LIVE]
        return equal_rows(self.rows.content[live], self.rows.content[self.own])[1]

    def likeness(self, voucher: int) -> Likeness:
        other = self.delivery(voucher)
        shared = set(other.columns) & set(self.new.columns)
        resolution = max(other.resolution, self.new.resolution)
        return Likeness(resolution, "event" in shared, "order_id" in shared, "event_id" in shared)

    def overlaps(self) -> Iterator[_Overlap]:
        rows, (earlier, vouchers) = self.rows, self.earlier
        is_compared = ~np.isin(vouchers, self.newcomer.ignored)
        order = np.flatnonzero(is_compared)[np.argsort(vouchers[is_compared], kind="stable")]
        earlier, vouchers = earlier[order], vouchers[order]
        copies = repeat_numbers(combined(rows.content[earlier], vouchers.astype(np.uint64)))
        is_equal = copies < count_in(rows.content[earlier], rows.content[self.own])
        numbers, starts = np.unique(vouchers, return_index=True)
        likenesses = {number: self.likeness(number) for number in numbers.tolist()}
        is_alike, unknown, found = np.zeros(len(earlier), bool), self.own[~self.is_known], {}
        for likeness in set(likenesses.values()):
            sharing = [number for number, own in likenesses.items() if own == likeness]
            missing = np.flatnonzero(np.isin(vouchers, sharing) & ~is_equal)
            found[likeness] = _with_shifts(likeness, rows, earlier[missing], unknown)
            is_alike[missing] = found[likeness].alike(rows, earlier[missing], unknown)
        for number, start, stop in zip(likenesses, starts, [*starts[1:], len(earlier)], strict=False):
            members, equal, alike = earlier[start:stop], is_equal[start:stop], is_alike[start:stop]
            likeness = found[likenesses[number]]
            is_conjecture = bool(alike.sum() > equal.sum()) and not self._is_telling(likeness, number)
            is_live = bool((rows.status[members] == LIVE).any())
            if (equal | alike).any() or number in (OUTDATED, self.circumstances.overwrites):
                repeated, lacking = members[equal | alike], members[~(equal | alike)]
                yield _Overlap(number, is_live, repeated, lacking, likeness, is_conjecture)

    def _is_telling(self, likeness: Likeness, voucher: int) -> bool:
        """A view and a purchase of one item on one day are alike too, but their files differ in shape."""
        other = self.delivery(voucher)
        same_shape = other.shape == self.new.shape and other.resolution == self.new.resolution
        return likeness.resolution < COARSE or likeness.by_order or likeness.by_id or same_shape

    def judge(self, overlap: _Overlap, understanding: Understanding) -> None:
        """Enter in the `understanding` what the new delivery does with one voucher's rows."""
        voucher, mode = overlap.voucher, self.circumstances.mode
        if voucher == OUTDATED:
            if period := self._logged_period(overlap):
                understanding.restates[OUTDATED] = Restatement(overlap.likeness, period)
            return
        is_overwritten = voucher == self.circumstances.overwrites
        if mode == "append" and not (self.new.is_timed or is_overwritten or self.newcomer.explicit):
            return
        period, doubt = self._weigh(overlap)
        if is_overwritten and (doubt or not period):
            period, doubt = ALWAYS, doubt or "it has the same dated name, but mostly other rows"
        if doubt and (mode == "replace" or not overlap.is_live):
            understanding.repeats.add(voucher)
        elif doubt and mode != "keep":
            # The mode answers as `history accept --as` would.
            if mode == "merge":
                understanding.restates[voucher] = Restatement(overlap.likeness, NEVER)
        elif period:
            understanding.restates[voucher] = Restatement(
                overlap.likeness, NEVER if mode == "replace" else period
            )
            understanding.doubts |= {voucher: doubt} if doubt else {}
        elif self._brings_nothing_new():
            understanding.repeats.add(voucher)

    def _has_unique_rows(self, overlap: _Overlap) -> bool:
        unique = is_unique(self.rows, overlap.repeated, self.newcomer)
        return not overlap.is_conjecture and 2 * unique.sum() > len(unique)

    def _brings_nothing_new(self) -> bool:
        """Without times, a new day may hold only pairs that were seen before."""
        days = (delivery.day for delivery in self.ledger.deliveries[: self.new.number - 1])
        is_new_day = not self.new.is_timed and self.new.day and self.new.day not in days
        return not is_new_day and self.is_known.sum() >= 0.9 * len(self.own)

    def _weigh(self, overlap: _Overlap) -> tuple[Period | None, str]:
        """Return the period that the new delivery restates, if any, and the doubt about that, if any."""
        other, times, count = self.delivery(overlap.voucher), self.rows.time, len(overlap.repeated)
        is_namesake = look_alike(other.name, self.new.name)
        if not count or (overlap.is_conjecture and not (is_namesake or other.shape == self.new.shape)):
            return None, ""
        own = times[self.own] - (overlap.likeness.shifts[0] if self.new.is_timed else 0)
        period = self._period(overlap, own)
        # The period was fitted to the repeated rows. The verdict must hold for the bulk of the delivery.
        early, late = (int(time) for time in np.quantile(own, [0.1, 0.9], method="nearest"))
        span = Period(min(period.start, early), max(period.end, late))
        lacking = overlap.lacking[span.holds(times[overlap.lacking])]
        members = times[np.concatenate([overlap.repeated, overlap.lacking])]
        beside = Period(int(members.min()), int(members.max())).holds(own)
        is_unique = self._has_unique_rows(overlap)

        if count <= len(lacking):
            if is_unique:
                is_doubtful = is_namesake and 2 * count > len(own)
            else:
                is_doubtful = 2 * count > beside.sum() and (is_namesake or not self._brings_nothing_new())
            doubt = f"it repeats {count / (count + len(lacking)):.0%} of the rows of that period"
            return (span, doubt) if is_doubtful and count >= FEW_ROWS else (None, "")
        if not is_unique and count < _HANDFUL and 2 * self.is_known[beside].sum() <= beside.sum():
            return None, ""
        if overlap.is_conjecture:
            return span, "it has the same users, items and days, but other columns or times"
        if not self.new.is_timed and len(lacking) and not self._is_same_day(other):
            if count >= FEW_ROWS and (is_namesake or not self.newcomer.explicit):
                return ALWAYS, "it has no times, and repeats most of those rows but not all"
            return (NEVER if is_unique or self._brings_nothing_new() else None), ""
        if 4 * count < min(len(own), len(members)):
            # A feed of changes sends some recent rows again, and says nothing about the rest.
            return NEVER, ""
        lacks_a_kind = self._lacks_a_kind(lacking[period.holds(times[lacking])])
        return period, "it lacks a whole kind of event" if lacks_a_kind else ""

    def _is_same_day(self, other: Delivery) -> bool:
        return bool(other.day) and (other.day, other.feed) == (self.new.day, self.new.feed)

    def _period(self, overlap: _Overlap, own: np.ndarray) -> Period:
        """`own` are the new delivery's times by the earlier one's clock."""
        if not self.new.is_timed:
            return ALWAYS
        new, other, lacking = self.new, self.delivery(overlap.voucher), self.rows.time[overlap.lacking]
        period = self._with_ends(restated_period(self.rows.time[overlap.repeated], lacking, own), overlap)
        start, end, shift = period.start, period.end, overlap.likeness.shifts[0]
        if (lacking < start).any() and (self.rows.time[overlap.repeated] < start).any():
            # Late rows linger, so rows expire by when they were recorded, and a fast clock dates some ahead.
            is_strayed = Period(start, min(start + _FASTEST_CLOCK, end)).holds(lacking)
            is_strayed &= np.isin(self.rows.user[overlap.lacking], self.rows.user[self.own])
            if 0 < 10 * is_strayed.sum() <= (lacking < start).sum():
                start = int(lacking[is_strayed].max()) + 1
        has_moved_on = new.last - shift > other.last and (lacking < start).any()
        if self._is_same_day(other) and not has_moved_on and (day_end := end_of(new.day)):
            # A correction of a dated file speaks for the whole of its day.
            day = Period(day_end - DAY + 1, day_end)
            if day.holds(own).any():
                start, end = min(start, day.start), max(end, day.end)
        # The rows were a sample. An end that they give no reason to doubt reaches as far as the delivery.
        if not (lacking < start).any() and new.first - shift < other.first + overlap.likeness.resolution:
            start = NO_TIME + 1
        if not (lacking > end).any() and new.last - shift > other.last - overlap.likeness.resolution:
            end = LATEST
        return Period(start, end)

    def _with_ends(self, period: Period, overlap: _Overlap) -> Period:
        def moments(chosen: np.ndarray) -> np.ndarray:
            return combined(self.rows.user[chosen].astype(np.uint64), self.rows.time[chosen].view(np.uint64))

        is_amended = np.isin(moments(overlap.lacking), moments(self.own[~self.is_known]))
        return with_ends(period, self.rows.time[overlap.lacking], self.rows.user[overlap.lacking], is_amended)

    def _logged_period(self, overlap: _Overlap) -> Period | None:
        """Return the period in which the rows of outdated files have left their source, and not expired."""
        if not self.circumstances.may_expire:
            return ALWAYS
        (earlier, vouchers), times = self.earlier, self.rows.time
        others = earlier[np.isin(vouchers, self.newcomer.ignored) & self.rows.remains[earlier]]
        if not self.delivery(OUTDATED).is_timed:
            # A table that keeps next to none of its rows holds only its latest load.
            return ALWAYS if 3 * (len(others) + len(overlap.repeated)) > len(overlap.lacking) else None
        present = np.concatenate([times[others], times[self.own] - overlap.likeness.shifts[0]])
        lacking = times[overlap.lacking]
        start = oldest_kept(present[present != NO_TIME], lacking[lacking != NO_TIME])
        period = self._with_ends(Period(start, LATEST), overlap)
        has_expired = (lacking < period.start).any() or self.new.first > self.delivery(OUTDATED).first
        return period if has_expired else Period(EARLIEST, LATEST)

    def _lacks_a_kind(self, lacking: np.ndarray) -> bool:
        """Return whether users who are still there have lost all events of one name, or all their orders."""

        def kinds(chosen: np.ndarray) -> np.ndarray:
            return np.asarray(self.rows.kind[chosen].astype(np.int64) << 1 | (self.rows.order[chosen] != 0))

        gone = lacking[~np.isin(kinds(lacking), kinds(self.own))]
        return len(gone) > 0 and np.isin(self.rows.user[gone], self.rows.user[self.own]).sum() >= _HANDFUL

    def carries(self, overlap: _Overlap) -> bool:
        """Return whether the new delivery has the rows that a refused one brought, and corrects none."""
        refused, times = self.delivery(overlap.voucher), self.rows.time
        is_refused = refused.state in ("held", "dropped") and refused.cause not in _NO_FAULT_OF_ROWS
        if overlap.voucher == OUTDATED or overlap.is_live or not is_refused or not len(overlap.repeated):
            return False
        start = (
            oldest_kept(times[overlap.repeated], times[overlap.lacking]) if self.new.is_timed else EARLIEST
        )
        if (times[overlap.lacking] > start).any() or (len(overlap.lacking) and not self.new.is_timed):
            return False
        earlier, _ = self.earlier
        is_added = ~equal_rows(self.rows.content[earlier], self.rows.content[self.own])[1]
        early, late = np.quantile(times[overlap.repeated], [0.05, 0.95], method="nearest")
        filled_in = is_added & Period(int(early), int(late)).holds(times[self.own])
        return not self.new.is_timed or 10 * filled_in.sum() <= len(overlap.repeated)


_NO_FAULT_OF_ROWS = (Cause.DOUBT, Cause.REPLACED, Cause.CORRECTED)


def _with_shifts(likeness: Likeness, rows: Rows, missing: np.ndarray, unknown: np.ndarray) -> Likeness:
    """Find out whether the earlier rows that are `missing` come again among the `unknown` in another zone."""
    step = max(likeness.resolution, COARSE)
    if step > _WIDEST_ZONE or min(len(missing), len(unknown)) < _HANDFUL:
        return likeness
    probed = missing[:: len(missing) // _PROBED_ROWS + 1]
    places, ordered = likeness.places(rows, probed), np.sort(likeness.places(rows, unknown))
    shifts: Sequence[int] = range(-_WIDEST_ZONE, _WIDEST_ZONE + 1, step)
    hits = {shift: probed[likeness.has_near(places, ordered, shift)] for shift in shifts}
    counts = sorted(((len(found), shift) for shift, found in hits.items()), key=lambda c: (-c[0], abs(c[1])))
    least = max(_HANDFUL, 4 * counts[len(counts) // 2][0], counts[0][0] // 50)
    # Events that recur at fixed hours look shifted too, but only over a stretch no longer than the shift.
    chosen = [
        shift
        for count, shift in counts[:2]
        if count >= least and np.ptp(rows.time[hits[shift]]) >= abs(shift)
    ]
    return replace(likeness, shifts=tuple(dict.fromkeys([*chosen, 0])))
