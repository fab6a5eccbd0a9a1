"""What a named list takes from the items and users files: its condition, boosts and caps.

Ingest works this out while those files are at hand, and stores it by item and user number:

state/lists/NAME/scope.arrow       the allowed items of each segment, and of unknown users
state/lists/NAME/boosts.arrow      the factor of each item, for each segment of the boost
state/lists/NAME/caps/C.arrow      the labels of each item, for each column of `max_per`
state/lists/NAME/users/B.arrow     the segments of each user
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import ClassVar

import numpy as np
import pyarrow as pa

from longtail.dataset.ratings import Ratings
from longtail.dataset.shards import Shards, rows_of
from longtail.dataset.users import Users, pick
from longtail.lake.arrays import Arrays, read_arrays, write_arrays
from longtail.lake.location import Location
from longtail.outputs.caps import Cap, numbered_labels
from longtail.outputs.conditions import Segments
from longtail.readers.attributes import column_labels

UNKNOWN = -1
"""The segment of a user whom the run does not know."""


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

    def segments(self, users: Users, of: str = "segments") -> np.ndarray:
        """Return each user's segment under `where`, or with "boost_segments" under `boost`."""
        return np.where(users.places < 0, UNKNOWN, pick(users.block_of(self.by_user)[of], users.places))

    @cached_property
    def _masks(self) -> Arrays:
        return read_arrays(self.folder / "scope.arrow")

    def allowed(self, segment: int) -> np.ndarray:
        """Return a flag for each item."""
        if segment != UNKNOWN:
            return self._unpacked(self._masks["allowed"][segment])
        # Version 0.2.0 stored none for unknown users.
        masks = self._masks
        return self._unpacked(
            masks["unknown"] if "unknown" in masks else np.bitwise_and.reduce(masks["allowed"])
        )

    def allowed_for_anyone(self) -> np.ndarray:
        return self._unpacked(np.bitwise_or.reduce(self._masks["allowed"]))

    def _unpacked(self, bits: np.ndarray) -> np.ndarray:
        return np.unpackbits(bits, count=self.ratings.item_count).view(bool)

    @cached_property
    def boosts(self) -> np.ndarray | None:
        """A row of factors for each segment of the boost, of which the last is `UNKNOWN`."""
        file = self.folder / "boosts.arrow"
        return read_arrays(file)["factors"] if file.exists() else None

    def caps(self, max_per: Mapping[str, int]) -> list[Cap]:
        stored = (read_arrays(self.folder / "caps" / f"{number}.arrow") for number in range(len(max_per)))
        return [
            Cap(
                f"lists.{self.name}.max_per.{column}", max_per[column], rows_of(arrays), arrays["names"], True
            )
            for column, arrays in zip(sorted(max_per), stored, strict=True)
        ]

    def store_condition(self, segments: Segments | None) -> np.ndarray:
        """Return each user's segment. Segments that allow the same items become one."""
        everything = np.packbits(np.ones((2, self.ratings.item_count), bool), axis=1)
        segments = segments or Segments(np.zeros(self.ratings.user_count, np.int32), everything)
        # In a lake of guests alone, the unknown user's segment is the only one.
        known = segments.values[:-1] if len(segments.of_users) else segments.values
        masks, merged = np.unique(known, axis=0, return_inverse=True)
        write_arrays(self.folder / "scope.arrow", allowed=masks, unknown=segments.values[-1])
        return np.asarray(merged.ravel()[segments.of_users], np.int32)

    def store_boosts(self, factors: np.ndarray) -> None:
        write_arrays(self.folder / "boosts.arrow", factors=factors)

    def store_caps(self, columns: Mapping[str, pa.Array]) -> None:
        for number, column in enumerate(sorted(columns)):
            labels, names = numbered_labels(column_labels(columns[column]))
            write_arrays(self.folder / "caps" / f"{number}.arrow", **labels._asdict(), names=names)

    def store_by_user(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Store arrays that have an entry for each user, in blocks."""
        for block, (first, stop) in enumerate(pairwise(self.ratings.user_bounds)):
            self.by_user.write(block, **{key: array[first:stop] for key, array in arrays.items()})
