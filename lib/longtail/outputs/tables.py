"""Lists as Arrow tables. Ids are dictionary-encoded, so no string is copied per row."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from longtail.dataset.ratings import Ratings
from longtail.dataset.users import Users
from longtail.kernels.sparse import Rows, pointers
from longtail.outputs.caps import places_in_row
from longtail.outputs.places import Lists
from longtail.outputs.user_lists import ListMaker

ROW_GROUP = 250_000
"""A lookup reads one Parquet row group, which has this many rows."""


def named(numbers: np.ndarray, ids: pa.Array) -> pa.DictionaryArray:
    used = np.zeros(len(ids), bool)
    used[numbers] = True
    return pa.DictionaryArray.from_arrays((np.cumsum(used, dtype=np.int32) - 1)[numbers], ids.filter(used))


def recommendations(maker: ListMaker, users: Users, user_ids: pa.Array) -> pa.Table:
    """Return the lists of some users, with an id for each of them, in the columns of `recommendations`."""
    lists = Lists.empty(len(users), maker.serve.n, maker.serve.reasons)
    for rows, batch in maker.numbered_batches(users):
        lists.put(rows, maker.with_reasons(batch, maker.lists(batch)))
    return lists_table(lists, maker.sources, user_ids, users.ratings.items["ids"])


def lists_table(lists: Lists, sources: Sequence[str], user_ids: pa.Array, item_ids: pa.Array) -> pa.Table:
    served = lists.items >= 0
    rows, columns = np.nonzero(served)
    because = lists.because[served]
    offsets = pointers((because >= 0).sum(axis=1)).astype(np.int32)
    return pa.table(
        {
            "user_id": named(rows, user_ids),
            "rank": columns.astype(np.int32) + 1,
            "item_id": named(lists.items[served], item_ids),
            "score": lists.scores[served],
            "source": named(lists.origins[served], pa.array(sources)),
            "because": pa.ListArray.from_arrays(offsets, named(because[because >= 0], item_ids)),
        }
    )


def similar_items(ratings: Ratings, items: np.ndarray, neighbors: Rows) -> pa.Table:
    """Return item_id, rank, neighbor_id and similarity. `neighbors` has a row for each of `items`."""
    ids = ratings.items["ids"]
    return pa.table(
        {
            "item_id": named(neighbors.spread(items), ids),
            "rank": (places_in_row(neighbors) + 1).astype(np.int32),
            "neighbor_id": named(neighbors.indices, ids),
            "similarity": neighbors.values,
        }
    )
