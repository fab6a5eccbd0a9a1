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

from dataclasses import dataclass

import numpy as np

from longtail.history.feeds import look_alike
from longtail.history.ledger import Ledger
from longtail.history.overlaps import FEW_ROWS, HANDFUL, Comparison, Overlap
from longtail.history.pairing import Restatement, Understanding
from longtail.history.periods import logged_period, oldest_kept, restated_period
from longtail.history.rows import (
    ALWAYS,
    EARLIEST,
    NEVER,
    OUTDATED,
    RETURNING,
    Newcomer,
    Period,
    Rows,
    equal_rows,
)

# A source deletes, amends and adds such shares of a day's rows in its ordinary course. That corrects nothing.
_ROUTINE_CHANGES, _LATE_ROWS = 0.02, 0.1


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


@dataclass(frozen=True)
class _Verdict:
    """What a new delivery does with one earlier delivery's rows. By default, it adds to them."""

    period: Period | None = None
    """With a period, it has the same events. Those that it lacks in the period leave."""
    doubt: str = ""


def understand(rows: Rows, newcomer: Newcomer, ledger: Ledger, circumstances: Circumstances) -> Understanding:
    comparison, mode = Comparison(rows, newcomer, ledger, circumstances.outdates), circumstances.mode
    understanding, is_resent = Understanding(repeats={RETURNING}), _brings_nothing_new(comparison)
    for overlap in comparison.overlaps:
        voucher, verdict = overlap.voucher, _judge(comparison, overlap, circumstances)
        if verdict.period:
            understanding.restates[voucher] = Restatement(overlap.likeness, verdict.period)
        elif is_resent and voucher != OUTDATED and mode != "append":
            understanding.repeats.add(voucher)
        if verdict.doubt:
            understanding.doubts[voucher] = verdict.doubt
    if mode == "merge" and not comparison.new.is_timed:
        understanding.repeats |= set(range(1, newcomer.number))
    restated = [overlap for overlap in comparison.overlaps if overlap.voucher in understanding.restates]
    if any(overlap.is_live for overlap in restated):
        understanding.carries = {overlap.voucher for overlap in restated if _carries(comparison, overlap)}
    return understanding


def _judge(comparison: Comparison, overlap: Overlap, circumstances: Circumstances) -> _Verdict:
    """A table's log and a declared mode come before what the rows themselves show."""
    mode, is_overwritten = circumstances.mode, overlap.voucher == circumstances.overwrites
    if overlap.voucher == OUTDATED:
        return _Verdict(logged_period(comparison, overlap) if circumstances.may_expire else ALWAYS)
    if mode == "append" and not (comparison.new.is_timed or is_overwritten or comparison.newcomer.explicit):
        return _Verdict()
    verdict = _weigh(comparison, overlap) if len(overlap.repeated) else _Verdict()
    if verdict.period and _is_one_of_pieces(comparison, overlap, verdict.period):
        return _Verdict(NEVER)
    if is_overwritten and (verdict.doubt or not verdict.period):
        verdict = _Verdict(ALWAYS, verdict.doubt or "it has the same dated name, but mostly other rows")
    if not verdict.period and overlap.voucher in comparison.copied:
        period = Period(comparison.new.first, comparison.new.last)
        verdict = _Verdict(period, "it has the same items at the same times, but other users")
    if verdict.doubt and (mode != "keep" or not overlap.is_live):
        # A mode answers as `history accept --as` would. A doubt about rows that do not count is no matter.
        return _Verdict(None if mode == "append" else NEVER)
    return _Verdict(NEVER) if mode == "replace" and verdict.period else verdict


def _weigh(comparison: Comparison, overlap: Overlap) -> _Verdict:
    new, earlier, times = comparison.new, overlap.earlier, comparison.rows.time
    is_namesake = look_alike(earlier.name, new.name)
    if overlap.is_conjecture and not (is_namesake or earlier.shape == new.shape):
        return _Verdict()
    own, period = comparison.own_times(overlap), restated_period(comparison, overlap)
    # The period was fitted to the repeated rows. The verdict must hold for the bulk of the delivery.
    bulk = _bulk(own, 0.1)
    # A row that is dated by its day has the day's first moment, and may stand for any later one.
    earliest = max(bulk.start - overlap.likeness.resolution + 1, EARLIEST)
    span = Period(min(period.start, earliest), max(period.end, bulk.end))
    repeated = int(span.holds(times[overlap.repeated]).sum())
    lacking = overlap.lacking[span.holds(times[overlap.lacking])]
    earlier_period = _bulk(np.sort(times[np.concatenate([overlap.repeated, overlap.lacking])]), 0)
    known_beside = comparison.is_known[earlier_period.within(own)]
    unique = comparison.newcomer.is_unique(comparison.rows, overlap.repeated)
    is_sure = not overlap.is_conjecture and 2 * unique.sum() > len(unique)

    if repeated <= len(lacking):
        doubt = f"it repeats only {repeated / max(repeated + len(lacking), 1):.0%} of the rows of that period"
        # It is in doubt only if it is itself made mostly of those rows, as a filtered copy is.
        if is_sure:
            is_doubtful = is_namesake and 2 * repeated > len(own)
        else:
            repeated = max(repeated, int(earlier_period.holds(comparison.pooled_times(overlap)).sum()))
            is_doubtful = 2 * repeated > len(known_beside) and (
                is_namesake or not _brings_nothing_new(comparison)
            )
        return _Verdict(span, doubt) if is_doubtful and repeated >= FEW_ROWS else _Verdict()
    if not is_sure and repeated < HANDFUL and 2 * known_beside.sum() <= len(known_beside):
        return _Verdict()
    if overlap.is_conjecture:
        return _Verdict(span, "it has the same users, items and days, but other columns, ids or times")
    if not new.is_timed and len(lacking) and not new.has_day_of(earlier):
        if repeated >= FEW_ROWS and (is_namesake or not comparison.newcomer.explicit):
            return _Verdict(ALWAYS, "it has no times, and repeats most of those rows but not all")
        return _Verdict(NEVER if is_sure else None)
    if 4 * repeated < min(len(own), repeated + len(overlap.lacking)):
        # A feed of changes sends some recent rows again, and says nothing about the rest.
        return _Verdict(NEVER)
    lacks_a_kind = _lacks_a_kind(comparison, lacking[period.holds(times[lacking])])
    return _Verdict(period, "it lacks a whole kind of event" if lacks_a_kind else "")


def _bulk(ordered: np.ndarray, outlying_share: float) -> Period:
    """Return the period of these sorted times, without that share of them at each end."""
    outlying = int(outlying_share * len(ordered))
    return Period(int(ordered[outlying]), int(ordered[-1 - outlying]))


def _brings_nothing_new(comparison: Comparison) -> bool:
    """Without times, a new day may well hold only pairs that were seen before."""
    new = comparison.new
    days = (delivery.day for delivery in comparison.ledger.deliveries[: new.number - 1])
    is_new_day = not new.is_timed and new.day and new.day not in days
    return not is_new_day and comparison.is_known.sum() >= 0.9 * len(comparison.own)


def _lacks_a_kind(comparison: Comparison, lacking: np.ndarray) -> bool:
    """Return whether users who are still there have lost all events of one name, or all their orders."""
    rows, own = comparison.rows, comparison.own

    def kinds(chosen: np.ndarray) -> np.ndarray:
        return np.asarray(rows.kind[chosen].astype(np.int64) << 1 | (rows.order[chosen] != 0))

    gone = lacking[~np.isin(kinds(lacking), kinds(own))] if len(lacking) else lacking
    return len(gone) > 0 and np.isin(rows.user[gone], rows.user[own]).sum() >= HANDFUL


def _is_one_of_pieces(comparison: Comparison, overlap: Overlap, period: Period) -> bool:
    """Return whether tonight's later files have most of what it lacks, as when an export is split up."""
    rows = comparison.rows
    later = rows.content[rows.cuts[comparison.newcomer.parts.max() + 1] :]
    lacking = rows.content[overlap.lacking[period.holds(rows.time[overlap.lacking])]]
    return bool(2 * equal_rows(lacking, later)[0].sum() > len(lacking))


def _carries(comparison: Comparison, overlap: Overlap) -> bool:
    """Return whether the new delivery has the rows that a refused one brought, and has not corrected them."""
    if overlap.voucher == OUTDATED or overlap.is_live or not overlap.earlier.has_suspect_rows:
        return False
    rows, own = comparison.rows, comparison.own
    suspect = np.concatenate([overlap.repeated, overlap.lacking])
    is_same = equal_rows(rows.content[suspect], rows.content[own])[0]
    same, changed = rows.time[suspect[is_same]], rows.time[suspect[~is_same]]
    if not len(same):
        return False
    added = 0
    if comparison.new.is_timed:
        changed = changed[changed > oldest_kept(rows.time[own], changed)]
        # A delivery that was cut short is corrected by filling it in.
        is_added = ~equal_rows(rows.content[comparison.earlier[0]], rows.content[own])[1]
        added = int((is_added & _bulk(np.sort(same), 0.05).holds(rows.time[own])).sum())
    return len(changed) <= _ROUTINE_CHANGES * len(same) and added <= _LATE_ROWS * len(same)
