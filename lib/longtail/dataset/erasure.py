"""Blanking users in stored ratings and models. Their rows stay, empty, so that no number changes."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pyarrow.compute as pc

from longtail.compute.cluster import Cluster
from longtail.dataset.ratings import EXCLUDED, SEEN, Ratings
from longtail.dataset.sales import SALES
from longtail.dataset.shards import rows_of
from longtail.dataset.users import USER_FEATURES

UserEraser = Callable[[int, np.ndarray], None]
"""Takes the number of a block and a flag for each of its users, and blanks the flagged ones."""


def erase_from_ratings(
    cluster: Cluster, ratings: Ratings, forgotten: np.ndarray, models: Sequence[UserEraser]
) -> tuple[int, int]:
    """Erase users from the ratings and their models. Return the number of blank users and of ratings left."""
    layers = [ratings.stored("user"), *map(ratings.layer, (EXCLUDED, SEEN, SALES, USER_FEATURES))]
    erasers = [*(shards.blank_rows for shards in layers if shards.folder.exists()), *models]
    if ratings.layer("events").folder.exists():
        # First, since a block's events may be read from its rows.
        erasers.insert(0, partial(_erase_events, ratings))
    users, left = cluster.total(
        "Erasing users", partial(_erase_block, ratings, erasers, forgotten), ratings.blocks
    )
    return int(users), int(left)


def _erase_events(ratings: Ratings, block: int, erased: np.ndarray) -> None:
    events = ratings.events(block)
    left = events.where(~events.rows.spread(erased))
    ratings.store_events(block, left, left.added_up()[0])


def _erase_block(
    ratings: Ratings, erasers: list[UserEraser], forgotten: np.ndarray, block: int
) -> np.ndarray:
    users = ratings.user_ids.read(block)
    gone = np.isin(users["keys"], forgotten)
    if gone.any():
        for erase in erasers:
            erase(block, gone)
        ratings.user_ids.write(block, **users | {"ids": pc.if_else(gone, "", users["ids"])})
    items = ratings.stored("item").read(block)
    kept = ~np.isin(ratings.user_ids.gather("keys", items["partners"]), forgotten)[items["indices"]]
    if not kept.all():
        ratings.stored("item").write(block, **items | rows_of(items).where(kept)._asdict())
    return np.array([gone.sum(), kept.sum()])
