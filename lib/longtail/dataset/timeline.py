"""How the ratings spread over time. Times are in milliseconds."""

import numpy as np

from longtail.compute.cluster import Cluster
from longtail.dataset.ratings import Ratings
from longtail.dataset.users import TIE_SEED
from longtail.times import DAY

_SAMPLE = 200_000


def day_numbers(times: np.ndarray) -> np.ndarray:
    """Return days since 1970. Among events with times, one without counts as that long ago."""
    return np.asarray(np.maximum(times, 0) // DAY)


def days_until(now: int | np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return how many days before `now` each time was, or 0 for a later one."""
    return np.asarray(np.maximum(np.maximum(now, 0) - np.maximum(times, 0), 0) / DAY)


def newest_time(cluster: Cluster, ratings: Ratings) -> int:
    if ratings.newest is not None:
        return ratings.newest

    def newest(block: int) -> int:
        times = ratings.stored("user").read(block, ["times"])["times"]
        return int(max(times.max(initial=0), ratings.guest_events(block).times.max(initial=0)))

    return max(ratings.light_cluster(cluster).map("Finding the newest event", newest, ratings.blocks))


def sampled_times(cluster: Cluster, ratings: Ratings, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted times of a bounded sample of the events, and the draws that order equal times."""

    def sample(block: int) -> tuple[np.ndarray, np.ndarray]:
        users = ratings.users(block).with_events(ratings.events(block))
        chosen = users.draws(seed + 1) * ratings.count < _SAMPLE
        return users.times[chosen], users.draws(TIE_SEED)[chosen]

    times, ties = map(
        np.concatenate, zip(*cluster.map("Sampling times", sample, ratings.blocks), strict=True)
    )
    order = np.lexsort((ties, times))
    return times[order], ties[order]
