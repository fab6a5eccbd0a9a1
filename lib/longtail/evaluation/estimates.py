"""Means with their uncertainty, and when one counts as larger than another."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from longtail.lake.results import Estimate


def estimate(values: np.ndarray, users: np.ndarray | None = None) -> Estimate:
    """Return a mean and its standard error. The values of one of `users` do not count as independent."""
    if not len(values):
        return Estimate(mean=0, error=0, count=0)
    mean = float(values.mean())
    deviations = values - mean
    if users is not None:
        deviations = np.bincount(np.unique(users, return_inverse=True)[1], deviations)
    independent = len(deviations)
    variance = deviations @ deviations * independent / max(independent - 1, 1)
    return Estimate(mean=mean, error=float(variance**0.5 / len(values)), count=len(values))


def pooled(parts: Sequence[Estimate]) -> Estimate:
    """Return the mean over the cases of several independent estimates."""
    count = sum(part.count for part in parts)
    return Estimate(
        mean=sum(part.mean * part.count for part in parts) / max(count, 1),
        error=sum((part.error * part.count) ** 2 for part in parts) ** 0.5 / max(count, 1),
        count=count,
    )


@dataclass(frozen=True)
class Interval:
    mean: float
    margin: float | None
    """Half the width of the 95% confidence interval; None where there is no spread to estimate it from."""
    count: int

    @classmethod
    def of(cls, estimate: Estimate) -> Interval:
        from scipy.special import stdtrit

        count = estimate.count
        # Student's t, as a segment may hold just a few users.
        margin = float(stdtrit(count - 1, 0.975)) * estimate.error if estimate.error else None
        return cls(estimate.mean, margin, count)

    @property
    def ends(self) -> tuple[float, float]:
        return self.mean - (self.margin or 0), self.mean + (self.margin or 0)

    @property
    def finding(self) -> str:
        """Say what this interval of a difference shows."""
        # A handful of users may all have the same lead by chance.
        unsure = self.margin is None and self.count < 30
        if unsure or abs(self.mean) <= (self.margin or 0):
            return "no clear difference"
        return "better" if self.mean > 0 else "worse"


def is_clear_gain(gains: np.ndarray) -> bool:
    """Return whether the 95% interval of the mean of the users' gains lies above 0."""
    return Interval.of(estimate(gains)).finding == "better"
