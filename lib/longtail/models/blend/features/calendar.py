"""These features place items, users and their peers in calendar time, as they stood on one night."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from longtail.dataset.popularity import fade
from longtail.dataset.timeline import days_until
from longtail.kernels.sparse import Rows
from longtail.models.base import Fitted
from longtail.models.blend.candidates import Candidates
from longtail.models.blend.features.base import Columns, FeatureGroup, bent
from longtail.models.blend.peers import Horizon, Panel, Peers, latest_times
from longtail.models.blend.pulse import ALL_TIME, HALF_LIVES, Pulse
from longtail.models.blend.shape import learns_from_nights
from longtail.models.visits import Visits
from longtail.times import DAY

# Each share is shrunk towards that of all items, as if it rested on this many more cases.
_PRIOR_CASES = 5
_LASTING, _LATEST = Horizon(120, 120, 90), Horizon(5, 20, 7)
_NEVER_SEEN_DAYS = 999


class TimedGroup(FeatureGroup):
    """Its features need times, and no fitted model, so they are exact for any past night."""

    @property
    def applies(self) -> bool:
        return self.ratings.has_time

    @property
    def is_default(self) -> bool:
        return learns_from_nights(self.plan)

    @cached_property
    def pulse(self) -> Pulse:
        return Pulse(self.ratings, self.plan)

    @property
    def models(self) -> Sequence[Fitted]:
        return [self.pulse]

    def days_since(self, times: np.ndarray) -> np.ndarray:
        return days_until(self.pulse.now, times)


class Calendar(TimedGroup):
    """This tells how wanted and how new an item is, how long the user has been away, and what they go for."""

    @property
    def priors(self) -> dict[str, float]:
        return {"popularity over a week": 0.3}

    @cached_property
    def _by_item(self) -> dict[str, np.ndarray]:
        counts = self.pulse.counts
        found = {
            f"popularity over {span}": np.log((counts[span] + 0.1) / (counts[span].sum() / 100 + 0.1))
            for span in (*HALF_LIVES, ALL_TIME)
        }
        users = counts["users"]
        for name in self.pulse.kinds:
            usual = (counts[name].sum() + 1) / (users.sum() + 1)
            found[f"share of {name}"] = np.log((counts[name] / usual + _PRIOR_CASES) / (users + _PRIOR_CASES))
        usual = counts["experience"].sum() / (counts["audience"].sum() + 1e-9)
        experience = (counts["experience"] - usual * counts["audience"]) / (counts["audience"] + 2)
        return found | {"age": np.log(counts["age"] + 0.25), "experience of its users": experience}

    @cached_property
    def _log_users(self) -> np.ndarray:
        return np.asarray(np.log1p(self.pulse.counts["users"]))

    @cached_property
    def _usual(self) -> tuple[float, float]:
        """Return the means of `_log_users` over all votes, and of the feature `age` over the latest."""
        counts = self.pulse.counts
        return tuple(
            float(np.average(values, weights=counts[span] + 1e-12))
            for values, span in ((self._log_users, ALL_TIME), (self._by_item["age"], "12 hours"))
        )  # type: ignore[return-value]

    def columns(self, candidates: Candidates) -> Columns:
        users, items = candidates.users, candidates.items.astype(np.intp)
        found = {name: values.take(items) for name, values in self._by_item.items()}
        away = np.where(users.rows.lengths > 0, self.days_since(latest_times(users)), _NEVER_SEEN_DAYS)
        visits, age, away = candidates.visits, self.pulse.counts["age"].take(items), away.astype(np.float32)
        for_popular, for_old = (taste.astype(np.float32) for taste in self._tastes(users.rows, visits))
        noons = visits.days.indices * np.int64(DAY) + DAY // 2
        by_user = {
            "has events": users.rows.lengths > 0,
            "time away": np.log(away + 0.25),
            "number of visits": np.log1p(visits.days.lengths),
            "visits lately": np.log1p(visits.days.sums(fade(self.days_since(noons), 7))),
            "number of items": np.log1p(users.rows.lengths),
            "taste for popular items": for_popular,
            "taste for old items": for_old,
        }
        return {
            **found,
            **{name: values[:, None] for name, values in by_user.items()},
            "appeared while away": age < away[:, None],
            "share of its life missed": np.log((np.minimum(away[:, None], age) + 0.25) / (age + 0.25)),
            "as popular as liked": for_popular[:, None] * (self._log_users.take(items) - self._usual[0]),
            "as old as liked": for_old[:, None] * (found["age"] - self._usual[1]),
        }

    def _tastes(self, rows: Rows, visits: Visits) -> tuple[np.ndarray, np.ndarray]:
        """Return how much more popular than usual the users' items are, and how much older they were then."""
        since = self.days_since(visits.first(visits.events.times))
        popular = rows.sums(self._log_users[rows.indices] - self._usual[0]) / (rows.lengths + 1)
        age_then = np.log(np.maximum(self.pulse.counts["age"][rows.indices] - since, 0) + 0.25)
        weights = fade(since, 60)
        return popular, rows.sums(weights * (age_then - self._usual[1])) / (rows.sums(weights) + 1)


class PeerVotes(TimedGroup):
    """This tells how much users with a like history have gone for an item, lately and over months."""

    @cached_property
    def _peers(self) -> Peers:
        return Peers(Panel.until(self.pulse.ratings, self.pulse.now), (_LASTING, _LATEST))

    def columns(self, candidates: Candidates) -> Columns:
        found, peers, items = Columns(), self._peers, candidates.items
        lifts, evidence = peers.lifts(candidates.users, items), peers.evidence.take(items, axis=1)
        shrunk = np.log((lifts * evidence + 3) / (evidence + 3))
        votes = bent(lifts * np.sqrt(peers.popularity.take(items, axis=1)))
        for horizon, name in enumerate(("lasting", "latest")):
            found[f"lift among {name} peers"], found[f"votes of {name} peers"] = (
                shrunk[horizon],
                votes[horizon],
            )
        return found
