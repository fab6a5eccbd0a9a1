"""Examples are what a ranker learns from."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from longtail.lake.arrays import Arrays

_TABLES = ("folds", "features", "offered", "chosen", "stands_for")


@dataclass(frozen=True)
class Examples:
    """These are the candidates of users who went on to like at least one of them."""

    names: list[str]
    folds: np.ndarray
    """All the examples of one user are in the same fold."""
    features: np.ndarray
    """The shape is (users, places, features)."""
    offered: np.ndarray
    """This flags the places that hold a candidate, and has the shape (users, places)."""
    chosen: np.ndarray
    """This flags the candidates that were liked."""
    priors: Mapping[str, float] = field(default_factory=dict)
    """These are the weights that some features have before anything is learned."""
    stands_for: np.ndarray | None = None
    """Where the places are a sample of the candidates, each stands for this many of them."""

    def __len__(self) -> int:
        return len(self.folds)

    @property
    def weights(self) -> np.ndarray:
        """Return how many candidates each place stands for, which is 0 for an empty one."""
        return self.offered.astype(np.float32) if self.stands_for is None else self.stands_for

    @classmethod
    def empty(cls, names: list[str]) -> Examples:
        flags = np.zeros((0, 1), bool)
        return cls(names, np.zeros(0, np.int8), np.zeros((0, 1, len(names)), np.float16), flags, flags)

    @classmethod
    def stack(cls, parts: Sequence[Examples]) -> Examples:
        width = max(part.offered.shape[1] for part in parts)

        def joined(tables: list[np.ndarray]) -> np.ndarray:
            whole = np.zeros((sum(map(len, tables)), width, *tables[0].shape[2:]), np.result_type(*tables))
            for table, stop in zip(tables, np.cumsum(list(map(len, tables))), strict=True):
                whole[stop - len(table) : stop, : table.shape[1]] = table
            return whole

        return replace(
            parts[0],
            folds=np.concatenate([part.folds for part in parts]),
            features=joined([part.features for part in parts]),
            offered=joined([part.offered for part in parts]),
            chosen=joined([part.chosen for part in parts]),
            stands_for=joined([part.weights for part in parts]),
        )

    def take(self, rows: np.ndarray | slice) -> Examples:
        return replace(self, **{name: table[rows] for name, table in self.to_arrays().items()})

    def compact(self) -> Examples:
        """Return these examples at half the size, for storing."""
        return replace(self, features=self.features.astype(np.float16))

    def described_by(self, names: Sequence[str]) -> Examples:
        """Return these examples with only the features that are among `names`, ready to learn from."""
        columns = [column for column, name in enumerate(self.names) if name in names]
        features = self.features if len(columns) == len(self.names) else self.features[:, :, columns]
        kept = [self.names[column] for column in columns]
        return replace(self, names=kept, features=np.ascontiguousarray(features, np.float32))

    def to_arrays(self) -> Arrays:
        return {name: self.weights if name == "stands_for" else getattr(self, name) for name in _TABLES}

    @classmethod
    def from_arrays(cls, names: list[str], arrays: Arrays) -> Examples:
        return cls(names, **{name: arrays[name] for name in _TABLES})
