"""For each chosen item, the users who are most likely to want it and do not have it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa

from longtail.compute.cluster import Cluster
from longtail.dataset.ratings import Ratings
from longtail.dataset.users import Users
from longtail.lake.runs import Run
from longtail.models.base import Model
from longtail.outputs.cells import Cells
from longtail.outputs.kinds.base import ListKind
from longtail.outputs.kinds.context import ListContext
from longtail.outputs.output import Output
from longtail.outputs.own_events import EventFilter
from longtail.outputs.rules import Rules
from longtail.outputs.scope import Scope
from longtail.outputs.settings import ExcludingSettings, RulesSettings
from longtail.outputs.tables import ROW_GROUP

MAX_AUDIENCE_ITEMS = 10_000
_BATCH_CELLS = 4_000_000


class AudienceSettings(ExcludingSettings):
    """For each item that `where` selects, the users who are most likely to want it."""

    kind: Literal["audience"] = "audience"
    model: str | None = None
    """The model that ranks the users. It must be one that the run fits. Unset: the served model."""


class Audience(ListKind):
    settings: AudienceSettings

    @property
    def output(self) -> Output:
        return Output(
            self.name,
            ("item_id",),
            (("item_id", "text"), ("rank", "integer"), ("user_id", "text"), ("score", "real")),
            f"lists/{self.name}",
        )

    @property
    def user_columns(self) -> None:
        return None

    @property
    def _exclude(self) -> EventFilter | None:
        return EventFilter.given(self.settings.exclude, self.settings.exclude_days)

    @property
    def models(self) -> dict[str, str]:
        return {"model": self.settings.model} if self.settings.model else {}

    def allows_repeats(self, rules: RulesSettings) -> bool:
        return self._exclude is not None

    def prepare(self, ratings: Ratings, cells: Cells) -> dict[str, np.ndarray]:
        if exclude := self._exclude:
            exclude.check(f"lists.{self.name}.exclude", ratings)
        by_user = super().prepare(ratings, cells)
        if (count := int(Scope(ratings, self.name).allowed_for_anyone().sum())) > MAX_AUDIENCE_ITEMS:
            limit = f"past the limit of {MAX_AUDIENCE_ITEMS:,}"
            raise self.refusal("", f"is for {count:,} items, {limit}; narrow its `where`")
        return by_user

    def write(self, context: ListContext) -> None:
        model, scope = context.model(self.settings.model or context.served), Scope(context.ratings, self.name)
        search = _Search(model, scope, self.settings.n, self._exclude, context.rules, context.now)
        search.store(context.cluster, context.run, self.output)


@dataclass(frozen=True)
class _Best:
    """The best users of each item so far, by their number. Both tables have the shape (items, at most n)."""

    users: np.ndarray
    scores: np.ndarray
    n: int

    def __add__(self, other: _Best) -> _Best:
        users, scores = np.hstack([self.users, other.users]), np.hstack([self.scores, other.scores])
        order = np.lexsort((users, -scores))[:, : self.n]
        return _Best(np.take_along_axis(users, order, 1), np.take_along_axis(scores, order, 1), self.n)

    @classmethod
    def among(cls, users: np.ndarray, scores: np.ndarray, n: int) -> _Best:
        """`scores` has the shape (items, users)."""
        if len(users) <= n:
            return cls(np.broadcast_to(users, scores.shape), scores, n)
        places = np.argpartition(-scores, n, axis=1)[:, :n]
        return cls(users[places], np.take_along_axis(scores, places, 1), n)


@dataclass(frozen=True)
class _Search:
    model: Model
    scope: Scope
    n: int
    exclude: EventFilter | None
    rules: Rules
    now: int

    @cached_property
    def _items(self) -> np.ndarray:
        return np.flatnonzero(self.rules.allowed & self.scope.allowed_for_anyone()).astype(np.int32)

    def store(self, cluster: Cluster, run: Run, output: Output) -> None:
        ratings = self.model.ratings
        best = cluster.total("Finding audiences", self._best_in, ratings.blocks)
        rows, places = np.nonzero(np.isfinite(best.scores))
        users, user_ids = best.users[rows, places], np.empty(len(rows), object)
        for block, positions, own in ratings.user_ids.locate(users):
            user_ids[positions] = ratings.user_ids.read(block)["ids"].take(own).to_pylist()
        items = self._items[rows]
        columns = [
            ratings.items["ids"].take(items),
            places + 1,
            pa.array(user_ids, pa.string()),
            best.scores[rows, places],
        ]
        table = pa.table(columns, output.column_names).cast(output.schema)
        cuts = np.searchsorted(items, ratings.item_bounds)
        for block in ratings.blocks:
            output.file(run, block).write_table(table[cuts[block] : cuts[block + 1]], ROW_GROUP)

    def _best_in(self, block: int) -> _Best:
        ratings, n = self.model.ratings, self.n
        best = _Best(
            np.empty((len(self._items), 0), np.int64), np.empty((len(self._items), 0), np.float32), n
        )
        everyone = ratings.users(block)
        everyone = everyone.take(np.flatnonzero(everyone.liked.lengths * len(self._items)))
        for _, users in everyone.batches(_BATCH_CELLS // max(len(self._items), 1), _BATCH_CELLS):
            if len(users):
                scores = np.where(self._is_open(users), self._scores(users), np.float32(-np.inf))
                best += _Best.among(
                    users.places + ratings.user_bounds[block], np.ascontiguousarray(scores.T), n
                )
        return best

    def _scores(self, users: Users) -> np.ndarray:
        """Vectors come first, since a ranker's scores compare only within one user's list."""
        if (vectors := self.model.user_vectors(users)) is not None:
            return np.asarray(vectors @ self._item_vectors.T)
        return self.model.score(users, np.tile(self._items, (len(users), 1)))

    @cached_property
    def _item_vectors(self) -> np.ndarray:
        return np.asarray(self.model.item_vectors())[self._items]

    def _is_open(self, users: Users) -> np.ndarray:
        segments, of_users = np.unique(self.scope.segments(users), return_inverse=True)
        is_open = np.stack([self.scope.allowed(segment)[self._items] for segment in segments])[of_users]
        banned = self.rules.banned(users, self.exclude.items(users, self.now) if self.exclude else users.rows)
        places = np.searchsorted(self._items, banned.indices).clip(max=len(self._items) - 1)
        is_chosen = self._items[places] == banned.indices
        is_open[banned.owners()[is_chosen], places[is_chosen]] = False
        return is_open
