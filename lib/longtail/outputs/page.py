"""Making the lists of the same users together, so that they share their work and agree."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from longtail.dataset.users import Users
from longtail.kernels.sparse import Rows, union
from longtail.outputs.for_user import UserLists
from longtail.outputs.own_events import EventFilter
from longtail.outputs.places import CONTROL, MODEL, Lists
from longtail.outputs.reasons import Reasons
from longtail.outputs.tables import lists_table

_Shortlists = dict[tuple[object, ...], Lists]
"""The shortlists of one batch of users, by all that a shortlist depends on."""


@dataclass(frozen=True)
class Page:
    """Lists that are made together, user by user. A list follows those that it must be distinct from.

    Lists with the same model and the same `exclude` choose from one shortlist, so the model scores each user
    once. No list depends on which others are there, except by `distinct_from`.
    """

    lists: tuple[UserLists, ...]

    def tables(
        self,
        users: Users,
        ids: pa.Array,
        resting: Mapping[str, Rows] | None = None,
        carried: tuple[np.ndarray, list[Lists]] | None = None,
    ) -> list[pa.Table]:
        """Return each list's table. `resting` has, by list, a row of items for each user of their block.

        `carried` has a flag for each user whose lists are not made again, and tables that hold those lists.
        """
        ruled_out: dict[EventFilter | None, Rows] = {}
        drafts = []
        for lists in self.lists:
            if lists.exclude not in ruled_out:
                ruled_out[lists.exclude] = lists.ruled_out(users)
            rests = (resting or {}).get(lists.output.name)
            drafts.append(_Draft.of(lists, users, ruled_out[lists.exclude], rests))
        due = np.arange(len(users))
        if carried:
            due = due[~carried[0]]
            drafts = [replace(draft, made=lists) for draft, lists in zip(drafts, carried[1], strict=True)]
        deepest = max((lists.maker for lists in self.lists), key=lambda maker: maker.depth)
        for rows, batch in deepest.numbered_batches(users.take(due)) if len(due) else ():
            _fill_in(drafts, due[rows], batch)
        return [draft.table(users, ids) for draft in drafts]


@dataclass(frozen=True)
class _Draft:
    """One list of many users, which is filled in batch by batch."""

    lists: UserLists
    ruled_out: Rows
    resting: Rows | None
    among: Rows | None
    segments: np.ndarray
    made: Lists

    @classmethod
    def of(cls, lists: UserLists, users: Users, ruled_out: Rows, resting: Rows | None) -> _Draft:
        made, among = (
            Lists.empty(len(users), lists.maker.serve.n, lists.maker.serve.reasons),
            lists.only and lists.only(users),
        )
        return cls(
            lists, ruled_out, resting and resting.take(users.places), among, lists.segments(users), made
        )

    def make(self, rows: np.ndarray, batch: Users, shown: list[Rows], shortlists: _Shortlists) -> Lists:
        """Return the lists of a batch, without the items that other lists have `shown` to each user."""
        lists, ruled_out = self.lists, self.ruled_out.take(rows)
        others = [*shown, *([self.resting.take(rows)] if self.resting else [])]
        banned = union(batch.ratings.item_count, ruled_out, *others) if others else ruled_out
        made = Lists.empty(len(rows), lists.maker.serve.n)
        for group, maker, shape in lists.groups(self.segments[rows]):
            among = self.among and self.among.take(rows[group])
            choice = maker.choice(batch.take(group), banned.take(group), shape, among)
            if choice.allowed.any():
                key = maker.model.path, maker.is_fallback, maker.depth, lists.exclude
                if among is None and key not in shortlists:
                    shortlists[key] = maker.shortlist(batch, ruled_out)
                shortlist = shortlists[key].take(group) if among is None else None
                made.put(group, maker.shaped_lists(choice, shape, shortlist))
        return made

    def table(self, users: Users, ids: pa.Array) -> pa.Table:
        self.made.origins[self.segments[:, 2] == 1] = CONTROL
        table = lists_table(self.made, self.lists.maker.sources, ids, users.ratings.items["ids"])
        more = self.lists.more_columns(users, self.made.items) if self.lists.more_columns else {}
        for name, column in more.items():
            table = table.append_column(name, column)
        return table


def _fill_in(drafts: list[_Draft], rows: np.ndarray, batch: Users) -> None:
    shortlists: _Shortlists = {}
    made: dict[str, Lists] = {}
    for draft in drafts:
        shown = [made[name].rows for name in draft.lists.distinct_from if name in made]
        made[draft.lists.output.name] = draft.make(rows, batch, shown, shortlists)
    parts = []
    for draft, lists in zip(drafts, made.values(), strict=True):
        maker, control = draft.lists.maker, draft.lists.control
        # The control group's rows are explained by its own model.
        by_control = (draft.segments[rows, 2:] == 1) & (lists.origins == MODEL) & bool(control)
        explainers = maker.explainers | ({CONTROL: control.model} if control else {})
        parts.append((replace(lists, origins=np.where(by_control, CONTROL, lists.origins)), explainers))
    maker = drafts[0].lists.maker
    reasons = Reasons(batch, maker.rules.citable, maker.serve.reasons).of(parts)
    for draft, lists, because in zip(drafts, made.values(), reasons, strict=True):
        draft.made.put(rows, replace(lists, because=because))
