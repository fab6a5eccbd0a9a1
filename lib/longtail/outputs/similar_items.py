"""Each item's similar items, under the rules."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
import pyarrow as pa
from pydantic import Field

from longtail.algorithms.neighbors import Matrix, Search, find_neighbors
from longtail.compute.cluster import Cluster
from longtail.dataset.ratings import Ratings
from longtail.dataset.shards import Shards, rows_of
from longtail.errors import InputError
from longtail.kernels.sparse import Rows
from longtail.lake.location import Location
from longtail.models.base import Model, Plan
from longtail.models.content.liked import LikedContent
from longtail.models.neighbors.item_knn import ItemKnn
from longtail.models.neighbors.settings import ItemMeasureSettings
from longtail.outputs.caps import places_in_row
from longtail.outputs.cut import Cut
from longtail.outputs.rules import Rules
from longtail.outputs.settings import MAX_LIST
from longtail.outputs.tables import ROW_GROUP, similar_items

# A cut that skips neighbours looks this many times as deep, and once more so for the lists left short.
_DEEPER, _DEEPEST = 10, 2000
_Wanted = Callable[[int], np.ndarray] | None
"""It marks the items of a block that need neighbours. None stands for all."""


class SimilaritiesSettings(ItemMeasureSettings):
    """The table of similar items, and the named lists of the kind `similar`."""

    k: int = Field(50, ge=1, le=MAX_LIST)
    """Neighbours per item."""
    min_support: int | None = Field(None, ge=1)  # type: ignore[assignment]
    """The fewest shared users that make a neighbour. Unset: `rules.min_users`."""
    source: str = "ratings"
    """`ratings`, `content`, or a model such as `ials`. Features fill the lists that it leaves short."""

    @property
    def model(self) -> str | None:
        return None if self.source in ("ratings", "content") else self.source

    def search(self, ratings: Ratings, count: int) -> Search:
        """Outside a run's lists no rules apply, so the usual support does."""
        min_support = self.min_support or ItemMeasureSettings().min_support
        return replace(super().search(ratings, count), min_support=min_support)


def check_source(ratings: Ratings, plan: Plan, settings: SimilaritiesSettings) -> None:
    if settings.source == "content" and not ratings.features[1]:
        raise InputError("similarities.source = content needs item features: give --items")
    if settings.model and type(plan.model(settings.model, ratings)).related is Model.related:
        raise InputError(f"similarities.source: {settings.model} has no notion of related items")


def store_similar_items(
    cluster: Cluster,
    ratings: Ratings,
    plan: Plan,
    settings: SimilaritiesSettings,
    rules: Rules,
    folder: Location,
    cut: Cut | None = None,
) -> int:
    """Write a Parquet file per block of items, and return the number of rows.

    A source model must be fitted. A named list brings its own `cut`.
    """
    scratch = ratings.scratch.as_scratch() / f"similar-{folder.name}"
    min_users = settings.min_support or rules.settings.min_users
    is_named, cut = cut is not None, cut or Cut(settings.k, rules.allowed, rules.caps)
    depths = [cut.n] if cut.takes_the_first else [_DEEPER * cut.n]
    if is_named and not cut.takes_the_first and depths[0] < min(_DEEPEST, ratings.item_count):
        depths.append(min(_DEEPER * depths[0], _DEEPEST))
    found: list[tuple[Shards, bool]] = []

    def look(find: Callable[[int, Location, _Wanted], Shards], counts_raters: bool) -> None:
        """Find neighbours for the items whose lists are still short."""
        for least, depth in pairwise([0, *depths]):
            wanted = partial(_are_short, ratings, cut, list(found), least) if found else None
            found.append((find(depth, scratch / str(len(found)), wanted), counts_raters))

    if settings.model:
        model = plan.model(settings.model, ratings)
        look(partial(_from_model, cluster, model, cut.allowed, min_users), counts_raters=False)
    elif settings.source == "ratings":
        search = replace(settings.search(ratings, cut.n), min_support=min_users)
        look(partial(_from_ratings, cluster, ItemKnn(ratings, plan), search, cut.allowed), counts_raters=True)
    if ratings.features[1]:
        # Features tell nothing about any user, so no item needs a least number of those.
        look(partial(_from_model, cluster, LikedContent(ratings, plan), cut.allowed, 0), counts_raters=False)

    def write(block: int) -> int:
        return write_neighbors(ratings, block, *_joined(found, block), cut, folder)

    rows = cluster.total("Writing similar items", write, ratings.blocks)
    scratch.delete()
    return int(rows)


def _are_short(
    ratings: Ratings, cut: Cut, found: list[tuple[Shards, bool]], least: int, block: int
) -> np.ndarray:
    """Return whose list is short, although the latest search found at least so many neighbours."""
    lists, _ = cut.of_block(ratings, block, _joined(found, block)[0])
    return np.asarray((lists.lengths < cut.n) & (found[-1][0].rows(block).lengths >= least))


def _joined(found: list[tuple[Shards, bool]], block: int) -> tuple[Rows, np.ndarray]:
    """Return each item's distinct neighbours, search after search, and how many raters they share with it."""
    stored = [(shards.read(block), counts_raters) for shards, counts_raters in found]
    neighbors, supports = rows_of(stored[0][0]), stored[0][0]["supports"] * stored[0][1]
    for arrays, counts_raters in stored[1:]:
        more, width = rows_of(arrays), np.int64(found[0][0].bounds[-1])
        offered, known = (rows.owners() * width + rows.indices for rows in (more, neighbors))
        is_new = np.isin(offered, known, assume_unique=True, invert=True)
        # Similarities never rise along a list, though they come from different measures.
        lowest = np.append(neighbors.values, np.float32(np.inf))[
            np.where(neighbors.lengths > 0, neighbors.indptr[1:] - 1, -1)
        ]
        capped = more.with_values(np.minimum(more.values, more.spread(lowest)))
        counted = [
            neighbors.with_values(supports),
            more.with_values(arrays["supports"] * counts_raters).where(is_new),
        ]
        neighbors = Rows.beside([neighbors, capped.where(is_new)], np.zeros(2, int))
        supports = Rows.beside(counted, np.zeros(2, int)).values
    return neighbors, supports.astype(np.int32)


def write_neighbors(
    ratings: Ratings, block: int, neighbors: Rows, supports: np.ndarray, cut: Cut, folder: Location
) -> int:
    """Write the lists that a cut makes of a block's ranked neighbours, and return the number of rows."""
    lists, entries = cut.of_block(ratings, block, neighbors)
    table = similar_items(ratings, np.arange(*ratings.item_bounds[block : block + 2]), lists)
    table = table.append_column("support", pa.array(supports[entries]))
    (folder / f"part-{block:05}.parquet").write_table(table, ROW_GROUP)
    return len(table)


def _from_ratings(
    cluster: Cluster,
    item_knn: ItemKnn,
    search: Search,
    allowed: np.ndarray,
    depth: int,
    folder: Location,
    wanted: _Wanted,
) -> Shards:
    """Search the ratings, unless `item_knn` has made the same search and kept enough of its neighbours."""
    ratings, search, made = item_knn.ratings, replace(search, count=depth), item_knn.search
    found = ratings.shards("item", folder)

    def take_over(block: int) -> bool:
        stored = item_knn.shards.read(block)
        rows = rows_of(stored)
        is_usable = allowed[rows.indices] & (stored["supports"] >= search.min_support)
        usable, supports = rows.where(is_usable), stored["supports"][is_usable]
        is_first = places_in_row(usable) < depth
        found.write(block, **usable.where(is_first)._asdict(), supports=supports[is_first])
        return bool(((usable.lengths >= depth) | (rows.lengths < made.count)).all())

    is_covered = replace(made, count=depth, min_support=max(made.min_support, search.min_support)) == search
    if (
        is_covered
        and item_knn.fitted
        and all(cluster.map("Taking over neighbours", take_over, ratings.blocks))
    ):
        return found
    matrix = Matrix.of_ratings(ratings, "item")
    return find_neighbors(cluster, matrix, search, folder / "searched", lambda: allowed, wanted)


def _from_model(
    cluster: Cluster,
    model: Model,
    allowed: np.ndarray,
    min_users: int,
    depth: int,
    folder: Location,
    wanted: _Wanted,
) -> Shards:
    ratings = model.ratings
    found = ratings.shards("item", folder)

    def relate(block: int) -> None:
        # What a model has learned of an item from one or two users is those users' other items.
        is_private = (ratings.item_counts > 0) & (ratings.item_counts < min_users)
        items = np.arange(*ratings.item_bounds[block : block + 2])
        is_asked = ~is_private[items] & (wanted(block) if wanted else True)
        rows = Rows.empty(0)
        if is_asked.any():
            rows = Rows.from_lists(*model.related(items[is_asked], allowed & ~is_private, depth))
        rows = rows.take(np.where(is_asked, np.cumsum(is_asked) - 1, -1))
        found.write(block, **rows._asdict(), supports=np.zeros(len(rows.values), np.int32))

    cluster.map("Finding neighbours", relate, ratings.blocks)
    return found


def related_items(model: Model, items: np.ndarray, rules: Rules, n: int) -> Rows:
    """Return some items' neighbours under the rules: by this model, or by features where it has none."""
    depth = n * (_DEEPER if rules.caps else 1)
    found, closeness = model.related(items, rules.allowed, depth)
    if model.ratings.features[1] and (is_unknown := found[:, 0] < 0).any():
        by_content = LikedContent(model.ratings, model.plan)
        found[is_unknown], closeness[is_unknown] = by_content.related(items[is_unknown], rules.allowed, depth)
    neighbors = Rows.from_lists(found, closeness)
    return neighbors.where(rules.caps.first_fitting(neighbors, n))
