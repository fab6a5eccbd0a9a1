"""Carrying users' lists over from a run that had the same models and settings, and other rules.

A list is the best of what may be served. Taking away an item that it does not hold only removes a loser, so
the list stands. An item that comes back might beat any, so all who may now be served it are ranked again.

    since the earlier run                       ranked again
    tea is blocked                              those who have tea on a list, or among its reasons
    tea is sold out                             those who have tea on a list
    tea is no longer excluded for Ann           Ann
    tea is back in stock                        everyone
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from longtail.dataset.users import Users
from longtail.kernels.picking import are_among
from longtail.lake.runs import Run
from longtail.outputs.cut import item_numbers
from longtail.outputs.for_user import UserLists
from longtail.outputs.page import Page
from longtail.outputs.places import Lists


def can_carry(page: Page) -> bool:
    """A boost, the long tail's share and rotation depend on more than which items beat which."""
    return not any(lists.is_boosted or lists.rotation or lists.maker.serve.long_tail for lists in page.lists)


@dataclass(frozen=True)
class Carried:
    run: Run
    page: Page
    """This made the earlier run's lists."""

    def lists(self, tonight: Page, users: Users, ids: pa.Array) -> tuple[np.ndarray, list[Lists]] | None:
        """Return a flag for each user whose lists all stand, and the earlier lists. With none, None."""
        pairs, stands = list(zip(self.page.lists, tonight.lists, strict=True)), np.ones(len(users), bool)
        for before, now in pairs:
            stands &= _gains_nothing(before, now, users)
        if not stands.any():
            return None
        earlier = [self._stored(before, users, ids) for before, _ in pairs]
        for lists, (_, now) in zip(earlier, pairs, strict=True):
            stands &= _loses_nothing(lists, now, users)
        return stands, earlier

    def _stored(self, made_by: UserLists, users: Users, ids: pa.Array) -> Lists:
        table, maker = made_by.output.file(self.run, users.block).read_table(), made_by.maker
        table = table.filter(pc.is_in(table["user_id"], ids))
        rows, columns = pc.index_in(table["user_id"], ids).to_numpy(), table["rank"].to_numpy() - 1
        lists = Lists.empty(len(users), maker.serve.n, maker.serve.reasons)
        lists.items[rows, columns] = item_numbers(maker.model.ratings, table["item_id"])
        lists.scores[rows, columns] = table["score"].to_numpy()
        lists.origins[rows, columns] = pc.index_in(table["source"], pa.array(maker.sources)).to_numpy()
        counts = pc.list_value_length(table["because"]).to_numpy()
        because = lists.because[rows, columns]
        reasons = item_numbers(maker.model.ratings, pc.list_flatten(table["because"]))
        because[np.arange(maker.serve.reasons) < counts[:, None]] = reasons
        lists.because[rows, columns] = because
        return lists


def _gains_nothing(before: UserLists, now: UserLists, users: Users) -> np.ndarray:
    """Return a flag for each user whose list may hold and cite nothing that it could not before."""
    then, rules = before.maker.rules, now.maker.rules
    has_same_labels = all(map(np.array_equal, before.caps.labels, now.caps.labels))
    if not has_same_labels or (rules.citable & ~then.citable).any():
        return np.zeros(len(users), bool)
    stands = np.ones(len(users), bool)
    segments = np.column_stack([before.segments(users)[:, 0], now.segments(users)[:, 0]])
    moves, numbers = np.unique(segments, axis=0, return_inverse=True)
    for number, (old, new) in enumerate(moves.tolist()):
        stands[numbers.ravel() == number] = not (now.allowed(new) & ~before.allowed(old)).any()
    if then.has_exclusions:
        was_out = before.ruled_out(replace(users, ratings=before.maker.model.ratings))
        stands &= was_out.sums(now.ruled_out(users).find(was_out.owners(), was_out.indices) < 0) == 0
    return stands


def _loses_nothing(lists: Lists, now: UserLists, users: Users) -> np.ndarray:
    """Return a flag for each user whose list holds and cites nothing that is forbidden tonight."""
    is_out, segments = are_among(now.ruled_out(users), lists.items), now.segments(users)[:, 0]
    for segment in np.unique(segments).tolist():
        is_out[segments == segment] |= ~now.allowed(segment)[lists.items[segments == segment]]
    is_out |= ((lists.because >= 0) & ~now.maker.rules.citable[lists.because]).any(axis=2)
    return np.asarray(~(is_out & (lists.items >= 0)).any(axis=1))
