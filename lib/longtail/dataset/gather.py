"""The second stage of building blocks: turning the events of one block of users into its rows."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from longtail.dataset.events import NO_ORDER, Events
from longtail.dataset.ratings import SEEN, Ratings
from longtail.dataset.sales import store_sales
from longtail.dataset.scatter import MAIN, Scattered
from longtail.errors import InputError
from longtail.kernels.hashing import hash_ids
from longtail.kernels.merge import merge_repeats
from longtail.kernels.sparse import Rows, group, pointers, union
from longtail.lake.arrays import Arrays, read_arrays, write_arrays
from longtail.readers.infer.values import RETURNS
from longtail.readers.limits import USER_ROWS

_EVENT_COLUMNS = ("items", "values", "times", "names", "orders")


def gather(draft: Ratings, scattered: Scattered, weights: np.ndarray, block: int) -> tuple[Rows, np.ndarray]:
    """Number the block's users and store its events and layers. Return its ratings and their times.

    `weights` has the weight of each of the draft's event names.
    """
    pieces = list(scattered.events.receive(block))
    ids = [piece["ids"] for piece in (*pieces, *scattered.listed_users.receive(block))]
    user_count, user_numbers = _number_users(draft, block, ids)
    for piece, place, users in zip(pieces, scattered.places, user_numbers, strict=False):
        numbers, length = read_arrays(place / "numbers.arrow"), len(piece["items"])
        piece["users"] = np.append(users, np.int32(-1))[piece["users"]]
        piece["items"] = numbers["items"][piece["items"]]
        piece["names"] = numbers["names"][piece.get("names", np.zeros(length, np.int8))]
        piece.setdefault("orders", np.zeros(length, np.uint64))
        if draft.has_prices:
            piece.setdefault("prices", np.full(length, np.nan, np.float32))

    def store(layer: str) -> tuple[Rows, np.ndarray]:
        own = [piece for piece, name in zip(pieces, scattered.layers, strict=True) if name == layer]
        columns = {
            name: np.concatenate([piece[name] for piece in own])
            for name in ("users", "files", *_EVENT_COLUMNS, *["prices"] * draft.has_prices)
        }
        return _store_layer(draft, block, layer, columns, user_count, weights)

    for layer in set(scattered.layers) - {MAIN}:
        draft.layer(layer).write(block, **store(layer)[0]._asdict())
    return store(MAIN)


def _number_users(draft: Ratings, block: int, ids: list[pa.Array]) -> tuple[int, list[np.ndarray]]:
    """Store the distinct ids in hash order. Return their count, and the numbers of each array's ids."""
    encoded = pa.concat_arrays(ids).dictionary_encode()
    keys = hash_ids(encoded.dictionary)
    order = np.argsort(keys, kind="stable")
    draft.user_ids.write(block, ids=encoded.dictionary.take(order), keys=keys[order])
    numbers = np.empty(len(order), np.int32)
    numbers[order] = np.arange(len(order))
    cuts = pointers(np.array(list(map(len, ids))))
    return len(order), np.split(numbers[encoded.indices.to_numpy()], cuts[1:-1])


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
        *matrix, times = merge_repeats(indptr, order, *arrays, False)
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
        orders = np.concatenate([some["orders"][some["values"] > 0] for some in (columns, guests)])
        write_arrays(
            draft.scratch.as_scratch() / "counts" / f"{block}.arrow",
            input_rows=np.array([len(is_guest)]),
            guest_rows=np.array([is_guest.sum()]),
            returns=np.array([sum((some["values"] < 0).sum() for some in (columns, guests))]),
            orders=np.unique(orders[orders != NO_ORDER]),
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
    indptr, by_user = group(columns["users"][by_item], user_count)
    return indptr, by_item[by_user]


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
