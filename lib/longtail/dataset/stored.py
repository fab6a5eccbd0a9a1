"""How a ratings matrix lies in the lake, in blocks by user and by item.

ratings.json      totals and block bounds; written last
items.arrow       ids in sorted order, which numbers the items and breaks ties; hashes; titles
features.arrow    item features
users/B.arrow     ids and their hashes; hash order numbers the users, so any first few are a fair sample
by_user/B.arrow   sparse rows with times
by_item/B.arrow   sparse rows, the users that they refer to, and totals per item
events/B.arrow    the events that the rows add up, where they say more than the rows
guests/B.arrow    the events without a user, with a row for each order
NAME/B.arrow      a layer: other rows of the same users, such as held-out ratings
"""

from __future__ import annotations

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
from pydantic import TypeAdapter

from longtail.compute.cluster import Cluster
from longtail.dataset.events import Events
from longtail.dataset.shards import Shards, rows_of
from longtail.feedback import Feedback
from longtail.kernels.sparse import Rows
from longtail.lake.arrays import Arrays, read_arrays
from longtail.lake.location import Location
from longtail.times import NO_TIME

Side = Literal["user", "item"]


@dataclass(frozen=True)
class StoredRatings:
    """The files and totals of the ratings. `Ratings` adds the views of them that models work on."""

    folder: Location
    root: Location
    """Holds the items."""
    user_folder: Location
    """Holds the users' ids."""
    scratch: Location
    """Where ratings derived from these go."""
    feedback: Feedback
    has_time: bool
    item_bounds: tuple[int, ...]
    user_bounds: tuple[int, ...] = ()
    count: int = 0
    raters: int = 0
    """The users who have ratings here."""
    mean: float = 0.0
    deviation: float = 1.0
    """The standard deviation of the ratings; 1 if all are equal."""
    varied: bool = False
    """Whether any two ratings differ."""
    likes: int = 0
    mean_strength: float = 1.0
    depth: int = 0
    """How many hold-outs lie between these ratings and the whole history."""
    event_names: tuple[str, ...] = ()
    """The names of the events, of which the first is "" for none. Format 1 kept no events, and has none."""
    purchase_names: tuple[str, ...] = ()
    """Those of the names that stand for a purchase. Star ratings have none."""
    has_prices: bool = False
    """Whether the events or the items file had prices, so that the layer of sales was stored."""
    input_rows: int = 0
    guest_rows: int = 0
    returns: int = 0
    orders: int = 0
    user_feature_count: int = 0
    newest: int | None = None
    """The time of the newest event. Formats 1 and 2 did not note it."""

    @classmethod
    def open(cls, folder: Location, scratch: Location) -> Self:
        return cls(folder, folder, folder, scratch, **cls.stored_totals(folder))

    @staticmethod
    def stored_totals(folder: Location) -> dict[str, Any]:
        totals = (folder / "ratings.json").read_json()
        tuples = {name: tuple(value) for name, value in totals.items() if isinstance(value, list)}
        return {**totals, **tuples, "feedback": TypeAdapter(Feedback).validate_python(totals["feedback"])}

    def save(self) -> None:
        totals = {
            name: value for name, value in self.__getstate__().items() if not isinstance(value, Location)
        }
        (self.folder / "ratings.json").write_json(totals | {"feedback": vars(self.feedback)})

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def blocks(self) -> range:
        return range(len(self.item_bounds) - 1)

    @property
    def small(self) -> bool:
        return len(self.blocks) == 1

    def light_cluster(self, cluster: Cluster) -> Cluster:
        """Return the cluster for a light pass over the blocks. A single block is not worth a stage."""
        return Cluster() if self.small else cluster

    @property
    def user_count(self) -> int:
        return self.user_bounds[-1]

    @property
    def item_count(self) -> int:
        return self.item_bounds[-1]

    def bounds(self, side: Side) -> tuple[int, ...]:
        return self.user_bounds if side == "user" else self.item_bounds

    def shards(self, side: Side, folder: Location) -> Shards:
        return Shards(folder, self.bounds(side))

    def stored(self, side: Side) -> Shards:
        return self.shards(side, self.folder / f"by_{side}")

    def layer(self, name: str) -> Shards:
        return self.shards("user", self.folder / name)

    @property
    def user_ids(self) -> Shards:
        return self.shards("user", self.user_folder / "users")

    @cached_property
    def items(self) -> Arrays:
        """`ids`, `keys`, `titles`, `listed` (whether the items file has the item), and maybe `prices`."""
        return read_arrays(self.root / "items.arrow")

    @cached_property
    def item_counts(self) -> np.ndarray:
        return self.stored("item").gather("counts")

    @cached_property
    def whole(self) -> Self:
        """Return all the ratings of the history that these come from."""
        scratch = self.scratch
        # A sample of the users and each hold-out lie one folder deeper.
        for _ in range(self.depth + (self.user_folder != self.root)):
            scratch = scratch.parent
        return self.open(self.root, scratch)

    @property
    def is_whole(self) -> bool:
        """Whether these are all the ratings of a history, and not a sample or one side of a split."""
        return self.folder == self.root

    @cached_property
    def popularity(self) -> np.ndarray:
        """How many users have each item. Guests count too, except in a split, which cannot cut them."""
        if not (self.guest_rows and self.is_whole):
            return self.item_counts
        return np.asarray(self.item_counts + read_arrays(self.root / "guests" / "items.arrow")["counts"])

    @cached_property
    def item_likes(self) -> np.ndarray:
        """The summed strength of each item's ratings."""
        return self.stored("item").gather("likes")

    @cached_property
    def catalogue(self) -> np.ndarray:
        """Whether each item is rated or in the items file."""
        return np.asarray((self.popularity > 0) | self.items["listed"])

    @cached_property
    def by_popularity(self) -> np.ndarray:
        return np.argsort(-self.popularity, kind="stable").astype(np.int32)

    def head(self, allowed: np.ndarray, limit: int) -> np.ndarray:
        """The most rated of the allowed items, most rated first."""
        return np.asarray(self.by_popularity[allowed[self.by_popularity]][:limit])

    @cached_property
    def features(self) -> tuple[Rows, int]:
        """A row per item, and the number of features."""
        arrays = read_arrays(self.root / "features.arrow")
        return rows_of(arrays), len(arrays["names"])

    @property
    def feature_names(self) -> pa.Array:
        return read_arrays(self.root / "features.arrow")["names"]

    def keys(self, side: Side, block: int) -> np.ndarray:
        if side == "user":
            return np.asarray(self.user_ids.read(block, ["keys"])["keys"])
        return np.asarray(self.items["keys"][self.item_bounds[block] : self.item_bounds[block + 1]])

    def events(self, block: int, layer: str | None = None) -> Events:
        """Return the events of a block's users, or of one of its layers, by item and then by time."""
        if self.event_names and not self.feedback.explicit:
            arrays = self.layer(_events_of(layer)).read(block)
            if "indptr" in arrays:
                return Events(*(arrays[name] for name in Events._fields))
        arrays = (self.layer(layer) if layer else self.stored("user")).read(block)
        rows = rows_of(arrays)
        return Events.one_per_pair(rows, arrays.get("times", np.full(len(rows.values), NO_TIME)))

    def store_events(self, block: int, events: Events, totals: Rows, layer: str | None = None) -> None:
        """Store the events behind a block's totals, or only a marker if they say no more than those."""
        if self.feedback.explicit:
            return
        is_plain = len(events.items) == len(totals.indices) and not (
            events.names.any() or events.orders.any()
        )
        arrays = {"same_as_rows": np.empty(0, np.int8)} if is_plain else events._asdict()
        self.layer(_events_of(layer)).write(block, **arrays)

    def guest_events(self, block: int) -> Events:
        """Return a share of the events that have no user, with a row for each order."""
        if not (self.guest_rows and self.is_whole):
            return Events.one_per_pair(Rows.empty(0), np.empty(0, np.int64))
        arrays = read_arrays(self.root / "guests" / f"{block}.arrow")
        return Events(*(arrays[name] for name in Events._fields))


def _events_of(layer: str | None) -> str:
    return f"{layer}_events" if layer else "events"
