"""For each chosen item, the users who are most likely to want it and do not have it."""

from __future__ import annotations

from typing import Literal

import numpy as np

from longtail.dataset.ratings import Ratings
from longtail.outputs.audiences import MAX_AUDIENCE_ITEMS, Audiences
from longtail.outputs.cells import Cells
from longtail.outputs.kinds.base import ListKind
from longtail.outputs.kinds.context import ListContext
from longtail.outputs.output import Output
from longtail.outputs.own_events import EventFilter
from longtail.outputs.scope import Scope
from longtail.outputs.settings import ExcludingSettings, RulesSettings
from longtail.outputs.tables import ROW_GROUP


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
        return EventFilter.to_exclude(self.settings.exclude, self.settings.exclude_days)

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
        items, ratings = np.flatnonzero(self.allowed_for_anyone(context)).astype(np.int32), context.ratings
        audiences = Audiences(model, items, self.settings.n, context.rules, scope, self._exclude, context.now)
        table, numbers = audiences.find(context.cluster)
        cuts = np.searchsorted(numbers, ratings.item_bounds)
        for block in ratings.blocks:
            self.output.file(context.run, block).write_table(table[cuts[block] : cuts[block + 1]], ROW_GROUP)
