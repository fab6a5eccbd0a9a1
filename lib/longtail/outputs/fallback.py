"""What is served where a model has nothing to say: items that are popular lately.

state/serve/items.arrow      each item's faded count of users
state/serve/newcomers.arrow  for each feature of the users file, the items that its users like lately
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from longtail.compute.cluster import Cluster, Sums
from longtail.dataset.popularity import Votes, fade
from longtail.dataset.ratings import Ratings
from longtail.dataset.shards import rows_of
from longtail.dataset.timeline import newest_time
from longtail.kernels.sparse import Rows
from longtail.lake.arrays import read_arrays, write_arrays
from longtail.lake.location import Location
from longtail.models.forecast import with_forecast
from longtail.times import DAY

_SHORTEST_HALF_LIFE = 7
# In a slow shop, the half-life grows until it covers this share of the ratings, and this many.
_RECENT_SHARE, _RECENT_RATINGS = 0.03, 1000
_SAMPLE_EVENTS = 1_000_000
_SEGMENT_USERS, _SEGMENT_ITEMS = 5, 500


@dataclass(frozen=True)
class Fallback:
    scores: np.ndarray
    by_user_feature: Rows | None = None

    @classmethod
    def of(cls, ratings: Ratings) -> Fallback:
        """Return the stored fallback or, for a split or a run without one, that of all time.

        Where the blend has learned from past nights what newcomers take, those items come first.
        """
        file = ratings.root / "serve" / "items.arrow"
        if not (ratings.is_whole and file.exists()):
            return cls(with_forecast(ratings, ratings.popularity.astype(np.float32)))
        links = rows_of(read_arrays(file.parent / "newcomers.arrow")) if ratings.user_feature_count else None
        return cls(with_forecast(ratings, read_arrays(file)["scores"]), links)


def copy_fallback(source_state: Location, state: Location) -> None:
    (source_state / "serve").copy_to(state / "serve")


def store_fallback(cluster: Cluster, ratings: Ratings, min_users: int) -> None:
    cluster.run_job("Counting recent events", partial(_store, ratings, min_users), ratings.small)


def _half_life(ratings: Ratings, today: int) -> float:
    """Users lie in hash order, so the events of the first are a fair sample."""
    times = np.empty(0, np.int64)
    for block in ratings.blocks:
        if len(times) < _SAMPLE_EVENTS:
            times = np.append(times, ratings.events(block).times[: _SAMPLE_EVENTS - len(times)])
    days = np.append(np.sort(times[times >= 0] // DAY), today)
    recent = min(max(_RECENT_SHARE, _RECENT_RATINGS / max(ratings.count, 1)), 1)
    return float(max(_SHORTEST_HALF_LIFE, today - days[int((1 - recent) * (len(days) - 1))]))


def _store(ratings: Ratings, min_users: int, cluster: Cluster) -> None:
    today, half_life = 0, np.inf
    if ratings.has_time:
        today = newest_time(cluster, ratings) // DAY
        (half_life,) = cluster.map("Sampling times", partial(_half_life, ratings), [today])

    def count(block: int) -> Sums:
        votes = Votes.of(ratings, block)
        days = votes.times // DAY
        # A trace of every rating stays, so that items of long ago keep their order.
        weights = np.maximum(fade(today - days, half_life), 1e-6)
        sums = Sums(scores=votes.tally(weights))
        if ratings.user_feature_count:
            users = ratings.users(block)
            features = users.features
            features = features.where((features.values == 1) & features.spread(users.rows.lengths > 0))
            matrix = features.to_scipy(ratings.user_feature_count).T
            liked = users.rows.with_values(weights[: len(users.times)] * (users.strengths > 0))
            likes = liked.to_scipy(ratings.item_count)
            sums |= {"links": matrix @ likes, "likers": matrix @ likes.sign(), "users": matrix.sum(axis=1)}
        return sums

    sums, folder = cluster.total("Counting recent events", count, ratings.blocks), ratings.root / "serve"
    if ratings.user_feature_count:
        public = sums["links"].multiply(sums["likers"] >= min_users).tocsr()
        write_arrays(folder / "newcomers.arrow", **_strongest_shares(public, sums["users"])._asdict())
    write_arrays(folder / "items.arrow", scores=sums["scores"].counts().astype(np.float32))


def _strongest_shares(links: sparse.csr_array, users: np.ndarray) -> Rows:
    """Return each feature's items as shares of its likes. A feature of a few users would only echo those."""
    rows = Rows.from_scipy(links)
    rows = rows.where(rows.spread(users >= _SEGMENT_USERS) & (rows.values > 0))
    order = np.lexsort((-rows.values, rows.owners()))
    shares = rows.values[order] / rows.spread(rows.sums()).astype(np.float32)
    return Rows(rows.indptr, rows.indices[order], shares).first(_SEGMENT_ITEMS)
