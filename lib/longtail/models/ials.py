from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from longtail.engine.alternating import Turn, alternate
from longtail.engine.cluster import Cluster, Sums
from longtail.engine.ratings import OTHER_SIDE, Block
from longtail.kernels.least_squares import solve_rows
from longtail.kernels.vectors import lanes_of
from longtail.lake.arrays import Arrays
from longtail.models.factors import FactorModel, Rank, writable
from longtail.models.model import Facts
from longtail.settings import Section

if TYPE_CHECKING:
    from optuna import Trial


class ImplicitAlsSettings(Section):
    """ALS over all pairs, the unobserved ones as weak zeros."""

    rank: Rank = 64
    """Factors per user and item."""
    iterations: int = Field(10, ge=1, le=1000)
    """Sweeps over users and items."""
    unobserved_weight: float = Field(0.3, gt=0)
    """The weight of every pair as a zero. An average like has weight 1."""
    regularization: float = Field(1.8, gt=0)
    """Lambda, as a multiple of the level that noise would reach in a matrix of this shape and density."""
    solver_steps: int = Field(3, ge=1, le=1000)
    """Conjugate-gradient steps per row and sweep."""


class ImplicitAls(FactorModel):
    """Minimises sum_liked w (1 - p.q)^2 + a sum_all (p.q)^2 plus ridges that grow with each row's weight.

    Hu, Koren and Volinsky 2008, with the regularisation of Rendle, Krichene, Zhang and Koren 2022.
    """

    name = "ials"
    Settings = ImplicitAlsSettings

    def fit(self, cluster: Cluster) -> Facts:
        history = alternate(
            cluster,
            "Fitting ials",
            self.ratings,
            self.folder,
            self.settings.iterations,
            self._start,
            self._update,
        )
        curve = [float(sums["loss"] / max(self.ratings.likes, 1)) for sums in history]
        return {"rank": self.settings.rank, "curve": curve, "curve_name": "loss per like"}

    @property
    def _lambda(self) -> float:
        """The ridges cut singular values at about lambda * sqrt(users * items), and those of noise end at the
        sum of the roots of the mean likes per user and per item. A fixed lambda would flatten large data.
        """
        ratings = self.ratings
        users, items = max(ratings.raters, 1), max(int(np.count_nonzero(ratings.item_counts)), 1)
        noise = (ratings.likes / users) ** 0.5 + (ratings.likes / items) ** 0.5
        return float(self.settings.regularization * noise / (users * items) ** 0.5)

    def _start(self, block: Block) -> tuple[Arrays, Sums]:
        start = self.warm_start(block, 0.1 / self.settings.rank**0.5)
        return start, _sums(block, start["factors"], 0.0)

    def _update(self, turn: Turn) -> tuple[Arrays, Sums]:
        block, settings, theirs = turn.block, self.settings, turn.sums[OTHER_SIDE[turn.block.side]]
        weights = block.rows.with_values(
            self.ratings.feedback.strength(block.rows.values) / np.float32(self.ratings.mean_strength)
        )
        if self.ratings.likes < self.ratings.count:
            weights = weights.where(weights.values > 0)
        partners, shared = (
            turn.partners("factors"),
            (settings.unobserved_weight * theirs["gram"]).astype(np.float32),
        )
        factors, biases = writable(turn.own, weights.height, partners.shape[1])
        ridges = self._lambda * (weights.sums() + settings.unobserved_weight * theirs["rows"])
        loss = solve_rows(
            weights,
            np.ones(len(weights.values), np.float32),
            partners,
            shared,
            ridges.astype(np.float32),
            np.inf,
            settings.solver_steps,
            factors,
            biases,
            lanes_of(factors),
        )
        if block.side == "item" and block.number == 0:
            loss += float((shared * turn.sums["item"]["gram"]).sum())
        return {"factors": factors, "biases": biases}, _sums(block, factors, loss)

    @classmethod
    def suggest(cls, trial: Trial) -> dict[str, Any]:
        return {
            "rank": trial.suggest_categorical("rank", [32, 64, 128, 256]),
            "unobserved_weight": trial.suggest_float("unobserved_weight", 0.01, 2, log=True),
            "regularization": trial.suggest_float("regularization", 0.1, 10, log=True),
        }


def _sums(block: Block, factors: np.ndarray, loss: float) -> Sums:
    return Sums(
        gram=(factors.T @ factors).astype(float), rows=np.count_nonzero(block.rows.lengths), loss=loss
    )
