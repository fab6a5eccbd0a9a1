"""What the lists of some users may be chosen from."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from longtail.dataset.users import Users
from longtail.kernels.picking import are_among
from longtail.kernels.sparse import Rows
from longtail.models.base import Model
from longtail.outputs.places import MODEL, Lists

_SCORED_CELLS = 500_000
_LOWEST = np.finfo(np.float32).min


@dataclass(frozen=True)
class Choice:
    users: Users
    allowed: np.ndarray
    """A flag for each item."""
    banned: Rows
    """A sorted row of items for each user."""
    n: int
    """The length of the lists."""
    fill: np.ndarray
    """The allowed items in the order in which they fill short lists. It is empty under `among`."""
    among: Rows | None = None
    """A sorted row for each user, with the only items that their list may hold."""

    def take(self, rows: np.ndarray) -> Choice:
        among = None if self.among is None else self.among.take(rows)
        return replace(self, users=self.users.take(rows), banned=self.banned.take(rows), among=among)

    def permits(self, items: np.ndarray) -> np.ndarray:
        """Return a flag for each place of a table of shape (users, places)."""
        is_open = (items >= 0) & self.allowed[items] & ~are_among(self.banned, items)
        return np.asarray(is_open if self.among is None else is_open & are_among(self.among, items))

    def best(self, model: Model, depth: int) -> Lists:
        """Return the model's best among the permitted items."""
        if self.among is None:
            return Lists.of(*model.top(self.users, self.allowed, self.banned, depth), MODEL)
        best = Lists.empty(len(self.users), depth)
        # Users with about as many items are scored together, so that little of a table is padding.
        sizes = np.ceil(np.log2(np.maximum(self.among.lengths, 8))) * (self.among.lengths > 0)
        for size in np.unique(sizes[sizes > 0]).astype(int).tolist():
            rows = np.flatnonzero(sizes == size)
            for some in np.array_split(rows, min(-(-(len(rows) << size) // _SCORED_CELLS), len(rows))):
                best.put(some, self.take(some)._scored(model, depth))
        return best

    def _scored(self, model: Model, depth: int) -> Lists:
        assert self.among is not None
        lengths = self.among.lengths
        items = np.full((len(lengths), lengths.max()), -1, np.int32)
        items[np.arange(items.shape[1]) < lengths[:, None]] = self.among.indices
        items[~self.permits(items)] = -1
        scores = np.asarray(model.score(self.users, items), np.float32)
        is_scored = np.isfinite(scores)
        keys = np.where(items < 0, -np.inf, np.where(is_scored, scores, _LOWEST))
        scored = Lists.of(items, np.where(is_scored, scores, np.float32(np.inf)), MODEL)
        best = scored.reordered(np.argsort(-keys, axis=1, kind="stable")[:, :depth])
        return Lists.beside([best, Lists.empty(len(items), depth - best.items.shape[1])])
