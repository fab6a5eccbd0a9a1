"""What a named list may hold: the items that each user may be served.

Ingest works this out while the items and users files are at hand, and stores it by item and user number:

state/lists/NAME/scope.arrow       the allowed items of each segment
state/lists/NAME/users/B.arrow     the segment of each user
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from longtail.arrays import one_chunk
from longtail.dataset.ratings import Ratings
from longtail.dataset.shards import Shards
from longtail.dataset.users import Users
from longtail.lake.arrays import read_arrays, write_arrays
from longtail.lake.location import Location
from longtail.outputs.conditions import Condition, Segments
from longtail.outputs.settings import ListSettings

Cells = Mapping[str, pa.Table]
"""The text of the items file under `item`, and that of the users file under `user`."""


@dataclass(frozen=True)
class Scope:
    ratings: Ratings
    name: str

    BY_USER: ClassVar = ("users", "offers")
    """These folders have a row for each user, which `forget` must blank."""

    @property
    def folder(self) -> Location:
        return self.ratings.root / "lists" / self.name

    @property
    def by_user(self) -> Shards:
        return self.ratings.shards("user", self.folder / "users")

    @cached_property
    def _masks(self) -> np.ndarray:
        return np.asarray(read_arrays(self.folder / "scope.arrow")["allowed"])

    def allowed(self, segment: int) -> np.ndarray:
        """Return a flag for each item."""
        return np.unpackbits(self._masks[segment], count=self.ratings.item_count).view(bool)

    def allowed_for_anyone(self) -> np.ndarray:
        return np.unpackbits(np.bitwise_or.reduce(self._masks), count=self.ratings.item_count).view(bool)

    def segments(self, users: Users) -> np.ndarray:
        return np.asarray(self.by_user.read(users.block, ["segments"])["segments"][users.places])

    def store(self, settings: ListSettings, cells: Cells) -> None:
        everything = np.packbits(np.ones((1, self.ratings.item_count), bool), axis=1)
        segments = Segments(np.zeros(self.ratings.user_count, np.int32), everything)
        if settings.where:
            condition = Condition.parse(f"lists.{self.name}.where", settings.where)
            segments = condition.evaluate(cells["item"], cells["user"])
        # Segments that allow the same items are served together.
        masks, merged = np.unique(segments.allowed, axis=0, return_inverse=True)
        write_arrays(self.folder / "scope.arrow", allowed=masks)
        self.store_by_user(segments=merged.ravel()[segments.of_users].astype(np.int32))

    def store_by_user(self, **arrays: np.ndarray) -> None:
        """Store arrays that have an entry for each user, in blocks."""
        for block, (first, stop) in enumerate(pairwise(self.ratings.user_bounds)):
            self.by_user.write(block, **{key: array[first:stop] for key, array in arrays.items()})


def cells_of_files(items: pa.Table | None, users: pa.Table | None) -> Cells:
    """Return the files as they are. A missing or empty one has its id column and a blank row."""
    return {
        name: cells
        if cells is not None and len(cells)
        else pa.table({f"{name}_id": pa.nulls(1, pa.string())})
        for name, cells in (("item", items), ("user", users))
    }


def cells_by_number(ratings: Ratings, items: pa.Table | None, users: pa.Table | None) -> Cells:
    """Return the files' row for each item and each user. One that a file lacks has nulls."""
    user_ids = pa.concat_arrays([ratings.user_ids.read(block)["ids"] for block in ratings.blocks])
    return {
        "item": _rows_for(ratings.items["ids"], "item_id", items),
        "user": _rows_for(user_ids, "user_id", users),
    }


def _rows_for(ids: pa.Array, key: str, file: pa.Table | None) -> pa.Table:
    if file is None:
        return pa.table({key: ids})
    return file.take(pc.index_in(ids, one_chunk(file[key]))).set_column(0, key, ids)
