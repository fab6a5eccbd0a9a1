"""Which items may be served, and to whom."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from longtail.arrays import one_chunk, to_numpy
from longtail.dataset.ratings import EXCLUDED, SEEN, Ratings
from longtail.dataset.shards import rows_of
from longtail.dataset.user_rows import positions_by_block
from longtail.dataset.users import Users
from longtail.errors import InputError
from longtail.kernels.sparse import Rows, union
from longtail.lake.arrays import read_arrays, write_arrays
from longtail.outputs.caps import Cap, Caps, numbered_labels
from longtail.outputs.settings import RulesSettings
from longtail.readers.attributes import cell_at, column_flags, column_labels
from longtail.readers.id_lists import read_ids, read_pairs
from longtail.readers.infer import names

_FILE = "rules.arrow"
_NO_PAIRS = pa.schema({"user_id": pa.string(), "item_id": pa.string()})


@dataclass(frozen=True)
class GivenRules:
    """The rules by id, as read from the items file, the block list and the exclusions."""

    available: pa.Array | None
    blocked: pa.Array
    exclusions: pa.Table
    categorized: pa.Array
    categories: pa.ListArray
    listed: pa.Array | None = None
    """The items of the items file, if only those are served."""

    @classmethod
    def read(cls, settings: RulesSettings, catalog: pa.Table | None) -> GivenRules:
        def column(setting: str) -> tuple[pa.Array, Callable[[int], str]]:
            """Return the column that a setting names, and a way to describe one of its cells."""
            if catalog is None:
                raise InputError(f"rules.{setting} names a column of the items file; give --items")
            position = names.position(catalog.column_names, getattr(settings, setting), f"rules.{setting}")
            return one_chunk(catalog[position]), partial(cell_at, catalog, catalog.column_names[position])

        none = pa.array([], pa.string())
        ids = none if catalog is None else one_chunk(catalog["item_id"])
        available = (
            ids.filter(column_flags(*column("available_column"))) if settings.available_column else None
        )
        blocked = read_ids(settings.blocked) if settings.blocked else none
        pairs = read_pairs(settings.exclusions) if settings.exclusions else ()
        exclusions = pa.concat_tables([_NO_PAIRS.empty_table(), *pairs])
        listed = None if catalog is None or settings.listed_only is False else ids
        if not settings.category_column:
            return cls(available, blocked, exclusions, none, pa.array([], pa.list_(pa.string())), listed)
        return cls(available, blocked, exclusions, ids, column_labels(column("category_column")[0]), listed)

    def store(self, ratings: Ratings, delisted: np.ndarray) -> int:
        """Store the rules by item and user number, and return how many items may be served."""
        ids = ratings.items["ids"]
        blocked = to_numpy(pc.is_in(ids, self.blocked))
        unlisted, unavailable = delisted | is_outside(ids, self.listed), is_outside(ids, self.available)
        allowed = ratings.catalogue & ~(blocked | unlisted | unavailable)
        categories, names = numbered_labels(self.categories)
        categories = categories.take(pc.index_in(ids, self.categorized).fill_null(-1).to_numpy())
        flags = {"allowed": allowed, "blocked": blocked, "unlisted": unlisted, "unavailable": unavailable}
        write_arrays(ratings.root / _FILE, **flags, **categories._asdict(), names=names)
        for block, rows in enumerate(
            _rows_by_block(ratings, self.exclusions) if len(self.exclusions) else ()
        ):
            ratings.layer(EXCLUDED).write(block, **rows._asdict())
        return int(allowed.sum())


def is_outside(items: pa.Array, permitted: pa.Array | None) -> np.ndarray:
    """Return a flag for each id. None permits all."""
    return np.zeros(len(items), bool) if permitted is None else ~to_numpy(pc.is_in(items, permitted))


def item_obstacles(ratings: Ratings, settings: RulesSettings, item: int) -> list[str]:
    """Return a sentence for each rule that keeps an item from everyone."""
    stored = read_arrays(ratings.root / _FILE)
    causes = {
        "blocked": "It is in the file of rules.blocked.",
        "unlisted": "It is not in the items file.",
        "unavailable": f"It is not available, by the column {settings.available_column!r} of the items file.",
    }
    found = [cause for flag, cause in causes.items() if flag in stored and stored[flag][item]]
    return found or ["No user has it, and no items file offers it."] * (not stored["allowed"][item])


def _rows_by_block(ratings: Ratings, pairs: pa.Table) -> list[Rows]:
    users = one_chunk(pairs["user_id"]).dictionary_encode()
    items = pc.index_in(pairs["item_id"], ratings.items["ids"]).fill_null(-1).to_numpy()
    entries = np.ones((items >= 0).sum()), (users.indices.to_numpy()[items >= 0], items[items >= 0])
    rows = Rows.from_scipy(sparse.coo_array(entries, (len(users.dictionary), ratings.item_count)))
    return [rows.take(positions) for _, positions in positions_by_block(ratings, users.dictionary)]


@dataclass(frozen=True)
class Rules:
    """The rules by item number, as a task applies them."""

    allowed: np.ndarray
    citable: np.ndarray
    """A blocked or unlisted item is never named as a reason. One that is sold out may be."""
    caps: Caps
    settings: RulesSettings
    has_exclusions: bool = False

    @classmethod
    def load(cls, ratings: Ratings, settings: RulesSettings) -> Rules:
        stored, limit = read_arrays(ratings.root / _FILE), settings.max_per_category
        # Earlier versions stored neither the causes nor the names of categories.
        nowhere = np.zeros(ratings.item_count, bool)
        citable = ~(stored.get("blocked", nowhere) | stored.get("unlisted", nowhere))
        names = stored.get("names", pa.repeat("its category", int(stored["indices"].max(initial=0)) + 1))
        caps = Caps.of(
            ratings.item_count,
            [Cap("rules.max_per_category", limit, rows_of(stored), names)] if limit else [],
        )
        return cls(stored["allowed"], citable, caps, settings, ratings.layer(EXCLUDED).folder.exists())

    @staticmethod
    def are_stored(ratings: Ratings) -> bool:
        return (ratings.root / _FILE).exists()

    @classmethod
    def none(cls, ratings: Ratings, repeats: bool = False) -> Rules:
        citable, caps = np.ones(ratings.item_count, bool), Caps.of(ratings.item_count)
        return cls(ratings.catalogue, citable, caps, RulesSettings(repeats=repeats))

    def banned(self, users: Users, own: Rows | None = None) -> Rows:
        """Return what must not be served to each user.

        `own` stands in for their items, as a list rules them out.
        """
        ratings, disliked = users.ratings, users.rows.where(users.strengths == 0)
        parts = [disliked if self.settings.repeats else users.rows] if own is None else [own, disliked]
        layers = [
            *[EXCLUDED] * self.has_exclusions,
            *[SEEN] * (ratings.is_whole and bool(ratings.event_names)),
        ]
        stored = [users.rows_in(ratings.layer(name)) for name in layers]
        parts += [rows for rows in stored if len(rows.indices)]
        return parts[0] if len(parts) == 1 else union(ratings.item_count, *parts)
