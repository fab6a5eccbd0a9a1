"""One list for every user: `recommendations`, or a named one."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa

from longtail.dataset.users import Users
from longtail.kernels.hashing import hash_ids, uniforms
from longtail.kernels.sparse import Rows
from longtail.lake.arrays import text_array
from longtail.outputs.caps import Caps
from longtail.outputs.output import Output
from longtail.outputs.own_events import EventFilter
from longtail.outputs.rotation import Rotation
from longtail.outputs.scope import Scope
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

    def allowed(self, segment: int) -> np.ndarray:
        """Return a flag for each item that the list may hold for a segment of users."""
        if not self.scope:
            return self.maker.rules.allowed
        allowed = self.maker.rules.allowed & self.scope.allowed(segment)
        allowed[self.shown_to_all] = False
        return np.asarray(allowed)

    def groups(self, segments: np.ndarray) -> Iterator[tuple[np.ndarray, ListMaker, Shape]]:
        """Yield the rows of users who are served alike, with their maker and the shape of their lists."""
        if not self.scope:
            yield np.arange(len(segments)), self.maker, Shape()
            return
        distinct, numbers = np.unique(segments, axis=0, return_inverse=True)
        for number, (segment, boost_segment, is_control) in enumerate(distinct.tolist()):
            boosts = (
                self.scope.boosts[boost_segment]
                if self.is_boosted and self.scope.boosts is not None
                else None
            )
            maker = self.control if is_control and self.control else self.maker
            yield (
                np.flatnonzero(numbers.ravel() == number),
                maker,
                Shape(self.allowed(segment), boosts, self.pins, self.caps),
            )
