"""A model's best items for each user."""

from __future__ import annotations

from dataclasses import replace
from typing import Literal

from pydantic import Field

from longtail.dataset.ratings import Ratings
from longtail.outputs.earlier import Earlier
from longtail.outputs.for_user import UserLists, check_events
from longtail.outputs.freshness import Rotation
from longtail.outputs.kinds.base import ListKind
from longtail.outputs.kinds.context import ListContext
from longtail.outputs.output import RECOMMENDATIONS, Output, outputs_of
from longtail.outputs.scope import Cells, Scope
from longtail.outputs.settings import ExcludingSettings
from longtail.outputs.user_lists import ListMaker


class ForUserSettings(ExcludingSettings):
    """The served model's best items for each user. This is the default kind."""

    kind: Literal["for_user"] = "for_user"
    rotate_after: int | None = Field(None, ge=1)
    """An item rests once it has been offered to a user for this many nights without a response."""
    rest_nights: int = Field(7, ge=1)
    """How many nights such an item rests."""
    control_share: float = Field(0, ge=0, lt=1)
    """The share of users who form a control group. Their rows have the source `control`."""
    control_model: str = "popular"
    """The model that serves the control group. It must be one that the run fits."""


class ForUser(ListKind):
    settings: ForUserSettings

    @property
    def output(self) -> Output:
        return RECOMMENDATIONS if self.name == RECOMMENDATIONS.name else self.table_like(RECOMMENDATIONS)

    @property
    def is_restless(self) -> bool:
        return bool(self.settings.rotate_after)

    @property
    def control_share(self) -> float:
        return self.settings.control_share

    @property
    def models(self) -> dict[str, str]:
        return {"control_model": self.settings.control_model} if self.control_share else {}

    @property
    def user_columns(self) -> None:
        return None

    def prepare(self, ratings: Ratings, cells: Cells) -> None:
        check_events(self.name, self.settings, ratings)
        super().prepare(ratings, cells)

    def user_lists(self, context: ListContext, model: str | None = None) -> UserLists:
        """Return what makes the lists. With `model`, they are the plain lists of that one."""
        config, settings, is_main = context.config, self.settings, self.output == RECOMMENDATIONS
        serve = config.serve if is_main else config.serve.model_copy(update={"n": settings.n, "long_tail": 0})
        plain = serve.model_copy(update={"new_items": 0, "long_tail": 0})

        def plain_maker(name: str) -> ListMaker:
            return ListMaker(context.model(name), plain, config.rules, is_fallback=name == "popular")

        maker = plain_maker(model) if model else ListMaker(context.model(context.served), serve, config.rules)
        return UserLists(
            context.run,
            self.output,
            settings,
            maker.prepared(context.cluster),
            None if is_main else Scope(context.ratings, self.name),
            plain_maker(settings.control_model) if self.control_share and not model else None,
            self.control_share,
            context.now if settings.exclude_days else 0,
        )

    def earlier(self, context: ListContext) -> Earlier | None:
        """Return the previous run, if it had this list."""
        previous = context.previous_run
        return (
            Earlier(previous, context.ratings) if previous and self.output in outputs_of(previous) else None
        )

    def rotating(self, context: ListContext) -> UserLists:
        lists, settings, previous = self.user_lists(context), self.settings, context.previous_run
        if not (lists.scope and settings.rotate_after):
            return lists
        is_new_night = previous is not None and previous.date < context.run.date
        nights = settings.rotate_after, settings.rest_nights
        rotation = Rotation(
            lists.scope, self.output, settings.n, *nights, self.earlier(context), is_new_night
        )
        return replace(lists, rotation=rotation)

    def write(self, context: ListContext) -> None:
        context.cluster.map(f"Writing {self.name}", self.rotating(context).write, context.ratings.blocks)
