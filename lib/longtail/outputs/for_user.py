"""One list for every user: `recommendations`, or a named one."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from longtail.dataset.users import Users
from longtail.kernels.hashing import hash_ids, uniforms
from longtail.kernels.sparse import Rows, union
from longtail.lake.arrays import text_array
from longtail.outputs.caps import Caps
from longtail.outputs.output import Output
from longtail.outputs.own_events import EventFilter
from longtail.outputs.places import CONTROL, MODEL, Lists
from longtail.outputs.reasons import Reasons
from longtail.outputs.rotation import Rotation
from longtail.outputs.scope import Scope
from longtail.outputs.tables import lists_table
from longtail.outputs.user_lists import ListMaker, Shape


def is_in_control(name: str, share: float, keys: np.ndarray) -> np.ndarray:
    """A user's group depends on their id and the list's name alone, so it is the same every night."""
    return np.asarray(uniforms(keys, int(hash_ids(text_array([name]))[0] >> np.uint64(2))) < share)


@dataclass(frozen=True)
class UserLists:
    """All that makes one output of lists by user. It travels to tasks."""

    output: Output
    maker: ListMaker
    scope: Scope | None = None
    control: ListMaker | None = None
    control_share: float = 0
    exclude: EventFilter | None = None
    """Without it, `[rules]` say which of a user's own items are left out."""
    only: Callable[[Users], Rows] | None = None
    """It gives each user's sorted row of the only items that they may be served. Nothing fills it up."""
    now: int = 0
    is_boosted: bool = False
    pins: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))
    max_per: Mapping[str, int] = field(default_factory=dict)
    shown_to_all: np.ndarray = field(default_factory=lambda: np.empty(0, np.int32))
    """The items of those lists in `distinct_from` that are the same for everyone."""
    distinct_from: tuple[str, ...] = ()
    rotation: Rotation | None = None
    more_columns: Callable[[Users, np.ndarray], Mapping[str, pa.Array]] | None = None
    """It gives the output's further columns for a table of items, with a cell for each filled place."""

    @cached_property
    def caps(self) -> Caps:
        return self.maker.rules.caps.with_more(self.scope.caps(self.max_per) if self.scope else ())

    def ruled_out(self, users: Users) -> Rows:
        """Return what the rules and `exclude` keep from each user."""
        return self.maker.rules.banned(users, self.exclude.items(users, self.now) if self.exclude else None)

    def in_control(self, users: Users) -> np.ndarray:
        return is_in_control(self.output.name, self.control_share, users.keys) & (users.places >= 0)

    def segments(self, users: Users) -> np.ndarray:
        """Return a row for each user: their segment under `where`, that under `boost`, and 1 for control."""
        segments = np.zeros((len(users), 3), np.int32)
        if self.scope:
            segments[:, 0], segments[:, 2] = self.scope.segments(users), self.in_control(users)
            if self.is_boosted:
                segments[:, 1] = self.scope.segments(users, "boost_segments")
        return segments

    def groups(self, segments: np.ndarray) -> Iterator[tuple[np.ndarray, ListMaker, Shape]]:
        """Yield the rows of users who are served alike, with their maker and the shape of their lists."""
        if not self.scope:
            yield np.arange(len(segments)), self.maker, Shape()
            return
        distinct, numbers = np.unique(segments, axis=0, return_inverse=True)
        for number, (segment, boost_segment, is_control) in enumerate(distinct.tolist()):
            allowed = self.scope.allowed(segment)
            allowed[self.shown_to_all] = False
            boosts = (
                self.scope.boosts[boost_segment]
                if self.is_boosted and self.scope.boosts is not None
                else None
            )
            maker = self.control if is_control and self.control else self.maker
            yield (
                np.flatnonzero(numbers.ravel() == number),
                maker,
                Shape(allowed, boosts, self.pins, self.caps),
            )

    def table(self, users: Users, ids: pa.Array) -> pa.Table:
        """Return the lists of some users, as if no other list by user were shown with them."""
        return Page((self,)).tables(users, ids)[0]


@dataclass(frozen=True)
class Page:
    """Lists that are made together, user by user. A list follows those that it must be distinct from.

    Lists with the same model and the same `exclude` choose from one shortlist, so the model scores each user
    once. No list depends on which others are there, except by `distinct_from`.
    """

    lists: tuple[UserLists, ...]

    def tables(
        self, users: Users, ids: pa.Array, resting: Mapping[str, Rows] | None = None
    ) -> list[pa.Table]:
        """Return each list's table. `resting` has, by list, a row of items for each user of their block."""
        ruled_out: dict[EventFilter | None, Rows] = {}
        drafts = []
        for lists in self.lists:
            if lists.exclude not in ruled_out:
                ruled_out[lists.exclude] = lists.ruled_out(users)
            rests = (resting or {}).get(lists.output.name)
            drafts.append(_Draft.of(lists, users, ruled_out[lists.exclude], rests))
        deepest = max((lists.maker for lists in self.lists), key=lambda maker: maker.depth)
        for rows, batch in deepest.numbered_batches(users):
            _fill_in(drafts, rows, batch)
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


_Shortlists = dict[tuple[object, ...], Lists]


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
