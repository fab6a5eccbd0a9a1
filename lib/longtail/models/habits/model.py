"""The model behind `buy_again` lists."""

from __future__ import annotations

from functools import cached_property
from typing import cast

import numpy as np

from longtail.compute.cluster import Cluster, Sums
from longtail.dataset.timeline import newest_time
from longtail.dataset.users import Users
from longtail.kernels.sparse import Rows
from longtail.kernels.top_n import Ranked, top_sums
from longtail.lake.arrays import Arrays, read_arrays, write_arrays
from longtail.lake.location import Location
from longtail.models.base import Facts, Model
from longtail.models.blend.examples import Examples
from longtail.models.blend.rankers import Linear, Network, Ranker, ranker_class
from longtail.models.habits.features import HABIT, pair_features
from longtail.models.habits.purchases import Purchases
from longtail.times import DAY

# The ranker learns from the days by which these shares of the purchases had been made.
_LEARNING_CUTS = np.linspace(0.45, 0.97, 12)
_LEARNING_RATINGS, _EXAMPLES_PER_CUT, _PLACES = 1_000_000, 1500, 150
_RIDGE = 3.0


class HabitFacts(Facts):
    today: int
    ranker: str


class Habits(Model):
    """It scores a customer's own purchases by their chance to be in the next order.

    Its ranker learns from past days, each with features as they stood then, and the order that came next.
    """

    name = "buy_again"

    @property
    def folder(self) -> Location:
        """It rests on the blocks alone, so it is kept with them and not with the night's models."""
        return self.ratings.folder / self.name

    def lacks(self) -> str | None:
        return None if self.ratings.purchase_names else "purchases"

    def fit(self, cluster: Cluster) -> HabitFacts:
        ratings = self.ratings
        today = newest_time(cluster, ratings) // DAY if ratings.has_time else 0

        def count(block: int) -> Sums:
            return Sums(Purchases.of(ratings.users(block)).item_totals(ratings.item_count, today))

        write_arrays(self.folder / "items.arrow", **cluster.total("Counting habits", count, ratings.blocks))
        (ranker,) = cluster.map("Learning habits", self._learn, [0])
        write_arrays(self.folder / "ranker.arrow", **ranker.to_arrays())
        return {"today": today, "ranker": ranker.name}

    def _learn(self, block: int) -> Ranker:
        # Users lie in hash order, so the first are a fair sample.
        everyone = self.ratings.users(block)
        purchases = Purchases.of(next(everyone.batches(len(everyone), _LEARNING_RATINGS))[1])
        days = purchases.event_days
        cuts = np.unique(np.quantile(days, _LEARNING_CUTS, method="lower")) if len(days) else [0]
        examples = Examples.stack([self._examples(purchases, int(cut)) for cut in cuts[::-1]])
        if not len(examples):
            return Linear(np.array([name == HABIT for name in examples.names], np.float32))
        kind = Network if len(examples) >= Network.fewest_users else Linear
        return kind.learn(examples, _RIDGE, self.plan.seed)

    def _examples(self, purchases: Purchases, day: int) -> Examples:
        """Return the customers whose next order after that day repeated something, with their items."""
        known, width = purchases.up_to(day), self.ratings.item_count
        columns = pair_features(known, known.item_totals(width, day), day)
        pairs, ordered = known.pairs, purchases.next_visit_after(day)
        likeliest = _best(
            pairs.with_values(columns[HABIT] + 1), np.ones(width, bool), Rows.empty(pairs.height), _PLACES
        )[0]
        chosen = ordered.holds(likeliest, width)
        rows = np.flatnonzero(chosen.any(axis=1))[:_EXAMPLES_PER_CUT]
        entries = pairs.find(rows[:, None], likeliest[rows])
        features = np.column_stack(list(columns.values())).astype(np.float32)[entries]
        folds = np.zeros(len(rows), np.int8)
        return Examples(list(columns), folds, features, entries >= 0, chosen[rows], {HABIT: 1.0})

    @cached_property
    def _totals(self) -> Arrays:
        return read_arrays(self.folder / "items.arrow")

    @cached_property
    def _ranker(self) -> Ranker:
        kind = ranker_class(cast(HabitFacts, self.facts)["ranker"])
        return kind.from_arrays(read_arrays(self.folder / "ranker.arrow"))

    def _shares(self, users: Users) -> Rows:
        """Return each user's purchases, with each one's expected share of the repeats in their next order."""
        purchases = Purchases.of(users)
        columns = pair_features(purchases, self._totals, cast(HabitFacts, self.facts)["today"])
        scores = self._ranker.score(np.column_stack(list(columns.values())).astype(np.float32))
        pairs, odds = purchases.pairs, np.exp(np.clip(scores, -300, 300), dtype=np.float64)
        return pairs.with_values(np.maximum(odds / pairs.spread(pairs.sums(odds)), 1e-30))

    def top(self, users: Users, allowed: np.ndarray, banned: Rows, n: int) -> Ranked:
        return _best(self._shares(users), allowed, banned, n)

    def score(self, users: Users, lists: np.ndarray) -> np.ndarray:
        shares = self._shares(users)
        return np.append(shares.values, np.float32(0))[shares.find(np.arange(len(users))[:, None], lists)]

    def reasons(self, users: Users, lists: np.ndarray) -> np.ndarray:
        """The reason to buy an item again is the item itself."""
        return users.likes_among(lists)

    def due_days(self, users: Users, lists: np.ndarray) -> np.ndarray:
        """Return the day, counted from 1970, on which each listed item is due, or NaN if that is unknown."""
        purchases = Purchases.of(users)
        due = purchases.last(purchases.event_days) + purchases.rhythms(self._totals).round()
        entries = purchases.pairs.find(np.arange(len(users))[:, None], lists)
        return np.asarray(
            np.append(due, np.nan)[entries if self.ratings.has_time else np.full_like(entries, -1)]
        )


def _best(scored: Rows, allowed: np.ndarray, banned: Rows, n: int) -> Ranked:
    return top_sums(Rows.one_each(np.arange(scored.height)), scored, allowed, banned, n)
