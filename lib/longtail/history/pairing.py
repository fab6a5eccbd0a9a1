"""Pairing the rows of a new delivery with the earlier rows that it repeats, amends or takes back.

`evidence` uses these functions on a sample, to understand each delivery. Tasks then use them on all rows.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from longtail.history.keys import combined
from longtail.history.periods import Period
from longtail.times import NO_TIME

COARSE = 15 * 60_000
"""With times in steps of this many milliseconds or more, two events may well give equal rows."""

LIVE, REMOVED, ASIDE, UNSTORED = range(4)
"""A row counts; was taken back; came with a delivery that is not accepted; or is no stored row."""

OUTDATED, RETURNING = 0, -1
"""These stand in for a row's voucher if the new delivery outdates its file, or may bring its file back."""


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


def earlier_rows(rows: Rows, newcomer: Newcomer) -> tuple[np.ndarray, np.ndarray]:
    """Return the stored rows within the reach of a new delivery, and their vouchers."""
    earlier = rows.of_parts(newcomer.reach)
    earlier = earlier[rows.status[earlier] != UNSTORED]
    vouchers, marks = rows.voucher[earlier], rows.outdated_by[earlier]
    vouchers[marks == newcomer.number], vouchers[marks == -newcomer.number] = OUTDATED, RETURNING
    return earlier, vouchers


def own_rows(rows: Rows, newcomer: Newcomer) -> np.ndarray:
    """Return a new delivery's rows. Of those with one event id, or one rating without a time, the last."""
    own = rows.of_parts(newcomer.parts)
    identity = rows.identity[own]
    if newcomer.explicit:
        identity = np.where((identity == 0) & (rows.time[own] == NO_TIME), rows.pair[own], identity)
    named = np.flatnonzero(identity)[::-1]
    return np.delete(own, named[repeat_numbers(identity[named]) > 0])


def is_unique(rows: Rows, chosen: np.ndarray, newcomer: Newcomer) -> np.ndarray:
    """Return which rows are so detailed that an equal one in another delivery must be the same event."""
    has_fine_time = (rows.time[chosen] != NO_TIME) & (newcomer.resolution < COARSE)
    has_id = (rows.order[chosen] != 0) | (rows.identity[chosen] != 0)
    return np.asarray(has_fine_time | has_id | newcomer.explicit)


def pair_rows(rows: Rows, newcomer: Newcomer, understanding: Understanding) -> Pairing:
    """Apply what was understood, and update `rows` so that the next new delivery sees the outcome."""
    own, (earlier, vouchers) = own_rows(rows, newcomer), earlier_rows(rows, newcomer)
    is_compared = ~np.isin(vouchers, newcomer.ignored)
    earlier, vouchers = earlier[is_compared], vouchers[is_compared]

    def among(numbers: Collection[int]) -> np.ndarray:
        return np.isin(vouchers, list(numbers))

    is_live, unique = rows.status[earlier] == LIVE, is_unique(rows, earlier, newcomer)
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


def concatenated(pieces: Sequence[Mapping[str, np.ndarray]]) -> tuple[Rows, np.ndarray]:
    """Return the rows of these pieces, one for each part, and each row's position in its part."""
    arrays = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
    positions = arrays.pop("position")
    return Rows(**arrays, cuts=np.cumsum([0, *(len(piece["position"]) for piece in pieces)])), positions
