"""Finding the period that a delivery restates, from the rows that it repeats and those that it lacks.

The first and last time in a file say little, since one late row or one fast clock moves them by days.
Here `+` is an earlier row that the new delivery repeats, and `-` one that it lacks, in time order:

    - - - + - - - - + + + + - + + + - - - + + + +
    expired, with   the period; what it lacks here
    one late row    has been deleted
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

EARLIEST, LATEST = int(np.iinfo(np.int64).min), int(np.iinfo(np.int64).max)
FEW_ROWS = 20
"""Fewer rows than this may be alike, or out of place, by chance."""

# A stretch at an end lies outside the period if it has at most this many present rows for each lacking one.
# Sources expire old rows and not new ones, so the oldest end gets the benefit of the doubt.
_LATE_SHARE, _EARLY_SHARE = 1 / 3, 1 / 10


@dataclass(frozen=True)
class Period:
    start: int = EARLIEST
    end: int = LATEST

    def holds(self, times: np.ndarray) -> np.ndarray:
        return np.asarray((self.start <= times) & (times <= self.end))


ALWAYS, NEVER = Period(), Period(LATEST, EARLIEST)


def oldest_kept(present: np.ndarray, lacking: np.ndarray, stray_share: float = _LATE_SHARE) -> int:
    """Return the time from which a source still holds its rows, or `LATEST` if it holds none of them."""
    moments, places = np.unique(np.concatenate([present, lacking]), return_inverse=True)
    presents = np.bincount(places[: len(present)], minlength=len(moments)).cumsum()
    lacks = np.bincount(places[len(present) :], minlength=len(moments)).cumsum()
    deficits = np.where(presents <= np.maximum(stray_share * lacks, 2), lacks - presents, 0)
    if len(moments) and deficits.max() > 0:
        later = present[present > moments[np.flatnonzero(deficits == deficits.max())[-1]]]
        # If many of the present rows would be strays, the source was thinned out and not cut off.
        present = later if len(present) - len(later) <= max(len(present) / 4, 2) else present
    return int(present.min(initial=LATEST))


def restated_period(repeated: np.ndarray, lacking: np.ndarray, own: np.ndarray) -> Period:
    """Return the period of a delivery whose rows have the times `own`, given those of an earlier one's."""
    start = oldest_kept(repeated, lacking)
    goes_on = np.count_nonzero(own > lacking.max(initial=EARLIEST)) >= FEW_ROWS
    end = int(own.max()) if goes_on else -oldest_kept(-own, -lacking, _EARLY_SHARE)
    if (lacking < start).any():
        # The window has moved on. An expired row from a fast clock may lie after all that it repeats.
        end = min(end, int(repeated.max()))
    return Period(start, end)


def with_ends(period: Period, lacking: np.ndarray, users: np.ndarray, is_amended: np.ndarray) -> Period:
    """Decide about the lacking rows at and beyond the ends of a period, given their times and users.

    They have expired or are yet to come, unless all are explained: the delivery has amended them, or lacks
    rows of their users inside the period too. Where rows beyond an end stay, so do those of its very moment,
    because a window may cut through the rows of one day or one second.
    """
    start, end = period.start, period.end
    if start > end:
        return NEVER
    is_explained = is_amended | np.isin(users, users[(start < lacking) & (lacking < end)])

    def moved(edge: int, beyond: np.ndarray, inward: int) -> int:
        if is_explained[beyond].all():
            return int(inward * (inward * lacking[beyond]).min(initial=inward * edge))
        return edge if is_explained[lacking == edge].all() else edge + inward

    return Period(moved(start, lacking < start, 1), moved(end, lacking > end, -1))
