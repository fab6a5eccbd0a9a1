"""A user of whom the model knows nothing gets what users with the same features like lately."""

from dataclasses import dataclass

import numpy as np

from longtail.kernels.sparse import Rows
from longtail.kernels.top_n import top_sums
from longtail.outputs.choice import Choice
from longtail.outputs.places import POPULAR, Lists
from longtail.outputs.rerankers.base import Reranker


@dataclass(frozen=True)
class Newcomers(Reranker):
    items_by_feature: Rows

    def rerank(self, choice: Choice, candidates: Lists) -> Lists:
        rows = np.flatnonzero(candidates.items[:, 0] < 0)
        if len(rows):
            features, depth = choice.users.take(rows).features, candidates.items.shape[1]
            traits, banned = features.where(features.values == 1), choice.banned.take(rows)
            items, scores = top_sums(traits, self.items_by_feature, choice.allowed, banned, depth)
            candidates.put(rows, Lists.of(items, scores, POPULAR))
        return candidates
