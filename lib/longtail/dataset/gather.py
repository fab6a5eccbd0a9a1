"""The second stage of building blocks: turning the events of one block of users into its rows."""

from __future__ import annotations

from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from longtail.arrays import to_numpy
from longtail.dataset.events import NO_ORDER, Events
from longtail.dataset.narrowing import widened_times
from longtail.dataset.ratings import SEEN, Ratings
from longtail.dataset.sales import store_sales
from longtail.dataset.scatter import MAIN, Scattered
from longtail.errors import InputError
from longtail.kernels.hashing import hash_ids
from longtail.kernels.merge import merge_repeats
from longtail.kernels.sparse import Rows, group, pointers, union
from longtail.lake.arrays import Arrays, write_arrays
from longtail.readers.infer.values import RETURNS
from longtail.readers.limits import USER_ROWS

_EVENT_COLUMNS = ("items", "values", "times", "names", "orders")
_TYPES = {
    "users": np.int32,
    "files": np.int32,
    "items": np.int32,
    "values": np.float32,
    "times": np.int64,
    "names": np.int16,
    "orders": np.uint64,
}


def gather(draft: Ratings, scattered: Scattered, weights: np.ndarray, block: int) -> tuple[Rows, np.ndarray]:
    """Number the block's users and store its events and layers. Return its ratings and their times.

    `weights` has the weight of each of the draft's event names.
    """
    pieces = list(scattered.events.receive(block))
    ids = [piece["ids"] for piece in (*pieces, *scattered.listed_users.receive(block))]
    user_count, user_numbers = _number_users(draft, block, ids)
    item_ids = [piece["item_ids"] for piece in pieces]
    item_numbers = _split_like(
        to_numpy(pc.index_in(pa.concat_arrays(item_ids), draft.items["ids"])), item_ids
    )
    for piece, users, items in zip(pieces, user_numbers, item_numbers, strict=False):
        piece["user_numbers"], piece["item_numbers"] = np.append(np.int32(-1), users), items

    def store(layer: str) -> tuple[Rows, np.ndarray]:
        own = [piece for piece, name in zip(pieces, scattered.layers, strict=True) if name == layer]
        return _store_layer(draft, block, layer, _widened(draft, own), user_count, weights)

    for layer in set(scattered.layers) - {MAIN}:
        draft.layer(layer).write(block, **store(layer)[0]._asdict())
    return store(MAIN)


def _split_like(cells: np.ndarray, arrays: list[pa.Array]) -> list[np.ndarray]:
    return np.split(cells, np.cumsum([len(array) for array in arrays[:-1]], dtype=np.int64))


def _number_users(draft: Ratings, block: int, ids: list[pa.Array]) -> tuple[int, list[np.ndarray]]:
    """Store the distinct ids in hash order. Return their count, and the numbers of each array's ids."""
    joined = pa.concat_arrays(ids)
    keys = hash_ids(joined)

    def starts_in(order: np.ndarray) -> np.ndarray:
        ordered, is_start = joined.take(order), np.ones(len(order), bool)
        is_start[1:] = to_numpy(pc.not_equal(ordered[1:], ordered[:-1]))
        return is_start

    is_start = starts_in(order := np.argsort(keys))
    if (np.diff(keys[order[is_start]]) == 0).any():
        # Two ids share a hash, so only a slower sort brings the copies of each together.
        by_both = [("key", "ascending"), ("id", "ascending")]
        is_start = starts_in(
            order := to_numpy(pc.sort_indices(pa.table({"key": keys, "id": joined}), by_both))
        )
    distinct, numbers = order[is_start], np.empty(len(order), np.int32)
    draft.user_ids.write(block, ids=joined.take(distinct), keys=keys[distinct])
    numbers[order] = np.cumsum(is_start, dtype=np.int32) - 1
    return len(distinct), _split_like(numbers, ids)


def _widened(draft: Ratings, pieces: list[Arrays]) -> Arrays:
    """Join the pieces' rows, with the numbers that users, items and names have in the ratings."""
    cuts = pointers(np.array([len(piece["items"]) for piece in pieces]))
    columns = {name: np.zeros(cuts[-1], kind) for name, kind in _TYPES.items()}
    if draft.has_prices:
        columns["prices"] = np.empty(cuts[-1], np.float32)
    for piece, (start, stop) in zip(pieces, pairwise(cuts), strict=True):
        own = {name: column[start:stop] for name, column in columns.items()}
        piece["user_numbers"].take(piece["users"], out=own["users"], mode="clip")
        piece["item_numbers"].take(piece["items"], out=own["items"], mode="clip")
        own["values"][:] = piece["values"]
        own["times"][:] = widened_times(piece["times"], piece["time_scale"])
        own["files"][:] = piece["sources"][piece.get("files", 0)]
        if "names" in piece:
            numbers = pc.index_in(piece["event_names"], pa.array(draft.event_names))
            own["names"][:] = to_numpy(numbers)[piece["names"]]
        if "orders" in piece:
            own["orders"][:] = piece["orders"]
        if draft.has_prices:
            own["prices"][:] = piece.get("prices", np.nan)
    return columns


def _store_layer(
    draft: Ratings, block: int, layer: str, columns: Arrays, user_count: int, weights: np.ndarray
) -> tuple[Rows, np.ndarray]:
    is_guest = columns["users"] < 0
    is_unrated = np.isnan(columns["values"]) | np.isin(
        columns["values"], np.array(draft.feedback.unrated, np.float32)
    )
    guests, unrated = _some(columns, is_guest & ~is_unrated), _some(columns, is_unrated & ~is_guest)
    columns = _some(columns, ~(is_guest | is_unrated))
    indptr, order = _by_user_and_item(columns, user_count, draft.item_count)
    if (lengths := np.diff(indptr)).max(initial=0) > USER_ROWS:
        user = draft.user_ids.read(block)["ids"][int(lengths.argmax())].as_py()
        raise InputError(
            f"the user {user!r} is past the limit of {USER_ROWS:,} rows; set input.guests={user!r}"
        )
    if draft.feedback.explicit:
        arrays = (columns[name] for name in ("items", "values", "times", "files"))
        *matrix, times = merge_repeats(indptr, order, *arrays)
        rows, disliked = Rows(*matrix), Rows.empty(user_count)
    else:
        events = Events(indptr, *(columns[name][order] for name in _EVENT_COLUMNS))
        if draft.has_prices and layer == MAIN:
            store_sales(draft, block, events, columns["prices"][order])
        raw, (events, disliked) = events, events.netted(weights)
        disliked = union(draft.item_count, disliked, _sent_back(draft, raw, events, weights))
        rows, times = events.added_up()
        draft.store_events(block, events, rows, None if layer == MAIN else layer)
    if layer == MAIN:
        indptr, order = _by_user_and_item(unrated, user_count, draft.item_count)
        seen = Rows(indptr, unrated["items"][order], np.ones(len(order), np.float32))
        draft.layer(SEEN).write(block, **union(draft.item_count, seen, disliked)._asdict())
        _store_guests(draft, block, guests, weights)
        orders = [
            some["orders"][(some["orders"] != NO_ORDER) & (some["values"] > 0)] for some in (columns, guests)
        ]
        write_arrays(
            draft.scratch.as_scratch() / "counts" / f"{block}.arrow",
            input_rows=np.array([len(is_guest)]),
            guest_rows=np.array([is_guest.sum()]),
            returns=np.array([sum((some["values"] < 0).sum() for some in (columns, guests))]),
            orders=to_numpy(pc.unique(pa.array(np.concatenate(orders)))),
        )
    return rows, times


def _sent_back(draft: Ratings, raw: Events, netted: Events, weights: np.ndarray) -> Rows:
    """Return the items that each user has returned, and of which they have kept none."""
    is_return = (raw.values < 0) & (weights[raw.names] > 0)
    if not is_return.any():
        return Rows.empty(raw.rows.height)
    returned = raw.rows.where(
        is_return & np.isin(draft.event_names, [*draft.purchase_names, *RETURNS])[raw.names]
    )
    kept = netted.rows.where(np.isin(draft.event_names, draft.purchase_names)[netted.names])
    return returned.where(kept.find(returned.owners(), returned.indices) < 0)


def _some(columns: Arrays, chosen: np.ndarray) -> Arrays:
    if chosen.all():
        return columns
    positions = np.flatnonzero(chosen)
    return {name: column[positions] for name, column in columns.items()}


def _by_user_and_item(columns: Arrays, user_count: int, item_count: int) -> tuple[np.ndarray, np.ndarray]:
    by_item = group(columns["items"], item_count)[1]
    indptr, by_user = group(columns["users"].take(by_item), user_count)
    return indptr, by_item.take(by_user)


def _store_guests(draft: Ratings, block: int, guests: Arrays, weights: np.ndarray) -> None:
    """Store a row for each order. A guest's return cannot be traced to its purchase, so it is left out."""
    if not draft.feedback.explicit:
        guests = _some(guests, (guests["values"] > 0) & (weights[guests["names"]] > 0))
        guests = guests | {"values": guests["values"] * weights[guests["names"]]}
    order = np.lexsort((guests["times"], guests["items"], guests["orders"]))
    orders = guests["orders"][order]
    is_start = np.ones(len(orders) + 1, bool)
    is_start[1:-1] = (orders[1:] != orders[:-1]) | (orders[1:] == NO_ORDER)
    events = Events(np.flatnonzero(is_start), *(guests[name][order] for name in _EVENT_COLUMNS))
    write_arrays(draft.root / "guests" / f"{block}.arrow", **events._asdict())
