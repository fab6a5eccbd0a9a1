"""In the blend's last stage, a ranker turns a candidate's features into its score."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from scipy.special import log_softmax

from longtail import plugins
from longtail.errors import InputError
from longtail.kernels.choice import fit_choices, softmax_terms
from longtail.kernels.network import Layers, fit_network
from longtail.lake.arrays import Arrays
from longtail.models.blend.examples import Examples

# A few dozen weights gain nothing from more users than this.
_LINEAR_USERS = 1500
Scorer = Callable[[np.ndarray], np.ndarray]


class Ranker(ABC):
    """A ranker learns from examples, and scores rows of features. A plug-in writes the abstract methods."""

    name: ClassVar[str]
    fewest_users: ClassVar[int] = 0
    """With fewer examples, `auto` does not try this ranker."""

    @classmethod
    @abstractmethod
    def learn(cls, examples: Examples, regularization: float, seed: int) -> Self: ...

    @abstractmethod
    def score(self, features: np.ndarray) -> np.ndarray:
        """Return scores of shape (rows,) for features of shape (rows, features)."""

    @abstractmethod
    def to_arrays(self) -> Arrays: ...

    @classmethod
    @abstractmethod
    def from_arrays(cls, arrays: Arrays) -> Self: ...

    @classmethod
    def mean(cls, rankers: Sequence[Self]) -> Scorer:
        """Return a function that gives the mean of these rankers' scores."""
        return lambda features: np.mean([ranker.score(features) for ranker in rankers], axis=0)

    def slopes(self, features: np.ndarray) -> np.ndarray:
        """Return how the score changes with each feature, on average over these rows."""
        steps = np.diag(np.maximum(features.std(axis=0), 1e-3) / 2)
        rises = [np.mean(self.score(features + step) - self.score(features - step)) for step in steps]
        return np.asarray(rises / (2 * steps.diagonal()))

    def loss(self, examples: Examples) -> float:
        """Return the cross-entropy of the users' choices, summed over the users."""
        scores = self.score(examples.features.reshape(-1, len(examples.names)))
        offsets, targets = softmax_terms(examples.weights, examples.chosen)
        logs = log_softmax(scores.reshape(offsets.shape) + offsets, axis=1)
        return -float((np.where(examples.chosen, logs, 0) * targets).sum())


@dataclass(frozen=True)
class Linear(Ranker):
    """The score is a weighted sum of the features."""

    name = "linear"
    weights: np.ndarray

    @classmethod
    def learn(cls, examples: Examples, regularization: float, seed: int) -> Self:
        prior = np.array([examples.priors.get(name, 0.0) for name in examples.names])
        some = examples.take(slice(_LINEAR_USERS))
        return cls(
            fit_choices(some.features, some.weights, some.chosen, prior, regularization).astype(np.float32)
        )

    @classmethod
    def mean(cls, rankers: Sequence[Self]) -> Scorer:
        return cls(np.mean([ranker.weights for ranker in rankers], axis=0)).score

    def score(self, features: np.ndarray) -> np.ndarray:
        return np.asarray(features @ self.weights)

    def slopes(self, features: np.ndarray) -> np.ndarray:
        return self.weights

    def to_arrays(self) -> Arrays:
        return {"weights": self.weights}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(arrays["weights"])


@dataclass(frozen=True)
class Network(Ranker):
    """A small neural network can learn that one feature matters only where another is high."""

    name = "network"
    fewest_users = 500
    layers: Layers

    @classmethod
    def learn(cls, examples: Examples, regularization: float, seed: int) -> Self:
        return cls(fit_network(examples.features, examples.weights, examples.chosen, seed))

    @classmethod
    def mean(cls, rankers: Sequence[Self]) -> Scorer:
        direct, hidden, biases, output = zip(*(ranker.layers for ranker in rankers), strict=True)
        return Layers(
            np.mean(direct, axis=0), np.hstack(hidden), np.hstack(biases), np.hstack(output) / len(rankers)
        ).scores

    def score(self, features: np.ndarray) -> np.ndarray:
        return self.layers.scores(features)

    def slopes(self, features: np.ndarray) -> np.ndarray:
        return self.layers.mean_slopes(features)

    def to_arrays(self) -> Arrays:
        return self.layers._asdict()

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(Layers(**arrays))


RANKERS: dict[str, type[Ranker]] = {ranker.name: ranker for ranker in (Linear, Network)}
"""These are ours. Other packages name theirs in the entry point group `longtail.rankers`."""


def ranker_names() -> list[str]:
    return list({**RANKERS, **plugins.installed("rankers")})


def ranker_class(name: str) -> type[Ranker]:
    if name in RANKERS:
        return RANKERS[name]
    if name not in plugins.installed("rankers"):
        raise InputError(f"this blend was fitted with the ranker {name}; install the package that has it")
    found = plugins.load("rankers", name)
    if not (isinstance(found, type) and issubclass(found, Ranker) and getattr(found, "name", None) == name):
        raise InputError(
            f'the plug-in {name} must be a subclass of longtail.extend.Ranker with name = "{name}"'
        )
    return found
