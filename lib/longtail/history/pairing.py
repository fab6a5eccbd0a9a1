"""Pairing the rows of a new delivery with the earlier rows that it repeats, amends or takes back.

What `evidence` has understood from a sample is applied here to all rows of one bucket.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from longtail.history.keys import combined
from longtail.history.rows import (
    ASIDE,
    LIVE,
    REMOVED,
    UNSTORED,
    Likeness,
    Newcomer,
    Period,
    Rows,
    count_in,
    equal_rows,
)


class Finding(IntEnum):
    """What a new delivery does with a row."""

    STORES = 0
    KEEPS = 1
    REMOVES = 2
    LACKS = 3
    """It takes the row back without having another in its place."""
    MAY_KEEP = 4
    """It keeps this equal row, unless its doubt is settled as `append`."""
    MAY_REMOVE = 5
    """It amends this row, unless its doubt is settled as `append`."""
    SPARE = 6
    """It stores this row of its own, which counts only if its doubt is settled as `append`."""


@dataclass(frozen=True)
class Restatement:
    likeness: Likeness
    period: Period
    """The rows that the new delivery lacks in this period leave."""


@dataclass
class Understanding:
    """How a new delivery stands to earlier ones, by their numbers."""

    repeats: set[int] = field(default_factory=set)
    """Its rows that equal theirs are the same events, even where times are coarse or missing."""
    restates: dict[int, Restatement] = field(default_factory=dict)
    carries: set[int] = field(default_factory=set)
    """These are held or dropped, and it has their rows unchanged, which therefore stay out."""
    doubts: dict[int, str] = field(default_factory=dict)
    """Why it cannot be told whether it restates them."""


@dataclass(frozen=True)
class Pairing:
    findings: Mapping[Finding, np.ndarray]
    counts: np.ndarray
    """How many rows the delivery adds, removes, amends among those, and leaves out."""


def pair_rows(rows: Rows, newcomer: Newcomer, understanding: Understanding) -> Pairing:
    """Apply what was understood, and update `rows` so that the next new delivery sees the outcome."""
    own, (earlier, vouchers) = newcomer.own_rows(rows), newcomer.earlier_rows(rows)
    is_compared = ~np.isin(vouchers, newcomer.ignored)
    earlier, vouchers = earlier[is_compared], vouchers[is_compared]

    def among(numbers: Collection[int]) -> np.ndarray:
        return np.isin(vouchers, list(numbers))

    is_live, unique = rows.status[earlier] == LIVE, newcomer.is_unique(rows, earlier)
    is_restated, is_doubted = among(understanding.restates), among(understanding.doubts)
    eligible = np.flatnonzero(unique | is_restated | among(understanding.repeats))
    # Where there is a choice, a row that counts is preferred, and then one that would otherwise leave.
    ranks = (2 * ~is_live[eligible] + ~is_restated[eligible]).astype(np.int8)
    eligible = eligible[np.argsort(ranks, kind="stable")]
    is_kept = np.zeros(len(earlier), bool)
    is_kept[eligible], is_resent = equal_rows(rows.content[earlier[eligible]], rows.content[own])

    is_left_out = is_kept & among(understanding.carries) & (rows.status[earlier] == ASIDE)
    unmatched = np.concatenate([own[~is_resent], earlier[is_kept & ~is_live]])
    is_amended, is_lacking = np.zeros((2, len(earlier)), bool)
    for likeness, periods in _by_likeness(understanding.restates).items():
        missing = np.flatnonzero(among(periods) & ~is_kept)
        is_amended[missing] = likeness.alike(rows, earlier[missing], unmatched)
        is_lacking[missing] = _within(periods, vouchers[missing], rows.time[earlier[missing]])
        # A held row that amends one which counts must come in, or the event would be lost.
        replaced = earlier[missing[is_live[missing]]]
        is_left_out[is_left_out] = ~likeness.alike(rows, earlier[is_left_out], replaced, -1)
    if newcomer.explicit:
        rerated = _is_in(_moments(rows, earlier), _moments(rows, own))
        is_amended |= rerated & ~is_kept
    kept = earlier[is_kept & ~is_left_out]
    with_id = _with_same_id(rows, newcomer, own, earlier[is_kept])

    is_open = is_doubted & ~unique
    spare = own[:0]
    if is_open.any():
        _, is_surely_resent = equal_rows(rows.content[earlier[is_kept & ~is_open]], rows.content[own])
        spare = own[is_resent & ~is_surely_resent]
    stored, amended = own[~is_resent], np.union1d(earlier[is_amended], with_id)
    lacking = np.setdiff1d(earlier[is_lacking], amended, assume_unique=True)
    findings = {
        Finding.STORES: stored,
        Finding.KEEPS: earlier[is_kept & ~is_left_out & ~is_open],
        Finding.REMOVES: np.concatenate([earlier[is_amended & ~is_doubted], with_id]),
        Finding.LACKS: lacking,
        Finding.MAY_KEEP: earlier[is_kept & is_open],
        Finding.MAY_REMOVE: earlier[is_amended & is_doubted],
        Finding.SPARE: spare,
    }
    revived, lost, changed = (int((rows.status[some] == LIVE).sum()) for some in (kept, lacking, amended))
    counts = np.array([len(stored) + len(kept) - revived, lost + changed, changed, is_left_out.sum()])

    outcomes = [(stored, ASIDE)]
    if not understanding.doubts:
        outcomes = [(stored, LIVE), (kept, LIVE), (amended, REMOVED), (lacking, REMOVED)]
    for some, status in outcomes:
        rows.voucher[some], rows.status[some] = newcomer.number, status
    return Pairing(findings, counts)


def _by_likeness(restates: Mapping[int, Restatement]) -> dict[Likeness, dict[int, Period]]:
    grouped: dict[Likeness, dict[int, Period]] = {}
    for number, restatement in sorted(restates.items()):
        grouped.setdefault(restatement.likeness, {})[number] = restatement.period
    return grouped


def _within(periods: Mapping[int, Period], vouchers: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return which rows lie in the period of their voucher. The periods are in the order of their keys."""
    places = np.searchsorted(list(periods), vouchers)
    starts, ends = np.array([(period.start, period.end) for period in periods.values()]).T
    return np.asarray((starts[places] <= times) & (times <= ends[places]))


def _moments(rows: Rows, chosen: np.ndarray) -> np.ndarray:
    return combined(rows.pair[chosen], rows.time[chosen].view(np.uint64))


def _with_same_id(rows: Rows, newcomer: Newcomer, own: np.ndarray, equal: np.ndarray) -> np.ndarray:
    """Return the earlier rows that have one of the new event ids, and differ from the new row."""
    earlier = rows.of_parts(newcomer.id_reach)
    earlier = earlier[(rows.identity[earlier] != 0) & (rows.status[earlier] != UNSTORED)]
    if len(earlier):
        earlier = earlier[_is_in(rows.identity[earlier], rows.identity[own])]
    return np.setdiff1d(earlier, equal, assume_unique=True)


def _is_in(keys: np.ndarray, others: np.ndarray) -> np.ndarray:
    return count_in(keys, others) > 0
