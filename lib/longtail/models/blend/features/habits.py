"""These features describe a user's own past with an item, for shops where people come back to things."""

import numpy as np

from longtail.dataset.popularity import fade
from longtail.models.blend.activity import Activity
from longtail.models.blend.candidates import Candidates
from longtail.models.blend.features.base import Columns
from longtail.models.blend.features.calendar import TimedGroup
from longtail.models.blend.generators import Generator

_DAY_HALF_LIVES = (0.5, 3, 14, 60)
_VISIT_HALF_LIVES = (1.5, 6)


class Habits(TimedGroup):
    """This tells how often and how lately the user had an item, in days and in their own visits."""

    @property
    def applies(self) -> bool:
        return self.ratings.has_time and not self.ratings.feedback.explicit

    def columns(self, candidates: Candidates) -> Columns:
        if not self._activity.has_repeats:
            return {}
        visits, rows = candidates.visits, candidates.users.rows
        again = rows.sums(visits.total(1) - 1)
        habit = ((again + 0.5) / (again + rows.lengths + 5))[:, None]
        return self._own_past(candidates) | {"taste for repeats": habit}

    def evidence(self, generator: Generator, candidates: Candidates) -> Columns:
        speaks = generator.role.offers_own_items and self._activity.has_repeats
        return self._own_past(candidates) if speaks else {}

    @property
    def _activity(self) -> Activity:
        assert self.pulse.activity
        return self.pulse.activity

    def _own_past(self, candidates: Candidates) -> Columns:
        users, visits = candidates.users, candidates.visits
        events, later = visits.events, visits.later
        ages, counts = self.days_since(events.times), visits.total(1)
        since_first, since_last = visits.first(ages), visits.last(ages)
        rhythm = (since_first - since_last) / np.maximum(counts - 1, 1)
        by_pair = {
            "had it": np.ones(len(counts)),
            "times had": np.log1p(counts),
            "amount had": np.log1p(users.strengths),
            "last amount": np.log1p(visits.last(events.values)),
            "share of visits": counts / users.rows.spread(visits.days.lengths),
            "share of visits since the first": counts / (visits.first(later) + 2),
            "had at the last visit": visits.last(later) == 0,
            "visits since had": np.log1p(visits.last(later)),
            "days since had": np.log1p(since_last),
            "days since first had": np.log1p(since_first),
            "lateness": (counts > 1) * np.log((since_last + 1) / (rhythm + 1)),
            **{f"had over {days} days": np.log1p(visits.total(fade(ages, days))) for days in _DAY_HALF_LIVES},
            **{f"had over {n} visits": np.log1p(visits.total(fade(later, n))) for n in _VISIT_HALF_LIVES},
        }
        for name in self._activity.summary["event_names"]:
            named = events.names == self.ratings.event_names.index(name)
            by_pair[f"own {name}"] = np.log1p(visits.sums(named))
            by_pair[f"own {name} lately"] = np.log1p(visits.sums(named * fade(later, 1)))
        entries = users.rows.find(np.arange(len(users))[:, None], candidates.items)
        return {
            name: np.append(values, 0).astype(np.float32).take(entries) for name, values in by_pair.items()
        }
