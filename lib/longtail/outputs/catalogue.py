"""Which items count as in the shop: those of the items file, or of the last one that a run had."""

import logging
from functools import partial

import numpy as np

from longtail.compute.cluster import Cluster
from longtail.dataset.popularity import Tally, Votes
from longtail.dataset.ratings import Ratings
from longtail.dataset.timeline import newest_time
from longtail.errors import InputError
from longtail.lake.arrays import read_arrays, write_arrays
from longtail.lake.location import DamagedFileError
from longtail.lake.runs import Lake
from longtail.outputs.history_columns import RECENT_DAYS
from longtail.outputs.settings import MUCH_UNLISTED, RulesSettings
from longtail.times import DAY

_log = logging.getLogger(__name__)
_FILE = "listed.arrow"


def _remembered(lake: Lake) -> tuple[np.ndarray, np.ndarray]:
    """Return the hashes of the items that a live run's items file has ever held, and of those in the last."""
    try:
        stored = read_arrays(lake.root / _FILE)
    except (FileNotFoundError, DamagedFileError):
        return np.empty(0, np.uint64), np.empty(0, np.uint64)
    return stored["ever"], stored["last"]


def delisted(lake: Lake, ratings: Ratings) -> np.ndarray:
    """Return a flag for each item that has left the items file. A run without one goes by the last."""
    (ever, last), keys, listed = _remembered(lake), ratings.items["keys"], ratings.items["listed"]
    return np.asarray(np.isin(keys, ever) & ~(listed if listed.any() else np.isin(keys, last)))


def remember_listed(lake: Lake, ratings: Ratings) -> None:
    if len(listed := ratings.items["keys"][ratings.items["listed"]]):
        write_arrays(lake.root / _FILE, ever=np.union1d(_remembered(lake)[0], listed), last=listed)


def measure_unlisted(
    cluster: Cluster, ratings: Ratings, settings: RulesSettings, is_first_time: bool
) -> tuple[int, float]:
    """Return how many items with recent events the items file lacks, and their share of those events.

    A large share is refused only on the first night under this rule. Later it must not stop the nights.
    """
    is_listed = ratings.items["listed"]
    if is_listed.all():
        return 0, 0
    since = newest_time(cluster, ratings) - RECENT_DAYS * DAY if ratings.has_time else None
    task = partial(_recent_votes, ratings, since)
    votes = ratings.light_cluster(cluster).total("Counting unlisted items", task, ratings.blocks).counts()
    unlisted = np.where(is_listed, 0, votes)
    count, share = int(np.count_nonzero(unlisted)), float(unlisted.sum() / max(votes.sum(), 1))
    if count:
        example = ratings.items["ids"][int(unlisted.argmax())].as_py()
        found = (
            f"the items file lacks {count:,} items with {share:.1%} of the recent events, such as {example!r}"
        )
        is_unexpected = share > MUCH_UNLISTED and settings.listed_only is None
        if is_unexpected and is_first_time:
            raise InputError(f"{found}; set rules.listed_only=true to leave them out, or false to serve them")
        _log.log(logging.WARNING if is_unexpected else logging.INFO, "Not served: %s", found)
    return count, share


def _recent_votes(ratings: Ratings, since: int | None, block: int) -> Tally:
    votes = Votes.of(ratings, block)
    return votes.tally(np.ones(len(votes.items)) if since is None else (votes.times > since).astype(float))
