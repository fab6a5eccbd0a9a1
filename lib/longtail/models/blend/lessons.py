"""Examples from past nights: what the blend would have offered, as things stood, and what people then took.

A running lake adds one night to last night's examples, with last night's models. A first night fits the
models once, on what was known on the earliest night, and moves only counts and histories from night to night.
No model has seen the hits that it is judged by.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, cast

import numpy as np

from longtail.compute.cluster import Cluster
from longtail.dataset.nights import Day, PastNight, days_of, next_visits, ratings_until, users_until
from longtail.dataset.popularity import most_unproven
from longtail.dataset.ratings import Ratings
from longtail.dataset.splits import sample_users
from longtail.dataset.timeline import newest_time
from longtail.dataset.users import Users
from longtail.kernels.hashing import uniforms
from longtail.kernels.sparse import Rows
from longtail.lake.arrays import read_arrays, write_arrays
from longtail.lake.location import Location
from longtail.models.base import Facts, Fitted, Plan
from longtail.models.blend.examples import Examples
from longtail.models.blend.pulse import ALL_TIME, HALF_LIVES, Pulse
from longtail.models.blend.settings import BlendSettings
from longtail.models.blend.stages import Stages
from longtail.models.blend.teaching import FEWEST_NEWCOMERS, Teacher, affordable_users
from longtail.times import DAY

_FEWEST_NIGHTS, _MOST_NIGHTS = 14, 56
_MOST_EXAMPLES = 12_000
# A visit is an example only if it had a hit among the candidates, so this many are tried for each.
_TRIES = 4
_NEWCOMERS_BY_CHANCE, _THINNING_SEED = 3, 11 << 40
# In thin traffic, a night is judged by as many of the following days as bring this many visits.
_FEWEST_VISITS = 25
# An example keeps its hits and a sample of the other candidates, which makes it small enough to store.
_PLACES = 64
# Last night's examples are given up once the history has lost or gained this much, as it is another history.
_LEAST_GROWTH, _MOST_GROWTH = 0.99, 1.25
_Visits = tuple[Users, np.ndarray, Rows]
"""These are users as they were on a night, their hashes, and their hits after it."""


class LessonFacts(Facts):
    setup: str
    maturing: str
    features: list[str]
    nights: list[int]
    """For each night, this is the time of the last event that judged it."""
    now: int


class Lessons(Fitted):
    """This stores the examples of the latest nights. They name no user and no item."""

    path = "blend/lessons"
    takes_one_task = False

    def __init__(self, ratings: Ratings, plan: Plan, settings: BlendSettings) -> None:
        super().__init__(ratings, plan)
        self.settings = settings

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.ratings, self.plan, self.settings)

    @property
    def folder(self) -> Location:
        """They take much room, so they stay with the models only if another night can build on them."""
        return super().folder if self.plan.has_next_night else self.ratings.scratch / self.path

    @property
    def summary(self) -> LessonFacts:
        return cast(LessonFacts, self.facts)

    def nights(self, cluster: Cluster) -> list[int]:
        """Return the times by which its nights were judged, at least those known before it is fitted."""
        if known := (self if self.fitted else self._last_nights(cluster)):
            return known.summary["nights"]
        return self._cut_times(cluster)[1:]

    def can_teach(self, cluster: Cluster, split: Ratings) -> bool:
        """Return whether a split is these ratings up to some moment, with a third of the nights by then."""
        days, all_days = days_of(cluster, split), days_of(cluster, self._sample(cluster))
        if len(days) < 2 or days[:-1] != all_days[: len(days) - 1] or days[-1].newest >= all_days[-1].newest:
            return False
        nights = self.nights(cluster)
        return 3 * sum(night <= days[-1].newest for night in nights) >= len(nights) > 0

    def needs(self, cluster: Cluster) -> Sequence[Fitted]:
        return () if self._last_nights(cluster) else self._first_stages(cluster).members

    def first_ratings(self, cluster: Cluster) -> Ratings | None:
        """Return the ratings that its own models are fitted on. A running lake has last night's instead."""
        return None if self._last_nights(cluster) else self._first_stages(cluster).ratings

    def fit(self, cluster: Cluster) -> LessonFacts:
        now = newest_time(cluster, self.ratings)
        if earlier := self._last_nights(cluster):
            latest = cluster.map("Judging last night", partial(self._of_last_night, earlier), [now])
            return self._store([*latest, *earlier.examples().items()], earlier.summary["maturing"], now)
        first, nights = self._first_stages(cluster), list(enumerate(self._cut_times(cluster)[1:]))
        assert first.maturing
        judge = partial(self._of_past_night, first)
        parts = cluster.map_in_batches("Judging past nights", judge, nights[::-1])
        return self._store(parts, first.maturing, now)

    def examples(self) -> dict[int, Examples]:
        """Return the examples of each night, by the time up to which it was judged, the latest first."""
        stored, names = read_arrays(self.folder / "examples.arrow"), self.summary["features"]
        everything = Examples.from_arrays(names, stored)
        bounds = pairwise(np.append(0, np.cumsum(stored["counts"])))
        nights = self.summary["nights"][::-1]
        return {night: everything.take(slice(*rows)) for night, rows in zip(nights, bounds, strict=True)}

    def _store(self, parts: list[tuple[int, Examples]], maturing: str, now: int) -> LessonFacts:
        """Store the latest nights that fit, and return the facts about them."""
        counts = np.array([len(examples) for _, examples in parts])
        is_kept = (counts > 0) & (np.cumsum(counts) - counts < self._most_examples)
        kept = [part for part, flag in zip(parts, is_kept, strict=True) if flag]
        everything = Examples.stack([examples for _, examples in kept or parts[:1]])
        write_arrays(self.folder / "examples.arrow", **everything.to_arrays(), counts=counts[is_kept])
        return {
            "setup": self._planned.setup,
            "maturing": maturing,
            "features": everything.names,
            "nights": [night for night, _ in kept[::-1]],
            "now": now,
        }

    @cached_property
    def _planned(self) -> Stages:
        return Stages.of(self.ratings, self.plan, self.settings)

    @property
    def _most_examples(self) -> int:
        return self.settings.learning_users or min(affordable_users(self.ratings), _MOST_EXAMPLES)

    def _last_nights(self, cluster: Cluster) -> Lessons | None:
        """Return last night's lessons, if tonight's history continues theirs."""
        ratings, last_night = self.ratings, self.plan.last_night
        if last_night is None or not ratings.is_whole:
            return None
        earlier, blend = Lessons(last_night, self.plan, self.settings), self.plan.model("blend", last_night)
        if not (earlier.fitted and blend.fitted) or earlier.summary["setup"] != self._planned.setup:
            return None
        has_same_features = cast(Any, blend.facts).get("described_by") == earlier.summary["features"]
        has_grown = _LEAST_GROWTH <= ratings.count / max(last_night.count, 1) <= _MOST_GROWTH
        is_later = has_grown and newest_time(cluster, ratings) >= earlier.summary["now"]
        return earlier if has_same_features and is_later else None

    def _of_last_night(self, earlier: Lessons, now: int) -> tuple[int, Examples]:
        stages = replace(self._planned, ratings=earlier.ratings, maturing=earlier.summary["maturing"])
        wanted = -(-self._most_examples // _FEWEST_NIGHTS)
        visits = next_visits(self.ratings, self.plan.split, earlier.summary["now"], now, wanted * _TRIES)
        return now, self._of_visits(stages, list(_as_known_to(earlier.ratings, visits)), wanted, now)

    def _sample(self, cluster: Cluster) -> Ratings:
        return sample_users(cluster, self.ratings, self.plan.split, self.plan.engine)

    def _cut_times(self, cluster: Cluster) -> list[int]:
        """Return the times of a first night's past nights, and then that of the newest event."""
        return cut_times(days_of(cluster, self._sample(cluster)), self._most_examples)

    def _first_stages(self, cluster: Cluster) -> Stages:
        """Return the stages of the earliest past night, whose fitted models stand in on the later ones."""
        sample, times = self._sample(cluster), self._cut_times(cluster)
        plan = replace(self.plan, past_night=PastNight(sample, tuple(times[:-1]), 0))
        typical_lag = (times[-1] - times[0]) / DAY / 2
        maturing = min(HALF_LIVES, key=lambda span: abs(np.log(HALF_LIVES[span] / typical_lag)))
        return replace(
            self._planned, ratings=ratings_until(cluster, sample, times[0]), plan=plan, maturing=maturing
        )

    def _of_past_night(self, first: Stages, night: tuple[int, int]) -> tuple[int, Examples]:
        assert first.plan.past_night
        number, until = night
        past = replace(first.plan.past_night, number=number)
        wanted = -(-self._most_examples // min(len(past.times), _FEWEST_NIGHTS))
        visits = [
            (users_until(users, past.time), users.keys, hits)
            for users, hits in next_visits(past.ratings, self.plan.split, past.time, until, wanted * _TRIES)
        ]
        return until, self._of_visits(first.on(past), visits, wanted, until)

    def _of_visits(self, stages: Stages, visits: list[_Visits], wanted: int, until: int) -> Examples:
        pulse = Pulse(stages.ratings, stages.plan)
        allowed, visits = pulse.counts[ALL_TIME] > 0, _without_pushes(visits, pulse)
        newcomers = sum(int((users.liked.lengths == 0).sum()) for users, _, _ in visits)
        lacks_newcomers = newcomers * _FEWEST_NIGHTS < FEWEST_NEWCOMERS
        teacher = Teacher(
            stages, allowed, self.settings.candidates, lacks_newcomers, _PLACES, until % 2**31, wanted
        )
        parts = [Examples.empty(stages.feature_names)]
        for examples in (batch for some in visits for batch in teacher.examples(*some)):
            parts.append(examples.compact())
            if sum(map(len, parts)) >= wanted:
                break
        return Examples.stack(parts).take(slice(wanted))


def _without_pushes(visits: list[_Visits], pulse: Pulse) -> list[_Visits]:
    """Thin out the newcomers who all took an item that returning users did not, as popularity does."""
    counts = np.zeros((2, pulse.ratings.item_count))
    for users, _, hits in visits:
        np.add.at(counts, (hits.spread(users.rows.lengths > 0).astype(int), hits.indices), 1)
    by_newcomers, by_others = counts
    most = np.maximum(most_unproven(by_others, *pulse.unproven_and_proven), _NEWCOMERS_BY_CHANCE)
    kept_share = most / np.maximum(by_newcomers, 1)
    thinned = []
    for users, keys, hits in visits:
        is_surplus = hits.spread(uniforms(keys, _THINNING_SEED)) >= kept_share[hits.indices]
        rows = np.flatnonzero((users.rows.lengths > 0) | (hits.sums(is_surplus) == 0))
        thinned.append((users.take(rows), keys[rows], hits.take(rows)))
    return thinned


def _as_known_to(earlier: Ratings, visits: Iterable[tuple[Users, Rows]]) -> Iterator[_Visits]:
    """Find the same users and items in an earlier run's ratings, which number them differently."""
    for users, hits in visits:
        keys, earlier_keys = users.ratings.items["keys"], earlier.items["keys"]
        _, present, former = np.intersect1d(keys, earlier_keys, return_indices=True)
        numbers = np.full(len(keys), -1, np.int32)
        numbers[present] = former
        known = hits._replace(indices=numbers[hits.indices]).where(numbers[hits.indices] >= 0)
        ids = users.ratings.user_ids.read(users.block)["ids"].take(users.places)
        for rows, found in earlier.find_users(ids):
            yield found, users.keys[rows], known.take(rows)


def cut_times(days: Sequence[Day], most_examples: int) -> list[int]:
    """Return the times of the nights to learn from and then that of the newest event, or nothing.

    Going back from the last day, nights are taken until they have enough visits. At least half of the events
    stay before the first, for the models to be fitted on.
    """
    times: list[int] = []
    spare, visits, examples = sum(day.events for day in days) / 2, 0, 0
    for earlier, day in reversed(list(pairwise(days))):
        spare, visits = spare - day.events, visits + day.visitors
        if spare < 0 or len(times) == _MOST_NIGHTS or examples >= most_examples:
            break
        if visits >= _FEWEST_VISITS:
            times.append(earlier.newest)
            examples, visits = examples + min(visits, most_examples // _FEWEST_NIGHTS), 0
    return [*times[::-1], days[-1].newest] if times else []
