"""Pinned items come first, for each user who may be served them."""

from dataclasses import dataclass

import numpy as np

from longtail.outputs.choice import Choice
from longtail.outputs.places import PIN, Lists
from longtail.outputs.rerankers.base import Reranker


@dataclass(frozen=True)
class Pins(Reranker):
    items: np.ndarray

    def rerank(self, choice: Choice, candidates: Lists) -> Lists:
        pins = np.tile(self.items, (len(choice.users), 1))
        pinned = Lists.of(pins, np.full(pins.shape, np.inf, np.float32), PIN)
        keep = np.hstack([choice.permits(pins), ~np.isin(candidates.items, self.items)])
        return Lists.beside([pinned, candidates]).keeping(keep)
