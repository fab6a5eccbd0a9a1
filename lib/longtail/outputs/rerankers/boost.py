"""A boost multiplies an item's odds.

Models' scores share neither scale nor sign, so the odds come from the rank: the item that a model ranks r-th
has 1 / r^ODDS_POWER of the odds of its first.
"""

from dataclasses import dataclass, replace

import numpy as np

from longtail.kernels.sparse import union
from longtail.kernels.top_n import first_unbanned
from longtail.models.base import Model
from longtail.outputs.choice import Choice
from longtail.outputs.places import POPULAR, Lists
from longtail.outputs.rerankers.base import Reranker

ODDS_POWER = 0.5
_TIER_RATIO = 4
_FEWEST_RANKED = 20


def odds(ranks: np.ndarray, factors: np.ndarray | float) -> np.ndarray:
    return np.asarray(factors * np.power(ranks, -ODDS_POWER, dtype=np.float64))


def boosted_order(items: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Return one ranking of items in the order of their boosted odds."""
    return np.asarray(items[np.argsort(-odds(np.arange(1, len(items) + 1), factors[items]), kind="stable")])


@dataclass(frozen=True)
class Boost(Reranker):
    """The scores of a boosted list are its odds."""

    factors: np.ndarray
    model: Model

    def depth(self, n: int) -> int:
        return max(2 * n, _FEWEST_RANKED)

    def rerank(self, choice: Choice, candidates: Lists) -> Lists:
        ranks = np.arange(1, candidates.items.shape[1] + 1)
        best = self._with_odds(candidates, ranks)
        # A large factor can lift an item from below the candidates. Items with like factors form a tier, and
        # the model is asked for its best of a tier only for those users whose list the tier could reach.
        tiers = np.floor(np.log(self.factors) / np.log(_TIER_RATIO))
        for tier in np.unique(tiers[choice.allowed])[::-1]:
            in_tier = choice.allowed & (tiers == tier)
            best = _by_odds(best)
            reach = odds(candidates.lengths + 1, float(self.factors[in_tier].max()))
            rows = np.flatnonzero((candidates.lengths > 0) & (reach > best.scores[:, choice.n - 1]))
            if len(rows):
                further = Lists.empty(len(choice.users), self.depth(choice.n))
                further.put(rows, self._below(choice.take(rows), candidates.take(rows), in_tier))
                best = Lists.beside([best, further])
        return _by_odds(best)

    def _with_odds(self, lists: Lists, ranks: np.ndarray) -> Lists:
        boosted = np.where(lists.items >= 0, odds(ranks, self.factors[lists.items]), 0)
        return replace(lists, scores=boosted.astype(np.float32))

    def _below(self, choice: Choice, candidates: Lists, in_tier: np.ndarray) -> Lists:
        """Return a tier's best items that are not among the candidates, with their odds."""
        depth, last_rank = self.depth(choice.n), np.count_nonzero(choice.allowed)
        rest = replace(choice, allowed=in_tier, banned=union(len(in_tier), choice.banned, candidates.rows))
        found = rest.best(self.model, depth)
        ranks = np.minimum(_ranks_below(candidates, found.scores), last_rank)
        # Items of which the model says nothing rank last.
        unscored = first_unbanned(
            choice.fill[in_tier[choice.fill]], union(len(in_tier), rest.banned, found.rows), depth
        )
        both = Lists.beside(
            [
                self._with_odds(found, ranks),
                self._with_odds(Lists.of(unscored, found.scores, POPULAR), np.array(last_rank)),
            ]
        )
        return both.reordered(np.argsort(-both.scores, axis=1, kind="stable")[:, :depth])


def _by_odds(lists: Lists) -> Lists:
    return lists.reordered(np.argsort(-lists.scores, axis=1, kind="stable"))


def _ranks_below(candidates: Lists, scores: np.ndarray) -> np.ndarray:
    """Estimate the ranks of scores that lie below the candidates', from how fast those fall.

    If the scores at ranks 10 and 40 are 0.9 and 0.7, a score of 0.5 is taken to have rank 160.
    """
    last = candidates.lengths[:, None]
    early = np.maximum(last // 4, 1)
    at_early, at_last = (
        np.take_along_axis(candidates.scores, rank - 1, 1).astype(float) for rank in (early, last)
    )
    with np.errstate(all="ignore"):
        estimate = last * (last / early) ** ((at_last - scores) / (at_early - at_last))
    return np.asarray(np.fmax(estimate, last + 1 + np.arange(scores.shape[1])))
