"""A version of the history: the deliveries and the period that one run sees."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field

from longtail.arrays import compacted
from longtail.feedback import Feedback
from longtail.history.claims import Selection
from longtail.history.ledger import Delivery, Ledger, Part
from longtail.history.parts import REQUIRED, column, is_blank, read_part
from longtail.history.rejects import is_out_of_scale
from longtail.history.replay import replay
from longtail.lake.location import Location
from longtail.settings import Section
from longtail.times import DAY, NO_TIME, end_of

_FOR_BLOCKS = (*REQUIRED, "event", "order_id", "title", "price")


class HistorySettings(Section):
    """How much of the history a run sees. The lake keeps all of it."""

    window_days: int | None = Field(None, ge=1)
    """A run sees only this many days, counted back from its newest event. Unset: all."""


class HistoryVersion(BaseModel, frozen=True):
    deliveries: tuple[int, ...]
    until: date | None
    """Later events are hidden."""
    since: int | None = None
    """Events before this time are hidden."""
    feedback: Feedback
    has_time: bool
    """Whether most rows have a time."""
    rows: int
    """This counts the rows of the parts in view, including those that the period or the scale hides."""
    digest: str
    """Versions with the same digest hold the same events."""

    @classmethod
    def of(
        cls,
        folder: Location,
        ledger: Ledger,
        deliveries: Sequence[Delivery],
        until: date | None,
        settings: HistorySettings,
    ) -> HistoryVersion:
        assert ledger.feedback
        visible = [delivery for delivery in deliveries if delivery.is_visible(until)]
        newest, end = max((delivery.last for delivery in visible), default=NO_TIME), end_of(until)
        since = None
        if settings.window_days and newest != NO_TIME:
            since = (min(newest, end or newest) // DAY + 1 - settings.window_days) * DAY
        numbers = tuple(delivery.number for delivery in visible)
        draft = cls(
            deliveries=numbers,
            until=until,
            since=since,
            feedback=ledger.feedback,
            has_time=False,
            rows=0,
            digest="",
        )
        views = draft.views(folder, ledger)
        digest = hashlib.sha256(f"{ledger.feedback} {ledger.erased}".encode())
        for view in views:
            digest.update(
                f"{view.part.path} {view.since} {view.until}".encode()
                + view.chosen.bits[view.part.path].tobytes()
            )
        rows = sum(view.rows for view in views)
        timed = sum(view.rows * view.part.timed / max(view.part.rows - view.part.erased, 1) for view in views)
        return draft.model_copy(
            update={"has_time": 2 * timed > rows, "rows": rows, "digest": digest.hexdigest()[:32]}
        )

    def views(self, folder: Location, ledger: Ledger) -> list[PartView]:
        """Return the parts in view. Among ratings without a time, that of the later part wins."""
        live, end = replay(folder, ledger, (ledger[number] for number in self.deliveries)), end_of(self.until)
        days, latest = {}, date.min
        for delivery in ledger.deliveries:
            latest = max(latest, delivery.day or latest)
            days[delivery.number] = delivery.day or latest
        views = []
        for part in (
            p
            for delivery in sorted(ledger.deliveries, key=lambda delivery: days[delivery.number])
            for p in delivery.parts
        ):
            since = self.since if self.since and part.timed and part.first < self.since else None
            until = end if end and part.last > end else None
            is_hidden = (since and part.last < since) or (until and part.first > until)
            if part.path in live.bits and not (is_hidden and part.timed + part.erased == part.rows):
                views.append(PartView(folder, part, live.only(part), self.feedback, since, until))
        return views


@dataclass(frozen=True)
class PartView:
    """The rows of one part that a version sees. It is small enough to travel to a task."""

    folder: Location
    part: Part
    chosen: Selection
    feedback: Feedback
    since: int | None = None
    until: int | None = None

    @property
    def rows(self) -> int:
        return min(len(self.chosen), self.part.rows - self.part.erased)

    def read(self) -> pa.Table:
        """Return the events in the order of their file, with dictionaries of only the ids in use."""
        events = read_part(self.folder, self.part, _FOR_BLOCKS)
        seen = self.chosen.mask(self.part) & ~is_out_of_scale(column(events, "value"), self.feedback)
        if self.part.erased:
            seen &= ~is_blank(events["item_id"])
        if self.since or self.until:
            times = column(events, "timestamp")
            in_period = (times >= (self.since or NO_TIME)) & (times <= (self.until or np.iinfo(np.int64).max))
            seen &= in_period | (times == NO_TIME)
        return events if seen.all() else compacted(events.filter(seen))
