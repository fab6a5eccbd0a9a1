"""What every group of features does."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from longtail.dataset.ratings import Ratings
from longtail.models.base import Fitted, Plan
from longtail.models.blend.candidates import Candidates
from longtail.models.blend.generators import Generator

Columns = dict[str, np.ndarray]
"""Each feature has a name and values of shape (users, places), or (users, 1) if it describes the user."""


def bent(values: np.ndarray) -> np.ndarray:
    """Return scores of about 1 with their small differences stretched, as a logarithm would around 0."""
    return np.asarray(np.arcsinh(5 * values) / 2)


class FeatureGroup(ABC):
    """A group computes a few related features."""

    rests_on_fits = False
    """Its features come from fitted models, which on a past night know nothing of the newest items."""

    def __init__(self, ratings: Ratings, plan: Plan, generators: Sequence[Generator]) -> None:
        self.ratings, self.plan, self.generators = ratings, plan, generators

    @property
    def applies(self) -> bool:
        """Return whether the data has what these features are made from."""
        return True

    @property
    def is_default(self) -> bool:
        """Return whether it earns its time on data of this shape, and so is part of `default`."""
        return True

    @property
    def models(self) -> Sequence[Fitted]:
        """Return the models that must be fitted for these features."""
        return ()

    @abstractmethod
    def columns(self, candidates: Candidates) -> Columns: ...

    def evidence(self, generator: Generator, candidates: Candidates) -> Columns:
        """Return those of the columns that are 0 for an item about which a generator has nothing to say."""
        return {}

    @property
    def priors(self) -> dict[str, float]:
        """Return the weights that some of the features have when there is nothing to learn from."""
        return {}
