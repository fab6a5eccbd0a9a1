"""Factor models score by mean + b(u) + b(i) + p(u).q(i)."""

from functools import cached_property
from typing import Annotated

import numpy as np
from pydantic import Field

from longtail.dataset.ratings import Block, Side
from longtail.dataset.shards import Shards
from longtail.dataset.users import Users, pick
from longtail.kernels.hashing import normal_rows
from longtail.kernels.least_squares import pair_dots
from longtail.kernels.sparse import Rows
from longtail.kernels.top_n import Ranked, pad_columns, top_products
from longtail.kernels.vectors import aligned, padded
from longtail.lake.arrays import Arrays
from longtail.models.base import Model
from longtail.models.warm import SweptFacts, WarmStarted
from longtail.settings import Section

MAX_RANK = 512
Rank = Annotated[int, Field(ge=1, le=MAX_RANK)]
_REASON_COLUMNS = 128


class FactorSettings(Section):
    rank: Rank


class FactorFacts(SweptFacts):
    rank: int


class FactorModel(Model):
    """The shards `user` and `item` hold `factors` and `biases`, in standard deviations of the ratings.

    Those units make one set of defaults right for every rating scale.
    """

    settings: FactorSettings

    @property
    def offset(self) -> np.float32:
        return np.float32(self.ratings.mean if self.predicts_ratings else 0)

    @property
    def unit(self) -> np.float32:
        return np.float32(self.ratings.deviation if self.predicts_ratings else 1)

    def standardized(self, block: Block) -> np.ndarray:
        return np.asarray((block.levels.values - self.offset) / self.unit)

    def shards(self, side: Side) -> Shards:
        return self.ratings.shards(side, self.folder / side)

    def erase_users(self, block: int, erased: np.ndarray) -> None:
        self.shards("user").blank_rows(block, erased)

    def random_start(self, block: Block, spread: float) -> Arrays:
        """Draw factors from each row's id, so that blocks do not matter. Rows without ratings get none."""
        rank, lengths = self.settings.rank, block.lengths
        factors = aligned(len(lengths), padded(rank))
        factors[:, :rank] = spread * normal_rows(
            block.keys, rank, 2 * self.plan.seed + (block.side == "user")
        )
        factors[lengths == 0] = 0
        return {"factors": factors, "biases": np.zeros(len(factors), np.float32)}

    @cached_property
    def item_factors(self) -> np.ndarray:
        return self.shards("item").gather("factors")

    @cached_property
    def item_biases(self) -> np.ndarray:
        return self.shards("item").gather("biases")

    def _of_users(self, users: Users) -> tuple[np.ndarray, np.ndarray]:
        stored = users.block_of(self.shards("user"))
        factors, biases = pick(stored["factors"], users.places), pick(stored["biases"], users.places)
        is_visitor = (users.places < 0) | (users.given_events is not None)
        for row in np.flatnonzero(is_visitor & (users.rows.lengths > 0)).tolist():
            factors[row], biases[row] = self.fold_in(users.rows.between(row, row + 1))
        return factors, biases

    def fold_in(self, row: Rows) -> tuple[np.ndarray, float]:
        """Return the factors and the bias of a new visitor with this one row of ratings."""
        levels = self.ratings.feedback.level(row.values)
        targets = (levels - self.offset) / self.unit - self.item_biases[row.indices]
        design = np.pad(self.item_factors[row.indices].astype(float), ((0, 0), (0, 1)), constant_values=1)
        ridge, bias_ridge = self.user_ridges(len(targets))
        ridges = np.append(np.full(design.shape[1] - 1, max(ridge, 1e-6)), max(bias_ridge, 1e-6))
        solution = np.linalg.solve(design.T @ design + np.diag(ridges), design.T @ targets)
        return solution[:-1], solution[-1]

    def user_ridges(self, count: int) -> tuple[float, float]:
        """Return the ridges on the factors and on the bias of a user with this many ratings.

        By default each is the training error's variance over that of the fitted users' values.
        """
        stored, noise = self.shards("user").read(0), (self.facts["curve"][-1] / self.unit) ** 2
        squares = np.square(stored["factors"]).sum() / self.settings.rank, np.square(stored["biases"]).sum()
        ridge, bias_ridge = (float(noise * len(stored["biases"]) / (total + 1e-9)) for total in squares)
        return ridge, bias_ridge

    @cached_property
    def _used_columns(self) -> int:
        """Return the number of columns before the padding."""
        return max(self.settings.rank, int(np.flatnonzero(self.item_factors.any(axis=0)).max(initial=0)) + 1)

    def item_vectors(self) -> np.ndarray:
        """A model of ratings adds two columns, which carry the biases."""
        factors = self.item_factors[:, : self._used_columns]
        if not self.predicts_ratings:
            return factors
        return np.column_stack([factors, self.item_biases, np.ones_like(self.item_biases)])

    def user_vectors(self, users: Users) -> np.ndarray:
        factors, biases = self._of_users(users)
        factors = factors[:, : self._used_columns]
        if not self.predicts_ratings:
            return factors
        return np.column_stack(
            [self.unit * factors, np.full_like(biases, self.unit), self.offset + self.unit * biases]
        )

    def _best(
        self,
        queries: np.ndarray,
        table: np.ndarray,
        biases: np.ndarray,
        allowed: np.ndarray,
        banned: Rows,
        n: int,
    ) -> Ranked:
        head = self.ratings.head(allowed & (self.ratings.item_counts > 0), self.plan.max_candidates)
        columns, offsets = pad_columns(head, biases[head])
        items, scores = top_products(queries, table[columns], columns, offsets, banned, n)
        blank = ~queries.any(axis=1)
        items[blank], scores[blank] = -1, -np.inf
        return items, scores

    def top(self, users: Users, allowed: np.ndarray, banned: Rows, n: int) -> Ranked:
        factors, biases = self._of_users(users)
        factors[users.rows.lengths == 0] = 0
        items, scores = self._best(factors, self.item_factors, self.item_biases, allowed, banned, n)
        return items, self.offset + self.unit * (scores + biases[:, None])

    def predict(self, users: Users, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        factors, biases = self._of_users(users)
        products = pair_dots(factors, self.item_factors, rows.astype(np.int32), items.astype(np.int32))
        return np.asarray(self.offset + self.unit * (biases[rows] + pick(self.item_biases, items) + products))

    def score(self, users: Users, lists: np.ndarray) -> np.ndarray:
        rows = np.repeat(np.arange(len(lists), dtype=np.int32), lists.shape[1])
        return self.predict(users, rows, lists.ravel()).reshape(lists.shape)

    @cached_property
    def _whitened(self) -> np.ndarray:
        table = self.item_factors[:, -_REASON_COLUMNS:]
        spreads, axes = np.linalg.eigh((table.T @ table).astype(float))
        return np.asarray(
            table @ (axes / np.sqrt(np.abs(spreads) + 0.1 * spreads.mean() + 1e-12)).astype(np.float32)
        )

    def reasons(self, users: Users, lists: np.ndarray) -> np.ndarray:
        """A user's factors are a ridge regression on their items, so the score is a sum over those items
        (Hu, Koren and Volinsky 2008). One shared matrix stands in for each user's own.
        """
        liked, width = users.liked, lists.shape[1]
        listed = lists[liked.owners()].ravel()
        terms = pair_dots(self._whitened, self._whitened, np.repeat(liked.indices, width), listed)
        return np.asarray(terms.reshape(-1, width) * liked.values[:, None])

    @cached_property
    def _directions(self) -> np.ndarray:
        return np.asarray(
            self.item_factors / np.maximum(np.linalg.norm(self.item_factors, axis=1, keepdims=True), 1e-20)
        )

    def related(self, items: np.ndarray, allowed: np.ndarray, n: int) -> Ranked:
        """Items are related by the cosine of their factors."""
        queries = self._directions[items] * (self.ratings.item_counts[items, None] > 0)
        return self._best(queries, self._directions, 0 * self.item_biases, allowed, Rows.one_each(items), n)


class WarmFactorModel(FactorModel, WarmStarted):
    def warm_start(self, block: Block, spread: float) -> Arrays:
        """Return its predecessor's item factors if there are any, and else random ones."""
        start, before = self.random_start(block, spread), self.predecessor
        if before is None or before.facts.get("rank") != self.settings.rank:
            return start
        now, then = before.rows_of(block)
        # A little of the random start stays, or a direction that has shrunk to 0 could never grow again.
        start["factors"][now] = before.item_factors[then] + 0.1 * start["factors"][now]
        start["biases"][now] = before.item_biases[then]
        return start


def writable(arrays: Arrays | None, rows: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a copy of a block's factors and biases for a kernel to change, or zeros if there are none."""
    factors, biases = aligned(rows, width), np.zeros(rows, np.float32)
    if arrays:
        factors[:], biases[:] = arrays["factors"], arrays["biases"]
    return factors, biases
