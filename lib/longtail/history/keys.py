"""The hashes by which the events of different deliveries are compared."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from longtail.arrays import one_chunk, to_numpy
from longtail.history.parts import REQUIRED, column
from longtail.kernels.hashing import hash_ids
from longtail.lake.arrays import Arrays

COMPARED = (*REQUIRED, "event", "order_id", "event_id")


def pairs_of(events: pa.Table) -> np.ndarray:
    """Return a hash of each row's user and item, which no amendment changes."""
    return combined(_text_hashes(events, "user_id"), _text_hashes(events, "item_id"))


def keys_of(events: pa.Table) -> Arrays:
    """Return the hashes and times that `Rows` describes."""
    user, item, name, order, event_id = (
        _text_hashes(events, name) for name in ("user_id", "item_id", "event", "order_id", "event_id")
    )
    times, values, pair = column(events, "timestamp"), column(events, "value"), combined(user, item)
    value_bits = np.nan_to_num(values, nan=np.inf).view(np.uint32).astype(np.uint64)
    return {
        "pair": pair,
        "time": times,
        "content": combined(pair, times.view(np.uint64), value_bits, name, order, event_id),
        "identity": np.where(event_id == 0, event_id, combined(event_id, item)),
        "user": user.astype(np.uint32),
        "item": item.astype(np.uint32),
        "kind": name.astype(np.uint32) << 1 | (values < 0),
        "order": order.astype(np.uint32),
    }


def combined(first: np.ndarray, *others: np.ndarray) -> np.ndarray:
    """Return a hash of several, in which their order matters."""
    key = first
    for other in others:
        key = key * np.uint64(0x9E3779B97F4A7C15)
        key ^= key >> np.uint64(29)
        key += other
    key = key * np.uint64(0xBF58476D1CE4E5B9)
    return np.asarray(key ^ (key >> np.uint64(32)))


def _text_hashes(events: pa.Table, name: str) -> np.ndarray:
    """Blank text and a missing column both give 0."""
    if name not in events.column_names:
        return np.zeros(len(events), np.uint64)
    texts = one_chunk(events[name])
    distinct = getattr(texts, "dictionary", texts)
    hashes = hash_ids(distinct) * to_numpy(pc.not_equal(distinct, ""))
    return np.asarray(hashes if distinct is texts else hashes[to_numpy(texts.indices)])
