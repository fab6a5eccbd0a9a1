"""The items that a user's own events rule out of a list, or limit it to."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from longtail.dataset.ratings import Ratings
from longtail.dataset.users import Users
from longtail.errors import InputError
from longtail.kernels.sparse import Rows, union
from longtail.readers.infer.values import DEFAULT_EVENTS, word
from longtail.times import DAY


@dataclass(frozen=True)
class EventFilter:
    """A setting such as `exclude`, with its `exclude_days`."""

    names: tuple[str, ...] | None
    """None stands for every event."""
    days: float | None
    takes_nameless: bool = True
    """Whether events without a name count as any of `names`."""

    @classmethod
    def to_exclude(cls, names: tuple[str, ...] | None, days: float | None) -> EventFilter | None:
        """An event without a name may be any, so it rules its item out."""
        return None if names is None and days is None else cls(names, days)

    @classmethod
    def to_keep(cls, names: tuple[str, ...] | None, days: float | None) -> EventFilter | None:
        """An event without a name is a purchase, as in `buy_again`, and no view or cart."""
        weights = {DEFAULT_EVENTS.get(word(name)) for name in names or ()}
        return (
            None
            if names is None and days is None
            else cls(names, days, DEFAULT_EVENTS["purchase"] in weights)
        )

    def check(self, setting: str, ratings: Ratings) -> None:
        if self.days and not ratings.has_time:
            raise InputError(f"{setting}_days needs timestamps")
        known = [event for event in ratings.event_names if event]
        if self.names and not (known or self.takes_nameless):
            raise InputError(f"{setting}: these events have no names, so each counts as a purchase")
        for event in self.names or ():
            if known and word(event) not in known:
                raise InputError(
                    f"{setting}: no event is called {event!r}; there are {', '.join(known[:20])}"
                )

    def items(self, users: Users, now: int) -> Rows:
        """Return a sorted row for each user."""
        events, listed = users.events_by_item, {word(name) for name in self.names or ()}
        is_listed = [
            self.names is None or name in listed or bool(listed and not name and self.takes_nameless)
            for name in users.ratings.event_names or ("",)
        ]
        counts = np.array(is_listed)[events.names]
        if self.days:
            counts &= events.times > now - self.days * DAY
        return union(users.ratings.item_count, events.rows.where(counts))
