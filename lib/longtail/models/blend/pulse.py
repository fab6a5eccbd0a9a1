"""Each item's life in calendar time: how wanted it is lately, how old it is, and by whom it is wanted."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import cast

import numpy as np

from longtail.compute.cluster import Cluster, Sums
from longtail.dataset.popularity import Tally, Votes, fade
from longtail.dataset.ratings import Ratings
from longtail.dataset.timeline import day_numbers, days_until, newest_time
from longtail.kernels.sorting import places_from_end
from longtail.lake.arrays import Arrays, read_arrays, write_arrays
from longtail.lake.location import Location
from longtail.models.base import Facts, Fitted, Plan
from longtail.models.blend.activity import Activity
from longtail.models.ordered import OrderedModel

HALF_LIVES = {"4 hours": 1 / 6, "12 hours": 0.5, "2 days": 2, "a week": 7, "a month": 30, "4 months": 120}
"""Each is in days."""
ALL_TIME = "all time"
_FOR_CANDIDATES = ("12 hours", "2 days", "a week", "a month")
_AUDIENCE_SPAN = "a month"
_OF_ANY_KIND = (ALL_TIME, *HALF_LIVES, "age", "users", "audience", "experience")


class PulseFacts(Facts):
    times: list[int]
    """The counts are stored as they stood at each of these times."""


@dataclass(frozen=True)
class _Earliest:
    """The time of each item's first event. Adding two of these keeps the earlier times."""

    times: np.ndarray

    def __add__(self, other: _Earliest) -> _Earliest:
        return _Earliest(np.minimum(self.times, other.times))


class Pulse(OrderedModel):
    """This counts each item's votes, one for a user and a day. As a generator, it offers what is in demand.

    For past nights, one pass over the events gives the counts of them all.
    """

    name = "pulse"
    path = "blend/pulse"

    def __init__(self, ratings: Ratings, plan: Plan) -> None:
        super().__init__(plan.past_night.ratings if plan.past_night else ratings, plan)

    @property
    def folder(self) -> Location:
        past = self.plan.past_night
        return self.ratings.scratch / f"pulse-{past.times[0]}" if past else super().folder

    def lacks(self) -> str | None:
        return None if self.ratings.has_time else "timestamps"

    @cached_property
    def activity(self) -> Activity | None:
        return None if self.ratings.feedback.explicit else Activity(self.ratings, self.plan)

    def needs(self, cluster: Cluster) -> Sequence[Fitted]:
        return [self.activity] if self.activity else []

    def fit(self, cluster: Cluster) -> PulseFacts:
        past = self.plan.past_night
        times = np.array(past.times if past else [newest_time(cluster, self.ratings)])
        sums = cluster.total("Taking the pulse", partial(self._count, times), self.ratings.blocks)
        first_seen = sums.pop("first seen").times
        # The ranker learns from a sample of this size, and a count must mean to it what it meant there.
        scale = min(self.plan.split.max_ratings / max(self.ratings.count, 1), 1)
        for number, time in enumerate(times):
            ages, is_known = days_until(time, times), times <= time
            counts = {
                name: tally.combined(is_known * fade(ages, _half_life_of(name)) * scale).astype(np.float32)
                for name, tally in sums.items()
            }
            age = days_until(time, first_seen).astype(np.float32)
            write_arrays(self.folder / f"{number}.arrow", **counts, age=age)
        return {"times": times.tolist()}

    def _count(self, times: np.ndarray, block: int) -> Sums:
        """Return tallies with a group for each of the times, of the votes that were new at that time."""
        events = self.ratings.events(block)
        votes, guests = Votes.of_events(self.ratings, events), Votes.of_guests(self.ratings, block)
        is_first = np.zeros(len(events.items), bool)
        is_first[events.pair_starts()[:-1]] = True
        is_daily = is_first | (np.diff(day_numbers(events.times), prepend=0) != 0)
        later = places_from_end(events.indptr, events.times, events.items.astype(float))
        experience = np.log(events.rows.spread(np.diff(events.indptr)) - later)
        kinds = {"users": is_first}
        if self.activity:
            names = self.activity.summary["event_names"]
            kinds |= {f"named {name}": events.names == self.ratings.event_names.index(name) for name in names}
            kinds |= {"repeats": is_daily & ~is_first} if self.activity.has_repeats else {}
        else:
            kinds["hits"] = self.plan.split.is_liked(events.values, self.ratings)
        sums = self._tallies(times, votes, is_daily, experience, kinds)
        with_guests = self._tallies(times, guests, np.ones(len(guests.items), bool), None, {})
        sums |= {name: sums[name] + tally for name, tally in with_guests.items()}

        first_seen = np.full(self.ratings.item_count, times[-1])
        for some in (votes, guests):
            np.minimum.at(first_seen, some.items, some.times)
        return Sums(sums, **{"first seen": _Earliest(first_seen)})

    def _tallies(
        self,
        times: np.ndarray,
        votes: Votes,
        is_counted: np.ndarray,
        experience: np.ndarray | None,
        kinds: Arrays,
    ) -> dict[str, Tally]:
        periods = _periods(times, votes)
        ages, tally = days_until(times[periods], votes.times), votes.counter(periods, len(times))
        weights = is_counted * (votes.strengths if self.ratings.feedback.explicit else 1.0)
        tallies = {ALL_TIME: tally(weights)}
        for span, days in HALF_LIVES.items():
            faded = weights * fade(ages, days)
            tallies[span] = tally(faded)
            if span == _AUDIENCE_SPAN and experience is not None:
                tallies["audience"] = tally(faded * votes.is_proven)
                tallies["experience"] = tally(faded * votes.is_proven * experience)
        return tallies | {name: tally(counted) for name, counted in kinds.items()}

    @property
    def _number(self) -> int:
        return self.plan.past_night.number if self.plan.past_night else 0

    @property
    def now(self) -> int:
        return cast(PulseFacts, self.facts)["times"][self._number]

    @cached_property
    def counts(self) -> Arrays:
        """Return arrays by item.

        ALL_TIME and each of HALF_LIVES   the votes
        age                               the days since its first event
        users                             how many users have it
        hits, repeats, named NAME         the events of that kind, where the data has any
        audience, experience              its proven votes of late, and their sum of log(the voter's events)
        """
        return read_arrays(self.folder / f"{self._number}.arrow")

    @property
    def unproven_and_proven(self) -> tuple[float, float]:
        """Return the totals of the two sorts of vote that have counted of late."""
        proven = float(self.counts["audience"].sum())
        return max(float(self.counts[_AUDIENCE_SPAN].sum()) - proven, 0), proven

    @property
    def kinds(self) -> list[str]:
        """Return the names of the counts of a kind of event."""
        return [name for name in self.counts if name not in _OF_ANY_KIND]

    @cached_property
    def item_scores(self) -> np.ndarray:
        """Return each item's shares of the votes, added up over several half-lives."""
        counts = [self.counts[span] for span in _FOR_CANDIDATES]
        return np.asarray(sum(votes / (votes.sum() + 1) for votes in counts) + 1e-9 * self.counts[ALL_TIME])

    def maturity(self, span: str) -> np.ndarray:
        """Return the share of each item's votes that has faded at this half-life. A new item has 0."""
        ever = self.counts[ALL_TIME]
        return np.asarray(np.clip((ever - self.counts[span]) / np.maximum(ever, 1e-9), 0, 1))


def _half_life_of(name: str) -> float:
    return HALF_LIVES.get(_AUDIENCE_SPAN if name in ("audience", "experience") else name, np.inf)


def _periods(times: np.ndarray, votes: Votes) -> np.ndarray:
    """Return for each vote the first of the times at which it was known, or -1."""
    periods = np.searchsorted(times, votes.times)
    return np.where(periods < len(times), periods, -1)
