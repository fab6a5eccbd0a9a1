"""The ratings as models see them: a block of sparse rows, or some users, at a time."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from longtail.dataset.shards import rows_of
from longtail.dataset.stored import Side, StoredRatings
from longtail.dataset.users import Users
from longtail.kernels.hashing import hash_ids
from longtail.kernels.sparse import Rows
from longtail.lake.arrays import Arrays
from longtail.lake.runs import Run

OTHER_SIDE: dict[Side, Side] = {"user": "item", "item": "user"}
EXCLUDED = "excluded"
"""The layer of per-user exclusions."""
SEEN = "seen"
"""The layer of pairs that were disliked, or seen but not rated. They are never served."""
MAX_USERS = 20_000
"""The factors and neighbours of an item with more users are estimated from a sample of this many.

On 10M generated ratings, a sample of 4,000 cost `sparse_ease` 3% of its NDCG. For `ials`, one of 2,000 cost
1.1%, and one of 8,000 cost 0.1%.
"""


def blocks_of_keys(keys: np.ndarray, blocks: int) -> np.ndarray:
    """The block of each user hash: equal ranges, in order."""
    return ((keys >> np.uint64(32)) * np.uint64(blocks) >> np.uint64(32)).astype(np.int32)


@dataclass(frozen=True)
class Ratings(StoredRatings):
    """A small handle that travels to tasks. Ratings derived from others keep their item numbers."""

    @classmethod
    def of(cls, run: Run) -> Ratings:
        return cls.open(run.state, run.work)

    def block(self, side: Side, number: int) -> Block:
        return Block(self, side, number)

    def users(self, block: int) -> Users:
        arrays = self.stored("user").read(block)
        rows = rows_of(arrays)
        return Users(self, block, np.arange(rows.height), rows, arrays["times"])

    def find_users(self, ids: pa.Array) -> Iterator[tuple[np.ndarray, Users]]:
        """Block by block: positions in `ids`, and those users. An unknown one has place -1 and no ratings."""
        keys = hash_ids(ids)
        block_numbers = blocks_of_keys(keys, len(self.blocks))
        for block in np.unique(block_numbers).tolist():
            positions, known = np.flatnonzero(block_numbers == block), self.user_ids.read(block)
            places = np.full(len(positions), -1)
            starts = np.searchsorted(known["keys"], keys[positions])
            stops = np.searchsorted(known["keys"], keys[positions], side="right")
            for index in np.flatnonzero(stops > starts):
                for place in range(starts[index], stops[index]):
                    if known["ids"][place].as_py() == ids[positions[index]].as_py():
                        places[index] = place
            yield positions, self.users(block).take(places)


@dataclass(frozen=True)
class Block:
    """The ratings of one block of users or of items, as sparse rows. They are read when first needed."""

    ratings: Ratings
    side: Side
    number: int

    @cached_property
    def arrays(self) -> Arrays:
        # Times are half of a user block's file. An item block's other arrays are not worth a request.
        return self.ratings.stored(self.side).read(self.number, Rows._fields if self.side == "user" else None)

    @property
    def rows(self) -> Rows:
        return rows_of(self.arrays)

    @property
    def partners(self) -> np.ndarray | None:
        """The users that an item block's indices stand for. A user block's indices are item numbers."""
        return self.arrays.get("partners")

    @property
    def lengths(self) -> np.ndarray:
        """The number of each row's ratings, which costs no reading of the rows."""
        return np.asarray(self.ratings.stored(self.side).read(self.number, ["counts"])["counts"])

    @property
    def keys(self) -> np.ndarray:
        return self.ratings.keys(self.side, self.number)

    @property
    def levels(self) -> Rows:
        return self.rows.with_values(self.ratings.feedback.level(self.rows.values))

    def sample(self) -> Block:
        """Return this block with only the ratings that their items are fitted to.

        Users lie in hash order, so the first tenth of them holds a fair tenth of any item's ratings.
        """
        ratings, rows = self.ratings, self.rows
        counts = ratings.item_counts if self.side == "user" else rows.lengths
        if counts.max(initial=0) <= MAX_USERS:
            return self
        stops = ratings.user_count * MAX_USERS // np.maximum(counts, 1).astype(np.int64)
        if self.side == "user":
            is_kept = rows.owners() + ratings.user_bounds[self.number] < stops[rows.indices]
        else:
            is_kept = self.with_global_indices(rows).indices < rows.spread(stops)
        return _Sample(ratings, self.side, self.number, self.arrays | rows.where(is_kept)._asdict())

    @property
    def scales(self) -> np.ndarray:
        """Each of a row's ratings here stands for this many."""
        return np.ones(self.rows.height, np.float32)

    def with_global_indices(self, rows: Rows) -> Rows:
        return rows if self.partners is None else rows._replace(indices=self.partners[rows.indices])


@dataclass(frozen=True)
class _Sample(Block):
    kept: Arrays

    @cached_property
    def arrays(self) -> Arrays:
        return self.kept

    @property
    def scales(self) -> np.ndarray:
        return np.asarray(self.lengths / np.maximum(self.rows.lengths, 1), np.float32)
