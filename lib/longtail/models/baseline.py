from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from longtail.algorithms.alternating import Turn, alternate
from longtail.compute.cluster import Cluster, Sums
from longtail.dataset.ratings import Block
from longtail.dataset.users import Users, pick
from longtail.kernels.sparse import Rows
from longtail.kernels.top_n import Ranked
from longtail.lake.arrays import Arrays
from longtail.models.base import SettingValues
from longtail.models.ordered import OrderedModel
from longtail.models.warm import SweptFacts, WarmStarted
from longtail.settings import Section

if TYPE_CHECKING:
    from optuna import Trial


class BaselineSettings(Section):
    """The global mean plus a bias per user and per item."""

    user_regularization: float = Field(5, ge=0)
    """Pulls a user's bias towards 0, like this many ratings without any."""
    item_regularization: float = Field(4, ge=0)
    """The same for items."""
    iterations: int = Field(3, ge=1, le=1000)
    """Sweeps over users and items."""


class Baseline(WarmStarted, OrderedModel):
    """This fits r(u,i) = mean + b(u) + b(i) by regularised least squares (Koren 2010)."""

    name = "baseline"
    settings: BaselineSettings
    predicts_ratings = True
    warm_sweeps = 1

    def fit(self, cluster: Cluster) -> SweptFacts:
        history = alternate(
            cluster,
            "Fitting baseline",
            self.ratings,
            self.folder,
            self.sweeps(self.settings.iterations),
            self._start,
            self._update,
            has_narrow_rows=True,
        )
        curve = [float(np.sqrt(sums["squares"] / max(self.ratings.count, 1))) for sums in history]
        return {"settings": self.settings.model_dump(), "curve": curve, "curve_name": "training RMSE"}

    def erase_users(self, block: int, erased: np.ndarray) -> None:
        self.ratings.shards("user", self.folder / "user").blank_rows(block, erased)

    def _start(self, block: Block) -> tuple[Arrays, Sums]:
        if before := self.predecessor:
            biases, (now, then) = np.zeros(len(block.keys), np.float32), before.rows_of(block)
            biases[now] = before.item_scores[then]
            return {"biases": biases}, Sums()
        return self._solve(block, block.levels.values - np.float32(self.ratings.mean))

    def _update(self, turn: Turn) -> tuple[Arrays, Sums]:
        rows = turn.block.levels
        return self._solve(
            turn.block, rows.values - (np.float32(self.ratings.mean) + turn.partners["biases"])[rows.indices]
        )

    def _solve(self, block: Block, residuals: np.ndarray) -> tuple[Arrays, Sums]:
        ridge = getattr(self.settings, f"{block.side}_regularization")
        totals, counts = block.rows.sums(residuals), block.rows.lengths
        biases = totals / np.maximum(counts + ridge, 1)
        squares = np.square(residuals).sum(dtype=float) - (biases * (2 * totals - counts * biases)).sum()
        return {"biases": biases.astype(np.float32)}, Sums(squares=max(squares, 0))

    @cached_property
    def item_scores(self) -> np.ndarray:
        return self.ratings.shards("item", self.folder / "item").gather("biases")

    def _levels_of(self, users: Users) -> np.ndarray:
        biases = users.block_of(self.ratings.shards("user", self.folder / "user"))["biases"]
        biases, visitors = pick(biases, users.places), np.flatnonzero(users.places < 0)
        if len(visitors):
            rows = users.take(visitors).levels
            totals = rows.sums(rows.values - self.ratings.mean - self.item_scores[rows.indices])
            biases[visitors] = totals / np.maximum(rows.lengths + self.settings.user_regularization, 1)
        return np.float32(self.ratings.mean) + biases

    def expected(self, items: Block) -> np.ndarray:
        """Return the prediction for each rating in a block of items."""
        user_biases = self.ratings.shards("user", self.folder / "user").gather("biases", items.partners)
        item_biases = self.ratings.shards("item", self.folder / "item").read(items.number)["biases"]
        return np.asarray(
            self.ratings.mean + user_biases[items.rows.indices] + items.rows.spread(item_biases)
        )

    def top(self, users: Users, allowed: np.ndarray, banned: Rows, n: int) -> Ranked:
        return super().top(users, allowed & (self.ratings.item_counts > 0), banned, n)

    def score(self, users: Users, lists: np.ndarray) -> np.ndarray:
        return np.asarray(self._levels_of(users)[:, None] + pick(self.item_scores, lists))

    def predict(self, users: Users, rows: np.ndarray, items: np.ndarray) -> np.ndarray:
        return np.asarray(self._levels_of(users)[rows] + pick(self.item_scores, items))

    @classmethod
    def suggest(cls, trial: Trial) -> SettingValues:
        return {
            name: trial.suggest_float(name, 0.5, 50, log=True)
            for name in ("user_regularization", "item_regularization")
        }
