"""What the kinds that have a list for each user share."""

from __future__ import annotations

import logging
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from longtail.compute.cluster import Sums
from longtail.dataset.ratings import Ratings
from longtail.models.base import Model
from longtail.outputs.carrying import Carried, can_carry
from longtail.outputs.cells import Cells
from longtail.outputs.cut import item_numbers
from longtail.outputs.for_user import UserLists
from longtail.outputs.kinds.base import ShapedKind
from longtail.outputs.kinds.context import ListContext
from longtail.outputs.output import RECOMMENDATIONS, Output
from longtail.outputs.page import Page
from longtail.outputs.page_files import write_block, write_unknown_user
from longtail.outputs.scope import Scope
from longtail.outputs.settings import ServeSettings, UserListSettings
from longtail.outputs.user_lists import ListMaker

_log = logging.getLogger(__name__)


class UserListKind(ShapedKind):
    settings: UserListSettings

    @property
    def output(self) -> Output:
        return self.table_like(RECOMMENDATIONS)

    @property
    def user_columns(self) -> None:
        return None

    @abstractmethod
    def user_lists(self, context: ListContext, model: str | None = None) -> UserLists:
        """Return what makes the lists. With `model`, they are those that this one would give instead."""

    def for_unknown_user(self, context: ListContext) -> UserLists | None:
        """Return what makes the second of its `outputs`, if it has rows for unknown users."""
        return None

    def plain_page(self, context: ListContext, model: Model) -> Page:
        """Return what makes any model's lists under this list's conditions, without rerankers."""
        own = self.user_lists(context, "popular")
        serve = own.maker.serve.model_copy(update={"new_items": 0, "long_tail": 0, "reasons": 0})
        maker = ListMaker(model, serve, context.config.rules)
        plain = UserLists(own.output, maker, own.scope, exclude=own.exclude, only=own.only, now=own.now)
        return Page((plain,))

    def why_not_among(self) -> str:
        """Return what `explain` says of an item that its lists' `only` leaves out."""
        return f"It is not among those of the user's own items that a {self.settings.kind} list holds."

    def serve(self, context: ListContext) -> ServeSettings:
        return context.config.serve.model_copy(update={"n": self.settings.n, "long_tail": 0})

    def made_by(self, context: ListContext, maker: ListMaker) -> UserLists:
        """Return this maker's lists, under the settings that all lists by user have."""
        pins = self._pins(context.ratings)
        return UserLists(
            self.output,
            maker,
            Scope(context.ratings, self.name),
            is_boosted=bool(self.settings.boost),
            pins=pins[pins >= 0],
            max_per=self.settings.max_per,
            shown_to_all=self.shown_to_all(context),
            distinct_from=self.distinct_from,
        )

    def _pins(self, ratings: Ratings) -> np.ndarray:
        return item_numbers(ratings, pa.array(self.settings.pin, pa.string()))

    def prepare(self, ratings: Ratings, cells: Cells) -> dict[str, np.ndarray]:
        # A pinned item may leave the catalogue any day, which must not stop the night.
        for position in np.flatnonzero(self._pins(ratings) < 0):
            _log.warning("lists.%s.pin: there is no item %r", self.name, self.settings.pin[position])
        return super().prepare(ratings, cells)

    def write(self, context: ListContext) -> None:
        write_together(context, [self])


def write_together(context: ListContext, kinds: Sequence[UserListKind]) -> Sums:
    """Write lists by user in one stage, and return counts of the first one's rows."""
    run, ratings, carried = context.run, context.ratings, None
    page = Page(tuple(kind.user_lists(context) for kind in kinds))
    if context.same_models and can_carry(page):
        before = replace(context, run=context.same_models)
        carried = Carried(before.run, Page(tuple(kind.user_lists(before) for kind in kinds)))
    task = partial(write_block, run, ratings, page, context.only_users, carried)
    counts = context.cluster.map_in_batches("Writing lists", task, ratings.blocks)
    if for_unknown := tuple(filter(None, (kind.for_unknown_user(context) for kind in kinds))):
        write_unknown_user(run, ratings, Page(for_unknown))
    return sum(counts[1:], counts[0])
