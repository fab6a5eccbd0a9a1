from functools import cached_property

import numpy as np
from pydantic import Field

from longtail.compute.cluster import Cluster
from longtail.dataset.popularity import Tally, Votes, fade
from longtail.dataset.ratings import Ratings
from longtail.dataset.timeline import sampled_times
from longtail.lake.arrays import read_arrays, write_arrays
from longtail.models.base import Facts
from longtail.models.ordered import OrderedModel
from longtail.settings import Section


def time_marks(cluster: Cluster, ratings: Ratings, seed: int) -> np.ndarray:
    """Return up to 1,000 times in order, with about as many ratings between any two neighbours."""
    times = sampled_times(cluster, ratings, seed)[0] if ratings.has_time else np.zeros(0, np.int64)
    return times[:: len(times) // 1000 + 1]


def newer_share(times: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """Return for each time the share of all ratings that are newer."""
    return 1 - np.searchsorted(marks, times, side="right") / max(len(marks), 1)


class RecentSettings(Section):
    """Popularity that fades with age."""

    half_life_share: float = Field(0.03, gt=0, le=1)
    """A like counts half once this share of all ratings has come after it."""


class Recent(OrderedModel):
    """The score sums an item's likes, each halved for every `half_life_share` of all ratings that is newer.

    Age is counted in ratings and not in days, so one default fits any pace, and a mistyped date does no harm.
    """

    name = "recent"
    settings: RecentSettings

    def lacks(self) -> str | None:
        return None if self.ratings.has_time else "timestamps"

    def fit(self, cluster: Cluster) -> Facts:
        ratings, half_life = self.ratings, self.settings.half_life_share
        marks = time_marks(cluster, ratings, self.plan.seed)

        def faded_likes(block: int) -> Tally:
            votes = Votes.of(ratings, block)
            return votes.tally(votes.strengths * fade(newer_share(votes.times, marks), half_life))

        scores = cluster.total("Counting recent likes", faded_likes, ratings.blocks).counts()
        write_arrays(self.folder / "scores.arrow", scores=scores.astype(np.float32))
        return {}

    @cached_property
    def item_scores(self) -> np.ndarray:
        return np.asarray(read_arrays(self.folder / "scores.arrow")["scores"])
