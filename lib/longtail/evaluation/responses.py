"""What people did after a night. Lists are scored against it, in a lake and in a backtest alike."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import TypeVar

import numpy as np
import pyarrow as pa

from longtail.compute.cluster import Cluster
from longtail.dataset.events import Events
from longtail.dataset.ratings import Ratings, blocks_of_keys
from longtail.dataset.sales import revenue_of
from longtail.dataset.splits import Split
from longtail.history.keys import combined
from longtail.history.tasks import ROW_BYTES, spread

MOST_EVENTS = 200_000
"""Of a night with more events than this, a sample of users is scored."""

Period = Callable[[int, Events], np.ndarray]
"""Given the number of a block and its events, this flags those that lie in the period."""
Result = TypeVar("Result")


def between(after: int, until: int | None = None) -> Period:
    end = np.iinfo(np.int64).max if until is None else until
    return lambda block, events: (events.times > after) & (events.times <= end)


def over_blocks(
    cluster: Cluster, label: str, task: Callable[[int], Result], ratings: Ratings, blocks: Sequence[int]
) -> list[Result]:
    """Run a light task on these blocks. A small history is not worth a stage."""
    size = ratings.count * ROW_BYTES // len(ratings.blocks)
    return spread(cluster, label, task, blocks, [size] * len(blocks))


def _first_sampled(share: float) -> np.ndarray:
    """Return the least hash in a sample of users.

    The sample is the last users in hash order, so that only their blocks are read. The first ones would be
    less fair, since the ranker and the bestsellers' factors are learned from them.
    """
    return np.array([min(int((1 - share) * 2**64), 2**64 - 1)], np.uint64)


@dataclass(frozen=True)
class Responses:
    """The events of a sample of users in one period, in time order for each user. Ids are hashes."""

    user_ids: pa.Array
    """This names each user once. Every other array has an entry for each event."""
    users: np.ndarray
    items: np.ndarray
    names: np.ndarray
    is_target: np.ndarray
    """Whether the event is one of `evaluation.target_events`."""
    is_repeat: np.ndarray
    """Whether the user had such an event on the item before the period."""
    revenue: np.ndarray

    def __len__(self) -> int:
        return len(self.users)


def affordable_share(cluster: Cluster, ratings: Ratings, period: Period) -> float:
    """Return the share of users who have about MOST_EVENTS in the period, or 1.

    Users lie in hash order, so any one block tells.
    """

    def count(block: int) -> int:
        return int(period(block, ratings.events(block)).sum())

    (in_last,) = over_blocks(cluster, "Counting new events", count, ratings, ratings.blocks[-1:])
    return min(MOST_EVENTS / max(in_last * len(ratings.blocks), 1), 1)


def responses_in(cluster: Cluster, ratings: Ratings, split: Split, period: Period, share: float) -> Responses:
    """Return the interactions, or the ratings that are high enough for a hit, of a share of the users."""
    task = partial(_of_block, ratings, split, period, share)
    blocks = ratings.blocks[blocks_of_keys(_first_sampled(share), len(ratings.blocks))[0] :]
    parts = over_blocks(cluster, "Finding new events", task, ratings, blocks)
    arrays = ([getattr(part, field.name) for part in parts] for field in fields(Responses))
    return Responses(pa.concat_arrays(next(arrays)), *map(np.concatenate, arrays))


def _of_block(ratings: Ratings, split: Split, period: Period, share: float, block: int) -> Responses:
    events, known = ratings.events(block), ratings.user_ids.read(block)
    is_target, owners = split.is_target(events.names, ratings), events.rows.owners()
    is_new = period(block, events) & split.is_liked(events.values, ratings)
    is_new &= (known["keys"] >= _first_sampled(share))[owners]
    # A pair's events are in time order, so its earlier ones lie between its start and its first new one.
    starts, targets_before = events.pair_starts(), np.append(0, np.cumsum(is_target))
    new = np.flatnonzero(is_new)
    pairs, firsts, numbers = np.unique(
        np.searchsorted(starts, new, side="right") - 1, return_index=True, return_inverse=True
    )
    is_repeat = (targets_before[new[firsts]] > targets_before[starts[pairs]])[numbers]
    users, items = known["keys"][owners[new]], ratings.items["keys"][events.items[new]]
    revenue = revenue_of(ratings, block, events.where(is_new))
    # The lines of an order share a time. By item they would be sorted, and a neighbour would seem to follow.
    order = np.lexsort((combined(users, items), events.times[new], owners[new]))
    arrays = users, items, events.names[new], is_target[new], is_repeat, revenue
    return Responses(known["ids"].take(np.unique(owners[new])), *(array[order] for array in arrays))
