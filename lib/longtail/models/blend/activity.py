"""Single events tell what their totals do not: repeats, momentum and the kinds of event."""

from functools import cached_property
from typing import cast

import numpy as np

from longtail.compute.cluster import Cluster, Sums
from longtail.dataset.popularity import Votes, fade
from longtail.dataset.timeline import days_until
from longtail.dataset.users import Users
from longtail.kernels.sparse import Rows
from longtail.kernels.top_n import Ranked, top_sums
from longtail.lake.arrays import Arrays, read_arrays, write_arrays
from longtail.models.base import Facts, Model
from longtail.models.recent import newer_share, time_marks
from longtail.times import DAY

HALF_LIFE_SHARES = {"short": 0.008, "medium": 0.03, "long": 0.12}
"""An event counts half once this share of all ratings is newer."""
_MOST_EVENT_NAMES = 8
_LEAST_REPEATS = 0.01
_VISIT_GAP = 30 * 60_000


class ActivityFacts(Facts):
    repeat_share: float
    """This share of the events concerns an item that the user had before."""
    repeat_gap: float
    """This is the typical time between a user's events on one item, in milliseconds."""
    now: int
    event_names: list[str]
    """These are the most frequent names, if events have more than one."""


class Activity(Model):
    """This stores totals of events per item. As a generator, it offers users their own items again."""

    name = "activity"
    path = "blend/activity"

    def lacks(self) -> str | None:
        return "events" if self.ratings.feedback.explicit else None

    def fit(self, cluster: Cluster) -> ActivityFacts:
        ratings = self.ratings
        marks = time_marks(cluster, ratings, self.plan.seed)
        kinds = max(len(ratings.event_names), 1)
        # The whole history decides which features exist, so that a ranker from a split finds all of its own.
        whole = ratings.whole
        name_counts = cluster.total(
            "Counting events", lambda b: np.bincount(whole.events(b).names, minlength=kinds), whole.blocks
        )
        frequent = np.sort(
            np.argsort(-name_counts, kind="stable")[: min(np.count_nonzero(name_counts), _MOST_EVENT_NAMES)]
        )
        frequent = frequent if len(frequent) > 1 else frequent[:0]

        def count(block: int) -> Sums:
            events = ratings.events(block)
            newer = newer_share(events.times, marks)
            is_repeat = np.ones(len(events.items), bool)
            is_repeat[events.pair_starts()[:-1]] = False
            gaps = np.diff(events.times, prepend=0)[is_repeat]
            gaps = gaps[gaps > _VISIT_GAP]
            weights = {
                "events": np.ones(len(newer)),
                "repeats": is_repeat,
                **{name: fade(newer, share) for name, share in HALF_LIFE_SHARES.items()},
                **{f"named {ratings.event_names[number]}": events.names == number for number in frequent},
            }
            votes = Votes.of_events(ratings, events)
            totals = {name: votes.tally(weight) for name, weight in weights.items()}
            return Sums(totals, gaps=len(gaps), log_gaps=np.log(gaps).sum())

        sums = cluster.total("Counting events", count, ratings.blocks)
        gaps, log_gaps = sums.pop("gaps"), sums.pop("log_gaps")
        totals = {name: tally.counts().astype(np.float32) for name, tally in sums.items()}
        write_arrays(self.folder / "items.arrow", **totals)
        return {
            "repeat_share": float(1 - whole.count / max(name_counts.sum(), 1)),
            "repeat_gap": float(np.exp(log_gaps / gaps)) if gaps else _VISIT_GAP,
            # The very latest time may be a mistyped date, which the last mark is too early to be.
            "now": int(marks[-1]) if len(marks) else 0,
            "event_names": [ratings.event_names[number] for number in frequent],
        }

    @property
    def summary(self) -> ActivityFacts:
        return cast(ActivityFacts, self.facts)

    @property
    def has_repeats(self) -> bool:
        return self.summary["repeat_share"] >= _LEAST_REPEATS

    @property
    def is_idle(self) -> bool:
        return not self.has_repeats

    @cached_property
    def item_totals(self) -> Arrays:
        """Return `events`, `repeats`, the faded counts of HALF_LIFE_SHARES and `named NAME`, per item."""
        return read_arrays(self.folder / "items.arrow")

    def gaps_since(self, times: np.ndarray) -> np.ndarray:
        """Return how long ago these times were, in typical gaps between repeats."""
        if not self.ratings.has_time:
            return np.zeros(len(times))
        now = self.plan.past_night.time if self.plan.past_night else self.summary["now"]
        return days_until(now, times) * DAY / self.summary["repeat_gap"]

    def pair_totals(self, users: Users, weights: np.ndarray | None) -> np.ndarray:
        """Add up a weight per entry of `users.events` to a total per entry of `users.rows`."""
        events = users.events.rows
        entries = users.rows.find(events.owners(), events.indices)
        return np.bincount(entries + 1, weights, len(users.rows.indices) + 1)[1:]

    def faded_counts(self, users: Users, half_life: float) -> np.ndarray:
        return self.pair_totals(users, fade(self.gaps_since(users.events.times), half_life))

    def visits(self, users: Users) -> tuple[np.ndarray, np.ndarray]:
        """Return each user's number of visits, and for each event how many of them came later."""
        events = users.events.rows
        starts = np.diff(users.events.times, prepend=0) > _VISIT_GAP
        starts[events.indptr[:-1][events.lengths > 0]] = True
        numbers = np.cumsum(starts)
        return events.sums(starts), numbers[events.spread(events.indptr[1:] - 1)] - numbers

    def _habits(self, users: Users) -> Rows:
        events = users.events_by_item
        weights = 1 / (1 + self.gaps_since(events.times) / 2)
        return users.rows.with_values(np.add.reduceat(weights, events.pair_starts()[:-1]))

    def top(self, users: Users, allowed: np.ndarray, banned: Rows, n: int) -> Ranked:
        return top_sums(Rows.one_each(np.arange(len(users))), self._habits(users), allowed, banned, n)

    def score(self, users: Users, lists: np.ndarray) -> np.ndarray:
        entries = users.rows.find(np.arange(len(users))[:, None], lists)
        return np.append(self._habits(users).values, np.float32(0))[entries]

    def reasons(self, users: Users, lists: np.ndarray) -> np.ndarray:
        """The reason to offer an item again is the item itself."""
        return users.likes_among(lists)
