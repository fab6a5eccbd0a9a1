"""What each customer has bought and kept, by how likely they are to need it now."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np
import pyarrow as pa

from longtail.dataset.ratings import Ratings
from longtail.dataset.users import Users
from longtail.kernels.sparse import Rows
from longtail.models.base import fit_models
from longtail.models.habits.model import Habits
from longtail.models.habits.purchases import Purchases
from longtail.outputs.cells import Cells
from longtail.outputs.for_user import UserLists
from longtail.outputs.kinds.by_user import UserListKind
from longtail.outputs.kinds.context import ListContext
from longtail.outputs.output import Output
from longtail.outputs.own_events import EventFilter
from longtail.outputs.settings import UserListSettings
from longtail.outputs.user_lists import ListMaker


class BuyAgainSettings(UserListSettings):
    """Each customer's own purchases, with the date on which each is due."""

    kind: Literal["buy_again"] = "buy_again"


class BuyAgain(UserListKind):
    settings: BuyAgainSettings

    @property
    def output(self) -> Output:
        plain = super().output
        return replace(plain, columns=(*plain.columns, ("due", "date")))

    def prepare(self, ratings: Ratings, cells: Cells) -> dict[str, np.ndarray]:
        if not ratings.purchase_names:
            raise self.refusal("", "a buy_again list needs purchases, and these are ratings")
        return super().prepare(ratings, cells)

    def user_lists(self, context: ListContext, model: str | None = None) -> UserLists:
        habits = Habits(context.ratings, context.plan)
        fit_models(context.cluster, [habits])
        maker = ListMaker(
            context.model(model) if model else habits, self.serve(context), context.config.rules
        )
        return replace(
            self.made_by(context, maker),
            only=_bought,
            exclude=EventFilter((), None),
            more_columns=partial(_due_dates, habits),
        )

    def why_not_among(self) -> str:
        return "The user has not bought it, or has sent it back."


def _bought(users: Users) -> Rows:
    return Purchases.of(users).pairs


def _due_dates(habits: Habits, users: Users, lists: np.ndarray) -> dict[str, pa.Array]:
    days = habits.due_days(users, lists)[lists >= 0]
    return {"due": pa.array(np.nan_to_num(days).astype(np.int32), pa.date32(), mask=np.isnan(days))}
