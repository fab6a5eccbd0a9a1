from __future__ import annotations

from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from longtail.algorithms.alternating import Turn, alternate
from longtail.compute.cluster import Cluster, Sums
from longtail.dataset.ratings import OTHER_SIDE, Block, Side
from longtail.kernels.least_squares import solve_rows
from longtail.kernels.sparse import Rows
from longtail.kernels.vectors import lanes_of
from longtail.lake.arrays import Arrays
from longtail.models.base import SettingValues
from longtail.models.factorization.base import FactorFacts, FactorSettings, Rank, WarmFactorModel, writable

if TYPE_CHECKING:
    from optuna import Trial


class ImplicitAlsSettings(FactorSettings):
    """ALS over all pairs, the unobserved ones as weak zeros."""

    rank: Rank = 64
    """Factors per user and item."""
    iterations: int = Field(10, ge=1, le=1000)
    """Sweeps over users and items."""
    unobserved_weight: float = Field(0.3, gt=0)
    """The weight of every pair as a zero. An average like has weight 1."""
    regularization: float = Field(1.25, gt=0)
    """Lambda, as a multiple of the level that noise would reach in a matrix of this shape and density."""
    frequency_power: float = Field(0.4, ge=0, le=1)
    """A row's ridge grows with its weight to this power."""
    solver_steps: int = Field(3, ge=1, le=1000)
    """Conjugate-gradient steps per row and sweep."""


class ImplicitAls(WarmFactorModel):
    """This minimises sum_liked w (1 - p.q)^2 + a sum_all (p.q)^2 plus ridges that grow with a row's weight.

    Hu, Koren and Volinsky 2008, with the regularisation of Rendle, Krichene, Zhang and Koren 2022.
    """

    name = "ials"
    settings: ImplicitAlsSettings

    def fit(self, cluster: Cluster) -> FactorFacts:
        history = alternate(
            cluster,
            "Fitting ials",
            self.ratings,
            self.folder,
            self.sweeps(self.settings.iterations),
            self._start,
            partial(self._update, self._mean_likes),
            samples=True,
        )
        curve = [float(sums["loss"] / max(self.ratings.likes, 1)) for sums in history]
        return {
            "rank": self.settings.rank,
            "settings": self.settings.model_dump(),
            "curve": curve,
            "curve_name": "loss per like",
        }

    @cached_property
    def _mean_likes(self) -> dict[Side, float]:
        ratings = self.ratings
        rated: dict[Side, int] = {"user": ratings.raters, "item": int(np.count_nonzero(ratings.item_counts))}
        return {side: max(ratings.likes, 1) / max(rows, 1) for side, rows in rated.items()}

    def _ridges(self, side: Side, weights: Rows, mean_likes: dict[Side, float]) -> np.ndarray:
        """Ridges cut singular values at their geometric mean over a, and those of noise end at the sum of
        the roots of the mean likes per user and per item. A fixed lambda would flatten large data.
        """
        settings = self.settings
        noise = sum(likes**0.5 for likes in mean_likes.values())
        balance = (mean_likes[side] / mean_likes[OTHER_SIDE[side]]) ** 0.5
        typical = settings.regularization * settings.unobserved_weight * noise * balance
        return np.asarray(
            typical * (weights.sums() / mean_likes[side]) ** settings.frequency_power, np.float32
        )

    def _weights(self, rows: Rows) -> Rows:
        weights = rows.with_values(
            self.ratings.feedback.strength(rows.values) / np.float32(self.ratings.mean_strength)
        )
        return weights if weights.values.all() else weights.where(weights.values > 0)

    @cached_property
    def _unobserved(self) -> np.ndarray:
        return np.asarray(self.settings.unobserved_weight * (self.item_factors.T @ self.item_factors), float)

    def fold_in(self, row: Rows) -> tuple[np.ndarray, float]:
        weights = self._weights(row)
        liked, ridge = (
            self.item_factors[weights.indices],
            max(self._ridges("user", weights, self._mean_likes)[0], 1e-6),
        )
        system = self._unobserved + (liked.T * weights.values) @ liked + ridge * np.eye(liked.shape[1])
        return np.linalg.solve(system, weights.values @ liked), 0.0

    def _start(self, block: Block) -> tuple[Arrays, Sums]:
        start = self.warm_start(block, 0.1 / self.settings.rank**0.5)
        return start, _sums(start["factors"], 0.0)

    def _update(self, mean_likes: dict[Side, float], turn: Turn) -> tuple[Arrays, Sums]:
        block, settings, theirs = turn.block, self.settings, turn.sums[OTHER_SIDE[turn.block.side]]
        weights = self._weights(block.rows)
        if block.side == "item":
            weights = weights.with_values(weights.values * weights.spread(block.scales))
        partners, shared = (
            turn.partners["factors"],
            (settings.unobserved_weight * theirs["gram"]).astype(np.float32),
        )
        factors, biases = writable(turn.own, weights.height, partners.shape[1])
        loss = solve_rows(
            weights,
            np.ones(len(weights.values), np.float32),
            partners,
            shared,
            self._ridges(block.side, weights, mean_likes),
            np.inf,
            settings.solver_steps,
            factors,
            biases,
            lanes_of(factors),
        )
        if block.side == "item" and block.number == 0:
            loss += float((shared * turn.sums["item"]["gram"]).sum())
        return {"factors": factors, "biases": biases}, _sums(factors, loss)

    @classmethod
    def suggest(cls, trial: Trial) -> SettingValues:
        return {
            "rank": trial.suggest_categorical("rank", [32, 64, 128, 256]),
            "unobserved_weight": trial.suggest_float("unobserved_weight", 0.01, 2, log=True),
            "regularization": trial.suggest_float("regularization", 0.1, 10, log=True),
            "frequency_power": trial.suggest_float("frequency_power", 0, 1),
        }


def _sums(factors: np.ndarray, loss: float) -> Sums:
    return Sums(gram=(factors.T @ factors).astype(float), loss=loss)
