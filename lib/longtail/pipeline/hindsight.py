"""What a backtest knows and its nights must not: the whole log, and so what followed each night."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property, partial

import numpy as np
import pyarrow as pa

from longtail.compute.cluster import Cluster
from longtail.config import Config
from longtail.dataset.ratings import Ratings
from longtail.errors import InputError
from longtail.evaluation.responses import Responses, affordable_share, between, over_blocks, responses_in
from longtail.history.version import HistorySettings
from longtail.lake.location import Location
from longtail.lake.runs import latest_date
from longtail.pipeline.without_lake import Sources, ratings_without_lake
from longtail.readers.survey import source_name
from longtail.times import DAY, NO_TIME

_EPOCH = date(1970, 1, 1)
_NEVER = np.iinfo(np.int64).max
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ScoredDay:
    """A night, and the next day that has events."""

    night: date
    day: date
    responses: Responses


@dataclass(frozen=True)
class Hindsight:
    days: list[ScoredDay]
    share: float
    """This share of the users is scored."""
    item_ids: pa.Array
    first_events: np.ndarray
    """The time of each item's first event."""

    @cached_property
    def users(self) -> np.ndarray:
        """These are the sorted hashes of the users who are scored on any day."""
        return np.unique(np.concatenate([day.responses.users for day in self.days]))

    def known_items(self, scored: ScoredDay) -> pa.Array:
        """An item is in the items file from the night before its first event."""
        return self.item_ids.filter(self.first_events // DAY <= (scored.day - _EPOCH).days)


def look_back(
    cluster: Cluster, config: Config, sources: Sources, nights: int, last_day: date | None, folder: Location
) -> Hindsight:
    """Return the last days with events, up to `last_day`."""
    everything = config.model_copy(update={"history": HistorySettings()})
    source = source_name(sources.ratings[0])
    ratings, complaint = ratings_without_lake(cluster, everything, sources, folder)
    if complaint:
        _log.warning("%s", complaint)
    if not ratings.has_time:
        raise InputError(f"{source}: a backtest needs timestamps, and it has none; use `longtail compare`")
    found = over_blocks(cluster, "Finding the days", partial(_calendar, ratings), ratings, ratings.blocks)
    days = np.unique(np.concatenate([own for own, _ in found]))
    days = days[days <= (min(last_day or date.max, latest_date()) - _EPOCH).days].tolist()
    if len(days) <= nights:
        raise InputError(
            f"--nights {nights} needs events on {nights + 1} days, and {source} has them on {len(days)}"
            + (f" up to {last_day}" if last_day else "")
            + (f"; give --nights {len(days) - 1} or fewer" if len(days) > 1 else "")
        )
    days = days[-nights - 1 :]
    dates = [_EPOCH + timedelta(days=day) for day in days]
    periods = [between(day * DAY - 1, (day + 1) * DAY - 1) for day in days[1:]]
    share = min(affordable_share(cluster, ratings, period) for period in periods)
    scored = [
        ScoredDay(night, day, responses_in(cluster, ratings, config.asked_split, period, share))
        for night, day, period in zip(dates, dates[1:], periods, strict=False)
    ]
    return Hindsight(scored, share, ratings.items["ids"], np.min([times for _, times in found], axis=0))


def _calendar(ratings: Ratings, block: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the numbers of the days on which the block's users have events, and each item's first time."""
    own, first_events = ratings.events(block), np.full(ratings.item_count, _NEVER)
    for events in (own, ratings.guest_events(block)):
        np.minimum.at(first_events, events.items, events.times)
    return np.unique(own.times[own.times != NO_TIME] // DAY), first_events
