"""Giving places to items that few lists would hold.

An item's position for a user is its rank among their candidates. Showing it costs more the further down it
stands and the more lists hold it already; the cheapest showings are made. That gives each item a cut-off
position, which is learned on a sample of users and then applied to all.
"""

from dataclasses import dataclass

import numpy as np

from longtail.kernels.hashing import uniforms
from longtail.kernels.sparse import pointers
from longtail.outputs.choice import Choice
from longtail.outputs.places import Lists
from longtail.outputs.rerankers.base import Reranker

SAMPLE_USERS = 20_000
_LEAST_DEPTH = 200


def depth_for(n: int) -> int:
    return max(_LEAST_DEPTH, 3 * n)


def _positions(keys: np.ndarray, depth: int) -> np.ndarray:
    """Ranks, with a fraction per user so that an item can go to just some of those who rank it alike."""
    return np.asarray(np.arange(depth) + uniforms(keys, depth)[:, None])


def cutoffs(candidates: np.ndarray, keys: np.ndarray, item_count: int, n: int, share: float) -> np.ndarray:
    shown = np.bincount(candidates[:, :n].ravel() + 1, minlength=item_count + 1)[1:]
    below = candidates[:, n:] >= 0
    items, positions = candidates[:, n:][below], _positions(keys, candidates.shape[1])[:, n:][below]
    if not len(items):
        return np.zeros(item_count)
    order = np.lexsort((positions, items))
    items, positions = items[order], positions[order]
    counts = np.bincount(items, minlength=item_count)
    costs = positions * (1.0 + shown[items] + np.arange(len(items)) - pointers(counts)[items]) ** 2
    price = np.quantile(costs, min(share * n * len(candidates) / len(costs), 1))
    found = np.where(counts > 0, 0, price / (1.0 + shown) ** 2)
    np.maximum.at(found, items[costs <= price], positions[costs <= price])
    return found


@dataclass(frozen=True)
class LongTail(Reranker):
    cutoffs: np.ndarray
    share: float

    def depth(self, n: int) -> int:
        return depth_for(n)

    def rerank(self, choice: Choice, candidates: Lists) -> Lists:
        """The promoted candidates end the first n."""
        items, n, depth = candidates.items, choice.n, candidates.items.shape[1]
        promoted = (items >= 0) & (_positions(choice.users.keys, depth) <= self.cutoffs[items])
        promoted[:, :n] = False
        promoted &= promoted.cumsum(axis=1) <= min(np.ceil(3 * self.share * n), n)
        kept = np.arange(depth) < n - promoted.sum(axis=1, keepdims=True)
        return candidates.reordered(np.argsort(~(kept | promoted), axis=1, kind="stable"))
