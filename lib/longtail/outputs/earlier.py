"""Looking at an earlier run through tonight's numbers, since users and items are numbered anew each night."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from scipy import sparse

from longtail.arrays import one_chunk
from longtail.dataset.ratings import Ratings, blocks_of_keys
from longtail.dataset.users import Users, pick
from longtail.kernels.hashing import hash_ids
from longtail.kernels.sparse import Rows
from longtail.lake.runs import Run
from longtail.outputs.cut import item_numbers
from longtail.outputs.output import Output


def positions_in(sorted_keys: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Return where each key lies among the sorted ones, or -1."""
    places = np.searchsorted(sorted_keys, keys)
    is_found = (places < len(sorted_keys)) & (
        pick(sorted_keys, places.clip(max=len(sorted_keys) - 1)) == keys
    )
    return np.where(is_found, places, -1)


@dataclass(frozen=True)
class Earlier:
    run: Run
    tonight: Ratings

    @cached_property
    def ratings(self) -> Ratings:
        return Ratings.of(self.run)

    @cached_property
    def _item_numbers(self) -> np.ndarray:
        return item_numbers(self.tonight, self.ratings.items["ids"])

    def _places(self, users: Users) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Yield each earlier block of these users, their rows among `users`, and their places in it or -1."""
        keys = users.keys
        blocks = blocks_of_keys(keys, len(self.ratings.blocks))
        for block in np.unique(blocks).tolist():
            rows = np.flatnonzero(blocks == block)
            yield block, rows, positions_in(self.ratings.keys("user", block), keys[rows])

    def rows_for(self, users: Users, stored: Callable[[int], Rows]) -> Rows:
        """Return each user's row of a matrix in the earlier blocks, with tonight's item numbers."""
        # Users lie in hash order in both runs, so the blocks follow each other.
        parts = [stored(block).take(places) for block, _, places in self._places(users)]
        rows = Rows.stack([Rows.empty(0), *parts])
        items = self._item_numbers[rows.indices]
        return rows._replace(indices=items).where(items >= 0)

    def lists_of(self, users: Users, output: Output) -> Rows:
        """Return the items of each user's earlier list, as far as they remain."""
        texts = ["user_id", "item_id"]

        def listed(block: int) -> Rows:
            files, keys = output.files_of_blocks(self.run, [block]), self.ratings.keys("user", block)
            table = pa.concat_tables([file.read_table(texts, texts) for file in files])
            if not len(table):
                return Rows.empty(len(keys))
            owners, items = (one_chunk(table.unify_dictionaries()[name]) for name in texts)
            places = positions_in(keys, hash_ids(owners.dictionary))[owners.indices.to_numpy()]
            numbers = item_numbers(self.ratings, items.dictionary)[items.indices.to_numpy()]
            entries = np.ones(len(table))[places >= 0], (places[places >= 0], numbers[places >= 0])
            return Rows.from_scipy(sparse.coo_array(entries, (len(keys), self.ratings.item_count)))

        return self.rows_for(users, listed)

    def responses(self, users: Users) -> Rows:
        """Return the items on which each user has had an event since."""
        width, before = self.tonight.item_count, self.rows_for(users, self.ratings.stored("user").rows)
        change = users.rows.to_scipy(width) - before.to_scipy(width)
        change.eliminate_zeros()
        return Rows.from_scipy(change)
