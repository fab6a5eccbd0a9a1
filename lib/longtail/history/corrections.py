"""Recognising a corrected file, and the rows that it takes back.

A delivery can correct only one that it has displaced: a file of the same name that is no longer there. A new
day under an old name displaces one too, so the rows themselves must show that the same period is meant.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from longtail.compute.cluster import Cluster
from longtail.history.claims import Selection
from longtail.history.ledger import Delivery, Part
from longtail.history.parts import column, read_part
from longtail.history.tasks import ROW_BYTES, spread
from longtail.lake.location import Location
from longtail.times import DAY, end_of

_SAMPLE_ROWS = 1_000_000


def shares_a_path(one: Delivery, other: Delivery) -> bool:
    return bool({file.name for file in one.files} & {file.name for file in other.files})


def predecessors(delivery: Delivery, displaced: Sequence[Delivery]) -> list[Delivery]:
    """Return the `displaced` deliveries that this one may be a later version of, the likeliest last."""
    rivals = [
        one
        for one in displaced
        if one.slot == delivery.slot and one.rows and one.is_timed == delivery.is_timed
    ]
    if not delivery.is_timed:
        return [one for one in rivals if one.day and (one.day, one.name) == (delivery.day, delivery.name)][
            -1:
        ]
    rivals = [one for one in rivals if one.first <= delivery.last and delivery.first <= one.last]
    outdated = {one.revises for one in rivals}
    current = (one for one in rivals if one.number not in outdated)
    return sorted(current, key=lambda one: -abs(one.middle - delivery.middle))


def taken_back(
    cluster: Cluster,
    folder: Location,
    parts: dict[str, Part],
    new: Delivery,
    old: Delivery,
    restated: Selection,
    missing: Selection,
) -> Selection | None:
    """Return those of the `missing` rows of `old` that `new` takes back, or None if it is no correction.

    The `restated` rows of `old` are those whose user, item and time `new` has too.
    """
    if not new.is_timed or not len(missing):
        return missing
    rows = restated | missing
    read = [parts[path] for path in rows if path in parts]
    sizes, step = [ROW_BYTES * part.rows for part in read], len(rows) // _SAMPLE_ROWS + 1
    jobs = [(part, restated.only(part), missing.only(part)) for part in read]
    samples = spread(cluster, "Comparing versions", partial(_sample, folder, step), jobs, sizes)
    times, votes = map(np.concatenate, zip(*samples, strict=True)) if samples else (np.empty(0),) * 2
    if (period := _period(new, old, times, votes)) is None:
        return None

    def within(job: tuple[Part, Selection, Selection]) -> Selection:
        part, _, lacking = job
        times = column(read_part(folder, part, ["timestamp"]), "timestamp")
        return Selection.of({part.path: lacking.mask(part) & (period[0] <= times) & (times <= period[1])})

    jobs = [job for job in jobs if len(job[2]) and job[0].first <= period[1] and period[0] <= job[0].last]
    found = spread(cluster, "Applying a correction", within, jobs, [ROW_BYTES * job[0].rows for job in jobs])
    return Selection({path: bits for one in found for path, bits in one.bits.items()})


def _sample(
    folder: Location, step: int, job: tuple[Part, Selection, Selection]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the times of some rows, and a vote for each: 1 if it is restated, and -1 if it is missing."""
    part, restated, missing = job
    votes = restated.mask(part).astype(np.int64) - missing.mask(part)
    rows = np.flatnonzero(votes)[::step]
    return column(read_part(folder, part, ["timestamp"]), "timestamp")[rows], votes[rows]


def _period(new: Delivery, old: Delivery, times: np.ndarray, votes: np.ndarray) -> tuple[int, int] | None:
    """Return the first and last moment for which `new` replaces `old`."""
    start, stop = new.first, new.last
    inside = (start <= times) & (times <= stop)
    order = np.lexsort((votes[inside], times[inside]))
    times, votes = times[inside][order], votes[inside][order]
    mostly_restated = len(votes) > 0 and votes.sum() >= 0
    same_period = start <= old.middle <= stop and old.first <= new.middle <= old.last
    if not (mostly_restated or ((new.is_table or shares_a_path(new, old)) and (new.day or same_period))):
        return None
    if mostly_restated and stop > old.last and not new.day:
        # A sliding window starts where it begins to repeat the old rows, even if it holds a few late ones.
        start = int(times[::-1][np.argmax(votes[::-1].cumsum())])
    # Two stretches of one log may be cut between two events of the same moment.
    start, stop = start + (old.first < start), stop - (old.last > stop)
    if (day_end := end_of(new.day)) and new.first <= day_end < new.last + DAY:
        return min(start, day_end - DAY + 1), max(stop, day_end)
    return start, stop
