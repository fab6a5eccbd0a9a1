"""Storing rows that are known by user id, such as exclusions and features, beside the users' ratings."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from longtail.arrays import one_chunk
from longtail.dataset.build_blocks import Catalog
from longtail.dataset.ratings import Ratings, blocks_of_keys
from longtail.dataset.users import USER_FEATURES
from longtail.kernels.hashing import hash_ids
from longtail.kernels.sparse import Rows, group
from longtail.readers.items import refuse_unmatched


def positions_by_block(ratings: Ratings, ids: pa.Array) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each block's number and, for each of its users, their position in the distinct `ids` or -1."""
    keys = hash_ids(ids)
    cuts, order = group(blocks_of_keys(keys, len(ratings.blocks)), len(ratings.blocks))
    for block in ratings.blocks:
        own, known = order[cuts[block] : cuts[block + 1]], ratings.keys("user", block)
        _, in_block, in_ids = np.intersect1d(known, keys[own], return_indices=True)
        positions = np.full(len(known), -1)
        positions[in_block] = own[in_ids]
        yield block, positions


def knows_all(ratings: Ratings, ids: pa.Array) -> bool:
    """Return whether each of the distinct `ids` has a row in the ratings."""
    return sum(int((found >= 0).sum()) for _, found in positions_by_block(ratings, ids)) == len(ids)


def store_user_rows(ratings: Ratings, layer: str, ids: pa.Array, rows: Rows) -> None:
    """Store a layer, given one sparse row for each of the distinct `ids`."""
    for block, positions in positions_by_block(ratings, ids):
        ratings.layer(layer).write(block, **rows.take(positions)._asdict())


def with_user_features(ratings: Ratings, users: Catalog) -> Ratings:
    rows = Rows.from_scipy(users.features.matrix)
    store_user_rows(ratings, USER_FEATURES, one_chunk(users.table["user_id"]), rows)
    ratings = replace(ratings, user_feature_count=len(users.features.names))
    ratings.save()
    return ratings


def refuse_unmatched_items(ratings: Ratings, items: pa.Table, name: str) -> None:
    rated = ratings.items["ids"].filter(ratings.item_counts > 0)
    refuse_unmatched(name, one_chunk(items["item_id"]), rated, "item")


def refuse_unmatched_files(
    ratings: Ratings,
    items: Catalog | None,
    items_name: str | None,
    users: Catalog | None,
    users_name: str | None,
) -> None:
    """Refuse an items file or a users file that has almost none of the ids in the ratings."""
    if items and items_name:
        refuse_unmatched_items(ratings, items.table, items_name)
    if users and users_name:
        # Users lie in hash order, so one block is a fair sample.
        has_ratings = ratings.stored("user").read(0, ["counts"])["counts"] > 0
        rated = ratings.user_ids.read(0)["ids"].filter(has_ratings)
        refuse_unmatched(users_name, one_chunk(users.table["user_id"]), rated, "user")
