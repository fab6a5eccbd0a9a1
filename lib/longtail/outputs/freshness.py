"""Keeping a list steady while its user does nothing, or rotating what they keep ignoring."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from longtail.dataset.shards import Shards
from longtail.dataset.users import Users
from longtail.kernels.hashing import uniforms
from longtail.kernels.sparse import Rows
from longtail.outputs.earlier import Earlier
from longtail.outputs.output import Output
from longtail.outputs.places import MODEL, Lists
from longtail.outputs.scope import Scope
from longtail.outputs.settings import ServeSettings
from longtail.outputs.user_lists import ListMaker

REFRESH_NIGHTS = 7


@dataclass(frozen=True)
class Steadiness:
    """Keeps the lists of users who have had no event since an earlier run."""

    earlier: Earlier
    turn: int | None
    """Quiet users take turns, so that each list is made again within REFRESH_NIGHTS.

    None is the turn of all.
    """

    def quiet_lists(self, users: Users, output: Output, serve: ServeSettings) -> Lists:
        """Return the earlier list of each quiet user, and an empty one for the others."""
        lists = self.earlier.lists_of(users, output, serve.n, serve.reasons)
        lists.items[self.earlier.responses(users).lengths > 0] = -1
        return lists

    def can_stay(self, users: Users, lists: Lists, maker: ListMaker, banned: Rows) -> np.ndarray:
        """Return whose list needs no work tonight: it is all the model's, and still within the rules."""
        if self.turn is None:
            return np.zeros(len(users), bool)
        items, rules = lists.items, maker.rules
        is_sound = (items >= 0) & (lists.origins == MODEL) & rules.allowed[items]
        is_sound &= ~banned.holds(items, users.ratings.item_count)
        is_sound[items >= 0] &= rules.under_cap(Rows.from_lists(items, lists.scores), maker.serve.n)
        is_due = (uniforms(users.keys, REFRESH_NIGHTS) * REFRESH_NIGHTS).astype(int) == self.turn
        return np.asarray(is_sound.all(axis=1) & ~is_due & (maker.new_places(users) == 0))


@dataclass(frozen=True)
class Rotation:
    """Counts, per user and item, the nights on offer without a response.

    A negative count is nights of rest.
    """

    scope: Scope
    output: Output
    n: int
    after_nights: int
    rest_nights: int
    earlier: Earlier | None
    is_new_night: bool

    def _counts(self, scope: Scope) -> Shards:
        return scope.ratings.shards("user", scope.folder / "offers")

    def resting(self, users: Users) -> Rows:
        """Store the counts of a whole block of users as they stand before tonight.

        Return the resting items.
        """
        counts = Rows.empty(len(users))
        if self.earlier:
            stored = self._counts(Scope(self.earlier.ratings, self.scope.name))
            counts = self.earlier.rows_for(users, stored.rows) if stored.folder.exists() else counts
            if self.is_new_night:
                items = self.earlier.lists_of(users, self.output, self.n).items
                offered = Rows.from_lists(items, np.ones(items.shape))
                counts = self._advanced(counts, offered, self.earlier.responses(users))
        self._counts(self.scope).write(users.block, **counts._asdict())
        return counts.where(counts.values < 0)

    def _advanced(self, counts: Rows, offered: Rows, responses: Rows) -> Rows:
        width = self.scope.ratings.item_count
        resting = counts.where(counts.values < -1)
        answered = responses.with_values(np.ones(len(responses.values))).to_scipy(width)
        ignored = offered.to_scipy(width)
        ignored = ignored - ignored.multiply(answered)
        ignored.eliminate_zeros()
        nights = Rows.from_scipy(ignored + counts.where(counts.values > 0).to_scipy(width).multiply(ignored))
        nights = nights.with_values(
            np.where(nights.values >= self.after_nights, -self.rest_nights, nights.values)
        )
        return Rows.from_scipy(
            nights.to_scipy(width) + resting.with_values(resting.values + 1).to_scipy(width)
        )
