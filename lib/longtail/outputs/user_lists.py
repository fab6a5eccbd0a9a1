"""A user's list: the model's best under the rules, with places for the tail, filled with what is popular."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from longtail.compute.cluster import Cluster
from longtail.dataset.users import Users
from longtail.kernels.hashing import uniforms
from longtail.kernels.picking import largest_terms, pick_lists
from longtail.kernels.sparse import Rows
from longtail.models.base import Model
from longtail.models.content.liked import LikedContent
from longtail.outputs.fallback import Fallback
from longtail.outputs.places import MODEL, NEW, OTHER_SOURCES, POPULAR, Lists
from longtail.outputs.rerankers import long_tail
from longtail.outputs.rerankers.base import Choice, Reranker
from longtail.outputs.rerankers.new_items import NewItems
from longtail.outputs.rerankers.newcomers import Newcomers
from longtail.outputs.rules import Rules
from longtail.outputs.settings import RulesSettings, ServeSettings

_BATCH_CELLS = 8_000_000
_DEEPEST = 5000
_STEADY_DEPTH = 3
"""An item stays in a steady list while the model ranks it within this many times the list's length."""


@dataclass(frozen=True)
class ListMaker:
    model: Model
    serve: ServeSettings
    rule_settings: RulesSettings | None = None
    """Without them, the only rule is that a user's own items are left out, unless `repeats` is set."""
    cutoffs: np.ndarray | None = None
    repeats: bool = False
    is_fallback: bool = False
    """Whether the whole list is left to what is popular lately, as for an unknown user."""
    narrowed: np.ndarray | None = None
    """A flag for each item: only these may be served."""

    @property
    def sources(self) -> list[str]:
        """This names each origin."""
        return [self.model.name, *OTHER_SOURCES]

    @cached_property
    def rules(self) -> Rules:
        ratings = self.model.ratings
        rules = (
            Rules.load(ratings, self.rule_settings)
            if self.rule_settings
            else Rules.none(ratings, self.repeats)
        )
        return rules if self.narrowed is None else replace(rules, allowed=rules.allowed & self.narrowed)

    @cached_property
    def _fallback(self) -> Fallback:
        return Fallback.of(self.model.ratings)

    @cached_property
    def popular(self) -> np.ndarray:
        """These are the allowed items, the most popular lately first."""
        items = np.flatnonzero(self.rules.allowed).astype(np.int32)
        return items[np.argsort(-self._fallback.scores[items], kind="stable")]

    @cached_property
    def _by_content(self) -> Model:
        return LikedContent(self.model.ratings, self.model.plan)

    def narrowed_to(self, allowed: np.ndarray) -> ListMaker:
        return replace(self, narrowed=allowed)

    def prepared(self, cluster: Cluster) -> ListMaker:
        """Return this maker with the long tail's cut-offs, if the tail has a share."""
        ratings, n, share = self.model.ratings, self.serve.n, self.serve.long_tail
        if not share:
            return self

        def sample(block: int) -> list[tuple[np.ndarray, np.ndarray]]:
            users, depth = ratings.users(block), long_tail.depth_for(n)
            chosen = uniforms(users.keys, 1) * ratings.user_count * depth < long_tail.SAMPLE_USERS * 200
            return [
                (self.model.top(batch, self.rules.allowed, self.rules.banned(batch), depth)[0], batch.keys)
                for batch in self.batches(users.take(np.flatnonzero(chosen)))
            ]

        batches = [
            batch for block in cluster.map("Measuring exposure", sample, ratings.blocks) for batch in block
        ]
        candidates, keys = map(np.concatenate, zip(*batches, strict=True))
        return replace(self, cutoffs=long_tail.cutoffs(candidates, keys, ratings.item_count, n, share))

    def numbered_batches(self, users: Users) -> Iterator[tuple[np.ndarray, Users]]:
        """Yield consecutive rows and their users, as many at a time as fit in a task's memory."""
        return users.batches(
            _BATCH_CELLS // (20 * max(self._depth, 80)), _BATCH_CELLS // max(self.serve.n, 10)
        )

    def batches(self, users: Users) -> Iterator[Users]:
        return (batch for _, batch in self.numbered_batches(users))

    @property
    def _depth(self) -> int:
        if self.serve.long_tail:
            return long_tail.depth_for(self.serve.n)
        return self.serve.n * (8 if self.rule_settings and self.rule_settings.max_per_category else 1)

    def lists(self, users: Users, banned: Rows | None = None, steady: Rows | None = None) -> Lists:
        """Return each user's list, without their `banned` items and close to their `steady` list."""
        banned = self.rules.banned(users) if banned is None else banned
        has_steady = steady is not None and len(steady.indices) > 0
        depth = max(self._depth, _STEADY_DEPTH * self.serve.n * has_steady)
        return self._lists(users, banned, steady or Rows.empty(len(users)), depth)

    def _lists(self, users: Users, banned: Rows, steady: Rows, depth: int) -> Lists:
        rules, n, popular = self.rules, self.serve.n, self.popular
        candidates = self._candidates(users, banned, steady, depth)
        more = (candidates.items >= 0).all(axis=1)
        places = pick_lists(
            candidates.items, popular, banned, rules.categories, rules.category_count, rules.cap, n
        )
        filled, columns = places >= depth, np.clip(places, 0, depth - 1)
        items, scores, origins = (
            np.take_along_axis(table, columns, 1)
            for table in (candidates.items, candidates.scores, candidates.origins)
        )
        items[filled], origins[filled], items[places < 0] = popular[places[filled] - depth], POPULAR, -1
        # Scores never rise along a list: what the model did not score repeats the score above it.
        scores = np.where(
            filled[:, :1], self._fallback.scores[items], np.where(filled, np.float32(np.inf), scores)
        )
        lists = Lists.of(items, np.minimum.accumulate(scores, axis=1), origins)
        crowded_out = np.flatnonzero(more & (filled | (places < 0)).any(axis=1))
        if len(crowded_out) and depth < _DEEPEST:
            for rows, batch in users.take(crowded_out).batches(_BATCH_CELLS // (80 * depth), _BATCH_CELLS):
                own = crowded_out[rows]
                lists.put(own, self._lists(batch, banned.take(own), steady.take(own), 4 * depth))
        return lists

    def _candidates(self, users: Users, banned: Rows, steady: Rows, depth: int) -> Lists:
        items, scores = self.model.top(users, self.rules.allowed, banned, depth)
        if self.is_fallback:
            items = np.full_like(items, -1)
        if len(steady.indices):
            order = _steady_order(items, steady, users.ratings.item_count, self.serve.n)
            items, scores = np.take_along_axis(items, order, 1), np.take_along_axis(scores, order, 1)
        candidates, choice = (
            Lists.of(items, scores, MODEL),
            Choice(users, self.rules.allowed, banned, self.serve.n),
        )
        for reranker in self.rerankers:
            candidates = reranker.rerank(choice, candidates)
        return candidates

    @cached_property
    def rerankers(self) -> list[Reranker]:
        """They act on the model's candidates in this order."""
        links = self._fallback.by_user_feature
        tail = None if self.cutoffs is None else long_tail.LongTail(self.cutoffs, self.serve.long_tail)
        return list(filter(None, [tail, links and Newcomers(links), self._new_items]))

    @cached_property
    def _new_items(self) -> NewItems | None:
        is_new = self.rules.allowed & self._fallback.is_new
        has_any = self.model.ratings.features[1] and is_new.any()
        return NewItems(self._by_content, is_new, self.serve.new_items) if has_any else None

    def new_places(self, users: Users) -> np.ndarray:
        return self._new_items.places(users, self.serve.n) if self._new_items else np.zeros(len(users), int)

    def with_reasons(self, users: Users, lists: Lists) -> Lists:
        found = np.full((*lists.items.shape, self.serve.reasons), -1, np.int32)
        if not self.serve.reasons:
            return lists
        everyone, with_new = np.arange(len(users)), np.flatnonzero((lists.origins == NEW).any(axis=1))
        for origin, rows, some in ((MODEL, everyone, users), (NEW, with_new, users.take(with_new))):
            model = self.model if origin == MODEL else self._by_content
            if len(rows) and (terms := model.reasons(some, lists.items[rows])) is not None:
                largest = largest_terms(some.liked, terms, self.serve.reasons)
                found[rows] = np.where((lists.origins[rows] == origin)[:, :, None], largest, found[rows])
        return replace(lists, because=found)


def _steady_order(candidates: np.ndarray, steady: Rows, item_count: int, n: int) -> np.ndarray:
    """Return an order of each user's ranked candidates in which their `steady` items come first.

    The very best candidates get in all the same, or no new item could ever reach a quiet user.
    """
    ranks = np.arange(candidates.shape[1])
    stays = steady.holds(candidates, item_count) & (ranks < _STEADY_DEPTH * n) | (ranks < n // 5)
    return np.argsort(~stays, axis=1, kind="stable")
