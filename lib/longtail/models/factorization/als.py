from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from longtail.algorithms.alternating import Turn, alternate
from longtail.compute.cluster import Cluster, Sums
from longtail.kernels.least_squares import solve_rows
from longtail.kernels.vectors import lanes_of
from longtail.lake.arrays import Arrays
from longtail.models.base import SettingValues
from longtail.models.factorization.base import FactorFacts, FactorSettings, Rank, WarmFactorModel, writable

if TYPE_CHECKING:
    from optuna import Trial


class AlsSettings(FactorSettings):
    """Alternating least squares on the known ratings, with biases."""

    rank: Rank = 64
    """Factors per user and item."""
    iterations: int = Field(10, ge=1, le=1000)
    """Sweeps over users and items."""
    regularization: float = Field(4.0, gt=0)
    """The ridge on a row's factors is this times the fourth root of its number of ratings."""
    bias_regularization: float = Field(5.0, gt=0)
    """The ridge on biases."""
    solver_steps: int = Field(3, ge=1, le=1000)
    """Conjugate-gradient steps per row and sweep."""


class Als(WarmFactorModel):
    """This minimises sum (z(u,i) - b(u) - b(i) - p(u).q(i))^2 plus ridges. z is the standardised rating."""

    name = "als"
    settings: AlsSettings
    predicts_ratings = True

    def fit(self, cluster: Cluster) -> FactorFacts:
        history = alternate(
            cluster,
            "Fitting als",
            self.ratings,
            self.folder,
            self.sweeps(self.settings.iterations),
            lambda block: (self.warm_start(block, 0.1), Sums()),
            self._update,
            samples=True,
        )
        curve = [float(self.unit * np.sqrt(sums["squares"] / max(self.ratings.count, 1))) for sums in history]
        return {
            "rank": self.settings.rank,
            "settings": self.settings.model_dump(),
            "curve": curve,
            "curve_name": "training RMSE",
        }

    def _update(self, turn: Turn) -> tuple[Arrays, Sums]:
        rows, partners, settings = turn.block.rows, turn.partners["factors"], self.settings
        scales = turn.block.scales
        factors, biases = writable(turn.own, rows.height, partners.shape[1])
        squares = solve_rows(
            rows.with_values(rows.spread(scales)),
            self.standardized(turn.block) - turn.partners["biases"][rows.indices],
            partners,
            partners[:0],
            (settings.regularization * (scales * rows.lengths) ** 0.25).astype(np.float32),
            settings.bias_regularization,
            settings.solver_steps,
            factors,
            biases,
            lanes_of(factors),
        )
        return {"factors": factors, "biases": biases}, Sums(squares=squares)

    def user_ridges(self, count: int) -> tuple[float, float]:
        return self.settings.regularization * count**0.25, self.settings.bias_regularization

    @classmethod
    def suggest(cls, trial: Trial) -> SettingValues:
        return {
            "rank": trial.suggest_categorical("rank", [16, 32, 64, 128]),
            "regularization": trial.suggest_float("regularization", 1, 20, log=True),
            "bias_regularization": trial.suggest_float("bias_regularization", 1, 30, log=True),
        }
