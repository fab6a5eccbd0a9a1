"""Building numbered blocks from events whose ids are text."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from longtail.arrays import one_chunk
from longtail.compute.cluster import Cluster
from longtail.dataset.gather import gather
from longtail.dataset.item_features import ItemFeatures
from longtail.dataset.ratings import Ratings
from longtail.dataset.sales import purchase_names
from longtail.dataset.scatter import RowSource, Scattered, bundled, scatter, scatter_users
from longtail.dataset.store_blocks import store_ratings
from longtail.errors import InputError
from longtail.feedback import Feedback
from longtail.kernels.hashing import hash_ids
from longtail.kernels.sparse import Rows, pointers
from longtail.lake.arrays import Arrays, read_arrays, read_each, write_arrays
from longtail.lake.location import Location
from longtail.settings import Section

_ONE_TASK_RATINGS = 2_000_000
_MOST_EVENT_NAMES = 10_000
# Solving for a row costs about as much as this many of its ratings.
_ROW_COST = 40
# Making a user's lists costs about as much as a night's work on this many ratings.
_USER_COST = 25


class EngineSettings(Section):
    """How the ratings are cut into blocks."""

    blocks: int | None = Field(None, ge=1, le=10_000)
    """Blocks of users, and of items. Unset: one up to 2 million ratings, then a multiple of the cores. Each
    user counts as 25 further ratings."""
    block_ratings: int = Field(6_000_000, ge=1000)
    """The most ratings in a block when `blocks` is unset. A task's memory follows it."""

    def blocks_for(self, cluster: Cluster, ratings: int, users: int = 0) -> int:
        work = ratings + _USER_COST * users
        if self.blocks or (work <= _ONE_TASK_RATINGS and ratings <= self.block_ratings):
            return self.blocks or 1
        slots = min(cluster.slots, -(-2 * work // _ONE_TASK_RATINGS))
        return -(-ratings // (self.block_ratings * slots)) * slots


@dataclass(frozen=True)
class Catalog:
    """An items file or a users file, and the features made from its columns."""

    table: pa.Table
    features: ItemFeatures
    prices: np.ndarray | None = None
    """The price on each row, or NaN."""


def build_ratings(
    cluster: Cluster,
    sources: Sequence[RowSource],
    catalog: Catalog | None,
    feedback: Feedback,
    has_time: bool,
    settings: EngineSettings,
    folder: Location,
    scratch: Location,
    weight_of: Callable[[str], float] = lambda name: 1.0,
    listed_users: pa.Array | None = None,
    on_block: Callable[[Ratings, int, Rows, np.ndarray], None] = lambda *block: None,
    expected_users: int = 0,
) -> Ratings:
    """Store the sources as blocks in `folder`, in three stages. Users and items are numbered over all layers.

    `weight_of` gives the weight of an event name. Each of `listed_users` gets a row, even without events.
    The task that makes a block of users calls `on_block` with its number, rows and times.
    """
    blocks = settings.blocks_for(cluster, sum(source.rows for source in sources), expected_users)
    bundles = bundled(sources, blocks)
    layers = [bundle[0][1].layer for bundle in bundles]
    scattered = Scattered(scratch.as_scratch() / "scattered", layers, blocks)
    scatter_users(scattered, pa.array([], pa.string()) if listed_users is None else listed_users)

    def build(cluster: Cluster) -> Ratings:
        priced = cluster.map("Sorting by user", lambda job: scatter(scattered, *job), enumerate(bundles))
        scattered.events.relay(cluster, "Relaying events")
        places = scattered.places
        names = _event_names(places)
        item_bounds = _number_items(places, catalog, blocks, folder)
        draft = Ratings(folder, folder, folder, scratch, feedback, has_time, item_bounds, event_names=names)
        weights = np.array([weight_of(name) for name in names], np.float32)
        if not feedback.explicit:
            has_prices = "prices" in draft.items or any(priced)
            draft = replace(draft, purchase_names=purchase_names(names, weights), has_prices=has_prices)

        def make(block: int) -> tuple[Rows, np.ndarray]:
            rows, times = gather(draft, scattered, weights, block)
            on_block(draft, block, rows, times)
            return rows, times

        ratings = _with_event_totals(store_ratings(cluster, draft, make))
        ratings.save()
        scattered.folder.delete()
        return ratings

    return cluster.run_job("Building blocks", build, small=blocks == 1)


def _read_items(places: list[Location], *columns: str) -> Iterator[Arrays]:
    return read_each([place / "items.arrow" for place in places], columns=columns)


def _event_names(places: list[Location]) -> tuple[str, ...]:
    """Return the names in order. The first is "", which stands for none."""
    found = {name for own in _read_items(places, "event_names") for name in own["event_names"].to_pylist()}
    if len(found) > _MOST_EVENT_NAMES:
        raise InputError(f"the events have {len(found):,} names, past the limit of {_MOST_EVENT_NAMES:,}")
    return tuple(sorted(found | {""}))


def _number_items(
    places: list[Location], catalog: Catalog | None, blocks: int, folder: Location
) -> tuple[int, ...]:
    """Store the items, and cut them into blocks of equal work."""
    listed = one_chunk(catalog.table["item_id"]) if catalog else pa.array([], pa.string())
    counted = pa.table({"ids": listed, "counts": np.zeros(len(listed), np.int64)})
    for own in _read_items(places, "ids", "counts"):
        summed = pa.concat_tables([counted, pa.table(own)]).group_by("ids").aggregate([("counts", "sum")])
        counted = pa.table({"ids": summed["ids"], "counts": summed["counts_sum"]})
    counted = counted.sort_by("ids")
    ids, work = one_chunk(counted["ids"]), counted["counts"].to_numpy() + _ROW_COST
    lines = pc.index_in(ids, listed)
    titles = _titles_from_events(places, ids)
    if catalog:
        titles = pc.coalesce(one_chunk(catalog.table["title"]).take(lines), titles)
    is_listed = lines.is_valid().to_numpy(zero_copy_only=False)
    items = {"ids": ids, "keys": hash_ids(ids), "titles": titles, "listed": is_listed}
    if catalog and catalog.prices is not None:
        items["prices"] = np.append(catalog.prices, np.nan)[lines.fill_null(-1).to_numpy()]
    write_arrays(folder / "items.arrow", **items)
    features = Rows.from_scipy(catalog.features.matrix) if catalog else Rows.empty(0)
    labels = pa.array(catalog.features.names if catalog else [], pa.string())
    write_arrays(
        folder / "features.arrow", **features.take(lines.fill_null(-1).to_numpy())._asdict(), names=labels
    )
    running = pointers(work)
    return tuple(np.searchsorted(running, running[-1] * np.arange(blocks + 1) // blocks).tolist())


def _titles_from_events(places: list[Location], ids: pa.Array) -> pa.Array:
    """Return each item's commonest title, or else its id. Order lines also hold notes, such as "damaged"."""
    files = [file for place in places if (file := place / "titles.parquet").exists()]
    if not files:
        return ids
    counted = pa.concat_tables(file.read_table() for file in files).filter(pc.field("title") != "")
    counted = counted.group_by(["item_id", "title"]).aggregate([("count_all", "sum")])
    counted = counted.sort_by([("count_all_sum", "descending"), ("title", "ascending")])
    return pc.coalesce(one_chunk(counted["title"]).take(pc.index_in(ids, one_chunk(counted["item_id"]))), ids)


def _with_event_totals(ratings: Ratings) -> Ratings:
    """Add up what the blocks counted, and store how many guests' orders hold each item."""
    totals = dict.fromkeys(("input_rows", "guest_rows", "returns"), 0)
    orders, by_guests, newest = [], np.zeros(ratings.item_count, np.int32), ratings.newest
    for block in ratings.blocks:
        counted = read_arrays(ratings.scratch / "counts" / f"{block}.arrow")
        totals = {name: total + int(counted[name][0]) for name, total in totals.items()}
        orders.append(counted["orders"])
        guests = read_arrays(ratings.root / "guests" / f"{block}.arrow")
        by_guests += np.bincount(guests["items"], minlength=ratings.item_count).astype(np.int32)
        newest = int(guests["times"].max(initial=newest))
    (ratings.scratch / "counts").delete()
    write_arrays(ratings.root / "guests" / "items.arrow", counts=by_guests)
    order_count = pc.count_distinct(pa.chunked_array(orders)).as_py()
    return replace(ratings, **totals, orders=order_count, newest=newest)  # type: ignore[arg-type]
