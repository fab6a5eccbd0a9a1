"""Resting the items that a user keeps ignoring."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from longtail.dataset.shards import Shards
from longtail.dataset.users import Users
from longtail.kernels.sparse import Rows
from longtail.outputs.earlier import Earlier
from longtail.outputs.output import Output
from longtail.outputs.scope import Scope


@dataclass(frozen=True)
class Rotation:
    """Counts, per user and item, the nights on offer without a response.

    A negative count is nights of rest.
    """

    scope: Scope
    output: Output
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
                offered = self.earlier.lists_of(users, self.output)
                counts = self._advanced(counts, offered, self.earlier.responses(users))
        self._counts(self.scope).write(users.block, **counts._asdict())
        return counts.where(counts.values < 0)

    def rested(self, users: Users) -> Rows:
        """Return the items that were resting when the run's lists were made."""
        counts = users.rows_in(self._counts(self.scope))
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
