"""Recent popularity: votes for items, each weighted by its age, and added up by item."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from longtail.dataset.events import Events
from longtail.dataset.ratings import Ratings

GUEST = -1
# Past this many half-lives, the square of a weight would round to 0.
_MOST_HALF_LIVES = 400


def fade(ages: np.ndarray, half_life: float) -> np.ndarray:
    """Return a weight for each age, which starts at 1 and halves with every half-life."""
    return np.exp2(-np.minimum(ages / half_life, _MOST_HALF_LIVES))


@dataclass(frozen=True)
class Tally:
    """Weighted votes, with a row for each group of voters. The tallies of blocks add up."""

    sums: np.ndarray | sparse.csr_array

    def __add__(self, other: Tally) -> Tally:
        return Tally(self.sums + other.sums)

    def counts(self, group: int = 0) -> np.ndarray:
        """Return each item's popularity within one group."""
        row = self.sums[[group]]
        return np.asarray((row.toarray() if isinstance(row, sparse.csr_array) else row)[0])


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

    @classmethod
    def of(cls, ratings: Ratings, block: int) -> Votes:
        """A user votes once for each of their items, at their latest event. Each event of a guest votes."""
        users, guests = ratings.users(block), ratings.guest_events(block)
        return cls(
            ratings.item_count,
            np.append(users.rows.owners(), np.full(len(guests.items), GUEST)),
            np.append(users.rows.indices, guests.items),
            np.append(users.times, guests.times),
            np.append(users.strengths, ratings.feedback.strength(guests.values)),
        )

    @classmethod
    def of_events(cls, ratings: Ratings, events: Events) -> Votes:
        """Each of the users' events is a vote."""
        strengths = ratings.feedback.strength(events.values)
        return cls(ratings.item_count, events.rows.owners(), events.items, events.times, strengths)

    def tally(self, weights: np.ndarray, groups: np.ndarray | None = None, group_count: int = 1) -> Tally:
        """Add up a weight for each vote. `groups` gives each vote's group, or -1 to leave the vote out."""
        if groups is None:
            return Tally(np.bincount(self.items, weights, self.item_count)[None])
        counted = groups >= 0
        places = groups[counted], self.items[counted]
        return Tally(sparse.csr_array((weights[counted], places), (group_count, self.item_count)))
