"""These features count single events, for a blend that learns from one hold-out."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from longtail.dataset.users import Users
from longtail.models.base import Fitted
from longtail.models.blend.activity import HALF_LIFE_SHARES, Activity
from longtail.models.blend.candidates import Candidates
from longtail.models.blend.features.base import Columns, FeatureGroup
from longtail.models.blend.generators import Generator
from longtail.models.blend.shape import learns_from_nights


class Events(FeatureGroup):
    """This describes an item's momentum, its kinds of event, and the user's own events on it."""

    @property
    def applies(self) -> bool:
        return not self.ratings.feedback.explicit

    @property
    def is_default(self) -> bool:
        return not learns_from_nights(self.plan)

    @cached_property
    def _activity(self) -> Activity:
        return Activity(self.ratings, self.plan)

    @property
    def models(self) -> Sequence[Fitted]:
        return [self._activity]

    @cached_property
    def _by_item(self) -> dict[str, np.ndarray]:
        activity, totals = self._activity, self._activity.item_totals
        counted = {f"share of {name}": f"named {name}" for name in activity.summary["event_names"]}
        if self.ratings.has_time:
            counted |= {f"{span}-term momentum": span for span in HALF_LIFE_SHARES}
        if activity.has_repeats:
            counted["share of repeats"] = "repeats"
        # Each share is shrunk towards that of all items, and taken relative to it.
        usual = {key: (totals[key].sum() + 1) / (totals["events"].sum() + 1) for key in counted.values()}
        return {
            name: np.log((totals[key] / usual[key] + 5) / (totals["events"] + 5))
            for name, key in counted.items()
        }

    def columns(self, candidates: Candidates) -> Columns:
        found = {name: values[candidates.items] for name, values in self._by_item.items()}
        if not self._activity.has_repeats:
            return found
        return found | self._own_events(candidates) | self._habits(candidates.users)

    def evidence(self, generator: Generator, candidates: Candidates) -> Columns:
        speaks = generator.role.offers_own_items and self._activity.has_repeats
        return self._own_events(candidates) if speaks else {}

    def _own_events(self, candidates: Candidates) -> Columns:
        activity, users = self._activity, candidates.users
        rows, events = users.rows, users.events
        counts, (visits, visits_since) = activity.pair_totals(users, None), activity.visits(users)
        by_pair = {
            "had it": np.ones(len(counts)),
            "times had": np.log1p(counts),
            "amount had": np.log1p(users.strengths),
            "share of visits with it": np.minimum(counts / rows.spread(np.maximum(visits, 1)), 2),
            "had in the last visits": np.log1p(activity.pair_totals(users, 0.6**visits_since)),
            "had very lately": np.log1p(activity.faded_counts(users, 0.1)),
            "had lately": np.log1p(activity.faded_counts(users, 1)),
            "time since had": np.log1p(activity.gaps_since(users.times)),
        }
        for name in activity.summary["event_names"]:
            named = events.names == self.ratings.event_names.index(name)
            by_pair[f"own {name}"] = np.log1p(activity.pair_totals(users, named))
            by_pair[f"own {name} lately"] = np.log1p(activity.pair_totals(users, named * 0.5**visits_since))
        entries = rows.find(np.arange(len(users))[:, None], candidates.items)
        return {
            f"repeats, {name}": np.append(values, 0).astype(np.float32)[entries]
            for name, values in by_pair.items()
        }

    def _habits(self, users: Users) -> Columns:
        activity, rows, events = self._activity, users.rows, users.events
        visits = activity.visits(users)[0]
        idle = np.append(activity.gaps_since(events.times), 0)[events.indptr[1:] - 1] * (visits > 0)
        by_user = {
            "number of visits": np.log1p(visits),
            "events per item": np.log((events.rows.lengths + 1) / (rows.lengths + 1)),
            "time since last visit": np.log1p(idle),
        }
        return {name: values[:, None] for name, values in by_user.items()}
