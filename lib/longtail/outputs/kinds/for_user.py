"""A model's best items for each user."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np
from pydantic import Field

from longtail.dataset.ratings import Ratings
from longtail.outputs.cells import Cells
from longtail.outputs.earlier import Earlier
from longtail.outputs.for_user import UserLists
from longtail.outputs.kinds.by_user import UserListKind
from longtail.outputs.kinds.context import ListContext
from longtail.outputs.output import RECOMMENDATIONS, Output, outputs_of, unknown_user_output
from longtail.outputs.own_events import EventFilter
from longtail.outputs.rotation import Rotation
from longtail.outputs.scope import Scope
from longtail.outputs.settings import ExcludingSettings, RulesSettings, ServeSettings, UserListSettings
from longtail.outputs.user_lists import ListMaker
from longtail.settings import Names

_FALLBACK = "popular"


class ForUserSettings(ExcludingSettings, UserListSettings):
    """A model's best items for each user. This is the default kind."""

    kind: Literal["for_user"] = "for_user"
    model: str | None = None
    """The model that makes the list. It must be one that the run fits. Unset: the served model."""
    only: Names | None = Field(None, min_length=1)
    """Only items that the user has one of these events on. The list is never padded."""
    only_days: float | None = Field(None, gt=0)
    """Only events of the last so many days count for `only`. By itself, it takes any event."""
    rotate_after: int | None = Field(None, ge=1)
    """An item rests once it has been offered to a user for this many nights without a response."""
    rest_nights: int = Field(7, ge=1)
    """How many nights such an item rests."""
    control_share: float = Field(0, ge=0, lt=1)
    """The share of users who form a control group. Their rows have the source `control`."""
    control_model: str = _FALLBACK
    """The model that serves the control group. It must be one that the run fits."""


class ForUser(UserListKind):
    settings: ForUserSettings

    @property
    def outputs(self) -> list[Output]:
        return [self.output, unknown_user_output(self.output)]

    @property
    def is_restless(self) -> bool:
        return bool(self.settings.rotate_after or self._only)

    @property
    def follows_the_date(self) -> bool:
        return bool(self.settings.rotate_after) or super().follows_the_date

    def allows_repeats(self, rules: RulesSettings) -> bool:
        return rules.repeats or self._exclude is not None

    @property
    def control_share(self) -> float:
        return self.settings.control_share

    @property
    def models(self) -> dict[str, str]:
        named = {
            "model": self.settings.model,
            "control_model": self.control_share and self.settings.control_model,
        }
        return {setting: model for setting, model in named.items() if model}

    @property
    def _only(self) -> EventFilter | None:
        return EventFilter.to_keep(self.settings.only, self.settings.only_days)

    @property
    def _exclude(self) -> EventFilter | None:
        """Left to `[rules]`, all of a user's own items would be out, and `only` would have none."""
        given = EventFilter.to_exclude(self.settings.exclude, self.settings.exclude_days)
        return given or (self._only and EventFilter((), None))

    def prepare(self, ratings: Ratings, cells: Cells) -> dict[str, np.ndarray]:
        if self.settings.only and ratings.feedback.explicit:
            raise self.refusal("only", "needs events, and these are ratings; only_days by itself takes any")
        for setting, events in (("exclude", self._exclude), ("only", self._only)):
            if events:
                events.check(f"lists.{self.name}.{setting}", ratings)
        return super().prepare(ratings, cells)

    def user_lists(self, context: ListContext, model: str | None = None) -> UserLists:
        settings, rules, serve = self.settings, context.config.rules, self.serve(context)

        def plain_maker(name: str) -> ListMaker:
            plain = serve.model_copy(update={"new_items": 0, "long_tail": 0})
            return ListMaker(context.model(name), plain, rules, is_fallback=name == _FALLBACK)

        own = ListMaker(context.model(settings.model or context.served), serve, rules)
        now = context.now if settings.exclude_days or settings.only_days else 0
        return replace(
            self.made_by(context, plain_maker(model) if model else own.prepared(context.cluster)),
            control=plain_maker(settings.control_model) if self.control_share and not model else None,
            control_share=self.control_share,
            exclude=self._exclude,
            only=partial(self._only.items, now=now) if self._only else None,
            now=now,
            rotation=self._rotation(context),
        )

    def for_unknown_user(self, context: ListContext) -> UserLists:
        return self.user_lists(context, _FALLBACK)

    def why_not_among(self) -> str:
        settings = self.settings
        events = " or ".join(settings.only or ()) or "event"
        days = f" in the last {settings.only_days:g} days" if settings.only_days else ""
        return f"The user has no {events} on it{days}, which lists.{self.name}.only asks for."

    def _rotation(self, context: ListContext) -> Rotation | None:
        settings, previous = self.settings, context.previous_run
        if not settings.rotate_after:
            return None
        had_list = previous and self.output in outputs_of(previous)
        return Rotation(
            Scope(context.ratings, self.name),
            self.output,
            settings.rotate_after,
            settings.rest_nights,
            Earlier(previous, context.ratings) if previous and had_list else None,
            is_new_night=previous is not None and previous.date < context.run.date,
        )


class Recommendations(ForUser):
    """The table `recommendations`, which `[serve]` and `[rules]` alone describe."""

    def __init__(self, serve: ServeSettings) -> None:
        super().__init__(RECOMMENDATIONS.name, ForUserSettings(n=serve.n))

    @property
    def output(self) -> Output:
        return RECOMMENDATIONS

    def serve(self, context: ListContext) -> ServeSettings:
        return context.config.serve

    def made_by(self, context: ListContext, maker: ListMaker) -> UserLists:
        return UserLists(RECOMMENDATIONS, maker)
