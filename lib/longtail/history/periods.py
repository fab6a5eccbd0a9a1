"""Finding the period that a delivery restates, from the rows that it repeats and those that it lacks.

The first and last time in a file say little, since one late row or one fast clock moves them by days.
Here `+` is an earlier row that the new delivery repeats, and `-` one that it lacks, in time order:

    - - - + - - - - + + + + - + + + - - - + + + +
    expired, with   the period; what it lacks here
    one late row    has been deleted
"""

from __future__ import annotations

import numpy as np

from longtail.history.keys import combined
from longtail.history.overlaps import FEW_ROWS, Comparison, Overlap
from longtail.history.rows import ALWAYS, LATEST, NEVER, Period
from longtail.times import DAY, NO_TIME, end_of

# A stretch at an end lies outside the period if it has at most this many present rows for each lacking one.
# Sources expire old rows and not new ones, so the oldest end gets the benefit of the doubt.
_LATE_SHARE, _EARLY_SHARE = 1 / 3, 1 / 10
_FASTEST_CLOCK = 30 * 3_600_000


def oldest_kept(present: np.ndarray, lacking: np.ndarray, stray_share: float = _LATE_SHARE) -> int:
    """Return the time from which a source still holds its rows, or `LATEST` if it holds none of them.

    The times that are `present` must be sorted.
    """
    moments, counts = np.unique(lacking, return_counts=True)
    lacks, strays = counts.cumsum(), np.searchsorted(present, moments, "right")
    deficits = np.where(strays <= np.maximum(stray_share * lacks, 2), lacks - strays, 0)
    skipped = strays[np.flatnonzero(deficits == deficits.max())[-1]] if (deficits > 0).any() else 0
    # If many of the present rows would be strays, the source was thinned out and not cut off.
    if skipped > max(len(present) / 4, 2):
        skipped = 0
    return int(present[skipped]) if skipped < len(present) else LATEST


def restated_period(comparison: Comparison, overlap: Overlap) -> Period:
    """Return the period for which a new delivery would speak, if it restates the earlier one."""
    new, earlier, rows = comparison.new, overlap.earlier, comparison.rows
    if not new.is_timed:
        return ALWAYS
    repeated, lacking, own = (
        rows.time[overlap.repeated],
        rows.time[overlap.lacking],
        comparison.own_times(overlap),
    )
    start = oldest_kept(comparison.repeated_times if overlap.is_live else np.sort(repeated), lacking)
    goes_on = own[-min(FEW_ROWS, len(own))] > lacking.max(initial=NO_TIME)
    end = int(own[-1]) if goes_on else -oldest_kept(-own[::-1], -lacking, _EARLY_SHARE)
    if (lacking < start).any():
        # The window has moved on. An expired row from a fast clock may lie after all that it repeats.
        end = min(end, int(repeated.max()))
    period = _with_ends(Period(start, end), comparison, overlap)
    start, end, shift = _past_fast_clocks(period, comparison, overlap), period.end, overlap.likeness.shifts[0]

    has_moved_on = new.last - shift > earlier.last and (lacking < start).any()
    if new.has_day_of(earlier) and not has_moved_on and (day_end := end_of(new.day)):
        # A correction of a dated file speaks for the whole of its day.
        day = Period(day_end - DAY + 1, day_end)
        if len(own[day.within(own)]):
            start, end = min(start, day.start), max(end, day.end)
    # The rows were a sample. An end that they give no reason to doubt reaches as far as the earlier rows.
    if not (lacking < start).any() and new.first - shift < earlier.first + overlap.likeness.resolution:
        start = NO_TIME + 1
    if not (lacking > end).any() and new.last - shift > earlier.last - overlap.likeness.resolution:
        end = LATEST
    return Period(start, end)


def logged_period(comparison: Comparison, overlap: Overlap) -> Period | None:
    """Return the period in which rows that have left a table were deleted, and have not expired."""
    rows, (earlier, vouchers) = comparison.rows, comparison.earlier
    others = earlier[np.isin(vouchers, comparison.newcomer.ignored) & rows.remains[earlier]]
    if not overlap.earlier.is_timed:
        # A table that keeps next to none of its rows holds only its latest load.
        return ALWAYS if len(others) + len(overlap.repeated) >= _LATE_SHARE * len(overlap.lacking) else None
    present, lacking = (
        np.concatenate([rows.time[others], comparison.own_times(overlap)]),
        rows.time[overlap.lacking],
    )
    start = oldest_kept(np.sort(present[present != NO_TIME]), lacking[lacking != NO_TIME])
    period = _with_ends(Period(start, LATEST), comparison, overlap)
    begins_no_later = comparison.new.timed and comparison.new.first <= overlap.earlier.first
    return ALWAYS if begins_no_later and not (lacking < period.start).any() else period


def _with_ends(period: Period, comparison: Comparison, overlap: Overlap) -> Period:
    """Decide about the lacking rows at and beyond the ends of a period.

    They stay, unless all are explained: the delivery has another row of that user and moment, or lacks rows
    of that user inside the period too. Where rows beyond an end stay, so do those of its very moment,
    because a window may cut through the rows of one day or one second.
    """
    if period.start > period.end:
        return NEVER
    if not len(overlap.lacking):
        return period
    rows, unknown = comparison.rows, comparison.unknown
    times, users = rows.time[overlap.lacking], rows.user[overlap.lacking]

    def moments(chosen: np.ndarray) -> np.ndarray:
        return combined(rows.user[chosen].astype(np.uint64), rows.time[chosen].view(np.uint64))

    is_explained = np.isin(users, users[(period.start < times) & (times < period.end)])
    is_explained |= np.isin(moments(overlap.lacking), moments(unknown))

    def moved(edge: int, beyond: np.ndarray, inward: int) -> int:
        if is_explained[beyond].all():
            return int(inward * (inward * times[beyond]).min(initial=inward * edge))
        return edge if is_explained[times == edge].all() else edge + inward

    return Period(moved(period.start, times < period.start, 1), moved(period.end, times > period.end, -1))


def _past_fast_clocks(period: Period, comparison: Comparison, overlap: Overlap) -> int:
    """Return a start that leaves out the few expired rows which a fast clock has dated into the period.

    These occur where rows expire by when they were recorded. Late rows that linger before the start show it.
    """
    rows = comparison.rows
    lacking = rows.time[overlap.lacking]
    if not ((lacking < period.start).any() and (rows.time[overlap.repeated] < period.start).any()):
        return period.start
    is_ahead = Period(period.start, min(period.start + _FASTEST_CLOCK, period.end)).holds(lacking)
    is_ahead &= np.isin(rows.user[overlap.lacking], rows.user[comparison.own])
    are_few = 0 < is_ahead.sum() <= _EARLY_SHARE * (lacking < period.start).sum()
    return int(lacking[is_ahead].max()) + 1 if are_few else period.start
