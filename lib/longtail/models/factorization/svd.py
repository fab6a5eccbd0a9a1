from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from longtail.compute.cluster import Cluster
from longtail.compute.exchange import Exchange
from longtail.dataset.ratings import OTHER_SIDE, Side
from longtail.dataset.shards import Shards
from longtail.errors import InputError
from longtail.kernels.gradients import descend
from longtail.kernels.sparse import group
from longtail.kernels.vectors import lanes_of
from longtail.models.base import Facts, SettingValues
from longtail.models.factorization.base import FactorModel, FactorSettings, Rank, writable

if TYPE_CHECKING:
    from optuna import Trial

_SHUFFLE_BINS = 1 << 16


class SvdSettings(FactorSettings):
    """Biased factors by stochastic gradient descent."""

    rank: Rank = 50
    """Factors per user and item."""
    epochs: int = Field(20, ge=1, le=10_000)
    """Passes over the ratings."""
    learning_rate: float = Field(0.005, gt=0)
    """The size of each step."""
    regularization: float = Field(0.02, ge=0)
    """The ridge on factors and biases, per rating."""


class Svd(FactorModel):
    """This fits Funk's SVD (Koren, Bell and Volinsky 2009) to standardised ratings.

    In each stage every block of users meets a different block of items, so no two tasks change one row
    (Gemulla, Nijkamp, Haas and Sismanis 2011). The order of steps, and so the result, depends on the blocks.
    """

    name = "svd"
    settings: SvdSettings
    predicts_ratings = True

    def _after(self, side: Side, stages: int) -> Shards:
        if stages == self.settings.epochs * len(self.ratings.blocks):
            return self.shards(side)
        return self.ratings.shards(side, (self.folder / "stages").as_scratch() / str(stages) / side)

    def fit(self, cluster: Cluster) -> Facts:
        blocks, curve = self.ratings.blocks, []
        cluster.map("Shuffling ratings", self._prepare, blocks)
        for epoch in range(self.settings.epochs):
            squares = 0.0
            for stage in range(epoch * len(blocks), (epoch + 1) * len(blocks)):
                squares += cluster.total(
                    f"Fitting svd, epoch {epoch + 1}", partial(self._descend, stage), blocks
                )
                (self.folder / "stages" / str(stage)).delete()
            curve.append(float(self.unit * np.sqrt(squares / max(self.ratings.count, 1))))
            if not curve[-1] < 10 * self.unit:
                advice = f"lower models.svd.learning_rate, now {self.settings.learning_rate:g}"
                raise InputError(f"svd diverged in epoch {epoch + 1}: {advice}")
        (self.folder / "stages").delete()
        return {"curve": curve, "curve_name": "training RMSE"}

    def _prepare(self, number: int) -> None:
        ratings = self.ratings
        for side in OTHER_SIDE:
            self._after(side, 0).write(number, **self.random_start(ratings.block(side, number), 0.05))
        block = ratings.block("user", number)
        bins = (ratings.users(number).draws(self.plan.seed + 17) * _SHUFFLE_BINS).astype(np.int32)
        block_numbers = np.repeat(np.array(ratings.blocks, np.int32), np.diff(ratings.item_bounds))[
            block.rows.indices
        ]
        starts, order = group(block_numbers * _SHUFFLE_BINS + bins, len(ratings.blocks) * _SHUFFLE_BINS)
        users, targets = block.rows.owners(), self.standardized(block)
        strata = [
            {
                "users": users[entries],
                "items": block.rows.indices[entries] - np.int32(first),
                "targets": targets[entries],
            }
            for entries, first in zip(
                np.split(order, starts[_SHUFFLE_BINS:-1:_SHUFFLE_BINS]), ratings.item_bounds, strict=False
            )
        ]
        self._strata.send(number, strata)

    @property
    def _strata(self) -> Exchange:
        return Exchange(self.folder / "stages" / "strata", len(self.ratings.blocks))

    def _descend(self, stage: int, user_block: int) -> float:
        blocks: dict[Side, int] = {
            "user": user_block,
            "item": (user_block + stage) % len(self.ratings.blocks),
        }
        (stratum,) = self._strata.receive(blocks["item"], [user_block])
        before = [self._after(side, stage).read(block) for side, block in blocks.items()]
        user, item = (writable(arrays, *arrays["factors"].shape) for arrays in before)
        rate, ridge = self.settings.learning_rate, self.settings.regularization
        squares = descend(
            stratum["users"],
            stratum["items"],
            stratum["targets"],
            rate,
            ridge,
            *user,
            *item,
            lanes_of(user[0]),
        )
        for (side, block), (factors, biases) in zip(blocks.items(), (user, item), strict=True):
            self._after(side, stage + 1).write(block, factors=factors, biases=biases)
        return float(squares if all(np.isfinite(array).all() for array in (*user, *item)) else np.inf)

    @classmethod
    def suggest(cls, trial: Trial) -> SettingValues:
        return {
            "rank": trial.suggest_categorical("rank", [16, 48, 96]),
            "epochs": trial.suggest_int("epochs", 10, 80, log=True),
            "learning_rate": trial.suggest_float("learning_rate", 0.002, 0.02, log=True),
            "regularization": trial.suggest_float("regularization", 0.005, 0.2, log=True),
        }
