"""A user's list: the model's best under the rules, reranked, cut to N, and filled with what is popular."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from longtail.compute.cluster import Cluster
from longtail.dataset.users import Users
from longtail.kernels.hashing import uniforms
from longtail.kernels.sparse import Rows
from longtail.models.base import Model
from longtail.models.content.base import ContentModel
from longtail.models.content.lookalike import Lookalike
from longtail.outputs.caps import Caps
from longtail.outputs.choice import Choice
from longtail.outputs.fallback import Fallback
from longtail.outputs.places import MODEL, NEW, OTHER_SOURCES, POPULAR, Lists
from longtail.outputs.reasons import Reasons
from longtail.outputs.rerankers import long_tail
from longtail.outputs.rerankers.base import Reranker
from longtail.outputs.rerankers.boost import Boost, boosted_order
from longtail.outputs.rerankers.new_items import NewItems, UnratedItems
from longtail.outputs.rerankers.newcomers import Newcomers
from longtail.outputs.rerankers.pins import Pins
from longtail.outputs.rules import Rules
from longtail.outputs.settings import RulesSettings, ServeSettings

SHORTLIST = 40
"""A model is asked for at least this many candidates, which all its lists choose from first."""
_BATCH_CELLS = 8_000_000
_DEEPEST = 5000


@dataclass(frozen=True)
class Shape:
    """What a named list adds to the rules, for one segment of users."""

    allowed: np.ndarray | None = None
    boosts: np.ndarray | None = None
    pins: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))
    caps: Caps | None = None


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
        promise = self._lookalike.promise[items] if self._lookalike else np.zeros(len(items))
        return items[np.lexsort((-promise, -self._fallback.scores[items]))]

    @cached_property
    def _lookalike(self) -> Lookalike | None:
        return Lookalike.beside(self.model)

    @property
    def explainers(self) -> dict[int, Model]:
        """Return the model that gives the reasons for each origin that has any."""
        return {MODEL: self.model} | ({NEW: self._lookalike} if self._lookalike else {})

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
            _BATCH_CELLS // (20 * max(self.depth, 80)), _BATCH_CELLS // max(self.serve.n, 10)
        )

    def batches(self, users: Users) -> Iterator[Users]:
        return (batch for _, batch in self.numbered_batches(users))

    @property
    def depth(self) -> int:
        """Return the length of its shortlist."""
        n = self.serve.n
        return long_tail.depth_for(n) if self.serve.long_tail else max(SHORTLIST, 2 * n)

    def shortlist(self, users: Users, banned: Rows) -> Lists:
        """Return the model's best under the rules alone."""
        return self.best(Choice(users, self.rules.allowed, banned, self.serve.n, self.popular), self.depth)

    def best(self, choice: Choice, depth: int) -> Lists:
        if self.is_fallback and choice.among is None:
            return Lists.empty(len(choice.users), depth)
        return choice.best(self.model, depth)

    def lists(self, users: Users, banned: Rows | None = None) -> Lists:
        """Return each user's list under the rules alone, without their `banned` items."""
        banned = self.rules.banned(users) if banned is None else banned
        return self.shaped_lists(self.choice(users, banned, Shape()), Shape(), self.shortlist(users, banned))

    def choice(self, users: Users, banned: Rows, shape: Shape, among: Rows | None = None) -> Choice:
        allowed = self.rules.allowed if shape.allowed is None else self.rules.allowed & shape.allowed
        fill = self.popular[allowed[self.popular]] if among is None else self.popular[:0]
        fill = fill if shape.boosts is None else boosted_order(fill, shape.boosts)
        return Choice(users, allowed, banned, self.serve.n, fill, among)

    def rerankers(self, choice: Choice, shape: Shape) -> list[Reranker]:
        """Return what acts on the model's candidates, in this order."""
        is_open, links = choice.among is None, self._fallback.by_user_feature
        lookalike = self._lookalike if is_open else None
        rerankers: list[Reranker] = []
        if lookalike and not (isinstance(self.model, ContentModel) or self.is_fallback):
            rerankers.append(UnratedItems(lookalike))
        if self.cutoffs is not None:
            rerankers.append(long_tail.LongTail(self.cutoffs, self.serve.long_tail))
        if is_open and links:
            rerankers.append(Newcomers(links))
        if shape.boosts is not None:
            rerankers.append(Boost(shape.boosts, self.model))
        if len(shape.pins):
            rerankers.append(Pins(shape.pins))
        if lookalike and self.serve.new_items:
            rerankers.append(NewItems(lookalike, self.serve.new_items))
        return rerankers

    def shaped_lists(self, choice: Choice, shape: Shape, shortlist: Lists | None) -> Lists:
        """Return each user's list. The model is asked again only for those whose shortlist falls short."""
        rerankers, caps = self.rerankers(choice, shape), shape.caps or self.rules.caps
        needed = max([choice.n, *(reranker.depth(choice.n) for reranker in rerankers)])
        lists, depth = Lists.empty(len(choice.users), choice.n), self.depth
        unfinished = np.arange(len(choice.users))

        def finish(rows: np.ndarray, some: Choice, candidates: Lists, has_more: np.ndarray) -> np.ndarray:
            """Put these lists in, and return the rows of those that more candidates would improve."""
            for reranker in rerankers:
                candidates = reranker.rerank(some, candidates)
            made, ran_out = self._cut(some, candidates, caps)
            lists.put(rows, made)
            return np.asarray(rows[has_more & ran_out])

        if shortlist is not None:
            has_more = shortlist.items[:, -1] >= 0
            candidates = shortlist.keeping(choice.permits(shortlist.items))
            is_too_few = has_more & (candidates.lengths < needed)
            rows = np.flatnonzero(~is_too_few)
            crowded_out = finish(rows, choice.take(rows), candidates.take(rows), has_more[rows])
            unfinished = np.union1d(np.flatnonzero(is_too_few), crowded_out)
            depth *= 4 if caps else 1
        while len(unfinished):
            left = []
            for rows, _ in choice.users.take(unfinished).batches(_BATCH_CELLS // (20 * depth), _BATCH_CELLS):
                some = choice.take(unfinished[rows])
                candidates = self.best(some, depth)
                left.append(finish(unfinished[rows], some, candidates, candidates.items[:, -1] >= 0))
            unfinished, depth = np.concatenate(left)[: None if depth < _DEEPEST else 0], 4 * depth
        return lists

    def _cut(self, choice: Choice, candidates: Lists, caps: Caps) -> tuple[Lists, np.ndarray]:
        """Return the first n that fit under the caps, and for whom the candidates ran out too soon."""
        width = candidates.items.shape[1]
        places = caps.pick(candidates.items, choice.fill, choice.banned, choice.n)
        lists, is_filled = candidates.reordered(np.clip(places, 0, width - 1)), places >= width
        lists.items[is_filled], lists.origins[is_filled] = choice.fill[places[is_filled] - width], POPULAR
        lists.items[places < 0] = -1
        # Scores never rise along a list. What the model did not score takes the score of its neighbour.
        by_model = (places >= 0) & ~is_filled & (lists.scores != np.inf)
        has_model = by_model.any(axis=1, keepdims=True)
        is_scored = np.where(has_model, by_model, is_filled | ~is_filled.any(axis=1, keepdims=True))
        scores = np.where(has_model, lists.scores, self._fallback.scores[lists.items])
        scores = np.where(is_scored, scores, np.float32(np.inf))
        first = np.take_along_axis(scores, is_scored.argmax(axis=1)[:, None], 1)
        scores = np.minimum.accumulate(np.minimum(scores, first), axis=1)
        # Where the fill found nothing that fits, no further candidate would.
        ran_out = is_filled if choice.among is None else places < 0
        return replace(lists, scores=scores), np.asarray(ran_out.any(axis=1))

    def with_reasons(self, users: Users, lists: Lists) -> Lists:
        (found,) = Reasons(users, self.rules.citable, self.serve.reasons).of([(lists, self.explainers)])
        return replace(lists, because=found)
