"""Recent popularity: votes for items, each weighted by its age, and added up by item.

Accounts cost nothing to make, so the votes of new ones count only as far as other users bear them out. A vote
is proven if its user came back, a day or more after their first event, and only then found the item. An item
may have three times the shop's usual number of unproven votes for each proven one, and for one more.

In a shop that has one unproven vote for every two proven ones:

    item          proven   unproven   counts as
    launch           100        120         220
    pushed             1        300           4
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from longtail.dataset.events import Events
from longtail.dataset.ratings import Ratings
from longtail.times import DAY

GUEST = -1
# Past this many half-lives, the square of a weight would round to 0.
_MOST_HALF_LIVES = 400
_TIMES_THE_USUAL = 3
_DENSE_CELLS = 8_000_000


def fade(ages: np.ndarray, half_life: float) -> np.ndarray:
    """Return a weight for each age, which starts at 1 and halves with every half-life."""
    return np.exp2(-np.minimum(ages / half_life, _MOST_HALF_LIVES))


@dataclass(frozen=True)
class Tally:
    """Weighted votes by item. The tallies of blocks add up."""

    sums: sparse.csr_array
    """Each group of voters has a row for its unproven votes, and then one for its proven votes."""
    cast: np.ndarray
    """Each group has a row with its numbers of unproven and of proven votes, whatever their weights."""

    def __add__(self, other: Tally) -> Tally:
        return Tally(self.sums + other.sums, self.cast + other.cast)

    def counts(self, group: int = 0) -> np.ndarray:
        """Return each item's popularity within one group."""
        return _counted(self.sums[2 * group : 2 * group + 2].toarray(), self.cast.sum(axis=0))

    def combined(self, weights: np.ndarray) -> np.ndarray:
        """Return each item's popularity over all groups, given a weight for each group."""
        return _counted(np.kron(weights, np.eye(2)) @ self.sums, self.cast[weights > 0].sum(axis=0))


def _counted(sums: np.ndarray, cast: np.ndarray) -> np.ndarray:
    unproven, proven = sums
    return np.asarray(proven + np.minimum(unproven, most_unproven(proven, *cast)))


def most_unproven(proven: np.ndarray, all_unproven: float, all_proven: float) -> np.ndarray:
    """Return how many unproven votes count for each item, given its proven ones and the shop's totals."""
    usual = all_unproven / all_proven if all_proven else np.inf
    return np.asarray(_TIMES_THE_USUAL * usual * (proven + 1))


@dataclass(frozen=True)
class Votes:
    """The votes that were cast in one block of users. Each array has an entry for each vote."""

    item_count: int
    voters: np.ndarray
    """This is the voter's row in the block, or GUEST."""
    items: np.ndarray
    times: np.ndarray
    strengths: np.ndarray
    """A dislike has the strength 0."""
    is_proven: np.ndarray

    @classmethod
    def of(cls, ratings: Ratings, block: int) -> Votes:
        """A user votes once for each of their items, at their latest event. Each event of a guest votes."""
        users, guests = ratings.users(block), cls.of_guests(ratings, block)
        return cls(
            ratings.item_count,
            np.append(users.rows.owners(), guests.voters),
            np.append(users.rows.indices, guests.items),
            np.append(users.times, guests.times),
            np.append(users.strengths, guests.strengths),
            np.append(_proven_pairs(users.events_by_item), guests.is_proven),
        )

    @classmethod
    def of_events(cls, ratings: Ratings, events: Events) -> Votes:
        """Each of the users' events is a vote. They must be sorted by item and then by time."""
        strengths = ratings.feedback.strength(events.values)
        is_proven = np.repeat(_proven_pairs(events), np.diff(events.pair_starts()))
        return cls(ratings.item_count, events.rows.owners(), events.items, events.times, strengths, is_proven)

    @classmethod
    def of_guests(cls, ratings: Ratings, block: int) -> Votes:
        events = ratings.guest_events(block)
        voters, strengths = np.full(len(events.items), GUEST), ratings.feedback.strength(events.values)
        return cls(ratings.item_count, voters, events.items, events.times, strengths, voters != GUEST)

    def tally(self, weights: np.ndarray, groups: np.ndarray | None = None, group_count: int = 1) -> Tally:
        """Add up a weight for each vote. `groups` gives each vote's group, or -1 to leave the vote out."""
        return self.counter(groups, group_count)(weights)

    def counter(self, groups: np.ndarray | None, group_count: int) -> Callable[[np.ndarray], Tally]:
        """Return `tally` for these groups, which is quicker for several sets of weights."""
        rows, shape = self.is_proven.astype(np.int64), (2 * group_count, self.item_count)
        rows += 0 if groups is None else 2 * groups
        counted = np.flatnonzero(rows >= 0) if rows.min(initial=0) < 0 else slice(None)
        rows, items = rows[counted], self.items[counted]
        cells, cast = rows * self.item_count + items, np.bincount(rows, minlength=shape[0]).reshape(-1, 2)

        def tally(weights: np.ndarray) -> Tally:
            if shape[0] * shape[1] > _DENSE_CELLS:
                return Tally(sparse.csr_array((weights[counted], (rows, items)), shape, dtype=float), cast)
            sums = np.bincount(cells, weights[counted], shape[0] * shape[1])
            return Tally(sparse.csr_array(sums.reshape(shape), dtype=float), cast)

        return tally


def _proven_pairs(events: Events) -> np.ndarray:
    """Return for each pair of a user and an item whether it began a day or more after the user did."""
    starts, lengths = events.pair_starts()[:-1], np.diff(events.indptr)
    joined = np.minimum.reduceat(events.times, events.indptr[:-1][lengths > 0])
    return np.asarray(events.times[starts] >= np.repeat(joined, lengths[lengths > 0])[starts] + DAY)
