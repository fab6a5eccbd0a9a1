"""The first stage of building blocks: sending each event to the block of its user."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from longtail.arrays import one_chunk
from longtail.compute.exchange import Exchange, split_by
from longtail.dataset.events import NO_ORDER
from longtail.dataset.ratings import blocks_of_keys
from longtail.kernels.hashing import hash_ids
from longtail.kernels.sparse import group
from longtail.lake.arrays import Arrays, write_arrays
from longtail.lake.location import Location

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


def bundled(sources: Sequence[RowSource]) -> list[Bundle]:
    """Group the sources so that small ones of one layer share a task."""
    bundles: list[Bundle] = []
    room = 0
    for number, source in enumerate(sources):
        if not bundles or source.rows > room or source.layer != bundles[-1][0][1].layer:
            bundles.append([])
            room = _TASK_ROWS
        bundles[-1].append((number, source))
        room -= source.rows
    return bundles


@dataclass(frozen=True)
class Scattered:
    """Where the first stage leaves its work for the second."""

    folder: Location
    layers: Sequence[str]
    """The layer of each bundle."""

    @property
    def events(self) -> Exchange:
        return Exchange(self.folder / "events", len(self.layers))

    @property
    def listed_users(self) -> Exchange:
        """The ids of users who get a row with or without events. The driver sends them."""
        return Exchange(self.folder / "listed", 1)

    @property
    def places(self) -> list[Location]:
        """A folder for each bundle, with the items, titles and event names that it has."""
        return [self.folder / str(number) for number in range(len(self.layers))]


def scatter(scattered: Scattered, blocks: int, sender: int, bundle: Bundle) -> bool:
    """Send a bundle's events to their blocks, and store the items, titles and event names that it has.

    Return whether it has prices.
    """
    place = scattered.places[sender]
    tables = [source.read() for _, source in bundle]
    users, items, names = (_joined(tables, name) for name in ("user_id", "item_id", "event"))
    item_codes = items.indices.to_numpy()
    columns = {
        "items": item_codes,
        "values": np.concatenate([table["value"].to_numpy() for table in tables]),
        "times": np.concatenate([table["timestamp"].to_numpy() for table in tables]),
        "files": np.repeat(np.array([number for number, _ in bundle], np.int32), list(map(len, tables))),
    }
    if _any_has(tables, "event"):
        columns["names"] = names.indices.to_numpy()
    if _any_has(tables, "order_id"):
        orders = _joined(tables, "order_id")
        hashes = np.where(_is_blank(orders.dictionary), NO_ORDER, hash_ids(orders.dictionary))
        columns["orders"] = hashes[orders.indices.to_numpy()]
    if _any_has(tables, "price"):
        columns["prices"] = np.concatenate(list(map(_prices, tables)))
    scattered.events.send(sender, _pieces(users, columns, blocks))
    write_arrays(
        place / "items.arrow",
        ids=items.dictionary.cast(pa.string()),
        counts=np.bincount(item_codes, minlength=len(items.dictionary)),
        event_names=names.dictionary.cast(pa.string()),
    )
    if _any_has(tables, "title"):
        titled = pa.table({"item_id": items, "title": _joined(tables, "title")})
        counted = titled.group_by(["item_id", "title"]).aggregate([([], "count_all")])
        (place / "titles.parquet").write_table(counted)
    return "prices" in columns


def scatter_users(scattered: Scattered, blocks: int, ids: pa.Array) -> None:
    scattered.listed_users.send(0, split_by(blocks_of_keys(hash_ids(ids), blocks), blocks, ids=ids))


def _any_has(tables: Sequence[pa.Table], name: str) -> bool:
    return any(name in table.column_names for table in tables)


def _prices(table: pa.Table) -> np.ndarray:
    if "price" not in table.column_names:
        return np.full(len(table), np.nan, np.float32)
    return np.asarray(table["price"].to_numpy(), np.float32)


def _is_blank(texts: pa.Array) -> np.ndarray:
    return np.asarray(pc.equal(texts, "").to_numpy(zero_copy_only=False))


def _joined(tables: Sequence[pa.Table], name: str) -> pa.DictionaryArray:
    """Return a column of all the tables under one dictionary. It is "" where a table lacks the column."""

    def column(table: pa.Table) -> pa.DictionaryArray:
        if name in table.column_names:
            return one_chunk(table[name])
        return pa.DictionaryArray.from_arrays(np.zeros(len(table), np.int32), [""], safe=False)

    return one_chunk(pa.chunked_array(list(map(column, tables))).unify_dictionaries())


def _pieces(users: pa.DictionaryArray, columns: Arrays, blocks: int) -> list[Arrays]:
    """Cut the rows by block. Guests have the user number -1, and each of their orders stays in one block."""
    codes, is_guest = users.indices.to_numpy(), _is_blank(users.dictionary)
    id_blocks = np.where(is_guest, blocks, blocks_of_keys(hash_ids(users.dictionary), blocks))
    id_cuts, id_order = group(id_blocks, blocks + 1)
    local = np.empty(len(id_blocks), np.int32)
    local[id_order] = np.arange(len(id_blocks)) - id_cuts[id_blocks[id_order]]
    local[is_guest] = -1
    row_blocks = id_blocks[codes]
    if is_guest.any():
        guests = np.flatnonzero(is_guest[codes])
        orders = columns["orders"][guests] if "orders" in columns else np.full(len(guests), NO_ORDER)
        row_blocks[guests] = np.where(orders == NO_ORDER, guests % blocks, blocks_of_keys(orders, blocks))
    pieces = split_by(row_blocks, blocks, **columns, users=local[codes])
    for piece, (first, stop) in zip(pieces, pairwise(id_cuts[:-1]), strict=True):
        piece["ids"] = users.dictionary.take(id_order[first:stop]).cast(pa.string())
    return pieces
