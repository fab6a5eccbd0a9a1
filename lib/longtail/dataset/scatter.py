"""The first stage of building blocks: sending each event to the block of its user.

A piece names its own users, items and event names, and its rows refer to these by position. So a receiver
needs nothing else from the sender, and the bytes that travel follow the number of events.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from longtail.arrays import compact, one_chunk, to_numpy
from longtail.compute.exchange import Exchange, split_by
from longtail.dataset.events import NO_ORDER
from longtail.dataset.narrowing import narrowed, narrowed_times
from longtail.dataset.ratings import blocks_of_keys
from longtail.history.tasks import in_groups
from longtail.kernels.hashing import hash_ids
from longtail.kernels.sparse import group
from longtail.lake.arrays import Arrays, write_arrays
from longtail.lake.location import Location
from longtail.lake.parallel import in_parallel

MAIN = "ratings"
"""The layer of the ratings that models are fitted on."""

_TASK_ROWS = 4_000_000


@dataclass(frozen=True)
class RowSource:
    """Some events, read when a task asks. Among equally recent ratings, a later source wins.

    The table has user_id and item_id (dictionaries), value and timestamp, and may have the dictionaries
    event, order_id and title, and a price. The user "" is a guest.
    """

    read: Callable[[], pa.Table]
    rows: int
    layer: str = MAIN


Bundle = list[tuple[int, RowSource]]
"""The sources that one task reads, each with its place in the order of precedence."""


def bundled(sources: Sequence[RowSource], blocks: int) -> list[Bundle]:
    """Let small sources of one layer share a task, which gets no more rows than a block has."""
    most = min(_TASK_ROWS, -(-sum(source.rows for source in sources) // blocks))
    layers = [list(own) for _, own in groupby(enumerate(sources), lambda numbered: numbered[1].layer)]
    return [bundle for own in layers for bundle in in_groups(own, (source.rows for _, source in own), most)]


@dataclass(frozen=True)
class Scattered:
    """Where the first stage leaves its work for the second."""

    folder: Location
    layers: Sequence[str]
    """The layer of each bundle."""
    blocks: int

    @property
    def events(self) -> Exchange:
        return Exchange(self.folder / "events", len(self.layers), self.blocks)

    @property
    def listed_users(self) -> Exchange:
        """The ids of users who get a row with or without events. The driver sends them."""
        return Exchange(self.folder / "listed", 1)

    @property
    def places(self) -> list[Location]:
        """A folder for each bundle, with the items, titles and event names that it has."""
        return [self.folder / str(number) for number in range(len(self.layers))]


def scatter(scattered: Scattered, sender: int, bundle: Bundle) -> bool:
    """Send a bundle's events to their blocks, and store the items, titles and event names that it has.

    Return whether it has prices.
    """
    place = scattered.places[sender]
    tables = list(in_parallel(lambda numbered: numbered[1].read(), bundle, place.reads_at_once))
    items = _joined(tables, "item_id")
    steps, time_scale = narrowed_times(_numbers(tables, "timestamp"))
    columns = {
        "items": items.indices.to_numpy(),
        "values": narrowed(_numbers(tables, "value")),
        "times": steps,
    }
    shared = {"time_scale": time_scale, "sources": np.array([number for number, _ in bundle], np.int32)}
    event_names = pa.array([], pa.string())
    if len(tables) > 1:
        columns["files"] = np.repeat(narrowed(np.arange(len(tables))), list(map(len, tables)))
    if _any_has(tables, "event"):
        names = _joined(tables, "event")
        shared["event_names"] = event_names = names.dictionary.cast(pa.string())
        columns["names"] = narrowed(names.indices.to_numpy())
    if _any_has(tables, "order_id"):
        orders = _joined(tables, "order_id")
        hashes = np.where(_is_blank(orders.dictionary), NO_ORDER, hash_ids(orders.dictionary))
        columns["orders"] = hashes[orders.indices.to_numpy()]
    if _any_has(tables, "price"):
        columns["prices"] = np.concatenate(list(map(_prices, tables)))
    item_ids = items.dictionary.cast(pa.string())
    pieces = _split_by_user(_joined(tables, "user_id"), columns, scattered.blocks)
    _name_items(pieces, item_ids)
    scattered.events.send(sender, [piece | shared for piece in pieces])
    counts = np.bincount(columns["items"], minlength=len(item_ids))
    write_arrays(place / "items.arrow", ids=item_ids, counts=counts, event_names=event_names)
    if _any_has(tables, "title"):
        titled = pa.table({"item_id": items, "title": _joined(tables, "title")})
        counted = titled.group_by(["item_id", "title"]).aggregate([([], "count_all")])
        (place / "titles.parquet").write_table(counted)
    return "prices" in columns


def scatter_users(scattered: Scattered, ids: pa.Array) -> None:
    blocks = scattered.blocks
    scattered.listed_users.send(0, split_by(blocks_of_keys(hash_ids(ids), blocks), blocks, ids=ids))


def _any_has(tables: Sequence[pa.Table], name: str) -> bool:
    return any(name in table.column_names for table in tables)


def _numbers(tables: Sequence[pa.Table], name: str) -> np.ndarray:
    chunks = [chunk for table in tables for chunk in table[name].chunks]
    return to_numpy(one_chunk(pa.chunked_array(chunks, tables[0][name].type)))


def _prices(table: pa.Table) -> np.ndarray:
    if "price" not in table.column_names:
        return np.full(len(table), np.nan, np.float32)
    return np.asarray(table["price"].to_numpy(), np.float32)


def _is_blank(texts: pa.Array) -> np.ndarray:
    return to_numpy(pc.equal(texts, ""))


def _joined(tables: Sequence[pa.Table], name: str) -> pa.DictionaryArray:
    """Return a column of all the tables under one dictionary. It is "" where a table lacks the column."""

    def column(table: pa.Table) -> pa.DictionaryArray:
        if name in table.column_names:
            return one_chunk(table[name])
        return pa.DictionaryArray.from_arrays(np.zeros(len(table), np.int32), [""], safe=False)

    return one_chunk(pa.chunked_array(list(map(column, tables))).unify_dictionaries())


def _split_by_user(users: pa.DictionaryArray, columns: Arrays, blocks: int) -> list[Arrays]:
    """Cut the rows by block. Users count from 1, as 0 is a guest. A guest's order stays in one block."""
    codes, is_guest = users.indices.to_numpy(), _is_blank(users.dictionary)
    id_blocks = np.where(is_guest, blocks, blocks_of_keys(hash_ids(users.dictionary), blocks))
    id_cuts, id_order = group(id_blocks, blocks + 1)
    local = np.empty(len(id_blocks), np.int32)
    local[id_order] = np.arange(len(id_blocks)) - id_cuts[id_blocks[id_order]] + 1
    local[is_guest] = 0
    row_blocks = id_blocks.take(codes)
    if is_guest.any():
        guests = np.flatnonzero(is_guest[codes])
        orders = columns["orders"][guests] if "orders" in columns else np.full(len(guests), NO_ORDER)
        row_blocks[guests] = np.where(orders == NO_ORDER, guests % blocks, blocks_of_keys(orders, blocks))
    pieces = split_by(row_blocks, blocks, **columns, users=narrowed(local).take(codes))
    for piece, (first, stop) in zip(pieces, pairwise(id_cuts[:-1]), strict=True):
        piece["ids"] = users.dictionary.take(id_order[first:stop]).cast(pa.string())
    return pieces


def _name_items(pieces: list[Arrays], item_ids: pa.Array) -> None:
    """Give each piece the ids of only the items that it has."""
    used = [compact(pa.DictionaryArray.from_arrays(piece["items"], item_ids, safe=False)) for piece in pieces]
    kind = np.min_scalar_type(max(len(items.dictionary) for items in used))
    for piece, items in zip(pieces, used, strict=True):
        piece["items"], piece["item_ids"] = items.indices.to_numpy().astype(kind), items.dictionary
