"""Blanking users in stored ratings and models. Their rows stay, empty, so that no number changes."""

from functools import partial

import numpy as np
import pyarrow.compute as pc

from longtail.engine.cluster import Cluster
from longtail.engine.ratings import EXCLUDED, Ratings
from longtail.engine.shards import Shards, rows_of
from longtail.lake.arrays import Arrays


def erase_from_ratings(cluster: Cluster, ratings: Ratings, forgotten: np.ndarray) -> tuple[int, int]:
    """Returns how many users are blank, and how many ratings are left."""
    models = [part for model in (ratings.folder / "models").children() for part in model.children()]
    by_user = [ratings.stored("user"), ratings.layer(EXCLUDED)]
    by_user += [ratings.shards("user", part) for part in models if part.name.startswith("user")]
    stored = [shards for shards in by_user if shards.folder.exists()]
    users, left = cluster.total(
        "Erasing users", partial(_erase_block, ratings, stored, forgotten), ratings.blocks
    )
    return int(users), int(left)


def _erase_block(ratings: Ratings, by_user: list[Shards], forgotten: np.ndarray, block: int) -> np.ndarray:
    people = ratings.user_ids.read(block)
    gone = np.isin(people["keys"], forgotten)
    if gone.any():
        for shards in by_user:
            shards.write(block, **_blanked(shards.read(block), gone))
        ratings.user_ids.write(block, **people | {"ids": pc.if_else(gone, "", people["ids"])})

    items = ratings.stored("item").read(block)
    kept = ~np.isin(ratings.user_ids.gather("keys", items["partners"]), forgotten)[items["indices"]]
    if not kept.all():
        ratings.stored("item").write(block, **items | rows_of(items).where(kept)._asdict())
    return np.array([gone.sum(), kept.sum()])


def _blanked(arrays: Arrays, gone: np.ndarray) -> Arrays:
    blank = dict(arrays)
    if "indptr" in arrays:
        rows = rows_of(arrays)
        kept = ~rows.spread(gone)
        blank |= rows.where(kept)._asdict() | {
            name: arrays[name][kept] for name in ("times", "supports") if name in arrays
        }
    for name in arrays.keys() - {"indptr", "indices", "values", "times", "supports"}:
        blank[name] = np.array(arrays[name])
        blank[name][gone] = 0
    return blank
